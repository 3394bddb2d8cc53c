"""One session's staged changes, kept in step with the jail and with the host."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from shadowsh.changes.database import durably, open_database
from shadowsh.changes.entry import Entry
from shadowsh.changes.files import Files
from shadowsh.changes.history import History
from shadowsh.changes.ledger import Ledger, Row
from shadowsh.changes.record import Recorder
from shadowsh.changes.refresh import Refresher
from shadowsh.changes.store import Store
from shadowsh.changes.write import TEMPORARY_PREFIX
from shadowsh.linux.tree import ROOT
from shadowsh.view.overlay import Overlay

_RESCAN_MARGIN = 2_000_000_000  # some file systems keep times to the second


class Staging:
    """Not thread-safe. `hidden` are paths in the project that are never staged or read."""

    def __init__(self, project: str, directory: str, hidden: Iterable[str]) -> None:
        self.project = project
        self.directory = directory
        self._hidden = {os.fsencode(os.path.relpath(path, project)) for path in hidden}
        self._below_hidden = tuple(path + b"/" for path in self._hidden)
        self._database = open_database(directory)
        self.ledger = Ledger(self._database)
        self.history = History(self._database)
        self.store = Store(self._database, directory)
        self._overlay = Overlay(project, directory)
        self.host, self.upper = Files(self._overlay.host), Files(self._overlay.upper)
        self.recorder = Recorder(self._overlay, self.ledger, self.store, self.is_excluded)

    def start(self) -> None:
        """Only once no apply is half done, since what it wrote would pass for the person's."""
        self._catch_up()
        self._overlay.mount()
        self.view = Files(self._overlay.view)
        self._refresher = Refresher(self._overlay, self.ledger, self.recorder, self.is_excluded)
        self.recorder.stale.update(self.ledger.rows, self._refresher.covered_host_paths())

    def is_excluded(self, path: bytes) -> bool:
        if TEMPORARY_PREFIX in path:
            return True
        return bool(self._hidden) and (path in self._hidden or path.startswith(self._below_hidden))

    def _catch_up(self) -> None:
        """Record what the last supervisor had no time to, and start afresh if nothing is staged."""
        recorder = self.recorder
        recorder.host_watcher.walk()
        if not self.ledger.fact("emptying"):
            recorder.upper_watcher.peek().lost = recorder.host_watcher.peek().lost = True
            recorder.record(everything=True)
            recorder.host_watcher.peek().lost = False  # a new mount has looked nothing up
        if self.ledger.changed or self.history.unfinished():
            return
        if self.upper.tree.names(ROOT):
            # Half emptied, the upper layer would read as changes.
            self.ledger.write_fact("emptying", 1)
            self._database.commit()
        self._overlay.empty_upper()
        for path in list(self.ledger.rows):
            self.ledger.drop(path)
        recorder.upper_watcher.take()
        recorder.previous.clear()
        recorder.horizon = time.time_ns()
        self.ledger.write_fact("emptying", 0)
        self._write()
        self._database.commit()
        self.ledger.mark_saved()

    def sync(self, *, thorough: bool = False) -> None:
        """Afterwards the ledger holds all that the jail did, and the view is the host plus that.
        Unless it is thorough, the cost is that of what has changed since the last call."""
        recorder = self.recorder
        started = time.time_ns()
        recorder.record(everything=thorough)
        events = recorder.host_watcher.take()
        has_news = bool(events or recorder.stale or (thorough and self._refresher.failed))
        if has_news:
            self._refresher.refresh(events, recorder.horizon - _RESCAN_MARGIN)
        recorder.horizon = started
        if has_news or self.ledger.has_unsaved:
            self.save()

    def staged_bytes(self, path: bytes, entry: Entry) -> bytes | None:
        """By way of the store, so that an apply writes the very bytes that were looked at.
        None if the file has changed since `entry` was taken."""
        with suppress(FileNotFoundError):
            if self.store.capture(self.upper, path, entry) is entry:
                return self.store.read(entry)
        return None

    def unstage(self, path: bytes) -> None:
        """Let the view follow the host here again, from the next `sync` on."""
        if row := self.ledger.rows.get(path):
            self.ledger.put(path, Row(row.staged, row.staged, covers=row.covers))
        self.recorder.stale.add(path)

    @property
    def unrepaired(self) -> set[bytes]:
        """Paths at which the view could not be made to show the host."""
        return self._refresher.failed

    def _write(self) -> None:
        self.ledger.write()
        self.ledger.write_fact("horizon", self.recorder.horizon)

    def save(self) -> None:
        """On a full disk the rows wait in memory, so that a command can still free some space."""
        with suppress(sqlite3.OperationalError):
            with self._database:
                if self.ledger.has_unsaved or not self._database.in_transaction:
                    self._write()
            self.ledger.mark_saved()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """What is written inside is durable together with the ledger, or has not happened."""
        with self.ledger.restored_on_failure(), durably(self._database):
            yield
            self._write()
        self.ledger.mark_saved()

    def close(self) -> None:
        self.save()
        with suppress(sqlite3.OperationalError):
            self._database.close()
