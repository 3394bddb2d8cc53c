"""Undo: reverting, in the view, what one command, discard, restore or undo did to it."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, filterfalse

from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.git.ignore import IgnoreRules
from shadowsh.gitrepo.parts import Part, part_of
from shadowsh.linux.tree import all_above, ancestors, join, top_of, tree_order
from shadowsh.operations.inuse import open_databases
from shadowsh.operations.journal import check_roots
from shadowsh.operations.lostsecrets import refuse_undo_of_lost_secrets
from shadowsh.operations.restage import sync_view, write_view
from shadowsh.operations.revert import is_kept_object
from shadowsh.operations.undogit import resumable_records, resume_repository
from shadowsh.store.entry import (
    NEW_DIRECTORY,
    Entry,
    is_directory,
    is_file,
    is_untouched,
    known_equal,
)
from shadowsh.store.files import equal
from shadowsh.store.history import Details, Operation, State, Step
from shadowsh.text.quoting import name_some
from shadowsh.view.databases import main_file
from shadowsh.view.gitplaces import inner_path, may_be_gits
from shadowsh.view.rebase import merge_entries
from shadowsh.view.repositories.record import decode, encode
from shadowsh.view.staging import Staging

UNDOABLE = ("command", "discard", "undo", "restore")
_PRUNED = (Part.OBJECTS, Part.REFS, Part.LOGS)  # git removes their directories once they are empty


@dataclass
class Undo:
    """A planned undo: the log entry to revert, and the steps that revert it."""

    target: Operation
    steps: list[Step]
    left: list[bytes]  # build output that could not be put back
    emptied: list[bytes]  # files that would go, but that a job is writing
    in_use: list[bytes]  # left as they are, for the sake of a job that is writing them


def _noise_test(staging: Staging) -> Callable[[Operation], bool]:
    """Whether an entry is only a job's build output, or what it wrote to files that it has open."""
    rules, is_open = IgnoreRules(staging), cache(staging.upper.is_open_for_writing)

    def is_output(step: Step) -> bool:
        entry = step.after or step.before
        is_ignored = entry is not None and rules.ignores(step.path, entry, is_new=False)
        return is_ignored or is_open(main_file(step.path))

    def is_noise(entry: Operation) -> bool:
        if entry.kind != "command" or entry.details.exit_code is not None:
            return False
        if entry.details.command is None:
            return all(map(is_output, entry.steps))
        return all(is_open(main_file(step.path)) for step in entry.steps)  # it is still running

    return is_noise


def find_target(staging: Staging, id_: int | None) -> Operation | None:
    """The log entry to undo: the one with this id, or else the latest that is no undo."""
    if id_ is None:
        entries = staging.history.changing("command", "discard", "restore")
        latest, is_noise = next(entries, None), _noise_test(staging)
        return next(filterfalse(is_noise, chain(filter(None, [latest]), entries)), latest)
    target = staging.history.get(id_)
    if target is None:
        raise ShadowError(f"the log has no entry {id_}", "shadow log")
    if target.kind == "fork":
        raise ShadowError(f"entry {id_} is the fork that made this session", "shadow discard")
    if target.kind not in UNDOABLE:
        hint = "shadow apply --rollback" if target.kind == "apply" else "shadow apply"
        raise ShadowError(f"entry {id_} changed the project, and undo changes only the view", hint)
    return target


def _is_available(staging: Staging, path: bytes, entry: Entry | None) -> bool:
    """Whether the store has the entry's bytes, after taking them from the project if need be."""
    if not staging.contents.has(entry) and entry is not None:
        host = staging.masked_project.entry(path)
        if (
            host
            and is_file(host)
            and equal(path, (staging.masked_project, entry), (staging.masked_project, host))
        ):
            kept = staging.contents.capture(staging.masked_project, path, host)
            entry.content = host.content if kept is host else entry.content
    return staging.contents.has(entry)


def _identify_written_files(staging: Staging, target: Operation) -> None:
    """Give each file that `target` wrote and did not keep the digest that a later entry found.

    A file that was taken away and put back has a new stamp, so only its digest can show that it
    is still the same.
    """
    unread = {
        step.path: step.after
        for step in target.steps
        if step.after and is_file(step.after) and not step.after.content
    }
    for step in _later_steps(staging, target) if unread else ():
        written, found = unread.get(step.path), step.before
        if written and found and found.content and is_untouched(written, found):
            written.content = found.content


