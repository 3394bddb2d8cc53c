"""Making the view show the host as it is now, wherever nothing is staged.

A remount does that for most paths. It cannot for those that a process holds, or that a whiteout,
an opaque directory or a clean copy hides. They are repaired by writing through the view.
"""

import sqlite3
import stat
from contextlib import suppress

from shadowsh.linux.tree import ROOT, ancestors, join, split, top_of, tree_order
from shadowsh.store.contents import Budget
from shadowsh.store.entry import Entry, is_directory, is_file, is_untouched, known_equal
from shadowsh.store.files import Files, equal
from shadowsh.store.ledger import Row
from shadowsh.store.session import SessionStore
from shadowsh.view import write
from shadowsh.view.backends.base import Backend
from shadowsh.view.backends.overlay import INODE_BITS
from shadowsh.view.databases import Databases, logs_of
from shadowsh.view.gitplaces import GitPlaces, is_in_usual_git_directory, may_be_gits
from shadowsh.view.hidden import HiddenPaths
from shadowsh.view.masking.rotations import Rotations
from shadowsh.view.rebase import Rebaser
from shadowsh.view.record import Recorder
from shadowsh.view.repair import Repairer
from shadowsh.view.watcher import Events


def _passes_through(view: Entry | None, host: Entry | None) -> bool:
    """Whether the view passes the host's entry through. Inode numbers may differ."""
    if view is None or host is None or is_directory(host):
        return is_untouched(view, host)
    return view.stamp[:-1] == host.stamp[:-1]


