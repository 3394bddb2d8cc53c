"""Reading and comparing the entries of a tree that others may be changing."""

import os
import stat
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress

from shadowsh.linux.tree import Tree, closing
from shadowsh.linux.writers import has_writer
from shadowsh.store import content
from shadowsh.store.entry import Entry, is_file, known_equal
from shadowsh.text.encodings import BINARY_PROBE, is_binary


class Files:
    """The entries and contents of one tree. A subclass can mask files, through `stand_in`."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def entries(self, paths: Sequence[bytes]) -> list[Entry | None]:
        """The entry at each path, or None where there is nothing."""
        statuses = self.tree.statuses(paths)
        return [s and self._entry(path, s) for path, s in zip(paths, statuses, strict=True)]

    def entry(self, path: bytes) -> Entry | None:
        return self.entries([path])[0]

    def _entry(self, path: bytes, status: os.stat_result) -> Entry | None:
        """The entry for a status, with a link's target. None if the link has gone meanwhile."""
        entry = Entry.of(status)
        if stat.S_ISLNK(entry.mode):
            try:
                entry.content = self.tree.link_target(path)
            except OSError:
                return None
        return entry

    def stand_in(self, path: bytes) -> bytes | None:
        """The bytes that a file reads as, if they are not its own."""
        return None

    def read(self, path: bytes, limit: int) -> bytes | None:
        """Up to `limit` bytes of a file, or of its stand-in."""
        text = self.stand_in(path)
        return self.tree.read(path, limit) if text is None else text[:limit]

    def identify(self, path: bytes, entry: Entry) -> None:
        """Give a file's entry its digest, unless the file has changed since the entry was taken."""
        if entry.content:
            return
        # If the file has gone or cannot be read, the entry stays without a digest.
        with suppress(OSError), closing(self.tree.open_listed(path)[0]) as opened:
            if entry.is_stamped(os.fstat(opened)):
                found = content.digest(opened, entry.size)
                if entry.is_stamped(os.fstat(opened)):
                    entry.content = found

    def data(self, path: bytes, _entry: Entry) -> AbstractContextManager[content.Data]:
        """Open a file, or its stand-in, for copying."""
        text = self.stand_in(path)
        return closing(self.tree.open_listed(path)[0]) if text is None else nullcontext(text)

    def is_open_for_writing(self, path: bytes) -> bool:
        """Whether any process has the file open for writing."""
        # It may be missing, unreadable, or no regular file.
        with suppress(OSError), closing(self.tree.open_regular(path)) as opened:
            return has_writer(opened)
        return False

    def learn_if_binary(self, path: bytes, entry: Entry) -> None:
        """Set `entry.binary` from the start of the file."""
        if is_file(entry) and entry.size:
            entry.binary = False  # also for a file that has gone or cannot be read
            with suppress(OSError), closing(self.tree.open_listed(path)[0]) as opened:
                entry.binary = is_binary(os.read(opened, BINARY_PROBE))


def equal(path: bytes, one: tuple[Files, Entry | None], other: tuple[Files, Entry | None]) -> bool:
    """Whether two entries have equal type, mode and content. Reads only if it must."""
    (one_files, first), (other_files, second) = one, other
    if known_equal(first, second):
        return True
    if first is None or second is None:
        return False
    if is_file(first) and (first.mode, first.size) == (second.mode, second.size):
        one_files.identify(path, first)
        other_files.identify(path, second)
    return known_equal(first, second)
