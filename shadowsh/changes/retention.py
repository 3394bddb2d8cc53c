"""Forgetting old history, and the bytes that only it needed."""

import time

from shadowsh.changes.entry import Entry
from shadowsh.changes.staging import Staging

SECONDS_IN_A_DAY = 86400


def collect_garbage(staging: Staging, keep_days: float, *, only_if_due: bool = False) -> None:
    history = staging.history
    with staging.transaction():
        forgotten = history.forget_before(time.time() - keep_days * SECONDS_IN_A_DAY)
    if only_if_due and not forgotten:
        return
    needed: list[Entry | None] = [*staging.recorder.previous.values()]
    for row in staging.ledger.rows.values():
        if row.changed:
            needed += row.base, row.staged
    for operation in history.last(None):
        needed += (side for s in operation.steps for side in (s.before, s.after, s.shown))
    staging.store.keep_only({entry.content for entry in needed if entry})
