"""Rollback: restoring the project as it was before an apply, and staging the changes again."""

import os
import time
from collections.abc import Container
from dataclasses import dataclass
from functools import partial

from shadowsh.changes.listing import is_unedited
from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.gitrepo.landed import GitStep
from shadowsh.gitrepo.parts import Part, part_of
from shadowsh.gitrepo.refs import differences, head_in, is_head
from shadowsh.linux.tree import (
    ROOT,
    above_in_root,
    all_above,
    ancestors,
    as_named,
    join,
    split,
    tree_order,
)
from shadowsh.operations import gitsteps, journal
from shadowsh.operations.originals import release_originals
from shadowsh.operations.restage import sync_view, write_view
from shadowsh.operations.revert import is_kept_object
from shadowsh.store.entry import is_directory, is_file
from shadowsh.store.files import equal
from shadowsh.store.history import Details, Operation, State, Step
from shadowsh.store.transaction import Transaction
from shadowsh.text.quoting import name_some
from shadowsh.view.copyup import copy_up_directory
from shadowsh.view.databases import logs_of, main_file
from shadowsh.view.gitplaces import inner_path, may_be_gits
from shadowsh.view.repositories.repository import LARGEST_FILE
from shadowsh.view.staging import Staging


@dataclass
class Rollback:
    """A planned rollback: the apply to revert, and the steps that revert it."""

    applied: Operation
    steps: list[Step]
    git: list[GitStep]
    restaged: list[Step]  # of the apply, where the project needs no writing


def _git_steps(staging: Staging, applied: Operation) -> tuple[list[GitStep], list[Step]]:
    """The reverse of an apply's work in git; and steps for what git wrote in its new worktrees."""
    added = {step.path for step in applied.steps if step.before is None}
    steps, written = [step.reversed() for step in applied.details.git], []
    for step in steps:
        repository = staging.repositories.at(step.repository)
        for head in [head for head in step.indexes if repository.path(head) in added]:
            del step.indexes[head]
            own = list(staging.project.tree.descendants(split(repository.path(head))[0]))
            found = zip(own, staging.project.entries(own), strict=True)
            written += [Step(path, None, entry) for path, entry in found if path not in added]
    return steps, written


def _in_the_way_in_git(staging: Staging, steps: list[GitStep]) -> list[bytes]:
    """Refs and index entries that have moved since, and checkouts that have switched branch."""
    edited = gitsteps.moved_since(staging, steps)
    for step in steps:
        repository = staging.repositories.at(step.repository)
        now, moved = repository.host_refs(), {move.name for move in step.moves}
        for head in filter(is_head, now):
            branch, is_written = head_in(now, head).branch, head in step.indexes or head in moved
            has_left = is_written and step.checked_out.get(head, head_in(now, head)) != head_in(
                now, head
            )
            has_come = branch in moved and head not in step.checked_out
            edited += [repository.path(head)] if has_left or has_come else []
    return edited


def _is_in_new_repository(path: bytes, paths: set[bytes]) -> bool:
    above = (each for each in (path, *ancestors(path)) if each in paths)
    return any(join(each, b"HEAD") in paths and join(each, b"objects") in paths for each in above)


def _is_old_reflog(staging: Staging, path: bytes, paths: set[bytes]) -> bool:
    """Whether it is a reflog that a version 1 apply wrote as a file. That can stay as it is now."""
    found = staging.repositories.holding([path])
    return any(d not in paths and part_of(inner_path(path, d)) is Part.LOGS for d in found)


def _later_commits(
    staging: Staging, main: bytes, applied: Operation, paths: set[bytes]
) -> list[bytes]:
    """The files of a database that the apply left alone, and that have been written since."""
    others = [path for path in (main, *logs_of(main)) if path not in paths]
    found = zip(others, staging.project.entries(others), strict=True)
    since = applied.details.time * 1e9
    written = [path for path, entry in found if entry and entry.size and entry.mtime > since]
    return written if written and staging.databases.has_file(main) else []


