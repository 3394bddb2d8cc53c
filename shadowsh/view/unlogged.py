"""The jail's changes that are not in the log yet, kept apart from the person's.

The view follows the project while a command runs. If the command's entry took those writes in,
undoing it would revert the person's work.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from shadowsh.store.contents import Contents
from shadowsh.store.entry import Entry, known_equal
from shadowsh.store.ledger import Row
from shadowsh.view.rebase import without_change


class OwnWrite(NamedTuple):
    """What shadowsh did to a path between two of the jail's writes."""

    old: Entry | None
    new: Entry | None


class UnloggedChanges:
    def __init__(self) -> None:
        self._before: dict[bytes, Entry | None] = {}  # what the view showed at first
        self._between: dict[bytes, list[OwnWrite]] = {}
        self.as_left: dict[bytes, Row | None] = {}  # the jail's last row, where we wrote later

    @property
    def paths(self) -> Iterable[bytes]:
        return self._before.keys()

    def __bool__(self) -> bool:
        return bool(self._before)

    def __contains__(self, path: bytes) -> bool:
        return path in self._before

    def entries(self) -> Iterator[Entry | None]:
        """Those whose bytes must be kept."""
        yield from self._before.values()
        yield from (side for writes in self._between.values() for each in writes for side in each)
        yield from (row.staged for row in self.as_left.values() if row)

    def note(self, path: bytes, earlier: Entry | None) -> None:
        """Note that the jail has changed a path, at which the view showed `earlier`."""
        self._before.setdefault(path, earlier)
        if path in self.as_left:
            row = self.as_left.pop(path)
            if not known_equal(old := row.staged if row else None, earlier):
                self._between.setdefault(path, []).append(OwnWrite(old, earlier))

    def forget(self, path: bytes) -> None:
        for table in (self._before, self._between, self.as_left):
            table.pop(path, None)

    def before(self, path: bytes, contents: Contents) -> tuple[Entry | None, bool]:
        """What the view would show without the jail's changes. False if that is a conflict."""
        entry = self._before[path]
        for write in self._between.get(path, ()):
            entry, is_merged = without_change(contents, entry, write.old, write.new)
            if not is_merged:
                return entry, False
        return entry, True
