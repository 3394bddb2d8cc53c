"""The staged changes as a patch that `git apply` accepts, or as one for a person to read."""

import base64
import hashlib
import os
import stat
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from shadowsh.changes.change import StagedChange
from shadowsh.linux.tree import GRAFT, closing, has_graft_name, join, split
from shadowsh.protocol.shapes import FileStatistics
from shadowsh.store.entry import Entry, is_directory, is_file
from shadowsh.store.files import Files
from shadowsh.text import linediff
from shadowsh.text.encodings import Text, decode, encoding_note, is_binary_to_git
from shadowsh.text.quoting import printable, quote
from shadowsh.view.repositories.repository import algorithm_of
from shadowsh.view.staging import Staging

LARGEST = 32 << 20

_NO_FILE = b"/dev/null"
_MOST_COMMITS = 200
_BINARY_LINE = 52
_LENGTH_LETTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


class _Format(NamedTuple):
    algorithm: str  # of git's object ids
    decodes_text: bool


def _git_mode(entry: Entry) -> int:
    if not is_file(entry):
        return stat.S_IFLNK
    return 0o100755 if entry.mode & stat.S_IXUSR else 0o100644


def _if_patchable(entry: Entry | None) -> Entry | None:
    """The entry, if it is of a type that a patch can hold."""
    return entry if entry and entry.type in ("file", "symlink") else None


def _is_too_large(change: StagedChange) -> bool:
    return any(
        each and is_file(each) and each.size > LARGEST for each in (change.host, change.staged)
    )


def _is_in_patch(change: StagedChange) -> bool:
    is_git = change.repository is not None or split(change.path)[1].lower() == b".git"
    has_content = _if_patchable(change.host) or _if_patchable(change.staged)
    return bool(has_content) and not is_git and not _is_too_large(change)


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
    host, staged = change.host, change.staged
    if change.conflict:
        why = change.git[1].conflict if change.git else ""
        yield f"conflict: {why or 'it changed in the project too'}"
    if change.sensitive:
        yield f"sensitive, {change.kind}: it {change.sensitive}"
    if change.repository is not None:
        return
    if _is_too_large(change):
        sizes = " -> ".join(f"{each.size:,}" for each in (host, staged) if each)
        yield f"{change.kind}, too large to show ({sizes} bytes)"
    for entry, other, verb in ((host, staged, "deleted"), (staged, host, "added")):
        if entry and not (other and other.type == entry.type):
            if entry.type == "special":
                yield f"special file {verb}"
            elif is_directory(entry) and not has_changes_below:
                yield f"empty directory {verb}"
    if staged is None or staged.type == "symlink":
        return
    if host and host.type == staged.type:
        is_told = is_file(staged) and {host.mode, staged.mode} == {0o100644, 0o100755}
        if host.mode != staged.mode and not is_told:
            yield f"mode {host.permissions:04o} -> {staged.permissions:04o}"
    elif staged.permissions not in (0o644, 0o755, 0o664, 0o775):
        yield f"mode {staged.permissions:04o}"


def preamble(staging: Staging, changes: list[StagedChange]) -> Iterator[str]:
    """The lines that open a patch: what it cannot express, and what happened in git."""
    parents = {split(change.path)[0] for change in changes}
    for change in changes:
        for note in _notes(change, change.path in parents):
            yield f"{quote(staging.roots.spelled(change.path))}: {note}"
    told: dict[bytes, list[StagedChange]] = {}
    for change in changes:
        if change.repository is not None:
            told.setdefault(change.repository, []).append(change)
    for repository, own in told.items():
        meanings = [change.git[1] for change in own if change.git]
        events = "; ".join(event["text"] for each in meanings for event in each.events)
        yield f"{quote(staging.roots.spelled(repository))}: {events or 'a git directory'}"
        commits = [commit for each in meanings for commit in each.commits]
        yield from (
            f"  {c.id[:7].decode()} {printable(c.subject)}" for c in commits[:_MOST_COMMITS]
        )
        if commits:
            more = f"{len(commits) - _MOST_COMMITS:,} more; " * (len(commits) > _MOST_COMMITS)
            yield f"  ({more}to read them: shadow diff --commits)"


