"""Working out what was staged just after an entry of the log, by going back from the present."""

from contextlib import suppress

from msgspec.structs import replace

from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.git.ignore import IgnoreRules
from shadowsh.operations.rewindgit import EarlierRecords
from shadowsh.operations.states import StagedState, capture
from shadowsh.store.checkpoints import Rows
from shadowsh.store.entry import Entry, is_file, known_equal
from shadowsh.store.history import Operation, State, Step
from shadowsh.store.ledger import Row
from shadowsh.text.quoting import name_some
from shadowsh.view.rebase import without_change
from shadowsh.view.repositories.record import encode
from shadowsh.view.staging import Staging


def _as_in_project(staging: Staging, path: bytes) -> Row:
    entry = staging.masked_project.entry(path)
    with suppress(OSError):  # then it is compared by its stamp alone
        entry = staging.contents.capture(staging.masked_project, path, entry)
    return Row(entry, entry)


def _without(staging: Staging, step: Step, now: Entry | None) -> tuple[Entry | None, bool]:
    """An entry less one step, with the person's later edits. False if those do not merge."""
    return without_change(staging.contents, step.before, step.after, now)


def _before_view_step(staging: Staging, step: Step, row: Row) -> Row:
    if step.was_unstaged:
        return Row(step.before, step.before)
    staged, is_merged = _without(staging, step, row.staged)
    return Row(row.base, staged, True, row.base_unknown or step.conflict or not is_merged)


def _go_back(staging: Staging, entry: Operation, now: Rows, earlier: Rows) -> None:
    """Take one entry out of `earlier`. An apply left the view alone, and only moved the bases."""
    if entry.kind == "rollback" or (entry.kind == "apply" and entry.state is State.REVERTED):
        return
    secrets = set(entry.details.secrets)
    for step in entry.steps:
        if (path := step.path) in secrets or not staging.roots.holding(path):
            continue
        row = earlier.get(path) or now.get(path) or _as_in_project(staging, path)
        if entry.kind == "apply":
            earlier[path] = replace(row, base=_without(staging, step, row.base)[0])
        else:
            earlier[path] = _before_view_step(staging, step, row)


def state_after(staging: Staging, id_: int) -> tuple[StagedState, list[bytes]]:
    """Also returns the build output that is as it is now, since its earlier bytes were not kept."""
    staging.history.refuse_forgotten(id_)
    if (target := staging.history.get(id_)) is None:
        raise ShadowError(f"the log has no entry {id_}", "shadow log")
    staging.history.refuse_gaps_from(id_ + 1)
    now, _ = capture(staging)
    earlier: Rows = {}
    git = EarlierRecords(staging, now.records)
    for entry in staging.history.after(id_):
        _go_back(staging, entry, now.rows, earlier)
        git.go_back(entry)
    has_base = any(record.start for record in git.records.values())
    rows, rules = dict(now.rows), IgnoreRules(staging)
    left: list[bytes] = []
    lost: list[bytes] = []
    for path, row in earlier.items():
        is_kept = staging.contents.has(row.staged)
        if known_equal(row.base, row.staged) and not (has_base and is_kept and row.staged):
            rows.pop(path, None)
        elif is_kept:
            clashes = staging.rotations.clashes_since(path, target.details.time, row.staged)
            rows[path] = replace(row, base_unknown=True) if clashes else row
        elif row.staged and is_file(row.staged):
            (left if rules.ignores(path, row.staged, is_new=False) else lost).append(path)
    if lost:
        raise ShadowError(
            f"cannot go back to entry {id_}: the earlier {name_some(sorted(lost))} was too much "
            "to keep, or was being written",
            "a checkpoint keeps everything: shadow checkpoint NAME",
            EXIT_HELD,
        )
    git.settle(rows, earlier)
    absorbed = {path: changes for path, changes in now.absorbed.items() if path not in earlier}
    return StagedState(rows, encode(git.records), absorbed), sorted(left)
