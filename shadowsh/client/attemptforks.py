"""Making the sessions that attempts run in."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.client.existing import stored_names
from shadowsh.client.control import Control
from shadowsh.client.removal import remove
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.store.location import Location

_NAME = re.compile(r"attempt-([0-9]{1,9})\.[0-9]+")


def _fresh_names(project: str, count: int) -> list[str]:
    """Names such as attempt-2.1: the round, which no session has yet, and the attempt's number."""
    rounds = (int(found[1]) for name in stored_names(project) if (found := _NAME.fullmatch(name)))
    round_ = max(rounds, default=0) + 1
    return [f"attempt-{round_}.{number}" for number in range(1, count + 1)]


def _fork(control: Control, count: int) -> list[Location]:
    project = control.location.project
    while True:
        names = _fresh_names(project, count)
        try:
            control.call(verbs.Fork(names, is_pinned=True))
        except ShadowError:
            if _fresh_names(project, count) == names:  # or else another round has just taken them
                raise
        else:
            return [Location(project, name) for name in names]


@contextmanager
def _scratch_session(beside: Location) -> Iterator[Location]:
    scratch = Location(beside.project, f"attempt-base-{os.urandom(4).hex()}", beside.backend)
    try:
        yield scratch
    finally:
        remove(scratch)


def make_attempt_sessions(parent: Location, count: int, base: str | None) -> list[Location]:
    """Make pinned forks of `parent`. With a `base` they hold that commit, and nothing of it."""
    if base is None:
        with Control(parent) as control:
            return _fork(control, count)
    with _scratch_session(parent) as scratch, Control(scratch) as control:
        control.call(verbs.StartFrom(base))
        return _fork(control, count)
