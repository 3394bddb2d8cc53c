"""The verbs that keep the whole staged state, go back to one, or copy one."""

from shadowsh.changes import describe
from shadowsh.changes.listing import conflicts_left_by, count_staged
from shadowsh.operations import checkpoint, fork, restore, states
from shadowsh.operations.keptinuse import with_directories, with_open_files
from shadowsh.operations.newlymasked import without_secrets
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import CheckpointInfo
from shadowsh.store.checkpoints import Checkpoint
from shadowsh.supervisor.conversation import Conversation, handler
from shadowsh.supervisor.handlers.looking import mask_as_of_now


def _describe(found: Checkpoint) -> CheckpointInfo:
    return {
        "name": found.name,
        "time": found.about.time,
        "last_entry": found.about.last_entry,
        "staged": found.about.staged,
        "by_agent": found.about.is_agents,
    }


def _spelled(conversation: Conversation, paths: list[bytes]) -> list[str]:
    return [*map(conversation.staging.roots.spelled, paths)]


@handler
def make_a_checkpoint(
    conversation: Conversation, request: verbs.Checkpoint
) -> verbs.CheckpointMade:
    is_agents = request.is_agents or conversation.caller is verbs.Caller.JAIL
    made, unsteady = checkpoint.make_checkpoint(
        conversation.staging, request.name, is_agents=is_agents
    )
    return verbs.CheckpointMade(_describe(made), _spelled(conversation, unsteady))


@handler
def list_checkpoints(
    conversation: Conversation, request: verbs.ListCheckpoints
) -> verbs.CheckpointList:
    return verbs.CheckpointList([*map(_describe, conversation.staging.checkpoints.all())])


@handler
def remove_the_checkpoint(
    conversation: Conversation, request: verbs.RemoveCheckpoint
) -> verbs.Done:
    is_agents = conversation.caller is verbs.Caller.JAIL
    checkpoint.remove_checkpoint(conversation.staging, request.name, is_agents=is_agents)
    return verbs.Done()


@handler
def restore_the_view(conversation: Conversation, request: verbs.Restore) -> verbs.Restored:
    staging = conversation.staging
    conversation.commands.log_progress()
    mask_as_of_now(conversation)
    state, left = checkpoint.state_at(staging, request.target)
    state, masked = without_secrets(staging, state)
    state, emptied = with_open_files(staging, state)
    state = with_directories(staging, state, conversation.working_directories())
    done, in_use = restore.restore(staging, state, request.target)
    conversation.commands.note_operation(done)
    conflicts = conflicts_left_by(staging, done)
    return verbs.Restored(
        describe.describe_entry(staging, done, with_changes=True),
        *(_spelled(conversation, each) for each in (conflicts, left, in_use, emptied, masked)),
    )


@handler
def fork_the_session(conversation: Conversation, request: verbs.Fork) -> verbs.Forked:
    staging, outcome = conversation.staging, verbs.Forked()
    if request.at is None:
        state, unsteady = states.capture(staging)
        outcome.unsteady = _spelled(conversation, unsteady)
        count = count_staged(staging)
    else:
        conversation.commands.log_progress()
        mask_as_of_now(conversation)
        state, left = checkpoint.state_at(staging, request.at)
        state, masked = without_secrets(staging, state)
        outcome.left, outcome.masked = (_spelled(conversation, each) for each in (left, masked))
        named = staging.checkpoints.named(request.at)
        count = named.about.staged if named and not masked else 0
    fork.make_forks(staging, request.names, state, is_pinned=request.is_pinned, count=count)
    return outcome
