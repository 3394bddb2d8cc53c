"""The small files in which a session remembers something about an agent's files."""

from contextlib import suppress
from typing import Literal

import msgspec

from shadowsh.linux.durable import write_file

Marks = dict[bytes, list[str]]  # for each path, the values that identify its content


class _Record(msgspec.Struct):
    version: Literal[1]
    marks: Marks


def read_marks(path: str) -> Marks:
    """Empty if the file is missing or unusable. Its readers then trust and replace nothing."""
    with suppress(OSError, msgspec.DecodeError), open(path, "rb") as file:
        return msgspec.msgpack.decode(file.read(), type=_Record).marks
    return {}


def write_marks(path: str, marks: Marks) -> None:
    write_file(path, msgspec.msgpack.encode(_Record(1, marks)))
