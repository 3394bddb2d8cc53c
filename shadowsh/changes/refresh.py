"""Making the view show the host as it is now, wherever nothing is staged.

A remount does that for most paths. It cannot for those that a process holds, or that a whiteout,
an opaque directory or a clean copy hides. They are repaired by writing through the view.
"""

import errno
import itertools
import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from shadowsh.changes import write
from shadowsh.changes.entry import Entry, is_directory, is_file, is_untouched, known_equal
from shadowsh.changes.files import Files, equal
from shadowsh.changes.gitplaces import GitPlaces
from shadowsh.changes.ledger import Ledger, Row
from shadowsh.changes.rebase import Rebaser
from shadowsh.changes.record import Recorder
from shadowsh.changes.store import Budget, Store
from shadowsh.linux.tree import GRAFT, ROOT, all_above, ancestors, join, split, tree_order
from shadowsh.view.backend import Backend
from shadowsh.view.overlay import is_whiteout
from shadowsh.view.watcher import Events

_INODE_BITS = 2**48 - 1  # above them, the overlay numbers its layers


def _shows(view: Entry | None, host: Entry | None) -> bool:
    """Whether the view passes the host's entry through. Inode numbers may differ."""
    if view is None or host is None or is_directory(host):
        return is_untouched(view, host)
    return view.stamp[:-1] == host.stamp[:-1]


