"""The verbs that take changes back, out of the view, or to another directory."""

import os

from shadowsh.changes import describe
from shadowsh.changes.gitdescribe import describe_courses, describe_pushes
from shadowsh.changes.listing import conflicts_left_by
from shadowsh.config.checks import size_of
from shadowsh.operations import discard as discarding
from shadowsh.operations import export as exporting
from shadowsh.operations import inuse, journal, plan, retention, rollback
from shadowsh.operations import undo as undoing
from shadowsh.operations.selection import Selection, choose
from shadowsh.protocol import verbs
from shadowsh.store.history import State
from shadowsh.supervisor.conversation import Conversation, handler
from shadowsh.supervisor.handlers.looking import staged_at


@handler
def roll_back(conversation: Conversation, request: verbs.RollBack) -> verbs.Restaged:
    staging = conversation.staging
    with journal.project_turn(staging):
        if (planned := rollback.plan_rollback(staging)) is None:
            return verbs.Restaged()
        if used := inuse.written_on_host(staging, {s.path: s.before for s in planned.steps}):
            return verbs.Restaged(in_use=[*{use["path"]: use for use in used.values()}.values()])
        rollback.roll_back(staging, planned)
    steps, git = [s.reversed() for s in planned.steps], [s.reversed() for s in planned.git]
    return verbs.Restaged(describe.describe_steps(staging, steps + planned.restaged, git))


@handler
def discard(conversation: Conversation, request: verbs.Discard) -> verbs.DiscardOutcome:
    staging = conversation.staging
    shown = conversation.snapshots[request.snapshot].picture if request.snapshot else None
    choice = choose(staging, Selection(conversation.locate(request.paths), shown=shown))
    is_all = request.paths is None
    planned = plan.plan_discard(staging, choice)
    outcome = verbs.DiscardOutcome(
        discarded=describe.describe_quickly(staging, planned.changes),
        held=describe.describe_quickly(staging, planned.moved),
        pushes=describe_pushes(staging, choice.picture) if is_all else [],
    )
    if request.is_preview:
        outcome.snapshot = conversation.take_snapshot()
        return outcome
    staging.absorbed.forget(conversation.locate(request.paths))
    if planned.changes or (is_all and choice.picture.works):
        conversation.commands.log_progress()
        is_busy = conversation.commands.in_progress() or conversation.services.cells.has_processes()
        operation, rewritten = discarding.discard(
            staging, planned, is_all=is_all, is_idle=not is_busy
        )
        if kept := {staging.roots.spelled(path) for path in rewritten}:
            outcome.held += [each for each in outcome.discarded if each["path"] in kept]
            outcome.discarded = [each for each in outcome.discarded if each["path"] not in kept]
        outcome.id = operation.id
        outcome.has_rejoined = not planned.changes and bool(describe_courses(choice.picture))
    if is_all:
        staging.release_pins()
    return outcome


@handler
def undo(conversation: Conversation, request: verbs.Undo) -> verbs.UndoOutcome:
    staging = conversation.staging
    conversation.commands.log_progress()
    staging.history.refuse_forgotten(request.id)
    target = undoing.find_target(staging, request.id)
    if target is None or not target.steps or target.state is State.REVERTED:
        return verbs.UndoOutcome()
    planned = undoing.plan_undo(staging, target)
    done = undoing.undo(staging, planned)
    return verbs.UndoOutcome(
        undone=describe.describe_entry(staging, target, with_changes=False),
        entry=describe.describe_entry(staging, done, with_changes=True),
        left=[os.fsdecode(path) for path in planned.left],
        emptied=[os.fsdecode(path) for path in planned.emptied],
        in_use=[os.fsdecode(path) for path in planned.in_use],
        conflicts=[os.fsdecode(path) for path in conflicts_left_by(staging, done)],
    )


@handler
def export(conversation: Conversation, request: verbs.Export) -> verbs.Exported:
    staging = conversation.staging
    staged = [
        (change.path, change.staged)
        for change in staged_at(conversation, None)
        if change.is_file_change
    ]
    count = exporting.export(
        staging.upper,
        staging.turn.steps(staged, "copying"),
        staging.roots.project,
        request.directory,
    )
    return verbs.Exported(count)


@handler
def collect_garbage(conversation: Conversation, request: verbs.CollectGarbage) -> verbs.Done:
    conversation.staging.sync()
    conversation.commands.log_unattributed()
    live = conversation.services.live
    live.try_refresh()
    keep_size = size_of(live.config.keep_size)
    retention.collect_garbage(conversation.staging, request.keep_days, keep_size)
    return verbs.Done()
