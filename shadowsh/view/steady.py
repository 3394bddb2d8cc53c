"""Keeping inode numbers and change times in the view as they are, when the host changes.

An unprivileged overlay shows a copied-up file under the project's inode number only for as long as
the kernel remembers the lookup. Git takes the new number for an edit. And once a directory has no
such file left, its next listing alters its change time, which tar takes for a write.
"""

import os
import resource
import stat
from contextlib import suppress
from functools import cache

from shadowsh.linux.tree import split
from shadowsh.store.entry import is_directory, is_file
from shadowsh.store.ledger import Ledger
from shadowsh.view.backends.base import Backend
from shadowsh.view.backends.overlay import INODE_BITS
from shadowsh.view.watcher import Events

_MOST_HELD = 4096


class SteadyStatus:
    """Holds copied-up files open in the view, so that the kernel cannot forget them."""

    def __init__(self, backend: Backend, ledger: Ledger) -> None:
        self._backend, self._ledger = backend, ledger
        self._held: dict[bytes, int] = {}  # oldest first
        self._most = min(_MOST_HELD, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 8)
        self._unsettled: set[bytes] = set()  # directories that a listing may yet alter

    def hold(self, written: set[bytes]) -> None:
        """Take up the paths whose upper entries are new."""
        rows, holds_copies = self._ledger.rows, cache(self._backend.holds_copies)
        for path in self._held.keys() & written:
            self._release(path)
        files = []
        for path in filter(self._backend.shows_host, written):
            row = rows.get(path)
            if row and is_file(row.staged) and holds_copies(split(path)[0]):
                files.append(path)
            elif row and is_directory(row.staged) and (row.covers or not row.base):
                self._unsettled |= {path} if holds_copies(path) else set()
        for path in files[: self._most]:
            self._hold_file(path)

    def _hold_file(self, path: bytes) -> None:
        staged = self._ledger.rows[path].staged
        with suppress(OSError):  # a job has removed it
            opened = self._backend.view.open(path, os.O_PATH | os.O_NOFOLLOW)
            self._held[path] = opened
            if staged and os.fstat(opened).st_ino & INODE_BITS == staged.inode & INODE_BITS:
                self._release(path)
        if len(self._held) > self._most:
            self._release(next(iter(self._held)))

    def _release(self, path: bytes) -> None:
        os.close(self._held.pop(path))

    def make_way(self, events: Events) -> None:
        """Let go of the files that would keep the view from showing the host's changes.

        Under a new name too, the project's file would lead to the copy that is held.
        """
        if not self._held:
            return
        arrived = self._backend.host.statuses(sorted(events.arrived))
        is_linked = any(s and s.st_nlink > 1 and stat.S_ISREG(s.st_mode) for s in arrived)
        for path in list(self._held):
            if events.lost or is_linked or events.concern(path):
                self._release(path)

    def settle(self) -> None:
        """List the directories now that a command's listing would alter."""
        if not self._unsettled:
            return
        for directory in self._unsettled - {split(path)[0] for path in self._held}:
            with suppress(OSError):  # we may not read it, and then neither may the jail
                self._backend.view.names(directory)
            if not self._backend.holds_copies(directory):
                self._unsettled.remove(directory)
