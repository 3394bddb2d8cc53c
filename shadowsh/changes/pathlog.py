"""The entries of the log that changed some paths."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from shadowsh.changes.change import StagedChange
from shadowsh.changes.listing import pair_renames
from shadowsh.linux.tree import above_in_root, join
from shadowsh.store.history import Operation
from shadowsh.view.staging import Staging


def is_among(path: bytes, wanted: set[bytes]) -> bool:
    """Whether a path is one of the wanted ones, or lies below one."""
    return path in wanted or not wanted.isdisjoint(above_in_root(path))


def _renames(staging: Staging, operation: Operation) -> dict[bytes, bytes]:
    """Map the new path of each file that the entry renamed to its old one."""
    changes = [StagedChange(step.path, step.before, step.after) for step in operation.steps]
    pair_renames(staging, changes)
    return {change.path: change.partner for change in changes if change.partner and change.staged}


def narrowed(
    staging: Staging, operation: Operation, wanted: set[bytes]
) -> tuple[Operation, set[bytes]]:
    """An entry with only its steps at or below these paths, and the other end of each rename.

    It also returns the names that the wanted files had before the entry renamed them.
    """
    paths = {step.path for step in operation.steps if is_among(step.path, wanted)}
    former = set()
    for new, old in _renames(staging, operation).items() if paths else ():
        if new in paths:
            former.add(old)
        if new in paths or old in paths:
            paths |= {new, old}
    git = []
    for step in operation.details.git:
        moves = [m for m in step.moves if is_among(join(step.repository, m.name), wanted)]
        if is_among(step.repository, wanted):
            git.append(step)
        elif moves:
            git.append(replace(step, moves=moves, indexes={}))
    steps = [step for step in operation.steps if step.path in paths]
    return operation._replace(details=replace(operation.details, git=git), steps=steps), former


def entries_changing(staging: Staging, paths: Iterable[bytes]) -> Iterator[Operation]:
    """The entries that changed these paths, narrowed, newest first. It follows renames back."""
    wanted = set(paths)
    for operation in reversed(staging.history.last(None)):
        own, former = narrowed(staging, operation, wanted)
        wanted |= former
        if own.steps or own.details.git:
            yield own
