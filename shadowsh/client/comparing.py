"""Comparing a project's sessions: how each attempt ended, and how much each would change."""

import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from shadowsh.client.control import ask
from shadowsh.client.locate import choose
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Comparison
from shadowsh.store.attempts import Result, read_result
from shadowsh.store.location import Location, project_directory

_AT_ONCE = 4  # each stopped session needs a supervisor started


class Standing(NamedTuple):
    """A session's row in a comparison, and in a word or two how it did."""

    row: Comparison
    verdict: str  # empty for a session that was no attempt


PASSED = "passed"


def verdict_of(result: Result | None) -> str:
    """An attempt has passed if its command exited with 0, and so did its check if it had one."""
    if result is None:
        return ""
    if result.exit_code is None:
        return "unfinished"
    if result.was_stopped:
        return "stopped"
    if result.exit_code:
        return "failed"
    return "check failed" if result.check else PASSED


def standing_of(name: str, result: Result | None, counted: verbs.Statistics) -> Standing:
    ended = result or Result()
    row = Comparison(
        session=name,
        exit_code=ended.exit_code,
        check=ended.check,
        files=len(counted.files),
        insertions=sum(each["added"] for each in counted.files),
        deletions=sum(each["removed"] for each in counted.files),
        seconds=ended.seconds,
    )
    return Standing(row, verdict_of(result))


def _look_at(location: Location) -> Standing:
    try:
        return standing_of(location.name, read_result(location), ask(location, verbs.CountWork()))
    except ShadowError as error:
        raise ShadowError(f"in the session {location.name}: {error.message}", error.hint) from None


def stored_names(project: str) -> list[str]:
    """The names that the project's sessions have taken, with their numbers in order."""

    def order(name: str) -> str:
        return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)

    directory = project_directory(project)
    names = os.listdir(directory) if os.path.isdir(directory) else []
    return sorted((name for name in names if not name.startswith(".")), key=order)


def compare(project: str, names: Iterable[str] = ()) -> list[Standing]:
    """Look at the named sessions, or with no name at all those of the project."""
    locations = [choose(project, name) for name in dict.fromkeys(names)]
    for location in locations:
        if not location.exists():
            raise ShadowError(f"there is no session {location.name}", "shadow sessions")
    if not locations:
        every = (Location(project, name) for name in stored_names(project))
        locations = [location for location in every if location.exists()]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(_look_at, locations))
