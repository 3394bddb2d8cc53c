"""What a session remembers of each repository that the jail has written to."""

import sqlite3

import msgspec

from shadowsh.gitrepo.refs import Head, Refs

VERSION = 1
UNKNOWN = b"ref: ?"  # a base that equals no value, since the host moved before we had looked


class Anchor(msgspec.Struct):
    """Where the two sides of one checkout last stood together."""

    head: Head
    seen: bytes | None  # the host's commit, as far as the view's files have been kept from it
    is_parted: bool = False  # the host has moved on while the jail was on a line of its own
    index_start: bytes | None = None  # the commit that the jail's index is from, if it lags behind


class Record(msgspec.Struct):
    """It is stored in the ledger, so a change of fields needs a new VERSION."""

    host_files: dict[bytes, bytes]  # the host's ref files, when the view last followed them
    bases: Refs  # for each ref, the value from which the jail's is a change
    anchors: dict[bytes, Anchor] = {}  # by the name of the checkout's HEAD
    rejected: set[tuple[bytes, bytes]] = set()  # discarded paths, with the blobs that commits hold
    start: bytes | None = None  # the commit of `--base`
    start_name: bytes = b""  # as the person named it

    @property
    def is_parted(self) -> bool:
        return any(anchor.is_parted for anchor in self.anchors.values())


def encode(records: dict[bytes, Record]) -> bytes:
    return msgspec.msgpack.encode((VERSION, records))


def decode(stored: bytes | None) -> dict[bytes, Record]:
    if not stored:
        return {}
    try:
        version, records = msgspec.msgpack.decode(stored, type=tuple[int, msgspec.Raw])
        if version != VERSION:
            raise sqlite3.DatabaseError(f"its git records have the unknown version {version}")
        return msgspec.msgpack.decode(records, type=dict[bytes, Record])
    except msgspec.DecodeError as error:
        raise sqlite3.DatabaseError(str(error)) from None