class Refresher:
    """Finds the paths at which the view has fallen behind the host, and repairs or merges them."""

    def __init__(
        self,
        backend: Backend,
        host: Files,
        store: SessionStore,
        recorder: Recorder,
        hidden: HiddenPaths,
        rotations: Rotations,
    ) -> None:
        self._backend, self._recorder, self._hidden = backend, recorder, hidden
        self._ledger, self._contents = store.ledger, store.contents
        self._transaction, self._rotations = store.transaction, rotations
        self._host, self._upper = host, Files(backend.upper)
        self._view = Files(backend.view)
        self._databases = Databases(host, self._upper, store.ledger)
        self.postponed: set[bytes] = set()  # files of open databases, which the host has changed
        self.repairer = Repairer(backend, host, store, recorder)

    def refresh(self, events: Events, since: int, *, announce: bool) -> None:
        """Bring the view up to date with the host's `events`.

        `since` is the time from which events may have been lost. A file watcher in the jail hears
        only what is written through the view, so `announce` writes each edit through.
        """
        self._backend.forget_lookups()
        paths = events.paths | self._recorder.stale | self.repairer.failed | self.postponed
        self.postponed = set()
        suspects, self._recorder.stale, self.repairer.failed = self.repairer.failed, set(), set()
        if events.lost:
            paths |= self._possibly_changed(since)
        # Looking up its new name lets a held directory follow the host's rename of it.
        self._view.entries(sorted(events.trees))
        for tree in events.trees:
            if events.trees.isdisjoint(ancestors(tree)):
                paths.update(self._view.tree.descendants(tree), self._ledger.below(tree))
        if events.trees or suspects or events.lost:
            candidates = [
                p for p in paths if p in suspects or events.lost or events.concern_tree(p)
            ]
            paths |= self._evict_replaced(sorted(candidates, key=tree_order), events)
        paths |= self._other_names(events.paths)
        ordered = sorted((path for path in paths if path not in self._hidden), key=tree_order)
        for main in self._databases.staged_among(ordered):
            self._keep_whole(main)
        found = zip(ordered, self._host.entries(ordered), self._view.entries(ordered), strict=True)
        wrong, moved, edited, budget = {}, {}, {}, Budget()
        watcher = self._recorder.host_watcher
        for path, host, view in found:
            row = self._ledger.rows.get(path)
            if row is None and host and self._postpone(path):
                continue  # a copy of the host's journal would outlive the transaction
            if is_file(host) and ((row and row.changed) or events.concern(path)):
                edited[path] = row
            if self._is_wrong(path, host, view):
                wrong[path] = host
            elif row is None:
                is_told = announce and path in events.paths and not watcher.is_skimmed(path)
                if is_told and budget.take(host.size if host else 0):
                    wrong[path] = host
            elif (row := self._ledger.rows[path]).changed and not is_untouched(row.base, host):
                moved[path] = host
        if wrong:
            self.repairer.repair(wrong, events, announce=announce)
        if moved:
            self._merge(moved)
        reached = (path for path, row in edited.items() if self._may_be_written_back(path, row))
        self._recorder.recent_edits.note(reached)
        self._find_unlisted(suspects | (events.went & events.trees))

    def _other_names(self, paths: set[bytes]) -> set[bytes]:
        """The view's own copies of these files under their other names, which get no event."""
        rows = self._ledger.rows
        statuses = filter(None, self._host.tree.statuses(sorted(paths)) if len(rows) > 1 else ())
        linked = {s.st_ino for s in statuses if s.st_nlink > 1 and stat.S_ISREG(s.st_mode)}
        return (
            {p for p in rows if (base := rows[p].base) and base.inode in linked}
            if linked
            else set()
        )

    def _keep_whole(self, main: bytes) -> None:
        """Keep the host's commits from all files of a staged database, and make it a conflict.

        One side's log would damage the other side's main file.
        """
        for path in (main, *logs_of(main)):
            row, host = self._ledger.rows.get(path), self._host.entry(path)
            shown = row.staged if row else None
            if (row and row.changed) or not any(each and each.size for each in (host, shown)):
                continue
            if not equal(path, (self._host, host), (self._upper, shown)):
                if shown is None:
                    self._view.tree.remove(path)
                self._transaction.put(path, Row(host, shown, True, True, covers=True))
                self._transaction.mark_conflict(main)

    def _may_be_written_back(self, path: bytes, then: Row | None) -> bool:
        """Whether a job could revert the host's edit of a file, by writing what it read earlier.

        `then` is its row before the refresh. A file that is open for writing in the jail has been
        given the edit in place, and git reads its own files under a lock.
        """
        if is_in_usual_git_directory(path):
            return False
        now = self._ledger.rows.get(path)
        if then and now and known_equal(then.staged, now.staged):  # the view is as it was
            return False
        return now is None or not self._upper.is_open_for_writing(path)

    def _find_unlisted(self, directories: set[bytes]) -> None:
        """Mark as failed the staged directories that list as empty, though they are not.

        That happens while a process holds one that the host has removed.
        """
        rows = self._ledger.rows
        for path in directories & rows.keys():
            if is_directory(rows[path].staged) and not self._view.tree.names(path):
                names = self._upper.tree.names(path)
                if any((row := rows.get(join(path, name))) and row.staged for name in names):
                    self.repairer.failed.add(path)

    def _evict_replaced(self, paths: list[bytes], events: Events) -> set[bytes]:
        """Evict directories that the host has replaced, and return the paths to make again.

        While a process holds such a directory, the view goes on showing the old one. It is removed
        through the view, if the kernel allows that.
        """
        evicted: set[bytes] = set()
        opaque = dict.fromkeys(self._backend.tops, False)
        paths = list(filter(self._backend.shows_host, paths))
        found = zip(paths, self._host.entries(paths), self._view.entries(paths), strict=True)
        for path, host, view in found:
            if not (host and view and is_directory(host) and is_directory(view)):
                continue
            if path == top_of(path) or not (host.inode ^ view.inode) & INODE_BITS:
                continue
            if self._hidden.holes_in(top_of(path)) and self._hidden.are_in(path):
                continue  # its inode is that of the layer with the holes
            if path in evicted or self._is_in_opaque(path, opaque):
                continue
            below = {path, *self._view.tree.descendants(path), *self._ledger.below(path)}
            if self._ledger.changed.isdisjoint(below) and not any(p in self._hidden for p in below):
                self.repairer.repair(dict.fromkeys(sorted(below, key=tree_order)), events)
                evicted |= below | set(self._recorder.host_watcher.walk(path))
            else:
                self.repairer.failed.add(path)
        self._recorder.stale -= evicted
        return evicted

    def _is_in_opaque(self, directory: bytes, known: dict[bytes, bool]) -> bool:
        """Whether the directory, or one above it, is opaque. `known` caches the answers."""
        unknown = []
        while directory not in known:
            unknown.append(directory)
            directory = split(directory)[0]
        found = known[directory]
        for each in reversed(unknown):
            found = known[each] = found or self._backend.is_opaque(each)
        return found

    def _merge(self, moved: dict[bytes, Entry | None]) -> None:
        """Merge files that both sides edited: the view gets both edits, on the new base."""
        places = GitPlaces(self._host, self._ledger)
        rebaser = Rebaser(self._contents, self._host, self._upper, places)
        for path, host in moved.items():
            row = self._ledger.rows[path]
            if self._rotations.clashes(path, row.base, row.staged):
                continue
            with suppress(OSError, sqlite3.OperationalError):  # then it stays a conflict
                (merged,) = write.with_current_times([rebaser.merged(path, row, host)])
                if merged is None:
                    continue
                if not known_equal(merged, row.staged):
                    written = self.repairer.put(path, merged, self._contents.data)
                    if written is None:
                        continue
                self._transaction.put(path, Row(host, merged, changed=True, covers=True))
                self._recorder.examine([path])
                if (staged := self._ledger.rows[path].staged) and self._ledger.rows[path].changed:
                    self._contents.capture(self._upper, path, staged)

    def _possibly_changed(self, since: int) -> set[bytes]:
        """The paths that may have changed on the host while events were lost."""
        everything = [ROOT, *self._recorder.host_watcher.walk()]
        suspects = set(self._ledger.rows)
        for path, status in zip(everything, self._host.tree.statuses(everything), strict=True):
            if status and status.st_ctime_ns >= since:
                suspects.add(path)
                with suppress(OSError):  # the view has no readable directory here
                    suspects.update(join(path, name) for name in self._view.tree.names(path))
        return suspects | self.covered_host_paths()

    def covered_host_paths(self) -> set[bytes]:
        """The host's paths that a whiteout, a file or an opaque directory hides from the view."""
        rows = self._ledger.rows
        covering = [path for path, row in rows.items() if row.covers]
        tops = [
            p for p in covering if p == top_of(p) or not ((r := rows.get(split(p)[0])) and r.covers)
        ]
        found: set[bytes] = set()
        for top, host in sorted(
            zip(tops, self._host.entries(tops), strict=True), key=lambda p: p[0]
        ):
            if is_directory(host):
                below = self._recorder.host_watcher.walk(top)
                found.update(path for path in below if top_of(path) == top_of(top))
        return found

    def _postpone(self, path: bytes) -> bool:
        """Leave an open database as the jail knows it, so that a write to it is a conflict.

        False if the path is no part of one.
        """
        if is_open := self._databases.is_written_in_jail(path):
            self.postponed.add(path)
        return is_open

    def _is_wrong(self, path: bytes, host: Entry | None, view: Entry | None) -> bool:
        """Whether the path needs a repair. Updates its row if the host's change was harmless."""
        row = self._ledger.rows.get(path)
        if row is None:
            return not _passes_through(view, host)
        if is_untouched(row.base, host) and not row.base_unknown:
            return False
        if row.changed and path.endswith(b".lock") and may_be_gits(path):
            return False  # the host's lock is another one, however alike they are
        if equal(path, (self._host, host), (self._upper, row.staged)):
            self._transaction.mark_clean(path, host, row.staged)
            return False
        if not row.changed:
            return not self._postpone(path)
        if self._databases.is_spent_scratch(path):
            self._transaction.mark_clean(path, row.staged, row.staged)
            return True
        is_alike = equal(path, (self._host, row.base), (self._host, host))
        if is_alike and not self._rotations.clashes(path, row.base, row.staged):
            self._transaction.mark_staged(path, host, row.staged, is_conflict=row.base_unknown)
        return False
