"""Git's patch format, for changes whose bytes are at hand. It knows nothing of sessions."""

import base64
import hashlib
import os
import stat
import zlib
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import NamedTuple

from shadowsh.gitrepo import refs
from shadowsh.protocol.shapes import FileStatistics
from shadowsh.store.entry import Entry, is_directory, is_file
from shadowsh.text import linediff
from shadowsh.text.encodings import Text, decode, encoding_note, is_binary_to_git
from shadowsh.text.quoting import counted, name_some, quote

LARGEST = 32 << 20

_PLAIN_FILE = 0o100644
_NO_FILE = b"/dev/null"
_BINARY_LINE = 52
_LENGTH_LETTERS = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"


class Format(NamedTuple):
    algorithm: str  # of git's object ids
    decodes_text: bool  # UTF-16 and UTF-32 files get hunks in UTF-8, which git cannot apply


class FileChange(NamedTuple):
    """One file of a patch. Each side is a file, a link or nothing."""

    path: bytes  # as a person spells it
    old: Entry | None = None
    old_data: bytes = b""
    new: Entry | None = None
    new_data: bytes = b""
    renamed_from: bytes | None = None  # then it needs no sides


def _git_mode(entry: Entry) -> int:
    if not is_file(entry):
        return stat.S_IFLNK
    return 0o100755 if entry.mode & stat.S_IXUSR else 0o100644


def if_patchable(entry: Entry | None) -> Entry | None:
    """The entry, if it is of a type that a patch can hold."""
    return entry if entry and stat.S_IFMT(entry.mode) in (stat.S_IFREG, stat.S_IFLNK) else None


def _is_too_large(old: Entry | None, new: Entry | None) -> bool:
    return bool(
        (old and old.size > LARGEST and is_file(old))
        or (new and new.size > LARGEST and is_file(new))
    )


def fits_a_patch(old: Entry | None, new: Entry | None) -> bool:
    return bool(if_patchable(old) or if_patchable(new)) and not _is_too_large(old, new)


def kind_of(old: Entry | None, new: Entry | None) -> str:
    return "added" if old is None else "deleted" if new is None else "modified"


def inexpressible(old: Entry | None, new: Entry | None, has_changes_below: bool) -> Iterator[str]:
    """What a patch cannot say of one change, in words."""
    if _is_too_large(old, new):
        sizes = " -> ".join(f"{each.size:,}" for each in (old, new) if each)
        yield f"{kind_of(old, new)}, too large to show ({sizes} bytes)"
    if new and new.mode == _PLAIN_FILE and (old is None or old.mode == _PLAIN_FILE):
        return
    for entry, other, verb in ((old, new, "deleted"), (new, old, "added")):
        if entry and not (other and other.type == entry.type):
            if entry.type == "special":
                yield f"special file {verb}"
            elif is_directory(entry) and not has_changes_below:
                yield f"empty directory {verb}"
    if new is None or new.type == "symlink":
        return
    if old and old.type == new.type:
        is_told = is_file(new) and {old.mode, new.mode} == {0o100644, 0o100755}
        if old.mode != new.mode and not is_told:
            yield f"mode {old.permissions:04o} -> {new.permissions:04o}"
    elif new.permissions not in (0o644, 0o755, 0o664, 0o775):
        yield f"mode {new.permissions:04o}"


def note_on_ignored(paths: Collection[str], command: str) -> str:
    """The line that stands for the ignored changes which a patch leaves out."""
    tops = sorted({"".join(path.partition("/")[:2]) for path in paths})
    count = counted(len(paths), "ignored change")
    return f"{count} in {name_some(tops)}; to see them: {command} PATH"


def _ref_value(value: bytes) -> str:
    is_id = refs.is_id(value)
    return quote(value[:7] if is_id else refs.short_name(value.removeprefix(refs.SYMBOLIC)))


def note_on_ref(move: refs.Move) -> str:
    name = quote(move.name)
    if move.old and move.new:
        return f"{name} moves from {_ref_value(move.old)} to {_ref_value(move.new)}"
    if move.new:
        return f"{name} is set to {_ref_value(move.new)}"
    return f"{name} no longer points to {_ref_value(move.old or b'')}"


def comments(lines: Iterable[str]) -> Iterator[bytes]:
    """Printable lines, in a form that `git apply` passes over."""
    return (f"# {line}\n".encode() for line in lines)


def _name(prefix: bytes, path: bytes) -> bytes:
    return quote(prefix + path).encode()


@cache
def _no_id(algorithm: str) -> bytes:
    return b"00" * hashlib.new(algorithm).digest_size


def _blob_id(entry: Entry | None, data: bytes, algorithm: str) -> bytes:
    if entry is None:
        return _no_id(algorithm)
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest().encode()


