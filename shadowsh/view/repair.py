"""Writing the host's entries through the view, without overwriting what the jail has written."""

import errno
import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from shadowsh.linux.tree import all_above, ancestors, join, split
from shadowsh.store.entry import CLOCK_TICK_NS, Entry, is_directory, is_file, is_untouched
from shadowsh.store.files import Files
from shadowsh.store.ledger import Row
from shadowsh.store.session import SessionStore
from shadowsh.view import write
from shadowsh.view.backends.base import Backend
from shadowsh.view.backends.overlay import is_whiteout
from shadowsh.view.record import Recorder
from shadowsh.view.watcher import Events
from shadowsh.view.write import Source


class Repairer:
    """Writes through the view where a remount does not make it show the host's entry."""

    def __init__(
        self, backend: Backend, host: Files, store: SessionStore, recorder: Recorder
    ) -> None:
        self._backend, self._ledger, self._recorder = backend, store.ledger, recorder
        self._transaction = store.transaction
        self._host, self._upper = host, Files(backend.upper)
        self._view = Files(backend.view)
        self._events = Events()  # that the present repair follows
        self._in_place: set[bytes] = set()  # files that the host wrote without replacing them
        self.failed: set[bytes] = set()  # tried again at the next refresh

    def repair(
        self, wrong: dict[bytes, Entry | None], events: Events, *, announce: bool = False
    ) -> None:
        """Give the view the host's entries in `wrong`, which is in tree order.

        With `announce`, a file watcher in the jail hears the host's `events` as they happened.
        """
        copies = dict(zip(wrong, write.with_current_times([*wrong.values()]), strict=True))
        if self._backend.has_a_copy:
            copies |= {path: host for path, host in wrong.items() if self._keeps_time(path, host)}
        self._events = events
        self._in_place = events.paths - events.arrived if announce else set()
        done: dict[bytes, Entry | None] = {}
        above = sorted(all_above(wrong).difference(self._ledger.rows))
        passed_through = dict(zip(above, self._view.entries(above), strict=True))
        # Remove from the bottom up, and then write from the top down.
        steps = self._recorder.turn.steps
        for path, host in steps(reversed(wrong.items()), "removing", len(wrong)):
            if host is None:
                if announce and self._view.entry(path) is None:
                    self._announce_removal(path)
                self._repair_path(path, None, None, done)
        for path, host in steps(wrong.items(), "writing"):
            if host is not None and self._make_parents(path, done):
                self._repair_path(path, host, copies[path], done)
        for path, host in done.items():
            row = self._ledger.rows.get(path)
            # What we made may hide host files, and the jail has not deleted those.
            covers = not is_directory(host) or (row and row.covers) or self._backend.is_opaque(path)
            self._transaction.put(path, Row(host, host, covers=covers))
        # The directories that our writes copied up are not the jail's changes either.
        for path, upper in zip(above, self._upper.entries(above), strict=True):
            if is_directory(upper) and path not in self._ledger.rows:
                self._transaction.put(path, Row(passed_through[path], passed_through[path]))
                done[path] = upper
        self._recorder.examine(done)
        for path in self._ledger.changed.intersection(done):
            if is_file(done[path]):  # a job has written it already, which belongs in the log
                self._recorder.unlogged.note(path, done[path])

    def _keeps_time(self, path: bytes, host: Entry | None) -> bool:
        """Whether a file in a copy gets the host's time, which git's index has, as in an overlay.

        An older time could hide the change from `make`, so the file must be new or just edited.
        """
        if self._backend.shows_host(path):
            return False
        if path not in self._ledger.rows:
            return True
        is_prompt = self._recorder.host_watcher.descriptor is not None
        return bool(is_prompt and host and host.mtime > self._recorder.synced_until - CLOCK_TICK_NS)

    def _announce_removal(self, path: bytes) -> None:
        """Create and remove a file that is already gone, so that a watcher hears of it."""
        # If this fails the view is still right, and only the event is missing.
        with suppress(OSError), self._view.tree.parent(path) as (directory, name):
            os.mknod(name, dir_fd=directory)
            os.unlink(name, dir_fd=directory)

    def _make_parents(self, path: bytes, done: dict[bytes, Entry | None]) -> bool:
        """Make the view's missing directories above `path`.

        False if that is not possible. So what the person adds to a directory that the jail deleted
        brings the directory back.
        """
        missing = []
        for above in ancestors(path):
            shown = self._view.entry(above)
            if is_directory(shown):
                break
            if shown is not None:
                self._recorder.blocked.setdefault(above, set()).add(path)
                return False
            missing.append(above)
        for directory in reversed(missing):
            host = self._host.entry(directory)
            if not is_directory(host) or not self._repair_path(directory, host, host, done):
                self.failed.add(path)
                return False
        return True

    def _repair_path(
        self, path: bytes, host: Entry | None, copy: Entry | None, done: dict[bytes, Entry | None]
    ) -> bool:
        """Write `copy` at one path, or remove the path. On success, add `host` to `done`."""
        view = self._view.tree
        try:
            if not is_directory(host) and view.names(path):
                self._keep_directory(path, host)
                return False
            if host is None or copy is None:
                if not self.is_as_recorded(path):
                    return self._keep_jails_write(path, host)
                self._recorder.prepare_own_write(path)
                view.remove(path)
                if view.status(path):  # with its lower directory gone, rmdir gives ENOENT
                    raise OSError(errno.ESTALE, "held by a process")
            else:
                in_place = path in self._in_place
                written = self.put(path, copy, self._host.data, in_place=in_place)
                if written is None:
                    return self._keep_jails_write(path, host)
                host.content = written
        except PermissionError:  # the person could not read it either
            return False
        except OSError:
            self.failed.add(path)
            if self._has_lost_its_copy(path):
                done[path] = None
            elif host:
                self._note_half_made(path)
            return False
        done[path] = host
        return True

    def _note_half_made(self, path: bytes) -> None:
        """Note that we removed an entry, or made a directory, before a repair failed.

        Otherwise that passes for the jail's doing, and the repair is not tried again.
        """
        upper = self._upper.entry(path)
        shown = None if upper and is_whiteout(upper.mode) else upper
        if (shown is None or is_directory(shown)) and (path in self._ledger.rows or shown):
            self._transaction.mark_clean(path, shown, shown)

    def _has_lost_its_copy(self, path: bytes) -> bool:
        """Whether we removed the view's own entry, and one that the host has just made shows
        through. Unless that is noted, it passes for a deletion by the jail."""
        row = self._ledger.rows.get(path)
        return bool(row and row.staged and self._view.entry(path) and not self._upper.entry(path))

    def is_as_recorded(self, path: bytes) -> bool:
        """Whether the jail has left the path alone since its row was recorded."""
        row, upper = self._ledger.rows.get(path), self._upper.entry(path)
        if row is None:
            return upper is None or is_directory(upper)
        return is_untouched(row.staged, None if upper and is_whiteout(upper.mode) else upper)

    def _keep_jails_write(self, path: bytes, host: Entry | None) -> bool:
        """Record a write that the jail made just before the repair.

        Always False: not repaired. The jail may have started from a version that the host no longer
        has, unless the host never had one.
        """
        if path not in self._ledger.rows and (host or self._events.may_have_removed(path)):
            self._transaction.put(path, Row(None, None, changed=True, base_unknown=True))
        self._recorder.examine([path], Events({path}))
        return False

    def _keep_directory(self, path: bytes, host: Entry | None) -> None:
        """Keep a directory that the host no longer has, for the sake of what is staged in it."""
        row = self._ledger.rows.get(path)
        if row and not self._ledger.changed.isdisjoint(self._ledger.below(path)):
            self._transaction.mark_staged(path, host, row.staged, is_conflict=host is not None)
        else:
            self.failed.add(path)

    def put(
        self,
        path: bytes,
        entry: Entry,
        source: Source,
        *,
        in_place: bool = False,
        is_safe: Callable[[], bool] | None = None,
    ) -> bytes | None:
        """Write an entry through the view. Returns its digest or target, or None if it gave way.

        It gives way to a write by the jail, or else if `is_safe` says so. A process that has the
        file open for writing must go on writing to what the view shows, so then the file is
        rewritten and not replaced.
        """
        view = self._view.tree
        self._recorder.prepare_own_write(path)
        may_write = is_safe or partial(self.is_as_recorded, path)
        can_rewrite = is_file(entry) and is_file(self._view.entry(path))
        old: Entry | None = None

        def is_free() -> bool:
            nonlocal old
            old = self._upper.entry(path)
            return may_write()

        def is_intact(aside: bytes) -> bool:
            is_written, now = self._upper.is_open_for_writing(aside), self._upper.entry(aside)
            return bool(old and now and old.is_renamed_as(now)) and not (is_written and can_rewrite)

        for _ in range(2):  # a process may open the file just as it is replaced
            is_own = is_file(self._upper.entry(path))
            if can_rewrite and (in_place or self._upper.is_open_for_writing(path)):
                # Opening the project's file copies it up, which would pass for the jail's write.
                if not (is_own or may_write()):
                    return None
                try:
                    return write.rewrite(
                        view, path, entry, source, may_write if is_own else lambda: True
                    )
                except OSError:  # it is being executed, say; then replace it
                    can_rewrite = False
            try:
                written = write.replace(
                    view, path, entry, source, is_free, is_intact if is_own else None
                )
            except OSError:
                self._remove_temporary_files(split(path)[0])
                raise
            if written is not None:
                return written
        return None

    def _remove_temporary_files(self, directory: bytes) -> None:
        with suppress(OSError):  # then the next start removes them
            for name in self._upper.tree.names(directory):
                if name.startswith(write.TEMPORARY_PREFIX):
                    self._view.tree.remove(join(directory, name))
