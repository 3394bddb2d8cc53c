"""Discard: dropping staged changes, while keeping their bytes in the store."""

import time
from collections.abc import Collection
from contextlib import suppress

from shadowsh.errors import ShadowError
from shadowsh.git.picture import Picture, take_picture
from shadowsh.gitrepo.parts import Part
from shadowsh.gitrepo.run import GitFailed
from shadowsh.linux.tree import is_under, split, tree_order
from shadowsh.operations.base import return_to_base
from shadowsh.operations.plan import Plan
from shadowsh.operations.restage import sync_view
from shadowsh.store.contents import Budget
from shadowsh.store.entry import Entry, is_directory, is_untouched
from shadowsh.store.history import Details, Discarding, Operation, State, Step
from shadowsh.store.ledger import Row
from shadowsh.text.quoting import name_some
from shadowsh.view.repositories.course import Course, parting_point
from shadowsh.view.repositories.follow import rejoin
from shadowsh.view.repositories.record import decode, encode
from shadowsh.view.repositories.repository import Repository
from shadowsh.view.repositories.workfiles import WorkFiles
from shadowsh.view.staging import Staging

_LARGE_TREE = 200  # entries


def whole_repositories(picture: Picture, plan: Plan, *, is_all: bool) -> list[Repository]:
    """The repositories of which a discard drops everything, listed or not."""
    outer = {c.repository for c in plan.changes if c.repository and (c.git or not c.sensitive)}
    kept = {change.repository for change in plan.moved if change.repository}
    return [
        work.repository
        for directory, work in picture.works.items()
        if (is_all or any(is_under(directory, each) for each in outer))
        and not any(is_under(directory, each) for each in kept)
    ]


def _note_rejections(picture: Picture, paths: set[bytes], dropped: list[Repository]) -> None:
    """Remember what staged commits hold at discarded paths, so that it cannot land unannounced."""
    for work in picture.works.values():
        if work.repository not in dropped:
            written = [each for own in work.changes for each in own.written]
            written += [each for push in work.pushes for each in push.written]
            held = {(path, blob.id if blob else b"") for path, blob in written if path in paths}
            work.repository.record.rejected |= held


def _unlisted(
    staging: Staging, picture: Picture, dropped: list[Repository], *, is_all: bool
) -> set[bytes]:
    """The rows that go with whole repositories: git's own files, and with everything, the pins."""
    paths = set(picture.unshifted) if is_all else set()
    for repository in dropped:
        below = staging.ledger.changed.intersection(staging.ledger.below(repository.directory))
        # A push is dropped by name or with everything, and until then it needs its commits.
        has_pushes = not is_all and picture.works[repository.directory].pushes
        kept = repository.changed_paths(Part.PUSHES, Part.OBJECTS) if has_pushes else ()
        paths |= below.difference(picture.rows, kept)
    return paths


def _committed(
    picture: Picture, paths: set[bytes], dropped: list[Repository]
) -> dict[bytes, Entry | None]:
    """What a discard leaves in a checkout that stays apart: the files of its own commit."""
    found: dict[bytes, Entry | None] = {}
    for work in picture.works.values():
        for checkout in work.checkouts.values() if work.repository not in dropped else ():
            if checkout.course is Course.APART:
                files = WorkFiles(work.repository, checkout.top)
                start = parting_point(work.repository, checkout.jail, checkout.host)
                own = {p for p in paths & picture.unshifted.keys() if is_under(p, checkout.top)}
                found |= files.checked_out(files.blobs(start, own))
    return found


def _drop_new_trees(staging: Staging, steps: list[Step]) -> set[bytes]:
    """Drop each large directory that goes whole, and that the project lacks. Returns what went."""
    gone: set[bytes] = set()
    if len(steps) < _LARGE_TREE:
        return gone
    staging.recorder.record()  # a job may have ended with a write that the steps lack
    rows = staging.ledger.rows
    added = {
        step.path
        for step in steps
        if step.after is None
        and (row := rows.get(step.path))
        and is_untouched(step.before, row.staged)
    }
    for step in steps:
        if step.path in added and is_directory(step.before) and split(step.path)[0] not in added:
            held = set(staging.upper.tree.descendants(step.path))
            is_whole = len(held) >= _LARGE_TREE and held <= added
            if (
                is_whole
                and not staging.project.entry(step.path)
                and staging.dropped.drop(step.path)
            ):
                gone |= {step.path, *held}
    staging.recorder.examine(gone)
    return gone