def _is_showing(staging: Staging, path: bytes, entry: Entry | None, now: Entry | None) -> bool:
    """Whether the view, which has `now` at the path, shows the same as `entry`."""
    row = staging.ledger.rows.get(path)
    if row is None:  # the view passes the project's file through, under another inode number
        return equal(
            path,
            (staging.masked_project, entry),
            (staging.masked_project, now and staging.masked_project.entry(path)),
        )
    if is_untouched(entry, row.staged) or (not row.changed and known_equal(entry, row.base)):
        return True
    return equal(path, (staging.masked_project, entry), (staging.upper, row.staged))


def _was_the_projects(staging: Staging, step: Step, now: Entry | None) -> bool:
    """Whether a step made the only change to a file, so that the project's version undoes it."""
    if not step.was_unstaged or is_directory(staging.masked_project.entry(step.path)):
        return False
    return _is_showing(staging, step.path, step.after, now)


def plan_undo(staging: Staging, target: Operation) -> Undo:
    """Work out the steps that revert `target`. Raises a ShadowError if it cannot be undone."""
    check_roots(staging, target.steps, target.details.git)
    refuse_undo_of_lost_secrets(staging, target)
    _identify_written_files(staging, target)
    view, rules = staging.view, IgnoreRules(staging)
    steps: dict[bytes, Step] = {}
    edited: list[bytes] = []
    lost: list[bytes] = []
    left: list[bytes] = []
    paths = {step.path for step in target.steps}
    databases, in_use = open_databases(staging, paths), []
    resumable = resumable_records(staging, target)
    resumed = staging.repositories.holding(paths).items() if resumable else ()
    # The view only passes these on. Once they are back, they follow the host by value.
    passed = {
        path: part
        for directory, inside in resumed
        for path in inside
        if directory in resumable
        and (part := part_of(inner_path(path, directory))) is not Part.PLAIN
    }
    ordered = sorted(target.steps, key=lambda step: tree_order(step.path), reverse=True)
    for step, now in zip(ordered, view.entries([step.path for step in ordered]), strict=True):
        path, wanted = step.path, step.before
        if _is_showing(staging, path, wanted, now) or is_kept_object(staging, step, paths):
            continue
        if path in databases:
            in_use.append(path)
            continue
        held = [] if is_directory(wanted) else view.tree.names(path)
        if later := [below for name in held if (below := join(path, name)) not in steps]:
            if wanted:  # otherwise the directory simply stays, for what was put in it later
                edited += later
            continue
        # The list to report the path in, if it cannot be put back.
        trouble = None if _is_available(staging, path, wanted) else lost
        # Should this undo be undone in turn, a conflict must come back with the version.
        row = staging.ledger.rows.get(path)
        is_conflict = step.conflict or bool(row and row.base_unknown)
        if trouble is lost and _was_the_projects(staging, step, now):
            host = staging.masked_project.entry(path)
            wanted, trouble = staging.contents.capture(staging.masked_project, path, host), None
            is_conflict = True
        if path in passed:  # an index is then compared with its commit, for want of a base
            is_conflict = passed[path] is Part.INDEX and not _is_showing(
                staging, path, step.after, now
            )
        elif trouble is None and not _is_showing(staging, path, step.after, now):
            now = staging.contents.capture(view, path, now)
            wanted = merge_entries(staging.contents, step.after, now, wanted)
            trouble = None if wanted else edited
        if trouble is None:
            is_conflict |= staging.rotations.clashes_since(path, target.details.time, wanted)
            steps[path] = Step(path, staging.contents.capture(view, path, now), wanted, is_conflict)
        else:
            entry = step.after or step.before
            is_output = (
                entry and target.kind == "command" and rules.ignores(path, entry, is_new=False)
            )
            if is_output:
                left.append(path)
            elif target.kind == "command" and staging.upper.is_open_for_writing(path):
                in_use.append(path)
            elif not staging.databases.is_spent_scratch(path):
                trouble.append(path)
    edited += _add_lost_directories(staging, target, steps)
    _refuse(staging, target, sorted(set(edited)), sorted(lost))
    emptied = _keep_open_files(staging, steps)
    ordered = sorted(steps.values(), key=lambda step: tree_order(step.path))
    return Undo(target, ordered, sorted(left), emptied, sorted(in_use))


def _later_steps(staging: Staging, target: Operation) -> Iterator[Step]:
    """What later entries did to the view, newest first."""
    later = (each for each in staging.history.after(target.id) if each.kind in UNDOABLE)
    return (step for each in later for step in each.steps)


