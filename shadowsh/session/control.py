"""The verbs that a client can call. Arguments and replies are JSON; paths are in the project."""

import os
import socket
import struct
import time
from contextlib import suppress
from typing import Any

from shadowsh.apply import apply, discard, plan, rollback
from shadowsh.changes import listing, patch
from shadowsh.changes.listing import Change
from shadowsh.changes.staging import Staging
from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.linux import frames
from shadowsh.wire import Kind

Reply = dict[str, Any]
Paths = list[str] | None  # None for all

_PROGRESS_SECONDS = 0.1


def _encoded(paths: Paths) -> list[bytes] | None:
    return None if paths is None else [os.fsencode(path) for path in paths]


def _check_token(token: str | None, current: str) -> None:
    if token is not None and token != current:
        raise ShadowError(
            "the changes are no longer the ones that were shown, so nothing was done",
            "look again, or end background jobs first with: shadow stop",
            EXIT_HELD,
        )


class Verbs:
    """One call's. With `preview` a verb only says what it would do, and gives a token. Called
    with that token, it does exactly that or nothing."""

    def __init__(self, staging: Staging, client: socket.socket) -> None:
        self._staging = staging
        self._client = client
        self._last_progress = time.monotonic()

    def _progress(self, done: int, total: int) -> None:
        if time.monotonic() - self._last_progress > _PROGRESS_SECONDS:
            self._last_progress = time.monotonic()
            with suppress(ConnectionError):  # what was begun is finished without the client
                frames.send(self._client, Kind.PROGRESS, struct.pack("II", done, total))

    def _changes(self, paths: Paths) -> list[Change]:
        self._staging.sync(thorough=True)
        changes = listing.list_changes(self._staging)
        wanted = _encoded(paths)
        return changes if wanted is None else listing.select(changes, wanted, self._staging)

    def count(self) -> Reply:
        self._staging.sync()
        return {"staged": len(self._staging.ledger.changed), "pid": os.getpid()}

    def status(self) -> Reply:
        return {"changes": listing.describe(self._staging, self._changes(None))}

    def diff(self, paths: Paths) -> Reply:
        """In a file, so that a slow reader holds up no command."""
        changes = self._changes(paths)
        flags = os.O_TMPFILE | os.O_RDWR
        with open(os.open(self._staging.directory, flags, 0o600), "w+b") as file:
            file.writelines(patch.patch(self._staging, changes))
            file.seek(0)
            return {"file": os.dup(file.fileno())}

    def statistics(self, paths: Paths) -> Reply:
        changes = self._changes(paths)
        files = list(patch.statistics(self._staging, changes))
        return {"preamble": list(patch.preamble(changes)), "files": files}

    def apply(
        self,
        paths: Paths,
        include_sensitive: bool = False,
        force: bool = False,
        preview: bool = False,
        token: str | None = None,
    ) -> Reply:
        staging = self._staging
        planned = plan.plan_apply(staging, _encoded(paths), include_sensitive=include_sensitive)
        _check_token(token, planned.token)
        blocking = [] if force else planned.conflicts
        reply: Reply = {
            "applied": [] if blocking else listing.describe(staging, planned.changes),
            "held": listing.describe(staging, planned.held),
            "conflicts": listing.describe(staging, blocking),
        }
        if preview:
            return reply | {"token": planned.token}
        if planned.changes and not blocking:
            steps = apply.capture_steps(staging, planned, exactly=token is not None)
            apply.apply_steps(staging, steps, self._progress)
        return reply

    def rollback(self) -> Reply:
        planned = rollback.plan_rollback(self._staging)
        if planned is None:
            return {"rolled_back": None}
        rollback.roll_back(self._staging, planned, self._progress)
        restaged = [step.reversed() for step in planned.steps]
        return {"rolled_back": listing.describe_steps(self._staging, restaged)}

    def discard(self, paths: Paths, preview: bool = False, token: str | None = None) -> Reply:
        planned = plan.plan_discard(self._staging, _encoded(paths))
        _check_token(token, planned.token)
        reply: Reply = {"discarded": listing.describe(self._staging, planned.changes)}
        if preview:
            return reply | {"token": planned.token}
        if planned.changes:
            discard.discard(self._staging, planned)
        return reply