def _literal(data: bytes) -> Iterator[bytes]:
    """Encode data as a literal block of a git binary patch."""
    yield b"literal %d\n" % len(data)
    packed = zlib.compress(data)
    for at in range(0, len(packed), _BINARY_LINE):
        part = packed[at : at + _BINARY_LINE]
        yield b"%c%b\n" % (_LENGTH_LETTERS[len(part) - 1], base64.b85encode(part, pad=True))
    yield b"\n"


def _marked(mark: bytes, lines: list[bytes]) -> bytes:
    text = mark.join([b"", *lines])
    return text if text[-1:] in b"\n" else text + b"\n\\ No newline at end of file\n"


def _whole_hunk(mark: bytes, text: bytes) -> bytes:
    """The hunk that adds a whole text, or removes it. Most files of a large patch have one."""
    lines = linediff.split_lines(text)
    side = b"1" if len(lines) == 1 else b"1,%d" % len(lines)
    heading = b"@@ -0,0 +%b @@\n" if mark == b"+" else b"@@ -%b +0,0 @@\n"
    return heading % side + _marked(mark, lines)


def _hunks(old_text: bytes, new_text: bytes) -> Iterator[bytes]:
    old, new = linediff.split_lines(old_text), linediff.split_lines(new_text)
    for hunk in linediff.hunks(linediff.edits(old, new)):
        span = linediff.extent(hunk, len(old))
        yield linediff.heading(span).encode() + b"\n"
        at = span.old_start
        for edit in hunk:
            yield _marked(b" ", old[at : edit.old_start])
            yield _marked(b"-", old[edit.old_start : edit.old_end])
            yield _marked(b"+", new[edit.new_start : edit.new_end])
            at = edit.old_end
        yield _marked(b" ", old[at : span.old_end])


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
    form: Format,
) -> Iterator[bytes]:
    modes = _git_mode(old) if old else 0, _git_mode(new) if new else 0
    if modes[0] == modes[1] and old_data == new_data:
        return
    name = _name(b"a/", path)
    names = name, name.replace(b"a", b"b", 1)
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
    digits = 7 if old_text and new_text else None
    yield b"index %b..%b%b\n" % (
        _blob_id(old, old_data, form.algorithm)[:digits],
        _blob_id(new, new_data, form.algorithm)[:digits],
        b" %o" % modes[0] if modes[0] == modes[1] else b"",
    )
    if not (old_text and new_text):
        yield b"GIT binary patch\n"
        yield from _literal(new_data)
        yield from _literal(old_data)
        return
    if form.decodes_text and (note := encoding_note(old_text, new_text)):
        yield f"{note}\n".encode()
    end = b"\t\n" if b" " in path else b"\n"
    yield b"--- " + (names[0] + end if old else _NO_FILE + b"\n")
    yield b"+++ " + (names[1] + end if new else _NO_FILE + b"\n")
    if old_text.data and new_text.data:
        yield from _hunks(old_text.data, new_text.data)
    elif text := old_text.data or new_text.data:  # both are empty if only a BOM came or went
        yield _whole_hunk(b"-" if old_text.data else b"+", text)


def _rename_patch(old: bytes, new: bytes) -> Iterator[bytes]:
    yield b"diff --git %b %b\nsimilarity index 100%%\n" % (_name(b"a/", old), _name(b"b/", new))
    yield b"rename from %b\nrename to %b\n" % (_name(b"", old), _name(b"", new))


def file_patch(change: FileChange, form: Format) -> Iterator[bytes]:
    path, old, old_data, new, new_data, renamed_from = change
    if renamed_from:
        yield from _rename_patch(renamed_from, path)
        return
    if old and new and old.type != new.type:
        yield from _file_patch(path, old, old_data, None, b"", form)
        old, old_data = None, b""
    yield from _file_patch(path, old, old_data, new, new_data, form)


def masked_patch(change: FileChange, form: Format, why: str) -> Iterator[bytes]:
    """A masked file's patch, as comments.

    The real file lacks a mask's lines, so with this hunk git would refuse the whole patch.
    """
    yield from comments([f"{quote(change.path)}: {why}:"])
    lines = linediff.split_lines(b"".join(file_patch(change, form)))
    yield from (b"#   " + line for line in lines)


def count_lines(change: FileChange) -> FileStatistics:
    """A file's lines added and removed, or its sizes if it is binary."""
    item: FileStatistics = {"path": os.fsdecode(change.path), "added": 0, "removed": 0}
    if change.renamed_from:
        return item | {"path": f"{os.fsdecode(change.renamed_from)} => {item['path']}"}
    before = _text_of(change.old, change.old_data, decodes=True)
    after = _text_of(change.new, change.new_data, decodes=True)
    if not (before and after):
        return item | {"sizes": (len(change.old_data), len(change.new_data))}
    for edit in linediff.edits(*map(linediff.split_lines, (before.data, after.data))):
        item["added"] += edit.new_end - edit.new_start
        item["removed"] += edit.old_end - edit.old_start
    return item
