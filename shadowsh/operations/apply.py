"""Apply: writing staged changes to the project."""

import stat
import time
from contextlib import suppress
from dataclasses import dataclass

import msgspec

from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.gitrepo.parts import Part
from shadowsh.linux.tree import tree_order
from shadowsh.operations import journal
from shadowsh.operations.baseline import Baseline
from shadowsh.operations.landing import Landing
from shadowsh.operations.originals import describe_original, without_acl_mask
from shadowsh.operations.plan import Plan
from shadowsh.operations.unmask import unmask
from shadowsh.protocol.verbs import ApplyOutcome
from shadowsh.store.entry import Entry, is_directory, is_file, is_untouched, known_equal
from shadowsh.store.history import Details, Operation, State, Step
from shadowsh.store.transaction import Transaction
from shadowsh.text.quoting import quote
from shadowsh.view.databases import logs_of
from shadowsh.view.repositories.course import Course, parting_point
from shadowsh.view.repositories.record import Anchor
from shadowsh.view.repositories.workfiles import WorkFiles
from shadowsh.view.staging import Staging

_PRIVILEGE = stat.S_ISUID | stat.S_ISGID


@dataclass(eq=False)
class Prepared:
    """An apply or a branch with every byte stored and every commit made. Nothing is written yet."""

    steps: list[Step]
    landings: list[Landing]
    outcome: ApplyOutcome  # what to report once it has landed
    force: bool = False
    is_all: bool = False  # the person named no paths
    is_branch: bool = False
    baseline: Baseline | None = None  # the project as a check is given it


def without_privilege(entry: Entry | None) -> Entry | None:
    """The entry, without a file's setuid and setgid bits."""
    if entry is None or not is_file(entry) or not entry.mode & _PRIVILEGE:
        return entry
    return msgspec.structs.replace(entry, mode=entry.mode & ~_PRIVILEGE)


def capture_steps(staging: Staging, plan: Plan, *, exactly: bool) -> list[Step]:
    """Turn a plan into steps from the project to what is staged, with both sides in the store.

    Unless `exactly`, a file that a job is still writing is taken as it is at this moment.
    """
    store, steps = staging.contents, {}
    for change in staging.turn.steps([c for c in plan.changes if c.is_file_change], "saving"):
        path = change.path
        is_steady = False
        with suppress(FileNotFoundError):
            before = store.capture(staging.masked_project, path, change.host)
            after = store.capture(staging.upper, path, change.staged)
            is_steady = before is change.host and (after is change.staged or not exactly)
        if not is_steady:
            raise ShadowError(f"{quote(path)} changed meanwhile", "try again", EXIT_HELD)
        steps[path] = Step(path, before, after, change.conflict)
        # Saves the base's digest, by which it is known again after a revert.
        if is_file(before):
            staging.transaction.keep_digests(path)
        if change.conflict and is_file(before) and staging.databases.has_unseen_commits(path):
            for log in (log for log in logs_of(path) if log not in staging.ledger.changed):
                if entry := store.capture(staging.project, log, staging.project.entry(log)):
                    steps[log] = Step(log, entry, None)
        if change.conflict and is_directory(before) and not is_directory(after):
            for below in staging.masked_project.tree.descendants(path):
                entry = store.capture(
                    staging.masked_project, below, staging.masked_project.entry(below)
                )
                steps[below] = Step(below, entry, None)
    _expect_whole_repositories(staging, plan)
    return sorted(steps.values(), key=lambda step: tree_order(step.path))


def _expect_whole_repositories(staging: Staging, plan: Plan) -> None:
    """A new repository lands as files, so refuse if a job has written to it since it was listed."""
    works = (change.git[0] for change in plan.changes if change.git)
    for repository in (work.repository for work in works if not work.repository.is_on_host):
        known = {change.path for change in (*plan.changes, *plan.held)}
        staging.recorder.record()
        if set(repository.changed_paths(Part.OBJECTS)) - known:
            raise ShadowError(
                f"{quote(repository.directory)} changed meanwhile", "try again", EXIT_HELD
            )


def _let_jail_follow(landing: Landing) -> None:
    """Make the jail's index give way to the host's, and its refs to rebased or signed commits."""
    repository = landing.work.repository
    landed = set(map(repository.index_path, landing.step.indexes))
    for own in (own for own in landing.work.changes if own.index_file and own.path in landed):
        row = repository.layers.ledger.rows.get(own.path)
        if row and is_untouched(own.index_file, row.staged):
            repository.layers.unstage(own.path)  # the host's has all of it, and is fresh
    for checkout in landing.work.checkouts.values():
        is_rewritten = (checkout.jail.branch or checkout.name) in landing.rewritten
        if is_rewritten and (checkout.shares_its_branch or checkout.course is Course.AHEAD):
            files = WorkFiles(repository, checkout.top)
            start = parting_point(repository, checkout.jail, checkout.host)
            files.rejoin(
                files.shifted(start, checkout.host.commit)
                if checkout.course is Course.APART
                else {}
            )
            repository.record.anchors[checkout.name] = Anchor(checkout.jail, checkout.host.commit)
    repository.record.bases |= landing.rewritten


def apply_steps(
    staging: Staging,
    steps: list[Step],
    landings: list[Landing],
    *,
    force: bool = False,
) -> Operation:
    """Write the steps and the landings to the project, and update the ledger.

    A step may stop short of what is staged, and then the rest stays staged.
    """
    ledger = staging.ledger

    def commit(transaction: Transaction, operation: Operation) -> None:
        written = journal.as_written(staging, operation.steps)
        for step, real, base in zip(steps, operation.steps, written, strict=True):
            if base and real.shown is None:
                staging.masked_project.secrets.applied[step.path] = (
                    base.inode,
                    base.size,
                    base.mtime,
                )
            row = ledger.rows.get(step.path)
            if row is None:
                continue
            if not known_equal(step.after, row.staged):
                transaction.mark_staged(step.path, real.shown or base, row.staged)
                if real.shown and staging.masked_project.entry(step.path):
                    staging.rotations.note(step.path, real.shown)
            elif known_equal(base, step.after):
                transaction.mark_clean(step.path, base, row.staged)
            else:
                staging.unstage(step.path)  # the view is to lose the setuid bit, or get a new mask
        transaction.set_state(operation.id, State.DONE)

    stripped = [Step(s.path, s.before, without_privilege(s.after), s.conflict) for s in steps]
    details = Details(time.time(), git=[landing.step for landing in landings])
    real = unmask(staging, stripped)
    masks = staging.masked_project.masks
    details.secrets = [step.path for step in real if step.shown or step.path in masks]
    for step in real:
        step.original = describe_original(staging.project.tree, step.path, step.before)
        step.after = without_acl_mask(step.after, step.original)
    operation = journal.write_project(
        staging, "apply", real, details, commit, minds_writers=not force
    )
    for landing in landings:
        _let_jail_follow(landing)
    staging.repositories.behind |= {
        each.step.repository for each in landings
    } & staging.repositories.followed.keys()
    return operation
