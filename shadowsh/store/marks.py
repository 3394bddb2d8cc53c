"""The mark by which a link or a script that an apply wrote is known later.

Such a file can point out of the project, and the jail must not choose what it is shown next time.
The mark is the last digits of the modification time. So it needs no record, which could expire or
be another session's, and it follows a file that is moved, or copied with its times.
"""

import re
import stat
from collections.abc import Sequence

from msgspec.structs import replace

from shadowsh.store.entry import Entry

_PERIOD_NS, _MARK_NS = 100_000, 51_700  # NTFS keeps multiples of 100 ns
_NAMES_A_PATH = re.compile(rb"(?:\A|/)(?:pyvenv\.cfg|__editable__[^/]*)\Z|\.(?:pth|egg-link)\Z")


def is_marked(mtime: int) -> bool:
    """Whether an apply gave a file this time."""
    return mtime % _PERIOD_NS == _MARK_NS


def is_coarse(mtime: int) -> bool:
    """Whether a time is from an archive, or from a file system that cannot keep the mark."""
    return mtime % 1_000_000 == 0


def needs_mark(path: bytes, entry: Entry | None, *, is_apply: bool) -> bool:
    """Whether to mark what an apply or a rollback writes. A rollback only keeps a mark."""
    if entry is None or not (is_apply or is_marked(entry.mtime) or is_coarse(entry.mtime)):
        return False
    if stat.S_ISREG(entry.mode):
        return bool(entry.mode & 0o111 or _NAMES_A_PATH.search(path))
    return stat.S_ISLNK(entry.mode)


def _marked_before(mtime: int) -> int:
    return mtime - (mtime - _MARK_NS) % _PERIOD_NS


def with_marks(entries: Sequence[Entry | None], wanted: Sequence[bool]) -> list[Entry | None]:
    """Copy the entries with times just before their own, which are marked where `wanted`.

    Files keep the order of their times. Links need none, since `make` follows them.
    """
    pairs = list(zip(entries, wanted, strict=True))
    files = {(each.mtime, mark) for each, mark in pairs if each and not stat.S_ISLNK(each.mode)}
    new: dict[tuple[int, bool], int] = {}
    latest = max(files, default=(0, False))[0]
    for mtime, mark in sorted(files, reverse=True):
        latest = min(latest, mtime)
        latest = _marked_before(latest) if mark else latest - is_marked(latest)
        new[mtime, mark] = latest
        latest -= 1

    def timed(entry: Entry, mark: bool) -> Entry:
        if not stat.S_ISLNK(entry.mode):
            return replace(entry, mtime=new[entry.mtime, mark])
        unmarked = entry.mtime - is_marked(entry.mtime)
        return replace(entry, mtime=_marked_before(entry.mtime) if mark else unmarked)

    return [entry and timed(entry, mark) for entry, mark in pairs]
