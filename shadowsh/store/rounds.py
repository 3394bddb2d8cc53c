"""Counting a project's rounds of attempts. The count outlives all of the project's sessions."""

import os
from contextlib import suppress

import msgspec

from shadowsh import places
from shadowsh.linux.durable import write_file
from shadowsh.store.directory import make_state_directory
from shadowsh.store.location import locked, project_directory


class _Count(msgspec.Struct):
    last: int
    version: int = 1


def _directory() -> str:
    return f"{places.state_directory()}/rounds"


def _path(sessions: str) -> str:
    return f"{_directory()}/{os.path.basename(sessions)}.json"


def take_round(project: str, after: int) -> int:
    """A number that no round of the project has had, and that is above `after`."""
    path = _path(project_directory(project))
    make_state_directory(_directory())
    with locked(_directory()):
        # Without a count that can be read, the sessions that exist still keep names apart.
        with suppress(FileNotFoundError, msgspec.DecodeError), open(path, "rb") as file:
            after = max(after, msgspec.json.decode(file.read(), type=_Count).last)
        write_file(path, msgspec.json.encode(_Count(after + 1)))
    return after + 1


def move_count(old: str, new: str) -> None:
    """Let the count follow a project's directory of sessions."""
    with suppress(FileNotFoundError):  # it has had no round
        os.rename(_path(old), _path(new))
