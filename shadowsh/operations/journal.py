"""Writing the project under a journal, with one commit point, and recovering after a crash."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from shadowsh.errors import EXIT_FAILED, EXIT_HELD, ShadowError, explain
from shadowsh.gitrepo.landed import GitStep
from shadowsh.gitrepo.run import GitFailed
from shadowsh.linux.tree import closing, has_graft_name, top_of
from shadowsh.operations import gitsteps
from shadowsh.operations.originals import release_originals
from shadowsh.operations.pinning import pin_for_attempts
from shadowsh.operations.revert import revert
from shadowsh.operations.swaps import Swaps
from shadowsh.operations.transition import Transition
from shadowsh.protocol.shapes import EntryKind
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.history import Details, Operation, State, Step
from shadowsh.store.marks import needs_mark, with_marks
from shadowsh.store.transaction import Transaction
from shadowsh.text.quoting import name_some, quote
from shadowsh.view import write
from shadowsh.view.staging import Staging


def write_project(
    staging: Staging,
    kind: EntryKind,
    steps: list[Step],
    details: Details,
    commit: Callable[[Transaction, Operation], None],
    *,
    minds_writers: bool = True,
) -> Operation:
    """Journal the steps and `details.git`, and write them to the project.

    On a failure they are reverted, unless a ref has moved already. `commit` updates the ledger and
    the operation's state, inside the commit point.
    """
    afters = write.with_current_times([step.after for step in steps])
    wanted = [needs_mark(step.path, step.after, is_apply=kind == "apply") for step in steps]
    afters = with_marks(afters, wanted)
    steps = [replace(step, after=after) for step, after in zip(steps, afters, strict=True)]
    check_roots(staging, steps, details.git)
    gitsteps.check(staging, details.git)
    pin_for_attempts(staging, steps, details.git)
    with staging.durably() as transaction:
        operation = transaction.add_entry(kind, State.WRITING, details, steps)
    swaps = Swaps(staging, operation)
    try:
        Transition(staging, swaps, minds_writers=minds_writers).perform()
        _write_git(staging, operation)
        with staging.durably() as transaction:
            commit(transaction, operation)
    except BaseException as error:
        if not is_past_return(staging, operation) and (left := abandon(staging, operation, swaps)):
            raise _partly_reverted(error, operation, left, swaps.saved) from error
        raise
    return operation


def check_roots(staging: Staging, steps: list[Step], git: list[GitStep]) -> None:
    """Refuse steps in an added root that the session no longer has, or that is not where it was."""
    paths = [*(step.path for step in steps), *(step.repository for step in git)]
    for top in set(filter(has_graft_name, map(top_of, paths))):
        if (root := staging.roots.holding(top)) is None:
            cause, hint = "is no longer staged", f"shadow run --also {quote(top)} -- true"
        elif not staging.is_in_place(root):
            cause, hint = "was moved or replaced", "put it back; or shadow export DIR, and discard"
        else:
            continue
        raise ShadowError(f"{quote(top)} {cause}, so nothing was changed", hint, EXIT_HELD)


def _partly_reverted(
    error: BaseException, operation: Operation, left: list[Step], saved: list[bytes]
) -> ShadowError:
    """The failure of an operation that could not be reverted where the person had edited."""
    failure = explain("write the project", error) if isinstance(error, OSError) else error
    cause = (
        str(failure).partition("\n")[0].removesuffix("nothing was changed").removesuffix(", so ")
    )
    names = name_some([step.path for step in left])
    said = f"{cause.rstrip('; ')}; the {operation.kind} was reverted, but for {names}, edited since"
    said += f"; your earlier edits are in {name_some(saved)}" if saved else ""
    exit_code = failure.exit_code if isinstance(failure, ShadowError) else EXIT_FAILED
    return ShadowError(said, "shadow status", exit_code)


def _reason(operation: Operation) -> str:
    """What git's reflog says of an operation's moves."""
    return f"shadow {operation.kind} {operation.id}"


def _write_git(staging: Staging, operation: Operation) -> None:
    try:
        gitsteps.perform(staging, operation.details.git, _reason(operation))
    except GitFailed as error:
        is_partial = is_past_return(staging, operation)
        done = "the files and some refs were written" if is_partial else "nothing was changed"
        hint = "if another git is running, wait for it; then: shadow status"
        raise ShadowError(f"git refused: {error.said}; {done}", hint, EXIT_HELD) from None
    gitsteps.refresh_indexes(staging, operation.details.git)


def is_past_return(staging: Staging, operation: Operation) -> bool:
    """Whether an unfinished operation has moved a ref, and so must be finished."""
    return gitsteps.has_moved_a_ref(staging, operation.details.git, _reason(operation))


def resume(staging: Staging, operation: Operation) -> None:
    """Move the rest of the refs of an operation that is past return."""
    gitsteps.resume(staging, operation.details.git, _reason(operation))
    gitsteps.refresh_indexes(staging, operation.details.git)


def abandon(staging: Staging, operation: Operation, swaps: Swaps | None = None) -> list[Step]:
    """Revert an unfinished operation. Returns the steps that stay, and so stay in the log.

    If this fails, the operation stays in the journal, and every later command tries again.
    """
    gitsteps.revert(staging, operation.details.git)
    left = revert(staging, swaps or Swaps(staging, operation))
    if operation.kind == "apply":
        release_originals(staging, operation.steps)
    with staging.durably() as transaction:
        transaction.remove_entry(operation.id)
        if left:
            transaction.add_entry(operation.kind, State.DONE, Details(operation.details.time), left)
    return left


@contextmanager
def project_turn(staging: Staging) -> Iterator[None]:
    """Wait until no other session of the project is writing it, and keep the others waiting."""
    project, shared = staging.roots.project, staging.contents.directory
    if not os.path.isdir(project) or not os.path.samefile(project, staging.project.tree.root):
        hint = "run the command again from where the project is now"
        raise ShadowError(
            "the project was moved or replaced meanwhile, so nothing was changed", hint
        )
    if not os.path.isdir(shared):
        os.makedirs(shared, 0o700, exist_ok=True)
    with closing(os.open(f"{shared}/writing.lock", os.O_RDWR | os.O_CREAT, 0o600)) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def as_written(staging: Staging, steps: list[Step]) -> list[Entry | None]:
    """The project's entries after the steps, with their digests, to save reading them again."""
    found = staging.project.entries([step.path for step in steps])
    for number, (step, entry) in enumerate(zip(steps, found, strict=True)):
        after = step.after
        if after and entry and is_file(after):
            is_ours = (entry.mode, entry.size, entry.mtime) == (after.mode, after.size, after.mtime)
            if not is_ours:
                found[number] = after
                continue
            entry.content, entry.binary = after.content, after.binary
        else:
            found[number] = after
    return found
