"""Counting what is staged together with the files of commits that are in no patch.

That is so for a branch that the jail has left, or from which the person's own has moved away.
"""

from collections.abc import Iterator

from shadowsh.changes import patch
from shadowsh.changes.change import StagedChange
from shadowsh.changes.patchformat import LARGEST, FileChange, count_lines, if_patchable
from shadowsh.git.picture import take_picture
from shadowsh.git.work import Checkout, GitChange, Work
from shadowsh.gitrepo.mirror import SUBMODULE, Blob, Mirror
from shadowsh.gitrepo.refs import BRANCHES, is_head
from shadowsh.linux.tree import join
from shadowsh.protocol.shapes import FileStatistics
from shadowsh.store.entry import Entry, is_file
from shadowsh.view.repositories.course import Course
from shadowsh.view.staging import Staging

_Sides = tuple[Blob | None, Blob | None]


def _start_of(mirror: Mirror, change: GitChange, host: bytes | None) -> bytes | None:
    """The last commit of the person's that the jail's commits build on."""
    own = {commit.id for commit in change.commits}
    below = (parent for commit in change.commits for parent in commit.parents if parent not in own)
    parent, shared = next(below, None), mirror.merge_base(change.commits[0].id, host)
    return shared if mirror.is_ancestor(parent, shared) else parent


def _branches_aside(work: Work) -> Iterator[tuple[GitChange, Checkout, bool]]:
    """Each such line of commits, with its checkout, and whether the view has its files."""
    checkouts, mirror = sorted(work.checkouts.values(), key=lambda c: c.top), work.repository.mirror
    for change in work.changes if checkouts else ():
        name = change.move.name if change.move else None
        if not change.commits or (name and not (name.startswith(BRANCHES) or is_head(name))):
            continue
        tip = change.commits[0].id
        holder = next((c for c in checkouts if mirror.is_ancestor(tip, c.jail.commit)), None)
        if holder is None or (holder.course is Course.APART and not holder.shares_its_branch):
            yield change, holder or checkouts[0], holder is not None


def _renames(files: dict[bytes, _Sides]) -> dict[bytes, bytes]:
    """Map the new path of each file that only moved to its old one."""
    gone = {old: path for path, (old, new) in files.items() if old and not new}
    added = ((path, new) for path, (old, new) in files.items() if new and not old)
    return {path: gone.pop(blob) for path, blob in added if blob in gone}


def _side(blob: Blob | None, data: dict[bytes, bytes]) -> tuple[Entry | None, bytes]:
    text = data.get(blob.id, b"") if blob else b""
    return Entry(blob.mode, len(text), 0, 0, 0) if blob else None, text


def _in_view(staging: Staging, path: bytes) -> tuple[Entry | None, bytes]:
    entry = if_patchable(staging.view.entry(path))
    if entry and not is_file(entry):
        return entry, entry.content
    return entry, (entry and staging.view.read(path, LARGEST)) or b""


def _changes_of(
    staging: Staging, mirror: Mirror, files: dict[bytes, _Sides], edited: set[bytes]
) -> Iterator[FileChange]:
    """The committed `files`. Those that were `edited` since count as the view has them."""
    renames = _renames({path: sides for path, sides in files.items() if path not in edited})
    for path, source in renames.items():
        yield FileChange(patch.spelled(staging, path), renamed_from=patch.spelled(staging, source))
    rest = files.keys() - renames.keys() - set(renames.values())
    wanted = {blob.id for path in rest for blob in files[path] if blob}
    data = {id_: text[:LARGEST] for id_, text in mirror.read(wanted)}
    for path in rest:
        old, new = (_side(blob, data) for blob in files[path])
        new = _in_view(staging, path) if path in edited else new
        if old[0] or new[0]:
            yield FileChange(patch.spelled(staging, path), *old, *new)


def statistics_with_branches(
    staging: Staging, changes: list[StagedChange]
) -> Iterator[FileStatistics]:
    """As `patch.statistics`, and then those files too. Each path counts once."""
    listed, counted = {change.path for change in changes}, set[bytes]()
    for work in take_picture(staging).works.values():
        mirror = work.repository.mirror
        for change, checkout, is_in_view in _branches_aside(work):
            start = _start_of(mirror, change, checkout.host.commit)
            files = {
                path: sides
                for inner, sides in mirror.differences(start, change.commits[0].id).items()
                if (path := join(checkout.top, inner)) not in counted
                and (is_in_view or path not in listed)
                and not any(blob and blob.mode == SUBMODULE for blob in sides)
            }
            counted.update(files)
            yield from map(count_lines, _changes_of(staging, mirror, files, listed))
    yield from patch.statistics(staging, [c for c in changes if c.path not in counted])
