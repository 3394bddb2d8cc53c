"""Staging changes again, by writing them through the view as the jail would."""

from contextlib import suppress
from functools import partial

from shadowsh.gitrepo.parts import Part
from shadowsh.linux.tree import ROOT, split
from shadowsh.store.entry import is_directory, is_file
from shadowsh.store.history import Details, Step
from shadowsh.view import write
from shadowsh.view.staging import Staging


def keep_latest(staging: Staging, step: Step) -> bool:
    """Give a step what a job has written since it was planned, so that it can be got back."""
    if is_file(step.before) and not staging.repairer.is_as_recorded(step.path):
        with suppress(FileNotFoundError):  # the job has removed it
            now = staging.upper.entry(step.path)
            step.before = (
                staging.contents.capture(staging.upper, step.path, now)
                if is_file(now)
                else step.before
            )
    return True


def write_view(staging: Staging, steps: list[Step], since: float | None = None) -> None:
    """Give the view each step's `after`. The steps are in tree order.

    `since` is the time up to which the git files among them knew the host's.
    """
    view, recorder, paths = staging.view, staging.recorder, [step.path for step in steps]
    for step in staging.turn.steps(steps[::-1], "removing"):
        if step.after is None and not view.tree.names(step.path):
            keep_latest(staging, step)
            view.tree.remove(step.path)
    afters = write.with_current_times([step.after for step in steps])
    for step, after in staging.turn.steps(zip(steps, afters, strict=True), "writing", len(steps)):
        has_parent = step.path == ROOT or is_directory(view.entry(split(step.path)[0]))
        if after and has_parent and (is_directory(after) or not view.tree.names(step.path)):
            is_safe = partial(keep_latest, staging, step)
            staging.repairer.put(step.path, after, staging.contents.data, is_safe=is_safe)
    recorder.examine(paths)
    for path, after in zip(paths, afters, strict=True):
        staged = row.staged if (row := staging.ledger.rows.get(path)) else None
        if staged and after and is_file(after) and staged.size == after.size:
            staging.upper.identify(path, staged)  # by which a later undo finds it in the store
    staging.repositories.notice(None if since is None else int(since * 1e9))
    conflicts = {step.path for step in steps if step.conflict}
    indexes = staging.repositories.in_parts(conflicts, Part.INDEX)
    for path in indexes:  # the sync moves these onto the host's, and must know their base
        staging.transaction.mark_conflict(path)
    staging.sync()
    staging.repositories.take_moves(paths)
    for path in conflicts - indexes:
        staging.transaction.mark_conflict(path)


def sync_view(staging: Staging, paths: list[bytes], details: Details) -> None:
    """Make durable what an operation has written at these paths. Work in git can write more."""
    has_git = (
        details.git or details.records or (details.discarding and details.discarding.repositories)
    )
    staging.upper.tree.sync(None if has_git else paths)
