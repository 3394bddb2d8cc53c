"""The whole staged state at one moment, with its bytes in the store."""

from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from shadowsh.store.checkpoints import Absorbed, Rows
from shadowsh.store.entry import is_file
from shadowsh.store.ledger import Row
from shadowsh.view.repositories.base import versioned
from shadowsh.view.staging import Staging

_MOST_ROUNDS = 5
_ROUNDS_WITH_PAUSES = 2  # after those, no command starts until all has been read


class StagedState(NamedTuple):
    rows: Rows  # of the changes; every other path follows the project
    records: bytes  # of the followed repositories
    absorbed: Absorbed  # changes that the project holds too, for now


def own_rows(staging: Staging) -> Rows:
    """The rows that do not follow the project. With a base, that is all of its files."""
    rows = staging.ledger.rows
    own = {path: rows[path] for path in staging.ledger.changed}
    for repository in staging.repositories.followed.values():
        if repository.record.start:
            staging.ignore_checkers.begin_pass(staging.refreshes)
            clean = (path for path, row in rows.items() if row.staged and not row.changed)
            own |= {p: rows[p] for p in versioned(repository, staging.ignore_checkers, clean)}
    return own


def _stored(staging: Staging, path: bytes, row: Row, earlier: Row | None) -> Row:
    """The row with its bytes in the store. `earlier` is a row that has them there."""
    staged = row.staged
    if staged is None or not is_file(staged):
        return row
    if earlier and earlier.staged and not staged.content and earlier.staged.stamp == staged.stamp:
        staged.content = earlier.staged.content
        return row
    if row.base and is_file(row.base):  # by which it is known again after a `touch` or a checkout
        staging.masked_project.identify(path, row.base)
    found = staging.contents.capture(staging.upper, path, staged)
    return row if found is staged else replace(row, staged=found)


def capture(staging: Staging) -> tuple[StagedState, list[bytes]]:
    """Store what is staged. Also returns the files that jobs kept writing all the while.

    No job is stopped. What they write meanwhile is read again, a few times, so that files which
    belong together are most likely from one moment.
    """
    staging.sync(thorough=True)
    stored, unsteady = staging.checkpoints.latest_rows(), []
    for number in range(_MOST_ROUNDS):
        paced = staging.turn.with_pauses if number < _ROUNDS_WITH_PAUSES else staging.turn.steps
        records, rows, seen = staging.repositories.encoded(), {}, own_rows(staging)
        absorbed, due, generation = staging.absorbed.as_rows(), [], staging.ledger.generation
        for path, row in seen.items():
            if stored.get(path) is row:
                rows[path] = row
            else:
                due.append(path)
        for path in paced(sorted(due), "saving"):
            earlier = stored.get(path)
            with suppress(FileNotFoundError):  # a job has removed it
                row = _stored(staging, path, seen[path], earlier)
                rows[path] = earlier if earlier and earlier == row else row
        stored = rows
        staging.sync()
        now = seen if staging.ledger.generation == generation else own_rows(staging)
        if now is seen or not (unsteady := [p for p in {*now, *rows} if now.get(p) != rows.get(p)]):
            return StagedState(rows, records, absorbed), []
    return StagedState(rows, records, absorbed), sorted(unsteady)
