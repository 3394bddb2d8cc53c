"""The staged changes as a patch that `git apply` accepts, or as one for a person to read."""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext

from shadowsh.changes import patchformat
from shadowsh.changes.change import StagedChange
from shadowsh.changes.patchformat import LARGEST, FileChange, Format, if_patchable
from shadowsh.linux.tree import GRAFT, NOT_THERE, closing, has_graft_name, join, split
from shadowsh.protocol.shapes import FileStatistics
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.files import Files
from shadowsh.text.quoting import printable, quote
from shadowsh.view.repositories.repository import algorithm_of
from shadowsh.view.staging import Staging

_MOST_COMMITS = 200
_LONG_FILE = 32 << 10
_MASKED = "it is masked, so only `shadow apply` can make this change"


def object_algorithm(staging: Staging) -> str:
    """The hash by which the project's repository names its objects."""
    git_directory = GRAFT if staging.roots.linked else b".git"
    return algorithm_of(staging.project.read(join(git_directory, b"config"), LARGEST))


def is_in_patch(change: StagedChange) -> bool:
    is_git = change.repository is not None or split(change.path)[1].lower() == b".git"
    return not is_git and patchformat.fits_a_patch(change.host, change.staged)


def _read(files: Files, path: bytes, entry: Entry | None) -> bytes:
    if entry is None or not is_file(entry):
        return entry.content if entry else b""
    if (text := files.stand_in(path)) is not None:
        return text
    opened, status = files.tree.open_listed(path)
    with closing(opened):
        return os.read(opened, min(status.st_size, LARGEST))


def _notes(change: StagedChange, has_changes_below: bool) -> Iterator[str]:
    """What the patch itself cannot say."""
    if change.conflict:
        why = change.git[1].conflict if change.git else ""
        yield f"conflict: {why or 'it changed in the project too'}"
    if change.sensitive:
        yield f"sensitive, {change.kind}: it {change.sensitive}"
    if change.repository is None:
        yield from patchformat.inexpressible(change.host, change.staged, has_changes_below)


def by_repository(changes: list[StagedChange]) -> dict[bytes, list[StagedChange]]:
    """The changes that lie in a git directory, by the outermost one."""
    found: dict[bytes, list[StagedChange]] = {}
    for change in changes:
        if change.repository is not None:
            found.setdefault(change.repository, []).append(change)
    return found


def git_events(changes: list[StagedChange]) -> str:
    """What happened in git, in one line."""
    return "; ".join(event["text"] for c in changes if c.git for event in c.git[1].events)


def commit_lines(changes: list[StagedChange], hint: str = "") -> Iterator[str]:
    """A line for each of the first commits that the changes bring, and one for the rest."""
    commits = [commit for change in changes if change.git for commit in change.git[1].commits]
    yield from (f"  {c.id[:7].decode()} {printable(c.subject)}" for c in commits[:_MOST_COMMITS])
    ending = [f"{len(commits) - _MOST_COMMITS:,} more"] if len(commits) > _MOST_COMMITS else []
    ending += [hint] if commits and hint else []
    if ending:
        yield f"  ({'; '.join(ending)})"


def preamble(staging: Staging, changes: list[StagedChange]) -> Iterator[str]:
    """The lines that open a patch: what it cannot express, and what happened in git."""
    parents = {split(change.path)[0] for change in changes}
    for change in staging.turn.with_pauses(changes, "comparing"):
        for note in _notes(change, change.path in parents):
            yield f"{quote(staging.roots.spelled(change.path))}: {note}"
    for repository, own in by_repository(changes).items():
        yield f"{quote(staging.roots.spelled(repository))}: {git_events(own) or 'a git directory'}"
        yield from commit_lines(own, "to read them: shadow diff --commits")


def renames_among(changes: list[StagedChange]) -> dict[bytes, bytes]:
    """Map each end of a rename to the other, where both are among the changes."""
    paths = {change.path for change in changes}
    return {c.path: c.partner for c in changes if c.partner and c.partner in paths}


def _is_merged(entry: Entry) -> bool:
    """Whether the file is one that we made, and that only the store has."""
    return is_file(entry) and not entry.inode


def spelled(staging: Staging, path: bytes) -> bytes:
    return os.fsencode(staging.roots.spelled(path)) if has_graft_name(path) else path


def _with_bytes(staging: Staging, change: StagedChange) -> FileChange:
    old, new = if_patchable(change.host), if_patchable(change.staged)
    old_data = _read(staging.masked_project, change.path, old)
    if new and _is_merged(new):
        new_data = staging.contents.read(new)
    else:
        new_data = _read(staging.upper, change.path, new)
    return FileChange(spelled(staging, change.path), old, old_data, new, new_data)


def _files(
    staging: Staging, changes: list[StagedChange], renames: dict[bytes, bytes]
) -> Iterator[FileChange]:
    """The files of a patch, each read only when its turn comes."""
    for change in filter(is_in_patch, staging.turn.with_pauses(changes, "comparing")):
        if change.path not in renames:
            try:
                yield _with_bytes(staging, change)
            except OSError as error:  # a command may have removed it since it was listed
                if error.errno not in NOT_THERE:
                    raise
        elif change.staged:
            source = spelled(staging, renames[change.path])
            yield FileChange(spelled(staging, change.path), renamed_from=source)


def _apart_if_long(staging: Staging, file: FileChange) -> AbstractContextManager[None]:
    is_long = len(file.old_data) + len(file.new_data) > _LONG_FILE
    return staging.turn.set_aside() if is_long else nullcontext()


def patch(
    staging: Staging, changes: list[StagedChange], *, decodes_text: bool = False
) -> Iterator[bytes]:
    """The whole patch, in pieces: first the comments, then each file.

    With `decodes_text`, UTF-16 and UTF-32 files have hunks in UTF-8, which git cannot apply.
    """
    yield from patchformat.comments(preamble(staging, changes))
    form = Format(object_algorithm(staging), decodes_text)
    masks = set(filter(staging.masked_project.shows_a_mask, (change.path for change in changes)))
    for file in _files(staging, [change for change in changes if change.path in masks], {}):
        yield from patchformat.masked_patch(file, form, _MASKED)
    plain = [change for change in changes if change.path not in masks]
    for file in _files(staging, plain, renames_among(changes)):
        with _apart_if_long(staging, file):
            text = b"".join(patchformat.file_patch(file, form))
        yield text


def statistics(staging: Staging, changes: list[StagedChange]) -> Iterator[FileStatistics]:
    """For each file of the patch, its lines added and removed, or its sizes if it is binary."""
    for file in _files(staging, changes, renames_among(changes)):
        with _apart_if_long(staging, file):
            counts = patchformat.count_lines(file)
        yield counts
