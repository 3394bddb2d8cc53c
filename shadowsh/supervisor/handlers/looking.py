"""The verbs that show what is staged, and change nothing."""

import os
from typing import IO

from shadowsh.changes import describe, listing, patch
from shadowsh.changes.change import StagedChange
from shadowsh.changes.gitdescribe import describe_courses, describe_pushes
from shadowsh.changes.placeholders import find_placeholders
from shadowsh.git.picture import take_picture
from shadowsh.linux.tree import ROOT, is_under, split
from shadowsh.operations.branch import plan_branch
from shadowsh.operations.moments import pin_growing
from shadowsh.operations.selection import Selection, choose
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Outside
from shadowsh.store.outside.finding import describe_outside, find_outside
from shadowsh.supervisor.conversation import Conversation, handler
from shadowsh.text.quoting import counted, name_some
from shadowsh.view.gitplaces import inner_path


def staged_at(conversation: Conversation, paths: verbs.Paths) -> list[StagedChange]:
    staging = conversation.staging
    staging.sync(thorough=True)
    changes, wanted = listing.list_changes(staging), conversation.locate(paths)
    return changes if wanted is None else listing.select(changes, wanted, staging)


def outside_work(conversation: Conversation) -> list[Outside]:
    staging = conversation.staging
    roots = [root.directory for root in staging.roots.all]
    return describe_outside(find_outside(staging.directory, staging.roots.project, roots))


@handler
def get_state(conversation: Conversation, request: verbs.GetState) -> verbs.State:
    staging = conversation.staging
    staging.sync()
    return verbs.State(
        staged=listing.count_staged(staging),
        generation=staging.ledger.generation + staging.refreshes,
        last_id=staging.history.last_id(),
        pid=os.getpid(),
        blocked=describe.describe_blocks(conversation.commands.blocks.recent()),
    )


@handler
def subscribe(conversation: Conversation, request: verbs.Subscribe) -> verbs.State:
    return get_state(conversation, verbs.GetState())


@handler
def list_changes(conversation: Conversation, request: verbs.Status) -> verbs.Listing:
    staging = conversation.staging
    changes = describe.describe(staging, staged_at(conversation, None))
    picture = take_picture(staging)
    pushes, notes = describe_pushes(staging, picture), describe_courses(picture)
    return verbs.Listing(changes, staging.backend.name, pushes, notes=notes)


@handler
def list_outside_work(conversation: Conversation, request: verbs.ListOutside) -> verbs.OutsideFiles:
    return verbs.OutsideFiles(outside_work(conversation))


@handler
def give_an_overview(conversation: Conversation, request: verbs.Overview) -> verbs.Listing:
    staging, changes = conversation.staging, staged_at(conversation, None)
    find_placeholders(staging, changes)
    described = describe.describe_quickly(staging, changes)
    pushes = describe_pushes(staging, take_picture(staging))
    snapshot = conversation.take_snapshot()
    pin_growing(staging, conversation.snapshots[snapshot].picture, changes)
    return verbs.Listing(described, staging.backend.name, pushes, snapshot)


@handler
def list_sensitive_changes(
    conversation: Conversation, request: verbs.ListSensitive
) -> verbs.PathList:
    staging = conversation.staging
    choice = choose(
        staging, Selection(conversation.locate(request.paths), takes_over=request.force)
    )
    changes = [change for change in choice.staged if change.path in choice.named]
    if request.is_for_a_branch:
        changes = plan_branch(staging, choice.picture, None).changes
    return verbs.PathList([staging.roots.spelled(c.path) for c in changes if c.sensitive])


@handler
def show(conversation: Conversation, request: verbs.Show) -> verbs.Sides:
    path = conversation.staging.roots.locate(request.path) or b""
    return conversation.snapshots[request.snapshot].show(path)


def _scratch_file(conversation: Conversation) -> IO[bytes]:
    """A patch goes into a file, so that a slow reader holds up no command."""
    return open(os.open(conversation.staging.directory, os.O_TMPFILE | os.O_RDWR, 0o600), "w+b")


def _handed_over(file: IO[bytes]) -> verbs.File:
    file.seek(0)
    return verbs.File(os.dup(file.fileno()))


def _for_a_patch(
    conversation: Conversation, request: verbs.Diff | verbs.CountLines
) -> tuple[list[StagedChange], list[str]]:
    """The changes that a patch holds, and a note of those that it leaves out."""
    changes = staged_at(conversation, request.paths)
    if request.ignored == "show":
        return changes, []
    described = describe.describe_quickly(conversation.staging, changes)
    ignored = {each["path"] for each in described if each["flags"][:1] == ["ignored"]}
    kept = [change for change in changes if os.fsdecode(change.path) not in ignored]
    tops = sorted({"".join(path.partition("/")[:2]) for path in ignored})
    count = counted(len(ignored), "ignored change")
    note = f"{count} in {name_some(tops)}; to see them: shadow diff PATH"
    return kept, [note] if ignored and request.ignored == "fold" else []


@handler
def diff(conversation: Conversation, request: verbs.Diff) -> verbs.File:
    changes, notes = _for_a_patch(conversation, request)
    with _scratch_file(conversation) as file:
        file.writelines(f"# {note}\n".encode() for note in notes)
        file.writelines(
            patch.patch(conversation.staging, changes, decodes_text=request.decodes_text)
        )
        return _handed_over(file)


@handler
def show_commits(conversation: Conversation, request: verbs.ShowCommits) -> verbs.File:
    staging, wanted = conversation.staging, conversation.locate(request.paths)
    staging.sync(thorough=True)
    shown = conversation.snapshots[request.snapshot].picture if request.snapshot else None
    with _scratch_file(conversation) as file:
        for work in (shown or take_picture(staging)).works.values():
            commits = [c.id for each in work.changes for c in each.commits]
            commits += [c.id for each in work.pushes for c in each.commits]
            ids = [
                each
                for each in dict.fromkeys(commits)
                if request.ids is None or each.decode() in request.ids
            ]
            tops = [each.top for each in work.checkouts.values()] or [
                split(work.repository.directory)[0]
            ]
            inner = (
                []
                if wanted is None
                else [
                    inner_path(p, top) if p != top else ROOT
                    for p in wanted
                    for top in tops
                    if is_under(p, top)
                ]
            )
            if ids and (wanted is None or inner):
                work.repository.mirror.show(ids, inner, file)
        return _handed_over(file)


@handler
def count_lines(conversation: Conversation, request: verbs.CountLines) -> verbs.Statistics:
    staging, (changes, notes) = conversation.staging, _for_a_patch(conversation, request)
    files = list(patch.statistics(staging, changes))
    return verbs.Statistics([*notes, *patch.preamble(staging, changes)], files)


@handler
def read_the_log(conversation: Conversation, request: verbs.Log) -> verbs.Entries:
    staging = conversation.staging
    staging.sync()
    conversation.commands.log_unattributed()
    return verbs.Entries(
        [
            describe.describe_entry(staging, operation, with_changes=request.with_changes)
            for operation in staging.history.last(request.count)
        ]
    )