def discard(
    staging: Staging, plan: Plan, *, is_all: bool, is_idle: bool
) -> tuple[Operation, set[bytes]]:
    """Drop the plan's changes from the view. With `is_idle`, nothing runs in the jail.

    Returns the log entry that can undo that, and the paths that stay since a job wrote them again.
    """
    store, budget, picture = staging.contents, Budget(), take_picture(staging)
    dropped = whole_repositories(picture, plan, is_all=is_all)
    is_all = is_all and not plan.moved
    conflicts = {change.path for change in plan.changes if change.conflict}
    paths = {change.path for change in plan.changes if change.is_file_change}
    _note_rejections(picture, paths, dropped)
    instead = _committed(picture, paths, dropped)
    paths |= _unlisted(staging, picture, dropped, is_all=is_all)
    steps, rows = [], staging.ledger.rows.copy()
    ordered = sorted(paths & rows.keys(), key=tree_order)
    hosts = dict(zip(ordered, staging.masked_project.entries(ordered), strict=True)) | instead
    for path in staging.turn.steps(ordered, "saving"):
        with suppress(FileNotFoundError):  # a job has removed it
            staged, host = store.capture(staging.upper, path, rows[path].staged), hosts[path]
            store.capture_within(budget, staging.masked_project, path, host)
            steps.append(Step(path, staged, host, path in conflicts and path in picture.rows))
    followed = {
        e.directory: e.record for e in dropped if e.directory in staging.repositories.followed
    }
    details = Details(time.time(), records=encode(followed) if followed else b"")
    directories = [each.directory for each in dropped]
    details.discarding = Discarding(
        [*instead], directories, is_all, bool(plan.changes) or not is_all
    )
    with staging.durably() as transaction:
        operation = transaction.add_entry("discard", State.RESTAGING, details, steps)
    _write_view(staging, operation, _drop_new_trees(staging, steps) if is_idle else ())
    rewritten = _keep_rewritten(staging, operation, rows)
    staging.recent_edits.note(conflicts - rewritten)  # only now do the person's edits show
    _conclude(staging, operation)
    staging.dropped.sweep()
    if stuck := [step.path for step in steps if step.path in staging.unrepaired]:
        raise ShadowError(f"discarded, but the jail still sees {name_some(stuck)}", "shadow stop")
    return operation, rewritten


def finish_discard(staging: Staging, operation: Operation) -> None:
    """Carry out a discard that was interrupted. Safe to repeat."""
    _write_view(staging, operation)
    _conclude(staging, operation)


def _write_view(staging: Staging, operation: Operation, gone: Collection[bytes] = ()) -> None:
    wanted = operation.details.discarding or Discarding()
    pinned, repositories = set(wanted.pinned), staging.repositories
    for step in operation.steps:
        if step.path not in pinned and step.path not in gone:
            staging.unstage(step.path)
    repositories.layers.check_out((s.path, s.after) for s in operation.steps if s.path in pinned)
    dropped = [repositories.at(directory) for directory in wanted.repositories]
    bases = {d: r.start for d, r in decode(operation.details.records).items() if r.start}
    _forget(staging, dropped, bases if wanted.keeps_base else {}, is_all=wanted.is_all)


def _keep_rewritten(staging: Staging, operation: Operation, rows: dict[bytes, Row]) -> set[bytes]:
    """Take out of a discard the files that a job wrote before they could be replaced.

    Each is again a change from the base that it had in `rows`.
    """
    if not staging.jailed_processes.are_running() and not staging.recorder.unlogged:
        return set()
    staging.sync(retry=True)
    rewritten = set()
    for step in operation.steps:
        then, now = rows[step.path], staging.ledger.rows.get(step.path)
        if now and now.changed and now.base is then.staged and now.base is not then.base:
            staging.transaction.mark_staged(
                step.path, then.base, now.staged, is_conflict=then.base_unknown
            )
            rewritten.add(step.path)
    staging.recorder.examine(rewritten)
    operation.steps[:] = [step for step in operation.steps if step.path not in rewritten]
    return rewritten


def _conclude(staging: Staging, operation: Operation) -> None:
    sync_view(staging, [step.path for step in operation.steps], operation.details)
    with staging.durably() as transaction:
        transaction.set_steps(operation)
        transaction.set_state(operation.id, State.DONE)


def _forget(
    staging: Staging, dropped: list[Repository], bases: dict[bytes, bytes], *, is_all: bool
) -> None:
    """Let the view follow the host in these repositories, or go back to the session's base."""
    for repository in dropped:
        if not is_all and not repository.record.start:
            with suppress(GitFailed):  # a damaged repository must be discardable
                rejoin(repository)
        staging.repositories.forget(repository.directory)
    staging.repositories.version += 1
    staging.sync()
    for directory, commit in bases.items():
        return_to_base(staging, directory, commit, keeps_files=not is_all)
    for repository in dropped:
        if repository.changed_paths(Part.PUSHES):
            staging.repositories.follow(repository.directory)
