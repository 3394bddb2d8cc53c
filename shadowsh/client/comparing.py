"""Comparing a project's sessions: how each attempt ended, and how much each would change."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple

from shadowsh.client.connection import SessionEndedError
from shadowsh.client.control import ask
from shadowsh.client.existing import existing_sessions, no_such_session
from shadowsh.client.locate import choose
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Comparison
from shadowsh.store.attempts import Result, read_result
from shadowsh.store.location import Location

_AT_ONCE = 4  # each stopped session needs a supervisor started
_RETRIES = 3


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


def _count(location: Location) -> verbs.Statistics:
    """A session that is stopped meanwhile is asked again. If that was its removal, it is empty."""
    for _ in range(_RETRIES):
        with suppress(SessionEndedError):
            return ask(location, verbs.CountWork())
    return ask(location, verbs.CountWork())


def _look_at(location: Location) -> Standing | None:
    """None if the session has been removed meanwhile."""
    try:
        standing = standing_of(location.name, read_result(location), _count(location))
    except ShadowError as error:
        if not location.exists():
            return None
        raise ShadowError(f"in the session {location.name}: {error.message}", error.hint) from None
    return standing if location.exists() else None


def compare(project: str, names: Iterable[str] = ()) -> list[Standing]:
    """Look at the named sessions, or with no name at all those of the project."""
    named = [choose(project, name) for name in dict.fromkeys(names)]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        standings = list(pool.map(_look_at, named or existing_sessions(project)))
    for location, standing in zip(named, standings, strict=False):
        if standing is None:
            raise no_such_session(location)
    return list(filter(None, standings))
