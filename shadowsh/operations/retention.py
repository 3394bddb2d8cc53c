"""Forgetting the history that is too old or too much, and the bytes that only it needed."""

import time
from collections.abc import Iterable
from contextlib import closing

from msgspec.structs import astuple

from shadowsh.config.durations import SECONDS_IN_A_DAY
from shadowsh.operations.originals import release_originals
from shadowsh.store.checkpoints import digests_in
from shadowsh.store.contents import Weights
from shadowsh.store.entry import Entry
from shadowsh.store.history import Limit, Step
from shadowsh.view.staging import Staging

_STEPS_AT_ONCE = 2000  # a few milliseconds


def _in_steps(steps: Iterable[Step]) -> set[bytes]:
    return {side.content for step in steps for side in astuple(step) if isinstance(side, Entry)}


def _in_use(staging: Staging) -> set[bytes]:
    """The contents of staged changes, checkpoints, pins, open reviews and the next log entry."""
    rows = [row for row in staging.ledger.rows.values() if row.changed]
    rows += staging.store.lent_rows()
    entries = [*staging.recorder.unlogged.entries(), *staging.absorbed.entries()]
    entries += (side for row in rows for side in (row.base, row.staged))
    entries += staging.masked_project.pins().values()
    return {entry.content for entry in entries if entry} | staging.checkpoints.digests()


def _spared(staging: Staging) -> tuple[set[int], set[bytes]]:
    """The ids of the entries that stay whatever they weigh, and the contents that do."""
    history = staging.history
    unfinished = history.unfinished()
    # Theirs may be the only copy of the person's files, or of the jail's work.
    latest = [history.latest("apply"), history.latest("discard"), history.latest("restore")]
    reverted = [history.get(each.details.reverts or 0) for each in unfinished]
    entries = [each for each in (*unfinished, *latest, *reverted) if each]
    steps = (step for each in entries for step in each.steps)
    absorbed = digests_in(r for e in entries for rows in e.details.absorbed.values() for r in rows)
    return {each.id for each in entries}, _in_use(staging) | _in_steps(steps) | absorbed


class Trim:
    """One pass that keeps the newest entries, as many as fit in `keep_size`.

    Each call needs the session's turn, and anything may happen between two calls.
    """

    def __init__(self, staging: Staging, weights: Weights, keep_size: int) -> None:
        self._staging, self._weights, self._room = staging, weights, keep_size
        self._newest = staging.history.last_id()
        self._oldest_kept = self._newest + 1
        self._spared, spared_contents = _spared(staging)
        self._counted = weights.wholes_of(spared_contents)
        self._needed: set[bytes] = set()
        self._with_originals: list[Step] = []

    def weigh_more(self) -> bool:
        """Go back through a few entries. False once one does not fit, or none is left."""
        left = _STEPS_AT_ONCE
        while left > 0:
            if (found := self._staging.history.before(self._oldest_kept)) is None:
                return False
            id_, size, steps = found
            digests = _in_steps(steps)
            if id_ not in self._spared:
                wholes = self._weights.wholes_of(digests) - self._counted
                self._room -= size + sum(self._weights.of_whole[each] for each in wholes)
                if self._room < 0:
                    return False
                self._counted |= wholes
            self._needed |= digests
            self._with_originals += (step for step in steps if step.original)
            self._oldest_kept = id_
            left -= len(steps) + 5
        return True

    def finish(self) -> bool:
        """Forget the older entries, and release what nothing needs. Returns whether any went."""
        staging = self._staging
        spared, needed = _spared(staging)
        newer = list(staging.history.steps_after(self._newest))
        needed |= self._needed | _in_steps(newer)
        # Also with nothing to forget: no content may go while the ledger on disk still needs it.
        with staging.durably() as transaction:
            forgotten = transaction.forget_entries(self._oldest_kept - 1, Limit.SIZE, spared)
        staging.git_picture = None, None  # its shifted rows may refer to bytes that go now
        staging.contents.release(self._weights.held - needed)
        older = (
            step for entry in map(staging.history.get, spared) if entry for step in entry.steps
        )
        release_originals(staging, [*older, *self._with_originals, *newer], others=True)
        return forgotten


def collect_garbage(
    staging: Staging, keep_days: float, keep_size: int, *, only_if_due: bool = False
) -> None:
    """Forget the log entries beyond either limit, and delete stored bytes that nothing needs.

    With `only_if_due`, the store is left alone unless an entry was too old, or it may be too large.
    """
    oldest = time.time() - keep_days * SECONDS_IN_A_DAY
    last_old = staging.history.last_id_before(oldest)
    staging.absorbed.forget(before=oldest)
    with staging.durably() as transaction:
        forgotten = transaction.forget_entries(last_old, Limit.DAYS)
    if only_if_due and not forgotten and staging.store.size_on_disk() <= keep_size:
        return
    staging.contents.flush()
    with closing(staging.contents.for_another_thread()) as contents:
        with staging.turn.set_aside():
            weights = contents.weights()
        trim = Trim(staging, weights, keep_size)
        while trim.weigh_more():
            staging.turn.give_way()
        forgotten |= trim.finish()
        with staging.turn.set_aside():
            contents.sweep()
            staging.dropped.wait()
    if forgotten or not only_if_due:
        staging.transaction.commit()  # the entries of commands that ran in the pauses
        staging.store.compact()
