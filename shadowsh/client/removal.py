"""Removing a session, and finding out first what would be lost with it."""

import time
from contextlib import suppress
from typing import NamedTuple

from shadowsh.client.control import Control
from shadowsh.client.running import try_connect
from shadowsh.client.stop import STOP_SECONDS, stop
from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.linux.tree import closing
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Outside
from shadowsh.store.directory import try_lock
from shadowsh.store.location import Location
from shadowsh.store.manifest import read_manifest
from shadowsh.store.outside.finding import describe_outside, find_outside
from shadowsh.store.removal import remove_session
from shadowsh.text.quoting import quote


class Holdings(NamedTuple):
    """The work that a session has."""

    staged: verbs.Listing | None  # None if it may have changes, and cannot list them
    checkpoints: int
    outside: list[Outside]

    @property
    def is_empty(self) -> bool:
        has_staged = self.staged is None or self.staged.changes or self.staged.pushes
        return not (has_staged or self.checkpoints or self.outside)


def _stored_holdings(location: Location) -> Holdings:
    """What a stopped session has, as far as its directory tells."""
    manifest = {}
    with suppress(
        ShadowError, FileNotFoundError
    ):  # it is damaged or going, so it may have anything
        manifest = read_manifest(location.manifest)
    return Holdings(
        verbs.Listing() if manifest.get("staged") == 0 else None,
        manifest.get("checkpoints", 0),
        describe_outside(find_outside(location.directory, location.project)),
    )


def holdings(location: Location) -> Holdings:
    """What a session has. Its jobs go on, and it is started only if it must list its changes."""
    stored = _stored_holdings(location)
    if connection := try_connect(location.directory):
        connection.close()
    elif stored.staged is not None:
        return stored
    try:
        with Control(location, may_create=False) as control:
            listing = control.call(verbs.Status())
            checkpoints = control.call(verbs.ListCheckpoints()).checkpoints
    except ShadowError:  # a session that cannot start must still be removable
        return stored._replace(staged=None)
    return Holdings(listing, len(checkpoints), stored.outside)


def remove(location: Location, *, only_if_empty: bool = False) -> bool:
    """Stop a session and delete it for good. Returns whether there was one.

    With `only_if_empty`, it raises instead if the session turns out to have work once it has
    stopped, as when a job wrote a file at the last moment.
    """
    deadline = time.monotonic() + STOP_SECONDS
    while location.exists():
        stop(location.directory)
        if (lock := try_lock(location.directory)) is not None:
            with closing(lock):
                if not location.exists():  # someone else has just removed it
                    break
                if only_if_empty and not _stored_holdings(location).is_empty:
                    cause = (
                        f"the session {quote(location.name)} has new work, so it was only stopped"
                    )
                    raise ShadowError(cause, "try again", EXIT_HELD)
                remove_session(location)
            return True
        if time.monotonic() > deadline:
            raise ShadowError("something keeps starting the session", "end that, and try again")
    return False
