"""Rollback: restoring the project as it was before an apply, and staging the changes again."""

from dataclasses import dataclass

from shadowsh.apply import journal
from shadowsh.apply.restage import write_view
from shadowsh.apply.transition import Progress
from shadowsh.changes.entry import is_directory
from shadowsh.changes.files import equal
from shadowsh.changes.history import Operation, State, Step
from shadowsh.changes.ledger import Row
from shadowsh.changes.listing import is_unedited
from shadowsh.changes.staging import Staging
from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.linux.tree import ROOT, ancestors, join, split
from shadowsh.quoting import name_some


@dataclass
class Rollback:
    applied: Operation
    steps: list[Step]


def plan_rollback(staging: Staging) -> Rollback | None:
    applied = staging.history.latest("apply")
    if applied is None:
        return None
    staging.sync(thorough=True)
    host = staging.real
    found = host.entries([step.path for step in applied.steps])
    steps: dict[bytes, Step] = {}
    edited = []
    for step, now in reversed(list(zip(applied.steps, found, strict=True))):
        path = step.path
        if equal(path, (host, step.before), (host, now)):
            continue
        if not is_unedited(staging, path, step.after, now):
            edited.append(path)
            continue
        held = [] if is_directory(step.before) else host.tree.names(path)
        if later := [below for name in held if (below := join(path, name)) not in steps]:
            # A directory that the apply made can stay for what has been put in it since.
            edited += later if step.before else []
            continue
        now = staging.store.capture(host, path, now)
        shown = step.shown or (now if staging.host.mask_at(path) else None)
        steps[path] = Step(path, now, step.before, step.conflict, shown)
    for path, step in steps.items():
        parent = split(path)[0]
        stands = steps[parent].after if parent in steps else host.entry(parent)
        if step.after and path != ROOT and not is_directory(stands):
            edited.append(parent)
    if edited:
        raise ShadowError(
            f"cannot roll back: {name_some(sorted(set(edited)))} changed after the apply",
            "move those edits out of the way first; nothing was changed",
            EXIT_HELD,
        )
    return Rollback(applied, list(reversed(steps.values())))


def roll_back(staging: Staging, rollback: Rollback, progress: Progress) -> Operation:
    ledger = staging.ledger

    def commit(operation: Operation) -> None:
        written = journal.as_written(staging, operation.steps)
        masked_paths = set()
        for step, base in zip(operation.steps, written, strict=True):
            if (masked := staging.host.entry(step.path)) and step.path in staging.host.masks:
                base = staging.store.capture(staging.host, step.path, masked)
            row = ledger.rows.get(step.path)
            if step.shown and not (row and row.changed):  # the view has only a mask of it
                staging.unstage(step.path)
                masked_paths.add(step.path)
            elif row:  # the view goes on showing its own copy, and so that is staged
                is_conflict = step.conflict or row.base_unknown
                ledger.put(step.path, Row(base, row.staged, True, is_conflict, row.covers))
            elif any((r := ledger.rows.get(above)) and r.covers for above in ancestors(step.path)):
                ledger.put(step.path, Row(base, None, True, step.conflict))
        passed = masked_paths | {s.path for s in operation.steps if s.path not in ledger.rows}
        ledger.write_fact("to_restage", b"\0".join(passed))
        staging.history.set_state(rollback.applied.id, State.REVERTED)
        staging.history.set_state(operation.id, State.RESTAGING if operation.steps else State.DONE)

    reverts = rollback.applied.id
    operation = journal.write_project(
        staging, "rollback", rollback.steps, commit, progress, reverts
    )
    finish_rollback(staging, operation)
    return operation


def finish_rollback(staging: Staging, operation: Operation) -> None:
    """Stage what the view was only passing through from the project. Safe to repeat."""
    passed = set(staging.ledger.fact("to_restage").split(b"\0"))
    staging.recorder.examine(step.path for step in operation.steps if step.path not in passed)
    staging.sync()
    steps = (step for step in operation.steps if step.path in passed)
    write_view(staging, [Step(s.path, s.after, s.shown or s.before, s.conflict) for s in steps])
    with staging.transaction():
        staging.history.set_state(operation.id, State.DONE)
