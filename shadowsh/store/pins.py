"""Pins: what the project had at a path before another session applied there.

A session with a directory `pins` is pinned. Before a session writes the project, it leaves a file
in each of the others' directories.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec

from shadowsh.errors import ShadowError
from shadowsh.linux.durable import write_file
from shadowsh.store.entry import Entry
from shadowsh.text.quoting import quote

VERSION = 1
DIRECTORY = "pins"


class Pin(Entry):
    """An entry of the masked project."""

    redacted_as: str = ""  # the kind of secret, if the file is one and the content is its mask

    @classmethod
    def for_entry(cls, entry: Entry, redacted_as: str) -> "Pin":
        pin = cls(*msgspec.structs.astuple(entry))
        pin.redacted_as = redacted_as
        return pin

    def as_entry(self) -> Entry:
        return Entry(*msgspec.structs.astuple(self)[:-1])


Pinned = dict[bytes, Pin | None]


def other_pinned_sessions(session: str) -> list[str]:
    """The names of the project's pinned sessions, without the one in this directory."""
    parent, own = os.path.split(session)
    names = (name for name in os.listdir(parent) if name != own)
    return [name for name in names if os.path.isdir(f"{parent}/{name}/{DIRECTORY}")]


def leave_pins(session: str, pinned: Pinned) -> None:
    with suppress(FileNotFoundError):  # the session has just been removed
        data = msgspec.msgpack.encode((VERSION, pinned))
        write_file(f"{session}/{DIRECTORY}/{time.time_ns()}", data)


class PinFiles:
    """The files that were left for one session."""

    def __init__(self, session: str) -> None:
        self._directory = f"{session}/{DIRECTORY}"
        self.is_pinned = os.path.isdir(self._directory)
        self._read: set[str] = set()

    def unread(self) -> Iterator[Pinned]:
        """Oldest first."""
        for name in sorted(filter(str.isdigit, set(os.listdir(self._directory)) - self._read)):
            yield self._decode(f"{self._directory}/{name}")
            self._read.add(name)

    def _decode(self, path: str) -> Pinned:
        hint = "upgrade shadowsh; or remove that file, and the session shows what was applied"
        with open(path, "rb") as file, suppress(msgspec.DecodeError):
            version, pinned = msgspec.msgpack.decode(file.read(), type=tuple[int, msgspec.Raw])
            if version == VERSION:
                return msgspec.msgpack.decode(pinned, type=Pinned)
        raise ShadowError(f"cannot read {quote(path)}: it is damaged, or of a later version", hint)

    def remove_read(self) -> None:
        while self._read:
            os.unlink(f"{self._directory}/{self._read.pop()}")