def _add_lost_directories(
    staging: Staging, target: Operation, steps: dict[bytes, Step]
) -> list[bytes]:
    """Add a step for each directory that the steps need, and that git or the person has removed.

    Returns the other directories that they need and that the view lacks.
    """
    needed = sorted(all_above(path for path, step in steps.items() if step.after))
    found = zip(needed, staging.view.entries(needed), strict=True)
    planned = {path: steps[path].after if path in steps else now for path, now in found}
    lacking = {path for path, entry in planned.items() if not is_directory(entry)}
    gone = {p for p in lacking if not planned[p] and p not in steps and p != top_of(p)}
    latest: dict[bytes, Entry | None] = {}
    for step in _later_steps(staging, target) if gone else ():
        latest.setdefault(step.path, step.after)
    # No other directory of git's comes back, or a repository that was removed would, in pieces.
    lost = {p for p in gone if latest.get(p, NEW_DIRECTORY) and not may_be_gits(p + b"/")}
    lost |= staging.repositories.in_parts(gone, *_PRUNED)
    steps.update((path, Step(path, None, NEW_DIRECTORY)) for path in lost)
    return list(lacking - lost)


def _keep_open_files(staging: Staging, steps: dict[bytes, Step]) -> list[bytes]:
    """Empty the files that a job is writing, and do not remove them. Returns their paths."""
    emptied = []
    for path, step in list(steps.items()) if staging.jailed_processes.are_running() else ():
        is_going = step.after is None and is_file(step.before) and path in staging.ledger.rows
        if step.before and is_going and staging.upper.is_open_for_writing(path):
            above = [steps[each] for each in ancestors(path) if each in steps]
            if all(each.after is None or is_directory(each.after) for each in above):
                step.after = Entry(step.before.mode, 0, 0, 0, 0, staging.contents.put(b""))
                emptied.append(path)
                for each in (each for each in above if each.after is None):
                    del steps[each.path]
    return sorted(emptied)


def _refuse(staging: Staging, target: Operation, edited: list[bytes], lost: list[bytes]) -> None:
    """Raise a ShadowError if any path was edited later, or its earlier bytes were not kept."""
    if edited:
        why, hint = f"{name_some(edited)} changed again later", "undo the later entries first"
        if set(edited).isdisjoint(step.path for step in _later_steps(staging, target)):
            why += ", in the project"
            hint = (
                "revert it by hand, in the jail"
                if target.kind == "command"
                else f"`shadow restore {target.id - 1}` goes back to what was staged before that"
            )
    elif lost:
        why, hint = (
            f"the earlier {name_some(lost)} was too much to keep, or was being written",
            "shadow discard PATH",
        )
    else:
        return
    raise ShadowError(f"cannot undo {target.id}: {why}", hint, EXIT_HELD)


def undo(staging: Staging, planned: Undo) -> Operation:
    """Carry out a planned undo, and return its own entry in the log."""
    history, rows = staging.history, staging.ledger.rows
    conflicts = {s.path for s in planned.steps if s.path in rows and rows[s.path].base_unknown}
    with staging.durably() as transaction:
        records = resumable_records(staging, planned.target)
        details = Details(time.time(), reverts=planned.target.id)
        details.records = encode(records) if records else b""
        state = State.RESTAGING if planned.steps else State.DONE
        operation = transaction.add_entry("undo", state, details, planned.steps)
        # Undoing an undo brings back what that undid, and so on down.
        target: Operation | None = planned.target
        is_reverted = True
        while target:
            transaction.set_state(target.id, State.REVERTED if is_reverted else State.DONE)
            target, is_reverted = history.get(target.details.reverts or 0), not is_reverted
    paths = {step.path for step in planned.steps}
    for repository in staging.repositories.followed.values():
        repository.record.rejected = {e for e in repository.record.rejected if e[0] not in paths}
    staging.repositories.version += 1
    finish_undo(staging, operation)
    staging.recent_edits.note(conflicts - staging.ledger.changed)  # the person's edits show now
    return operation


def finish_undo(staging: Staging, operation: Operation) -> None:
    """Write an undo's steps through the view, and mark it as done. Safe to repeat."""
    target = staging.history.get(operation.details.reverts or 0)
    for directory, record in decode(operation.details.records).items():
        resume_repository(staging, directory, record, target.steps if target else [])
    if target and target.kind == "restore":
        staging.repositories.behind.update(staging.repositories.followed)
    write_view(staging, operation.steps, target.details.time if target else None)
    if target and target.kind == "restore":
        staging.absorbed.resume(target.details.absorbed, {})
        staging.sync()
    sync_view(staging, [step.path for step in operation.steps], operation.details)
    with staging.durably() as transaction:
        transaction.set_steps(operation)
        transaction.set_state(operation.id, State.DONE)
