"""The verbs that show what is staged, and change nothing."""

import itertools
import os
import sys
from typing import IO

from shadowsh.changes import describe, listing, patch, patchformat, pathlog, viewlisting
from shadowsh.changes.activity import latest_activity
from shadowsh.changes.branchcounts import statistics_with_branches
from shadowsh.changes.change import StagedChange
from shadowsh.changes.entrypatch import EntryPatch
from shadowsh.changes.gitdescribe import describe_courses, describe_pushes
from shadowsh.changes.placeholders import find_placeholders
from shadowsh.errors import ShadowError
from shadowsh.git.picture import take_picture
from shadowsh.linux.tree import ROOT, is_under, split
from shadowsh.operations.branch import plan_branch
from shadowsh.operations.moments import pin_growing
from shadowsh.operations.selection import Selection, choose
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import LogEntry, Outside
from shadowsh.store.history import Operation
from shadowsh.store.outside.finding import describe_outside, find_outside
from shadowsh.supervisor.conversation import Conversation, handler
from shadowsh.supervisor.workspace import mask_rules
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
        questions=conversation.services.cells.asking.questions.listed(),
    )


@handler
def get_activity(conversation: Conversation, request: verbs.GetActivity) -> verbs.Activity:
    return verbs.Activity(latest_activity(conversation.staging, conversation.commands))


@handler
def list_questions(conversation: Conversation, request: verbs.ListQuestions) -> verbs.Questions:
    return verbs.Questions(conversation.services.cells.asking.questions.listed())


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
    staging = conversation.staging
    staging.sync(thorough=True)
    # First, since commands run in the pauses, and the snapshot must have only what is shown.
    picture = conversation.snapshots[snapshot := conversation.take_snapshot()].picture
    pushes, changes = describe_pushes(staging, picture), listing.list_changes(staging, picture)
    find_placeholders(staging, changes)
    described = describe.describe_quickly(staging, changes)
    pin_growing(staging, picture, changes)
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
    if request.branch is not None:
        changes = plan_branch(staging, choice.picture, request.branch).changes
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
    note = patchformat.note_on_ignored(ignored, "shadow diff")
    return kept, [note] if ignored and request.ignored == "fold" else []


@handler
def diff(conversation: Conversation, request: verbs.Diff) -> verbs.File:
    changes, notes = _for_a_patch(conversation, request)
    with _scratch_file(conversation) as file:
        file.writelines(patchformat.comments(notes))
        pieces = patch.patch(conversation.staging, changes, decodes_text=request.decodes_text)
        file.writelines(conversation.in_time(pieces))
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
    files = list(conversation.in_time(patch.statistics(staging, changes)))
    return verbs.Statistics([*notes, *patch.preamble(staging, changes)], files)


@handler
def count_the_work(conversation: Conversation, request: verbs.CountWork) -> verbs.Statistics:
    changes, _ = _for_a_patch(conversation, verbs.CountLines(ignored="omit"))
    return verbs.Statistics(files=[*statistics_with_branches(conversation.staging, changes)])


def _described(conversation: Conversation, operation: Operation, with_changes: bool) -> LogEntry:
    entry = describe.describe_entry(conversation.staging, operation, with_changes=with_changes)
    if operation.kind == "fork" and conversation.caller is not verbs.Caller.PERSON:
        entry.pop("source", None)  # the jail learns nothing of other sessions
    return entry


@handler
def read_the_log(conversation: Conversation, request: verbs.Log) -> verbs.Entries:
    staging, wanted = conversation.staging, conversation.locate(request.paths)
    staging.sync()
    conversation.commands.log_unattributed()
    if wanted is None:
        last = conversation.in_time(staging.history.last(request.count))
        return verbs.Entries(
            [_described(conversation, each, request.with_changes) for each in last]
        )
    found = conversation.in_time(pathlog.entries_changing(staging, wanted))
    described = (_described(conversation, each, with_changes=True) for each in found)
    entries = (entry for entry in described if entry["changes"])
    count = None if request.count is None else min(max(0, request.count), sys.maxsize)
    return verbs.Entries(list(itertools.islice(entries, count))[::-1])


def mask_as_of_now(conversation: Conversation) -> None:
    """Mask what the settings and the project ask for now, even if no command has run since."""
    staging, live = conversation.staging, conversation.services.live
    if (mistake := live.try_refresh()) and conversation.caller is verbs.Caller.PERSON:
        raise mistake
    staging.change_masks(mask_rules(staging.roots.project, live.config), only_tighten=True)
    staging.sync()


@handler
def show_an_entry(conversation: Conversation, request: verbs.ShowEntry) -> verbs.EntryFile:
    staging, wanted = conversation.staging, conversation.locate(request.paths)
    mask_as_of_now(conversation)
    conversation.commands.log_unattributed()
    staging.history.refuse_forgotten(max(0, request.id))
    if (operation := staging.history.get(max(0, request.id))) is None:
        raise ShadowError(f"the log has no entry {request.id}", "shadow log")
    entry = _described(conversation, operation, with_changes=False)
    if wanted is not None:
        operation, _ = pathlog.narrowed(staging, operation, set(wanted))
    shown = EntryPatch(staging, operation, conversation.caller, decodes_text=request.decodes_text)
    with _scratch_file(conversation) as file:
        file.writelines(conversation.in_time(shown.pieces(request.ignored)))
        return verbs.EntryFile(_handed_over(file).descriptor, entry)


@handler
def list_the_view(conversation: Conversation, request: verbs.ListView) -> verbs.ViewListing:
    staging = conversation.staging
    staging.sync(thorough=True)
    # A path may lie in a root that only the other session has.
    located = {path: staging.roots.at_or_below(path) for path in request.paths or ()}
    wanted = None if request.paths is None else {p for own in located.values() for p in own}
    differing = list(viewlisting.differing_entries(staging, wanted))
    trees = staging.view, staging.project
    return verbs.ViewListing(
        list(viewlisting.path_differences(staging, differing, finds_ignored=request.finds_ignored)),
        list(viewlisting.ref_differences(staging, differing, wanted)),
        [path for path, own in located.items() if any(any(t.entries(own)) for t in trees)],
        patch.object_algorithm(staging),
    )


@handler
def read_files(conversation: Conversation, request: verbs.ReadVersions) -> verbs.Versions:
    staging, project = conversation.staging, viewlisting.PresentProject(conversation.staging)
    spans: list[tuple[int, int] | None] = []
    with _scratch_file(conversation) as file:
        for spelled, is_in_view in request.files:
            files = staging.upper if is_in_view else project
            path = staging.roots.locate(spelled)
            # Looking at the project's entry makes its mask, if it needs one by now.
            is_there = path and path not in staging.hidden and (is_in_view or files.entry(path))
            data = files.read(path, patchformat.LARGEST) if path and is_there else None
            spans.append(None if data is None else (file.tell(), file.write(data)))
        return verbs.Versions(_handed_over(file).descriptor, spans)