def _reverted_by_person(
    staging: Staging, applied: Operation | None, paths: Container[bytes]
) -> list[Step]:
    """The apply's steps that the person has taken back already. The view must get them again."""
    host, steps = staging.project, applied.steps if applied else []
    steps = [s for s in steps if s.path not in paths and not may_be_gits(s.path + b"/")]
    found = zip(steps, host.entries([step.path for step in steps]), strict=True)
    return [
        Step(step.path, step.before, step.shown or step.after, step.conflict)
        for step, now in found
        if step.path not in staging.ledger.changed
        and equal(step.path, (host, step.before), (host, now))
    ]


def plan_rollback(staging: Staging) -> Rollback | None:
    """Work out the steps that revert the latest apply.

    None if there is no apply. Raises a ShadowError if the project was edited at those paths since.
    """
    applied = staging.history.latest("apply")
    if applied is None:
        return None
    journal.check_roots(staging, applied.steps, applied.details.git)
    staging.sync(thorough=True)
    host = staging.project
    git, written = _git_steps(staging, applied)
    done = sorted([*applied.steps, *written], key=lambda step: tree_order(step.path))
    paths = {step.path for step in done}
    found = host.entries([step.path for step in done])
    steps: dict[bytes, Step] = {}
    edited = _in_the_way_in_git(staging, git)
    for step, now in reversed(list(zip(done, found, strict=True))):
        path = step.path
        if equal(path, (host, step.before), (host, now)) or is_kept_object(staging, step, paths):
            continue
        if not is_unedited(staging, path, step.after, now):
            edited += [] if _is_old_reflog(staging, path, paths) else [path]
            continue
        held = [] if is_directory(step.before) else host.tree.names(path)
        if later := [below for name in held if (below := join(path, name)) not in steps]:
            # A directory that the apply made can stay for what has been put in it since.
            # Not in a repository that it made, which would be left in pieces.
            if step.before or _is_in_new_repository(path, paths):
                edited += later
            continue
        now = staging.contents.capture(host, path, now)
        shown = step.shown or (now if staging.masked_project.mask_at(path) else None)
        steps[path] = Step(path, now, step.before, step.conflict, shown, step.original)
    mains: set[bytes] = set()
    for path, step in steps.items():
        parent = split(path)[0]
        parent_entry = steps[parent].after if parent in steps else host.entry(parent)
        if step.after and path != ROOT and not is_directory(parent_entry):
            edited.append(parent)
        if is_file(step.before) and (main := main_file(path)) not in mains:
            mains.add(main)
            edited += _later_commits(staging, main, applied, paths)
    if edited:
        raise ShadowError(
            f"cannot roll back: {name_some(sorted(set(edited)))} changed after the apply",
            "move those edits out of the way first; nothing was changed",
            EXIT_HELD,
        )
    return Rollback(
        applied, list(reversed(steps.values())), git, _reverted_by_person(staging, applied, steps)
    )


def roll_back(staging: Staging, rollback: Rollback) -> Operation:
    """Carry out a planned rollback, and return its entry in the log."""
    for step in (*rollback.git, *_refs_as_files(staging, rollback.steps, rollback.git)):
        _keep_jails_git(staging, step)
    _copy_up_held_directories(staging, rollback.steps)
    details = Details(time.time(), reverts=rollback.applied.id, git=rollback.git)
    known, by_name = (
        set(rollback.applied.details.secrets),
        staging.masked_project.secrets.kind_by_path,
    )
    details.secrets = [
        s.path for s in rollback.steps if s.shown or s.path in known or by_name(s.path)
    ]
    commit = partial(record_rollback, staging)
    operation = journal.write_project(staging, "rollback", rollback.steps, details, commit)
    finish_rollback(staging, operation, is_recovery=False)
    return operation


def _copy_up_held_directories(staging: Staging, steps: list[Step]) -> None:
    """Make the view's own the directories that are about to go, and that a jailed process holds.

    Otherwise they would list as empty, to every command, for as long as it holds them.
    """
    going = {s.path for s in steps if is_directory(s.before) and not is_directory(s.after)}
    opened = staging.jailed_processes.open_files() if going else ()
    held = {staging.roots.locate(os.fsdecode(path)) for path in opened if path.startswith(b"/")}
    for path in sorted(going & {*held, *all_above(filter(None, held))}, key=tree_order):
        copy_up_directory(staging, path)
        staging.sync()


