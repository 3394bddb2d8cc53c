"""Restore: giving the view an earlier staged state, on top of the project as it is now.

The view gets the old rows with their old bases. That is how a session finds things after a stop,
so the next refresh merges the person's later edits and commits in.
"""

import time
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from shadowsh.linux.tree import ROOT, all_above, split, top_of, tree_order
from shadowsh.operations.inuse import open_databases
from shadowsh.operations.restage import keep_latest, sync_view
from shadowsh.operations.states import StagedState, own_rows
from shadowsh.store.checkpoints import Rows
from shadowsh.store.contents import Budget
from shadowsh.store.entry import (
    NEW_DIRECTORY,
    Entry,
    is_directory,
    is_file,
    is_untouched,
    known_equal,
)
from shadowsh.store.files import equal
from shadowsh.store.history import Details, Operation, Restoring, State, Step
from shadowsh.store.ledger import Row
from shadowsh.view import write
from shadowsh.view.repositories.base import remove_later_files
from shadowsh.view.repositories.record import decode
from shadowsh.view.repositories.repository import Repository
from shadowsh.view.staging import Staging


def _ref_files(staging: Staging, state: StagedState | Restoring) -> Rows:
    """The earlier version of each ref file of which the view now has its own."""
    found: dict[bytes, Entry | None] = {}
    for directory, record in decode(state.records).items():
        repository = Repository(staging.repositories.layers, directory, record)
        found |= repository.recorded_ref_files(state.rows)
    return {path: Row(entry, entry) for path, entry in found.items()}


def _is_as_wanted(row: Row | None, wanted: Row) -> bool:
    return row is not None and (
        row is wanted
        or (
            known_equal(row.staged, wanted.staged)
            and known_equal(row.base, wanted.base)
            and row.base_unknown == wanted.base_unknown
        )
    )


def _shown(staging: Staging, path: bytes, rows: Rows, budget: Budget) -> Entry | None:
    """What a view with these rows of its own has at a path. It is stored, if it is their own."""
    if row := rows.get(path):
        with suppress(FileNotFoundError):  # a job has removed it
            return staging.contents.capture(staging.upper, path, row.staged)
    host = staging.masked_project.entry(path)
    staging.contents.capture_within(budget, staging.masked_project, path, host)
    return host


def _is_conflict(staging: Staging, path: bytes) -> bool:
    row = staging.ledger.rows.get(path)
    if row is None or not row.changed:
        return False
    return row.base_unknown or not is_untouched(row.base, staging.masked_project.entry(path))


def restore(staging: Staging, state: StagedState, source: str) -> tuple[Operation, list[bytes]]:
    """Returns the log entry, and the files that stay since they are of a database in use."""
    now, budget = own_rows(staging), Budget()
    rows = {path: row for path, row in state.rows.items() if not _is_as_wanted(now.get(path), row)}
    rows |= _ref_files(staging, state)
    paths = {p for p in (now.keys() - state.rows.keys()) | rows.keys() if p not in staging.hidden}
    in_use = open_databases(staging, paths)
    steps = [
        Step(path, _shown(staging, path, now, budget), None, _is_conflict(staging, path))
        for path in sorted(paths.difference(in_use), key=tree_order)
    ]
    details = Details(time.time(), records=staging.repositories.encoded(), source=source)
    details.restoring = Restoring(
        {step.path: rows[step.path] for step in steps if step.path in rows},
        [step.path for step in steps if step.path not in rows],
        state.records,
        state.absorbed,
    )
    details.absorbed = staging.absorbed.as_rows()
    with staging.durably() as transaction:
        operation = transaction.add_entry("restore", State.RESTAGING, details, steps)
    finish_restore(staging, operation)
    return operation, sorted(in_use)


def finish_restore(staging: Staging, operation: Operation) -> None:
    """Write the view for a restore, or for a fork at its first start. Safe to repeat."""
    wanted, repositories = operation.details.restoring or Restoring(), staging.repositories
    before, budget = staging.ledger.rows.copy(), Budget()
    steps = {step.path: step for step in operation.steps}
    staging.absorbed.forget()
    if operation.kind == "fork":  # a new copy of the project has the person's present refs
        wanted = replace(wanted, rows=wanted.rows | _ref_files(staging, wanted))
    written = _Writer(staging, steps).write(wanted, keeps_times=operation.kind == "fork")
    records = decode(wanted.records)
    for directory in repositories.followed.keys() - records.keys():
        repositories.forget(directory)
    restored = {path: row.staged for path, row in wanted.rows.items()} if records else {}
    for directory, record in records.items():
        repositories.resume(directory, record, restored)
        if record.start and operation.kind == "fork":
            remove_later_files(repositories.at(directory), staging.ignore_checkers, wanted.rows)
    staging.recorder.touched_git.clear()  # or a repository that was just forgotten is followed
    staging.sync()
    staging.absorbed.resume(wanted.absorbed, wanted.rows)
    staging.sync()
    rows = staging.ledger.rows
    for path, entry in written.items():
        if (row := rows.get(path)) and row.staged and row.staged.stamp[:3] == entry.stamp[:3]:
            row.staged.content = entry.content
            staging.transaction.keep_digests(path)
    # Following the person's commits may have written more.
    more = {p for p in staging.ledger.changed if rows[p] is not before.get(p)}
    earlier = {} if operation.kind == "fork" else before
    for path in more.difference(steps, staging.recorder.unlogged.paths):
        row = earlier.get(path)
        steps[path] = Step(path, row.staged if row else _shown(staging, path, {}, budget), None)
    own = own_rows(staging)
    for step in steps.values():
        row = own.get(step.path)
        is_stored = row and step.path in written and known_equal(row.staged, written[step.path])
        step.after = row.staged if row and is_stored else _shown(staging, step.path, own, budget)
    changing = (step for step in steps.values() if not known_equal(step.before, step.after))
    operation.steps[:] = sorted(changing, key=lambda step: tree_order(step.path))
    operation.details.git, operation.details.restoring = repositories.take_moves([*steps]), None
    sync_view(staging, [*steps], operation.details)
    with staging.durably() as transaction:
        transaction.set_steps(operation)
        transaction.set_state(operation.id, State.DONE)


