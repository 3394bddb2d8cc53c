"""Recording in the ledger what the jail has done to the upper layer."""

import stat
import time
from collections.abc import Callable, Iterable
from copy import copy

from shadowsh.linux.tree import ROOT, ancestors, split, top_of, tree_order
from shadowsh.store.contents import Budget
from shadowsh.store.entry import (
    CLOCK_TICK_NS,
    Entry,
    is_directory,
    is_file,
    is_untouched,
    known_equal,
)
from shadowsh.store.files import Files, equal
from shadowsh.store.ledger import Ledger, Row
from shadowsh.store.session import SessionStore
from shadowsh.turn import Turn
from shadowsh.view.backends.base import Backend
from shadowsh.view.backends.overlay import is_whiteout
from shadowsh.view.gitplaces import may_be_gits
from shadowsh.view.hidden import HiddenPaths
from shadowsh.view.recentedits import RecentEdits
from shadowsh.view.unlogged import UnloggedChanges
from shadowsh.view.watcher import Events, Watcher


class Recorder:
    """Keeps the ledger's rows in step with the upper layer, and watches both trees."""

    def __init__(
        self,
        backend: Backend,
        host: Files,
        store: SessionStore,
        hidden: HiddenPaths,
        recent_edits: RecentEdits,
        turn: Turn,
    ) -> None:
        self.recent_edits, self.turn = recent_edits, turn
        self._backend, self.hidden = backend, hidden
        self._ledger, self._contents = store.ledger, store.contents
        self._transaction = store.transaction
        self._host, self._upper = host, Files(backend.upper)
        self.host_watcher = Watcher(backend.host, hidden)
        self.upper_watcher = Watcher(backend.upper, hidden)
        # The view has followed everything that the host did before this time. A power cut can take
        # a young session's whole ledger, and then nothing is known of what the upper layer has.
        self.synced_until: int = store.ledger.fact("horizon") or 0
        self._unfollowed = Events()  # taken from the host's watcher, and not yet in the view
        # The host's paths that the view cannot show, by the staged file that is in their way.
        self.blocked: dict[bytes, set[bytes]] = {}
        self.written: set[bytes] = set()  # the paths whose upper entries are new; see steady.py
        # Clean paths at which the view may differ from the host.
        self.stale: set[bytes] = set()
        self.unlogged = UnloggedChanges()
        # Paths that may lie in a git directory, and whose rows are or were changes.
        self.touched_git: set[bytes] = set(filter(may_be_gits, store.ledger.changed))

    def record(self, scanned: set[bytes] | None = None) -> None:
        """Record what the jail has written since the last call, and what a `scan` has found."""
        events = self.upper_watcher.take()
        if not events and scanned is None:
            return
        paths = set(events.paths)
        if events.lost:
            paths.update([ROOT], self.upper_watcher.walk(), self._ledger.rows)
        else:
            paths.update(scanned or ())
            for tree in events.trees:
                if events.trees.isdisjoint(ancestors(tree)):
                    paths.update(self._ledger.below(tree))
        self.examine(paths, events)

    def prepare_own_write(self, path: bytes) -> None:
        """Keep what the jail has left at a path for the log, before we write over it."""
        if path in self.unlogged and path not in self.unlogged.as_left:
            row = self.unlogged.as_left[path] = self._ledger.rows.get(path)
            if row:
                self._contents.capture_within(Budget(), self._upper, path, row.staged)

    def take_host_events(self, before_forgetting: Callable[[Events], None]) -> Events:
        """Return what the host has done, once the jail can no longer act on what was there before.

        Until the kernel has forgotten its lookups, the jail may copy up a file that the host has
        replaced, or make a directory that hides the host's new one.
        """
        events = self._unfollowed = self._unfollowed.followed_by(self.host_watcher.take())
        if events:
            before_forgetting(events)
            self._backend.forget_lookups()
            self._backend.await_calls({split(path)[0] for path in events.trees & events.arrived})
            self.record()
            self._unfollowed = Events()
        return events

    def scan(self) -> set[bytes]:
        """Every path of the upper layer or the ledger, less the files that are as recorded.

        Events are only a hint: they miss a write through a second hard link, for example.
        """
        rows, paths, unchanged = self._ledger.rows, {ROOT}, []
        for path, now in self.turn.with_pauses(self.upper_watcher.scan(), "looking", len(rows)):
            then = (row := rows.get(path)) and row.staged
            if then and then.is_stamped(now) and stat.S_ISREG(then.mode):
                unchanged.append(path)
            elif path not in self.hidden:
                paths.add(path)
        return paths | (rows.keys() - unchanged)

    def examine(self, paths: Iterable[bytes], events: Events | None = None) -> None:
        """Update the ledger's rows for these paths from the upper layer.

        Without `events`, the paths are ones that we wrote, and so no part of a command.
        """
        batch = _Batch(events, self._backend)
        pending = self._with_unknown_parents(set(paths))
        while pending:
            ordered = sorted(pending, key=tree_order)
            found = zip(ordered, self._upper.entries(ordered), strict=True)
            moved = [(path, entry) for path, entry in found if self._differs(path, entry, batch)]
            self.host_watcher.insist_on(path for path, entry in moved if is_directory(entry))
            hosts = self._host.entries([path for path, _ in moved])
            # After reading the host, so that no edit can fall between the two.
            batch.host_events = self._unfollowed.followed_by(self.host_watcher.peek())
            self.recent_edits.begin_batch()
            both = zip(moved, hosts, strict=True)
            for (path, upper), host in self.turn.steps(both, "recording", len(moved)):
                self._examine(path, upper, host, batch)
            pending, batch.hidden = batch.hidden.difference(self._ledger.rows), set()
        budget = Budget()
        for path, row in sorted(batch.new_bases, key=lambda pair: pair[1].staged is None):
            self._contents.capture_within(budget, self._host, path, row.base)

    def _with_unknown_parents(self, paths: set[bytes]) -> set[bytes]:
        """Add to `paths` the directories above them that have no row yet."""
        for parent in {split(path)[0] for path in paths}:
            while parent not in paths and parent not in self._ledger.rows:
                paths.add(parent)
                parent = split(parent)[0]
        return paths

    def _differs(self, path: bytes, upper: Entry | None, batch: "_Batch") -> bool:
        """Whether the upper layer's entry may differ from what the ledger has recorded."""
        row = self._ledger.rows.get(path)
        if row is None or batch.events is None or path in batch.events.paths:
            return True
        if upper is None or is_whiteout(upper.mode):
            return row.staged is not None or (upper is not None and not row.covers)
        if is_directory(upper) and not row.covers and self._backend.is_opaque(path):
            return True
        is_recent = batch.events.lost and upper.ctime > self.synced_until - CLOCK_TICK_NS
        return is_recent or not is_untouched(row.staged, upper)

    def _examine(
        self, path: bytes, upper: Entry | None, host: Entry | None, batch: "_Batch"
    ) -> None:
        """Make, update or drop the row of one path."""
        staged = None if upper is None or is_whiteout(upper.mode) else upper
        covers = upper is not None and (not is_directory(upper) or self._backend.is_opaque(path))
        is_hidden, was_hidden = batch.cover_over(path, self._ledger)
        row = copy(self._ledger.rows.get(path))
        if row is None:
            if upper is None and not is_hidden:
                return
            if upper is None and not was_hidden and batch.host_events.made(path):
                self.stale.add(path)  # the jail has not deleted it, but only never seen it
                return
            base = None if was_hidden else host
            row = Row(base, base)
            row.base_unknown = not was_hidden and self._host_changed_since_sync(
                path, host, batch.host_events
            )

        if covers and not row.covers:
            batch.newly_covering.add(path)
            if is_directory(host) and not is_hidden:
                below = self._host.tree.descendants(path)
                batch.hidden.update(each for each in below if each not in self.hidden)
        shown, was_changed = row.staged, row.changed
        # A clean copy that has not been read is known better by the file that it is a copy of.
        earlier = shown if was_changed or (shown and shown.content) else row.base
        row.staged, row.covers = staged, covers or (row.covers and upper is None)
        if batch.events is not None and not is_untouched(shown, staged):
            row.base_unknown = row.base_unknown or self.recent_edits.may_revert(path, staged)
        if path in self.blocked and (staged is None or is_directory(staged)):
            self.stale |= self.blocked.pop(path)
        self._decide_if_changed(path, row, host)
        if staged and shown and shown.content and staged.stamp == shown.stamp:
            self._upper.identify(path, staged)  # to notice a second write within one clock tick
        is_jails = batch.events is not None and (row.changed or was_changed)
        if is_jails and not known_equal(shown, staged):
            self.unlogged.note(path, earlier)
        self.written.add(path)
        if row.changed and not was_changed and is_file(row.base):
            batch.new_bases.append((path, row))
        if (row.changed or was_changed) and may_be_gits(path):
            self.touched_git.add(path)
        if row.changed or upper is not None:
            self._transaction.put(path, row)
        else:
            self._transaction.drop(path)

    def _decide_if_changed(self, path: bytes, row: Row, host: Entry | None) -> None:
        """Set `row.changed`, by comparing what is staged with the host and with the base."""
        if is_untouched(row.base, host):
            host = row.base  # which may have been read already
        if equal(path, (self._host, host), (self._upper, row.staged)):
            row.base, row.changed, row.base_unknown = host, False, False
        elif row.base_unknown or not equal(path, (self._host, row.base), (self._upper, row.staged)):
            row.changed = True
            if host is not row.base:
                self.stale.add(path)  # it may merge
        else:
            row.changed = False
            self.stale.add(path)

    def _host_changed_since_sync(self, path: bytes, host: Entry | None, events: Events) -> bool:
        """Whether the host may have changed the path since the view last followed it.

        If so, the base is unknown: the kernel records none at a copy-up, and what the host has now
        may not be what the jail started from.
        """
        if host is None:
            return events.may_have_removed(path)
        if events.concern(path):
            return True
        if is_directory(host):
            return False
        if self.synced_until < host.ctime <= time.time_ns():
            return True
        # Renaming a directory changes its ctime alone, and nothing of what it holds.
        above = self._host.entries(list(ancestors(path))[:-1]) if events.lost else []
        return any(each and each.mtime != each.ctime > self.synced_until for each in above)


class _Batch:
    """What one examination has found so far."""

    def __init__(self, events: Events | None, backend: Backend) -> None:
        self.events = events
        self.host_events = Events()
        self.newly_covering: set[bytes] = set()
        self.hidden: set[bytes] = set()  # host paths below `newly_covering`
        self.new_bases: list[tuple[bytes, Row]] = []
        self._covers = {top: (not backend.shows_host(top),) * 2 for top in backend.tops}

    def cover_over(self, path: bytes, ledger: Ledger) -> tuple[bool, bool]:
        """Whether a directory above hides the host's entry now, and whether one already did."""
        unknown = []
        above = split(path)[0]
        if above == ROOT:
            return self._covers[top_of(path)]
        while above not in self._covers:
            unknown.append(above)
            above = split(above)[0]
        now, before = self._covers[above]
        for directory in reversed(unknown):
            if (row := ledger.rows.get(directory)) and row.covers:
                now, before = True, before or directory not in self.newly_covering
            self._covers[directory] = now, before
        return now, before