def _name(prefix: bytes, path: bytes) -> bytes:
    return quote(prefix + path).encode()


def _blob_id(entry: Entry | None, data: bytes, algorithm: str) -> bytes:
    id_ = hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest().encode()
    return id_ if entry else b"0" * len(id_)


def _literal(data: bytes) -> Iterator[bytes]:
    """Encode data as a literal block of a git binary patch."""
    yield b"literal %d\n" % len(data)
    packed = zlib.compress(data)
    for at in range(0, len(packed), _BINARY_LINE):
        part = packed[at : at + _BINARY_LINE]
        yield b"%c%b\n" % (_LENGTH_LETTERS[len(part) - 1], base64.b85encode(part, pad=True))
    yield b"\n"


def _marked(mark: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        if line.endswith(b"\n"):
            yield mark + line
        else:
            yield mark + line + b"\n\\ No newline at end of file\n"


def _hunks(old_text: bytes, new_text: bytes) -> Iterator[bytes]:
    old, new = linediff.split_lines(old_text), linediff.split_lines(new_text)
    for hunk in linediff.hunks(linediff.edits(old, new)):
        span = linediff.extent(hunk, len(old))
        yield linediff.heading(span).encode() + b"\n"
        at = span.old_start
        for edit in hunk:
            yield from _marked(b" ", old[at : edit.old_start])
            yield from _marked(b"-", old[edit.old_start : edit.old_end])
            yield from _marked(b"+", new[edit.new_start : edit.new_end])
            at = edit.old_end
        yield from _marked(b" ", old[at : span.old_end])


def _text_of(entry: Entry | None, data: bytes, *, decodes: bool) -> Text | None:
    """One side of a change as lines can show it. None if it is binary."""
    if decodes and is_file(entry):
        return decode(data)
    return None if is_binary_to_git(data) else Text(data)


def _file_patch(
    path: bytes,
    old: Entry | None,
    old_data: bytes,
    new: Entry | None,
    new_data: bytes,
    form: _Format,
) -> Iterator[bytes]:
    modes = [_git_mode(entry) if entry else 0 for entry in (old, new)]
    if modes[0] == modes[1] and old_data == new_data:
        return
    names = _name(b"a/", path), _name(b"b/", path)
    yield b"diff --git %b %b\n" % names
    if old is None:
        yield b"new file mode %o\n" % modes[1]
    elif new is None:
        yield b"deleted file mode %o\n" % modes[0]
    elif modes[0] != modes[1]:
        yield b"old mode %o\nnew mode %o\n" % (modes[0], modes[1])
    if old_data == new_data:
        return
    old_text = _text_of(old, old_data, decodes=form.decodes_text)
    new_text = _text_of(new, new_data, decodes=form.decodes_text)
    ids = (
        _blob_id(*side, form.algorithm)[: 7 if old_text and new_text else None]
        for side in ((old, old_data), (new, new_data))
    )
    yield b"index %b%b\n" % (b"..".join(ids), b" %o" % modes[0] if modes[0] == modes[1] else b"")
    if not (old_text and new_text):
        yield b"GIT binary patch\n"
        yield from _literal(new_data)
        yield from _literal(old_data)
        return
    if note := encoding_note(old_text, new_text):
        yield f"{note}\n".encode()
    end = b"\t\n" if b" " in path else b"\n"
    yield b"--- " + (names[0] + end if old else _NO_FILE + b"\n")
    yield b"+++ " + (names[1] + end if new else _NO_FILE + b"\n")
    yield from _hunks(old_text.data, new_text.data)


def _renames(changes: list[StagedChange]) -> dict[bytes, bytes]:
    """Map each end of a rename to the other, where both are among the changes."""
    paths = {change.path for change in changes}
    return {c.path: c.partner for c in changes if c.partner and c.partner in paths}


def _rename_patch(old: bytes, new: bytes) -> Iterator[bytes]:
    yield b"diff --git %b %b\nsimilarity index 100%%\n" % (_name(b"a/", old), _name(b"b/", new))
    yield b"rename from %b\nrename to %b\n" % (_name(b"", old), _name(b"", new))


def _is_merged(entry: Entry) -> bool:
    """Whether the file is one that we made, and that only the store has."""
    return is_file(entry) and not entry.inode


def _sides(
    staging: Staging, change: StagedChange
) -> tuple[Entry | None, bytes, Entry | None, bytes]:
    """The old entry and its bytes, then the new entry and its bytes."""
    old, new = _if_patchable(change.host), _if_patchable(change.staged)
    return (
        old,
        _read(staging.masked_project, change.path, old),
        new,
        staging.contents.read(new)
        if new and _is_merged(new)
        else _read(staging.upper, change.path, new),
    )


def _spelled(staging: Staging, path: bytes) -> bytes:
    return os.fsencode(staging.roots.spelled(path)) if has_graft_name(path) else path


def _change_patch(staging: Staging, change: StagedChange, form: _Format) -> Iterator[bytes]:
    old, old_data, new, new_data = _sides(staging, change)
    path = _spelled(staging, change.path)
    if old and new and old.type != new.type:
        yield from _file_patch(path, old, old_data, None, b"", form)
        old, old_data = None, b""
    yield from _file_patch(path, old, old_data, new, new_data, form)


def _as_comments(staging: Staging, change: StagedChange, form: _Format) -> Iterator[bytes]:
    """A masked file's patch, as comments.

    The real file lacks a mask's lines, so with this hunk git would refuse the whole patch.
    """
    name = quote(staging.roots.spelled(change.path))
    yield f"# {name}: it is masked, so only `shadow apply` can make this change:\n".encode()
    lines = linediff.split_lines(b"".join(_change_patch(staging, change, form)))
    yield from (b"#   " + line for line in lines)


def patch(
    staging: Staging, changes: list[StagedChange], *, decodes_text: bool = False
) -> Iterator[bytes]:
    """The whole patch, in pieces: first the comments, then each file.

    With `decodes_text`, UTF-16 and UTF-32 files have hunks in UTF-8, which git cannot apply.
    """
    yield from (f"# {line}\n".encode() for line in preamble(staging, changes))
    renames, masks = _renames(changes), staging.masked_project.masks
    git_directory = GRAFT if staging.roots.linked else b".git"
    algorithm = algorithm_of(staging.project.read(join(git_directory, b"config"), LARGEST))
    form = _Format(algorithm, decodes_text)
    included = list(filter(_is_in_patch, changes))
    for change in (change for change in included if change.path in masks):
        yield from _as_comments(staging, change, form)
    for change in (change for change in included if change.path not in masks):
        if change.path not in renames:
            yield from _change_patch(staging, change, form)
        elif change.staged:
            yield from _rename_patch(
                *(_spelled(staging, p) for p in (renames[change.path], change.path))
            )


def statistics(staging: Staging, changes: list[StagedChange]) -> Iterator[FileStatistics]:
    """For each file of the patch, its lines added and removed, or its sizes if it is binary."""
    renames, spelled = _renames(changes), staging.roots.spelled
    for change in filter(_is_in_patch, changes):
        item: FileStatistics = {"path": spelled(change.path), "added": 0, "removed": 0}
        if change.path in renames:
            if change.staged:
                yield item | {"path": f"{spelled(renames[change.path])} => {item['path']}"}
            continue
        old, old_data, new, new_data = _sides(staging, change)
        before, after = _text_of(old, old_data, decodes=True), _text_of(new, new_data, decodes=True)
        if not (before and after):
            item["sizes"] = len(old_data), len(new_data)
        else:
            for edit in linediff.edits(*map(linediff.split_lines, (before.data, after.data))):
                item["added"] += edit.new_end - edit.new_start
                item["removed"] += edit.old_end - edit.old_start
        yield item
