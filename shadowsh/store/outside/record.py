"""outside.json, which tells the jail's work from what shadowsh itself put in the same places."""

import hashlib
import json
import os

import msgspec

from shadowsh import places
from shadowsh.errors import ShadowError
from shadowsh.linux.durable import write_file
from shadowsh.text.quoting import quote

VERSION = 1
_FILE_NAME = "outside.json"


class Record(msgspec.Struct, frozen=True):
    """Paths are absolute, as the jail sees them, unless they say otherwise."""

    home: str
    version: int = VERSION
    # The latest digests of each file and link that we made. None if an earlier release made them.
    generated: dict[str, list[str]] | None = None
    parents: list[str] = []  # of the project, wherever it has been
    overlays: dict[str, str] = {}  # the toolchain or cache of each directory in warm/
    scratch: list[str] = []  # caches and temporary directories
    agents: dict[str, list[str]] = {}  # each agent's own files, as patterns relative to home


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_record(session: str) -> Record:
    """A session's record. Without a sound one, more files count as work."""
    path = f"{session}/{_FILE_NAME}"
    try:
        with open(path, "rb") as file:
            fields = json.load(file)  # msgspec refuses a name that is not UTF-8
        if (version := fields["version"]) != VERSION:
            raise ShadowError(
                f"{quote(path)} has version {version!r}, and this shadowsh reads version {VERSION}",
                "upgrade shadowsh",
            )
        return msgspec.convert(fields, Record)
    except (FileNotFoundError, ValueError, LookupError, TypeError, msgspec.ValidationError):
        return Record(os.path.realpath(places.home()))


def write_record(session: str, record: Record) -> None:
    write_file(f"{session}/{_FILE_NAME}", json.dumps(msgspec.structs.asdict(record)).encode())
