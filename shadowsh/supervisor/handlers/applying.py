"""The verbs that give the person's project or repository what is staged."""

from msgspec.structs import replace

from shadowsh.changes import describe
from shadowsh.git.picture import take_picture
from shadowsh.operations import apply as applying
from shadowsh.operations import base, branch, inuse, journal, landing, moments, plan, push
from shadowsh.operations.landing import Landing
from shadowsh.operations.selection import Selection, approved_paths, choose
from shadowsh.protocol import verbs
from shadowsh.supervisor.conversation import Conversation, handler
from shadowsh.supervisor.handlers.looking import outside_work
from shadowsh.text.quoting import counted


def _plan_apply(conversation: Conversation, request: verbs.Apply) -> plan.Plan:
    staging = conversation.staging
    staging.release_pins()
    snapshot = conversation.snapshots[request.snapshot] if request.snapshot else None
    if snapshot:
        for path, part in request.parts.items():
            snapshot.amend(staging.roots.locate(path) or b"", part.data, part.has_staged_mode)
    selection = Selection(
        conversation.locate(request.paths),
        request.is_exact,
        snapshot.picture if snapshot else None,
        frozenset(conversation.locate(request.sensitive) or ()),
        takes_over=request.force and not request.rebase,
    )
    choice = choose(staging, selection)
    approved, partial = approved_paths(choice, selection), snapshot.amended if snapshot else set()
    lost = plan.lost_since_shown(staging, choice) if snapshot else set()
    lost |= inuse.mark_used(
        staging, choice, approved - lost, is_shown=bool(snapshot), force=request.force
    )
    return plan.plan_apply(choice, approved & {c.path for c in choice.staged}, lost, partial)


def _unsigned(landings: list[Landing], signed: dict[str, str] | None) -> dict[str, list[str]]:
    """The commits that the client has yet to sign. Those that it has take their twins' places."""
    if signed is None:
        return {}
    wanted = {e.work.repository.real_directory: landing.commits_to_sign(e) for e in landings}
    if missing := {key: ids for key, ids in wanted.items() if not signed.keys() >= set(ids)}:
        return missing
    for each in landings:
        landing.use_signed(each, signed)
    return {}


def _land(
    conversation: Conversation,
    request: verbs.Apply,
    planned: plan.Plan,
    outcome: verbs.ApplyOutcome,
) -> None:
    staging = conversation.staging
    landings = landing.plan_landings(planned.changes, rebase=request.rebase)
    rewritten = [
        each
        for each in landings
        if each.rewritten or (request.signed is not None and each.signable)
    ]
    landing.check_rewriting(rewritten, planned.changes)
    # Before the changes are described, since it reads each file, and so finds which are binary.
    steps = applying.capture_steps(staging, planned, exactly=bool(request.snapshot))
    outcome.applied = describe.describe(staging, planned.changes)
    for each in landings:
        landing.add_objects(each.work.repository, each.tips)
    if to_sign := _unsigned(landings, request.signed):
        outcome.to_sign, outcome.snapshot = (
            to_sign,
            request.snapshot or conversation.take_snapshot(),
        )
        moments.pin_stored(conversation.snapshots[outcome.snapshot].picture, planned.changes)
        return
    for each in landings:
        landing.note_checkouts(each)
        outcome.notes += each.notes
    commits = [commit for change in outcome.applied for commit in change.get("commits", ())]
    if request.signed is None and (count := sum("unsigned" in commit for commit in commits)):
        outcome.notes.append(
            f"{counted(count, 'commit')} landed unsigned; to sign: shadow apply --rollback, "
            "and then apply with --sign, which runs no hook again"
        )
    conversation.commands.log_unattributed()
    applying.apply_steps(
        staging, steps, landings, conversation.report_progress, force=request.force
    )
    staging.absorbed.forget(None if request.paths is None else [step.path for step in steps])
    staging.repositories.has_landed = bool(landings)


@handler
def apply(conversation: Conversation, request: verbs.Apply) -> verbs.ApplyOutcome:
    outside = outside_work(conversation)  # first, so that it cannot fail an apply that has landed
    with journal.project_turn(conversation.staging):
        return replace(_apply(conversation, request), outside=outside)


def _apply(conversation: Conversation, request: verbs.Apply) -> verbs.ApplyOutcome:
    staging, planned = conversation.staging, _plan_apply(conversation, request)
    ways = {"force": request.force, "rebase": request.rebase}
    blocking = [change for change in planned.changes if landing.is_blocking(change, **ways)]
    if blocking and request.rebase:  # the way out lies with the branch whose commits conflict
        paths = {change.path for change in blocking}
        blocking += [
            c for c in planned.changes if c.conflict and c.path not in paths and c.needs & paths
        ]
    outcome = verbs.ApplyOutcome(
        held=describe.describe(staging, planned.held + planned.moved),
        conflicts=describe.describe(staging, blocking),
        snapshot=conversation.take_snapshot() if request.is_preview else 0,
    )
    if planned.changes and not blocking and request.is_preview:
        outcome.applied = describe.describe(staging, planned.changes)
        moments.pin_stored(conversation.snapshots[outcome.snapshot].picture, planned.changes)
    elif planned.changes and not blocking:
        _land(conversation, request, planned, outcome)
    return outcome


@handler
def make_a_branch(conversation: Conversation, request: verbs.MakeBranch) -> verbs.ApplyOutcome:
    outside = outside_work(conversation)
    with journal.project_turn(conversation.staging):
        return replace(_make_branch(conversation, request), outside=outside)


def _make_branch(conversation: Conversation, request: verbs.MakeBranch) -> verbs.ApplyOutcome:
    staging = conversation.staging
    staging.sync(thorough=True)
    shown = conversation.snapshots[request.snapshot].picture if request.snapshot else None
    planned = branch.plan_branch(staging, shown or take_picture(staging), request.name)
    allowed = conversation.locate(request.sensitive) or []
    if held := [c for c in planned.changes if c.sensitive and c.path not in allowed]:
        return verbs.ApplyOutcome(held=describe.describe_quickly(staging, held))
    if planned.is_empty:
        return verbs.ApplyOutcome()
    outcome = verbs.ApplyOutcome(describe.describe_quickly(staging, planned.changes))
    outcome.notes += planned.notes
    outcome.snapshot = request.snapshot or conversation.take_snapshot()
    if not request.is_preview:
        landings = [branch.make_commit(staging, planned, request.message, request.time)]
        outcome.to_sign = _unsigned(landings, request.signed)
        if not outcome.to_sign:
            landings[0].rewritten.clear()  # the session stays as it is
            applying.apply_steps(staging, [], landings, conversation.report_progress)
    return outcome


@handler
def start_from_a_commit(conversation: Conversation, request: verbs.StartFrom) -> verbs.Done:
    base.start_from(conversation.staging, request.revision)
    return verbs.Done()


@handler
def prepare_the_pushes(conversation: Conversation, request: verbs.PreparePushes) -> verbs.Prepared:
    return verbs.Prepared(push.prepare(conversation.staging, request.pushes))


@handler
def forget_the_pushes(conversation: Conversation, request: verbs.ForgetPushes) -> verbs.Done:
    push.forget(conversation.staging, request.pushes)
    return verbs.Done()