class _Writer:
    """Writes rows through the view. `steps` get what a job writes just before that."""

    def __init__(self, staging: Staging, steps: dict[bytes, Step]) -> None:
        self._staging, self._steps, self._view = staging, steps, staging.view.tree

    def write(self, wanted: Restoring, *, keeps_times: bool) -> dict[bytes, Entry]:
        """Returns the files that were written."""
        staging = self._staging
        rows = {path: row for path, row in wanted.rows.items() if path not in staging.hidden}
        rows |= self._lost_directories(rows)
        ordered = sorted(rows, key=tree_order)
        has_base = any(record.start for record in decode(wanted.records).values())
        due = [path for path in ordered if not self._shows(path, rows[path].staged, has_base)]
        hosts = zip(wanted.unstaged, staging.masked_project.entries(wanted.unstaged), strict=True)
        added = [path for path, host in hosts if host is None and path not in rows]
        going = [*added, *(path for path in due if rows[path].staged is None)]
        for path in sorted(going, key=tree_order, reverse=True):
            if not self._view.names(path):
                self._keep_latest(path)
                self._view.remove(path)
        entries = [rows[path].staged for path in due]
        timed = entries if keeps_times else write.with_current_times(entries)
        written = {path: entry for path, entry in zip(due, timed, strict=True) if entry}
        covered = self._put_all(written)
        for path in {*due, *rows.keys() & staging.ledger.rows.keys()}:
            row = rows[path]
            staging.transaction.mark_staged(
                path, row.base, row.staged, is_conflict=row.base_unknown
            )
        staging.recorder.examine([*staging.ledger.changed.intersection(rows), *added, *covered])
        for path in {*wanted.unstaged, *covered}.difference(rows):
            staging.unstage(path)
        return {path: entry for path, entry in written.items() if is_file(entry)}

    def _lost_directories(self, rows: Rows) -> Rows:
        """The directories that the rows need, and that the project no longer has."""
        staging = self._staging
        above = all_above(path for path, row in rows.items() if row.staged).difference(rows)
        paths = sorted(path for path in above if path != top_of(path))
        hosts = zip(paths, staging.masked_project.entries(paths), strict=True)
        return {
            path: Row(host, NEW_DIRECTORY, True, host is not None)
            for path, host in hosts
            if not is_directory(host)
            and (path in self._steps or path not in staging.ledger.changed)
        }

    def _shows(self, path: bytes, entry: Entry | None, needs_a_copy: bool) -> bool:
        staging = self._staging
        if row := staging.ledger.rows.get(path):
            return equal(path, (staging.upper, entry), (staging.upper, row.staged))
        if needs_a_copy:
            return False
        host = staging.masked_project
        return equal(path, (host, entry), (host, host.entry(path)))

    def _keep_latest(self, path: bytes) -> bool:
        return path not in self._steps or keep_latest(self._staging, self._steps[path])

    def _put_all(self, entries: dict[bytes, Entry]) -> list[bytes]:
        """Returns the project's paths that lay below what is now a file."""
        staging, view = self._staging, self._view
        directories, covered = {ROOT}, []
        for path, entry in self._staging.turn.steps(entries.items(), "writing"):
            if (parent := split(path)[0]) not in directories:
                view.clear_way(parent)
                directories.add(parent)
            if is_directory(entry):
                write.make_directory(view, path, entry)
                directories.add(path)
                continue
            with suppress(FileExistsError):
                write.create(view, path, entry, staging.contents.data, path)
                continue
            for below in reversed(list(view.descendants(path))):
                self._keep_latest(below)
                view.remove(below)
                covered.append(below)
            is_safe = partial(self._keep_latest, path)
            staging.repairer.put(path, entry, staging.contents.data, is_safe=is_safe)
        return covered