class Refresher:
    def __init__(
        self,
        backend: Backend,
        ledger: Ledger,
        store: Store,
        recorder: Recorder,
        is_excluded: Callable[[bytes], bool],
    ) -> None:
        self._backend, self._ledger, self._recorder = backend, ledger, recorder
        self._host, self._upper = Files(backend.host), Files(backend.upper)
        self._view = Files(backend.view)
        self._store, self._is_excluded = store, is_excluded
        self._in_place: set[bytes] = set()  # files that the host wrote without replacing them
        self.failed: set[bytes] = set()  # tried again at the next refresh

    def refresh(self, events: Events, since: int, *, announce: bool) -> None:
        """`since` is the time from which events may have been lost. A file watcher in the jail
        hears only what is written through the view, so `announce` writes each edit through."""
        self._backend.forget_lookups()
        paths = events.paths | self._recorder.stale | self.failed
        suspects, self._recorder.stale, self.failed = self.failed, set(), set()
        if events.lost:
            paths |= self._search(since)
        # Looking up its new name lets a held directory follow the host's rename of it.
        self._view.entries(sorted(events.trees))
        for tree in events.trees:
            if events.trees.isdisjoint(ancestors(tree)):
                paths.update(self._view.tree.descendants(tree), self._ledger.below(tree))
        if events.trees or suspects or events.lost:
            candidates = [
                p for p in paths if p in suspects or events.lost or events.concern_tree(p)
            ]
            paths |= self._evict_replaced(sorted(candidates, key=tree_order))
        ordered = sorted((path for path in paths if not self._is_excluded(path)), key=tree_order)
        found = zip(ordered, self._host.entries(ordered), self._view.entries(ordered), strict=True)
        wrong, moved, budget = {}, {}, Budget()
        self._in_place = events.paths - events.arrived
        for path, host, view in found:
            row = self._ledger.rows.get(path)
            if self._is_wrong(path, host, view):
                wrong[path] = host
            elif row is None:
                if announce and path in events.paths and budget.take(host.size if host else 0):
                    wrong[path] = host
            elif (row := self._ledger.rows[path]).changed and not is_untouched(row.base, host):
                moved[path] = host
        if wrong:
            self._repair(wrong, announce=announce)
        if moved:
            self._merge(moved)

    def _evict_replaced(self, paths: list[bytes]) -> set[bytes]:
        """A directory that a process holds goes on showing the one that the host has replaced.
        Remove it through the view, if the kernel lets us. Returns the paths to make again."""
        evicted: set[bytes] = set()
        found = zip(paths, self._host.entries(paths), self._view.entries(paths), strict=True)
        for path, host, view in found if self._backend.shows_host else ():
            if not (host and view and is_directory(host) and is_directory(view)):
                continue
            if path in (ROOT, GRAFT) or not (host.inode ^ view.inode) & _INODE_BITS:
                continue
            upward = itertools.chain([path], ancestors(path))
            if path in evicted or any(map(self._backend.is_opaque, upward)):
                continue
            below = {path, *self._view.tree.descendants(path), *self._ledger.below(path)}
            if self._ledger.changed.isdisjoint(below) and not any(map(self._is_excluded, below)):
                self._repair(dict.fromkeys(sorted(below, key=tree_order)), announce=False)
                evicted |= below | set(self._recorder.host_watcher.walk(path))
            else:
                self.failed.add(path)
        self._recorder.stale -= evicted
        return evicted

    def _merge(self, moved: dict[bytes, Entry | None]) -> None:
        """Where both sides have edited a file, the view gets both edits, on the new base."""
        places = GitPlaces(self._host, self._ledger)
        rebaser = Rebaser(self._store, self._host, self._upper, places)
        for path, host in moved.items():
            row = self._ledger.rows[path]
            with suppress(OSError, sqlite3.OperationalError):  # then it stays a conflict
                (merged,) = write.with_current_times([rebaser.merged(path, row, host)])
                if merged is None:
                    continue
                if not known_equal(merged, row.staged):
                    written = self._write(path, merged, self._store.blocks, in_place=False)
                    if written is None:
                        continue
                self._ledger.put(path, Row(host, merged, changed=True, covers=True))
                self._recorder.examine([path])
                if (staged := self._ledger.rows[path].staged) and self._ledger.rows[path].changed:
                    self._store.capture(self._upper, path, staged)

    def _write(
        self, path: bytes, entry: Entry, source: write.Source, *, in_place: bool
    ) -> bytes | None:
        """A process that has the file open for writing must go on writing to what the view
        shows, so then the file is rewritten and not replaced."""
        view = self._view.tree
        is_safe = partial(self._is_as_recorded, path)
        can_rewrite = is_file(entry) and is_file(self._view.entry(path))
        if can_rewrite and (in_place or self._upper.is_open_for_writing(path)):
            with suppress(OSError):  # it is being executed, say
                return write.rewrite(view, path, entry, source, is_safe)

        def is_still_free() -> bool:
            return not (can_rewrite and self._upper.is_open_for_writing(path)) and is_safe()

        return write.replace(view, path, entry, source, is_still_free)

    def _search(self, since: int) -> set[bytes]:
        """What may have changed on the host unheard."""
        everything = [ROOT, *self._recorder.host_watcher.walk()]
        suspects = set(self._ledger.rows)
        for path, status in zip(everything, self._host.tree.statuses(everything), strict=True):
            if status and status.st_ctime_ns >= since:
                suspects.add(path)
                with suppress(OSError):
                    suspects.update(join(path, name) for name in self._view.tree.names(path))
        return suspects | self.covered_host_paths()

    def covered_host_paths(self) -> set[bytes]:
        rows = self._ledger.rows
        covering = [path for path, row in rows.items() if row.covers]
        tops = [p for p in covering if p == ROOT or not ((r := rows.get(split(p)[0])) and r.covers)]
        found: set[bytes] = set()
        for top, host in sorted(
            zip(tops, self._host.entries(tops), strict=True), key=lambda p: p[0]
        ):
            if is_directory(host) and top not in found:
                found.update(self._recorder.host_watcher.walk(top))
        return found

    def _is_wrong(self, path: bytes, host: Entry | None, view: Entry | None) -> bool:
        row = self._ledger.rows.get(path)
        if row is None:
            return not _shows(view, host)
        if is_untouched(row.base, host) and not row.base_unknown:
            return False
        if equal(path, (self._host, host), (self._upper, row.staged)):
            self._ledger.put(path, Row(host, row.staged, covers=row.covers))
            return False
        if row.changed and equal(path, (self._host, row.base), (self._host, host)):
            self._ledger.put(path, Row(host, row.staged, True, row.base_unknown, row.covers))
        return not row.changed

    def _repair(self, wrong: dict[bytes, Entry | None], *, announce: bool) -> None:
        copies = dict(zip(wrong, write.with_current_times([*wrong.values()]), strict=True))
        if not self._backend.shows_host:  # what a copy never had keeps its time, as in an overlay
            copies |= {path: host for path, host in wrong.items() if path not in self._ledger.rows}
        if not announce:
            self._in_place = set()
        done: dict[bytes, Entry | None] = {}
        above = sorted(all_above(wrong) - self._ledger.rows.keys())
        passed_through = dict(zip(above, self._view.entries(above), strict=True))
        # What leaves goes bottom up, and then what comes goes top down.
        for path, host in reversed(wrong.items()):
            if host is None:
                if announce and self._view.entry(path) is None:
                    self._announce_removal(path)
                self._attempt(path, None, None, done)
        for path, host in wrong.items():
            if host is not None and self._make_parents(path, done):
                self._attempt(path, host, copies[path], done)
        for path, host in done.items():
            row = self._ledger.rows.get(path)
            # What we made may hide host files, and the jail has not deleted those.
            covers = not is_directory(host) or (row and row.covers) or self._backend.is_opaque(path)
            self._ledger.put(path, Row(host, host, covers=covers))
        # Nor has it made the directories that our writes copied up.
        for path, upper in zip(above, self._upper.entries(above), strict=True):
            if is_directory(upper) and path not in self._ledger.rows:
                self._ledger.put(path, Row(passed_through[path], passed_through[path]))
                done[path] = upper
        self._recorder.examine(done)

    def _announce_removal(self, path: bytes) -> None:
        with suppress(OSError), self._view.tree.parent(path) as (directory, name):
            os.mknod(name, dir_fd=directory)
            os.unlink(name, dir_fd=directory)

    def _make_parents(self, path: bytes, done: dict[bytes, Entry | None]) -> bool:
        """What the person adds to a directory that the jail deleted brings the directory back."""
        missing = []
        for above in ancestors(path):
            shown = self._view.entry(above)
            if is_directory(shown):
                break
            if shown is not None:
                self._ledger.mark_conflict(above)
                return False
            missing.append(above)
        for directory in reversed(missing):
            host = self._host.entry(directory)
            if not is_directory(host) or not self._attempt(directory, host, host, done):
                self.failed.add(path)
                return False
        return True

    def _attempt(
        self, path: bytes, host: Entry | None, copy: Entry | None, done: dict[bytes, Entry | None]
    ) -> bool:
        view = self._view.tree
        try:
            if not is_directory(host) and view.names(path):
                self._keep_directory(path, host)
                return False
            if host is None or copy is None:
                if not self._is_as_recorded(path):
                    return self._give_way(path)
                view.remove(path)
                if view.status(path):  # with its lower directory gone, rmdir gives ENOENT
                    raise OSError(errno.ESTALE, "held by a process")
            else:
                in_place = path in self._in_place
                written = self._write(path, copy, self._host.blocks, in_place=in_place)
                if written is None:
                    return self._give_way(path)
                host.content = written
        except PermissionError:  # the person could not read it either
            return False
        except OSError:
            self.failed.add(path)
            return False
        done[path] = host
        return True

    def _is_as_recorded(self, path: bytes) -> bool:
        row, upper = self._ledger.rows.get(path), self._upper.entry(path)
        if row is None:
            return upper is None or is_directory(upper)
        return is_untouched(row.staged, None if upper and is_whiteout(upper.mode) else upper)

    def _give_way(self, path: bytes) -> bool:
        """The jail has just written here, starting from what the host no longer has."""
        if path not in self._ledger.rows:
            self._ledger.put(path, Row(None, None, changed=True, base_unknown=True))
        self._recorder.examine([path], Events({path}))
        return False

    def _keep_directory(self, path: bytes, host: Entry | None) -> None:
        """The host has no directory here, and the view needs one for what is staged in it."""
        row = self._ledger.rows.get(path)
        if row and not self._ledger.changed.isdisjoint(self._ledger.below(path)):
            self._ledger.put(path, Row(host, row.staged, True, host is not None, row.covers))
        else:
            self.failed.add(path)