def _refs_as_files(staging: Staging, steps: list[Step], git: list[GitStep]) -> list[GitStep]:
    """How the host's refs have moved where the steps write them as files, as version 1 did."""
    paths, moved = {step.path for step in steps}, []
    for directory, inside in staging.repositories.holding(filter(may_be_gits, paths)).items():
        has_refs = any(part_of(inner_path(path, directory)) is Part.REFS for path in inside)
        if has_refs and directory not in paths | {step.repository for step in git}:
            repository = staging.repositories.at(directory)
            moves = differences(repository.host_refs(), repository.present_host_refs())
            moved.append(GitStep(directory, moves))
    return moved


def _keep_jails_git(staging: Staging, step: GitStep) -> None:
    """Make the view's refs and index outlast the host's, where it only passes those on."""
    if repository := staging.repositories.follow(step.repository):
        layers = repository.layers
        for path in map(repository.index_path, step.indexes):
            if path not in staging.ledger.rows and (data := layers.read_view(path, LARGEST_FILE)):
                layers.write(path, layers.entry_for(data))


def record_rollback(staging: Staging, transaction: Transaction, operation: Operation) -> None:
    """Update the ledger, once a rollback has written the project."""
    ledger, written = staging.ledger, journal.as_written(staging, operation.steps)
    masked_paths = set()
    for step, base in zip(operation.steps, written, strict=True):
        masked = staging.masked_project.entry(step.path)
        if masked and step.path in staging.masked_project.masks:
            base = staging.contents.capture(staging.masked_project, step.path, masked)
        row = ledger.rows.get(step.path)
        if step.shown and not (row and row.changed):  # the view has only a mask of it
            staging.unstage(step.path)
            masked_paths.add(step.path)
        elif row:  # the view goes on showing its own copy, and so that is staged
            is_conflict = step.conflict or row.base_unknown
            transaction.mark_staged(step.path, base, row.staged, is_conflict=is_conflict)
        elif any((r := ledger.rows.get(above)) and r.covers for above in above_in_root(step.path)):
            transaction.mark_staged(step.path, base, None, is_conflict=step.conflict)
    git = operation.details.git
    for git_step in (*git, *_refs_as_files(staging, operation.steps, git)):
        staging.repositories.restage(git_step)
    staging.repositories.save()
    passed = masked_paths | {s.path for s in operation.steps if s.path not in ledger.rows}
    transaction.set_fact("to_restage", b"\0".join(map(as_named, passed)))
    transaction.set_state(operation.details.reverts or 0, State.REVERTED)
    transaction.set_state(operation.id, State.RESTAGING)


def finish_rollback(staging: Staging, operation: Operation, *, is_recovery: bool = True) -> None:
    """Stage what the view was only passing through from the project. Safe to repeat."""
    release_originals(staging, (step.reversed() for step in operation.steps))
    named = set(staging.ledger.fact("to_restage").split(b"\0"))
    passed = {step.path for step in operation.steps if as_named(step.path) in named}
    staging.recorder.examine(step.path for step in operation.steps if step.path not in passed)
    staging.sync()
    steps = [
        Step(s.path, s.after, s.shown or s.before, s.conflict)
        for s in operation.steps
        if s.path in passed
    ]
    if not is_recovery:  # what a job has just written stays; the applied version is in the log
        rows, changed = staging.ledger.rows, staging.ledger.changed
        steps = [s for s in steps if not (s.path in changed and is_file(rows[s.path].staged))]
    applied = staging.history.get(operation.details.reverts or 0)
    steps += _reverted_by_person(staging, applied, {step.path for step in operation.steps})
    write_view(staging, sorted(steps, key=lambda step: tree_order(step.path)))
    if is_recovery:
        _trust_bases(staging, steps)
    sync_view(staging, [*{step.path for step in (*steps, *operation.steps)}], operation.details)
    with staging.durably() as transaction:
        transaction.set_state(operation.id, State.DONE)


def _trust_bases(staging: Staging, steps: list[Step]) -> None:
    """Take back the conflicts that arose when, after a crash, our writes looked like edits."""
    host = staging.project
    for step in steps:
        row = staging.ledger.rows.get(step.path)
        is_doubted = row and row.base_unknown and not step.conflict
        if (
            row
            and is_doubted
            and equal(step.path, (host, step.before), (host, host.entry(step.path)))
        ):
            staging.transaction.mark_staged(step.path, row.base, row.staged)
