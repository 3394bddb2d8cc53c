"""Making the sessions that attempts run in."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.client.control import Control
from shadowsh.client.existing import stored_names
from shadowsh.client.removal import remove
from shadowsh.protocol import verbs
from shadowsh.protocol.names import BASE_OF_ATTEMPTS, round_name, round_of
from shadowsh.store.location import Location
from shadowsh.store.rounds import take_round


def _fork(control: Control, count: int) -> list[Location]:
    project = control.location.project
    rounds = filter(None, map(round_of, stored_names(project)))
    round_ = take_round(project, max(rounds, default=0))
    names = [f"{round_name(round_)}.{number}" for number in range(1, count + 1)]
    control.call(verbs.Fork(names, is_pinned=True))
    return [Location(project, name) for name in names]


@contextmanager
def _scratch_session(beside: Location) -> Iterator[Location]:
    scratch = Location(beside.project, BASE_OF_ATTEMPTS + os.urandom(4).hex(), beside.backend)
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
