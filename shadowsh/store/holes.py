"""The paths that an added root's view leaves out, as they were at its last mount.

The file holds its version, the root's directory and each path, with NULs between them.
"""

import os
from collections.abc import Iterable
from typing import NamedTuple

from shadowsh.linux.durable import write_file

PREFIX = "hidden"  # of the file's name, which ends with the root's suffix
_VERSION = b"1"


class Holes(NamedTuple):
    directory: str
    paths: list[str]


def read_holes(file: str) -> Holes | None:
    """None if the root is new."""
    try:
        with open(file, "rb") as stored:
            version, directory, *paths = stored.read().split(b"\0")
    except (FileNotFoundError, ValueError):
        return None
    return (
        Holes(os.fsdecode(directory), [*map(os.fsdecode, paths)]) if version == _VERSION else None
    )


def write_holes(file: str, directory: str, paths: Iterable[str]) -> None:
    write_file(file, b"\0".join([_VERSION, *map(os.fsencode, (directory, *sorted(paths)))]))
