"""The verbs that give the person's project or repository what is staged."""

from msgspec.structs import replace

from shadowsh.changes import describe
from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.git.picture import take_picture
from shadowsh.operations import apply as applying
from shadowsh.operations import base, branch, inuse, journal, landing, moments, plan, push, trial
from shadowsh.operations.apply import Prepared
from shadowsh.operations.baseline import Baseline
from shadowsh.operations.landing import Landing
from shadowsh.operations.selection import Selection, approved_paths, choose
from shadowsh.protocol import verbs
from shadowsh.store.location import Location
from shadowsh.store.throwaway import is_throw_away
from shadowsh.supervisor.conversation import Conversation, handler
from shadowsh.supervisor.handlers.looking import outside_work
from shadowsh.text.quoting import counted, name_some, quote


def _plan_apply(conversation: Conversation, request: verbs.Apply) -> plan.Plan:
    staging = conversation.staging
    staging.release_pins()
    snapshot = conversation.snapshots[request.snapshot] if request.snapshot else None
    parts = {staging.roots.locate(path) or b"": part for path, part in request.parts.items()}
    selection = Selection(
        conversation.locate(request.paths),
        request.is_exact,
        snapshot.amended(parts) if snapshot else None,
        frozenset(conversation.locate(request.sensitive) or ()),
        takes_over=request.force and not request.rebase,
    )
    choice = choose(staging, selection)
    approved = approved_paths(choice, selection)
    lost = plan.lost_since_shown(staging, choice) if snapshot else set()
    lost |= inuse.mark_used(
        staging, choice, approved - lost, is_shown=bool(snapshot), force=request.force
    )
    return plan.plan_apply(choice, approved & {c.path for c in choice.staged}, lost, set(parts))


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


def _prepare(
    conversation: Conversation,
    request: verbs.Apply,
    planned: plan.Plan,
    outcome: verbs.ApplyOutcome,
) -> Prepared:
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
    return Prepared(steps, landings, outcome, request.force, is_all=request.paths is None)


def _land(conversation: Conversation, prepared: Prepared, signed: dict[str, str] | None) -> None:
    """Write the project, unless commits must be signed first. The outcome then names those."""
    staging = conversation.staging
    steps, landings, outcome = prepared.steps, prepared.landings, prepared.outcome
    for each in landings:
        landing.add_objects(each.work.repository, each.tips)
    outcome.to_sign = _unsigned(landings, signed)
    if outcome.to_sign:
        return
    if prepared.is_branch:
        landings[0].rewritten.clear()  # the session stays as it is
        applying.apply_steps(staging, steps, landings)
        return
    for each in landings:
        landing.note_checkouts(each)
        outcome.notes += each.notes
    commits = [commit for change in outcome.applied for commit in change.get("commits", ())]
    if signed is None and (count := sum("unsigned" in commit for commit in commits)):
        outcome.notes.append(
            f"{counted(count, 'commit')} landed unsigned; to sign: shadow apply --rollback, "
            "and then apply with --sign, which runs no hook again"
        )
    conversation.commands.log_unattributed()
    applying.apply_steps(staging, steps, landings, force=prepared.force)
    staging.absorbed.forget(None if prepared.is_all else [step.path for step in steps])
    staging.repositories.has_landed = bool(landings)


def _go_on(
    conversation: Conversation, request: verbs.Apply | verbs.MakeBranch, prepared: Prepared
) -> None:
    """Land what is prepared; or give it to the request's trial, and keep it for `LandChecked`."""
    if not request.trial:
        _land(conversation, prepared, request.signed)
        return
    if not is_throw_away(request.trial):
        raise ShadowError(f"{quote(request.trial)} is not a throw-away session")
    staging, own = conversation.staging, conversation.services.location
    prepared.baseline = Baseline(staging, [step.path for step in prepared.steps])
    trial.describe_trial(staging, prepared, own, Location(own.project, request.trial))
    conversation.on_trial = prepared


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
        _go_on(conversation, request, _prepare(conversation, request, planned, outcome))
        if outcome.to_sign:
            outcome.snapshot = request.snapshot or conversation.take_snapshot()
            moments.pin_stored(conversation.snapshots[outcome.snapshot].picture, planned.changes)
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
        _go_on(conversation, request, Prepared([], landings, outcome, is_branch=True))
    return outcome


@handler
def set_up_the_check(conversation: Conversation, request: verbs.SetUpTrial) -> verbs.PathList:
    return verbs.PathList(trial.set_up_trial(conversation.staging))


@handler
def finish_the_apply(conversation: Conversation, request: verbs.LandChecked) -> verbs.ApplyOutcome:
    staging, prepared = conversation.staging, conversation.on_trial
    if not (prepared and prepared.baseline):
        raise ShadowError("no apply is waiting for a check", "shadow apply --check CMD")
    outside = outside_work(conversation)
    with journal.project_turn(staging):
        staging.sync(thorough=True)
        if changed := [*map(staging.roots.spelled, prepared.baseline.changed())]:
            cause = f"{name_some(changed)} changed during the check, so nothing was applied"
            raise ShadowError(cause, "apply again, to check the project as it is now", EXIT_HELD)
        _land(conversation, prepared, request.signed)
    if not prepared.outcome.to_sign:
        conversation.on_trial = None
    return replace(prepared.outcome, outside=outside, check=0)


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
