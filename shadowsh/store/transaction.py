"""The one way to change a session's ledger and history, and the order in which that is synced.

Changes show in memory at once. `commit` writes them without waiting for the disk. `durably` waits:
first for the file contents, and then for the ledger that refers to them.
"""

import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import msgspec

from shadowsh.logs import log
from shadowsh.protocol.shapes import EntryKind
from shadowsh.store.checkpoints import About
from shadowsh.store.contents import Contents
from shadowsh.store.database import durably
from shadowsh.store.entry import Entry
from shadowsh.store.history import Details, Limit, Operation, State, Step
from shadowsh.store.ledger import Ledger, Row
from shadowsh.store.roots import Roots

Fact = int | bytes

_encode = msgspec.msgpack.Encoder().encode


class Transaction:
    """What has changed since the last commit. A session has one, and it is always open."""

    def __init__(
        self, database: sqlite3.Connection, roots: Roots, ledger: Ledger, contents: Contents
    ) -> None:
        self._database, self._roots = database, roots
        self._ledger, self._contents = ledger, contents
        self._paths: set[bytes] = set()
        self._facts: dict[str, Fact] = {}
        self._is_failing = False
        self.growth = 0  # the bytes of the entries that this object has added

    @property
    def has_rows(self) -> bool:
        return bool(self._paths)

    def put(self, path: bytes, row: Row) -> None:
        self._ledger.set_row(path, row)
        self._paths.add(path)

    def drop(self, path: bytes) -> None:
        if self._ledger.remove_row(path):
            self._paths.add(path)

    def _covers(self, path: bytes) -> bool:
        return (row := self._ledger.rows.get(path)) is not None and row.covers

    def mark_staged(
        self, path: bytes, base: Entry | None, staged: Entry | None, *, is_conflict: bool = False
    ) -> None:
        """Record that the view has `staged` at a path, as a change from `base`."""
        self.put(path, Row(base, staged, True, is_conflict, self._covers(path)))

    def mark_clean(self, path: bytes, base: Entry | None, shown: Entry | None) -> None:
        """Record that the view's own entry, `shown`, is no change from the project's `base`."""
        self.put(path, Row(base, shown, covers=self._covers(path)))

    def mark_conflict(self, path: bytes) -> None:
        if (row := self._ledger.rows.get(path)) and row.changed:
            self.put(path, msgspec.structs.replace(row, base_unknown=True))

    def keep_digests(self, path: bytes) -> None:
        """Write a row again, since its entries have been given their digests."""
        if row := self._ledger.rows.get(path):
            self.put(path, row)

    def set_fact(self, name: str, value: Fact) -> None:
        self._facts[name] = value

    def record_roots(self) -> None:
        for root in self._roots.all:
            values = (
                root.number,
                root.kind,
                root.directory.encode(errors="surrogateescape"),
                root.name,
            )
            self._database.execute("REPLACE INTO roots VALUES (?, ?, ?, ?)", values)

    def add_entry(
        self, kind: EntryKind, state: State, details: Details, steps: list[Step]
    ) -> Operation:
        count = len(steps) + len(details.git)
        values = (kind, state.value, count, _encode(details), _encode(steps))
        added = self._database.execute("INSERT INTO operations VALUES (NULL,?,?,?,?,?)", values)
        self.growth += len(values[3]) + len(values[4])
        return Operation(added.lastrowid or 0, kind, state, details, steps)

    def set_state(self, id_: int, state: State) -> None:
        self._database.execute("UPDATE operations SET state = ? WHERE id = ?", (state.value, id_))

    def set_details(self, id_: int, details: Details) -> None:
        query = "UPDATE operations SET details = ? WHERE id = ?"
        self._database.execute(query, (_encode(details), id_))

    def set_steps(self, operation: Operation) -> None:
        """Store an entry's steps again, as they turned out."""
        count = len(operation.steps) + len(operation.details.git)
        query = "UPDATE operations SET step_count = ?, details = ?, steps = ? WHERE id = ?"
        encoded = _encode(operation.details), _encode(operation.steps)
        self._database.execute(query, (count, *encoded, operation.id))

    def remove_entry(self, id_: int) -> None:
        self._database.execute("DELETE FROM operations WHERE id = ?", (id_,))

    def forget_entries(self, last_id: int, limit: Limit, spared: Collection[int] = ()) -> bool:
        """Remove the finished entries up to that one. Returns whether there were any."""
        query = "DELETE FROM operations WHERE id <= ? AND state IN ('done', 'reverted')"
        query += f" AND id NOT IN ({', '.join('?' * len(spared))})"
        if not self._database.execute(query, (last_id, *spared)).rowcount:
            return False
        self.set_fact(limit.value, max(last_id, self._ledger.fact(limit.value) or 0))
        return True

    def add_checkpoint(self, name: str, about: About, changes: Mapping[bytes, Row | None]) -> int:
        """`changes` are the rows in which it differs from the latest one. Returns its id."""
        query = "INSERT INTO checkpoints VALUES (NULL, ?, ?)"
        id_ = self._database.execute(query, (name, _encode(about))).lastrowid or 0
        rows = ((id_, *self._roots.key(path), _encode(changes[path])) for path in sorted(changes))
        self._database.executemany("INSERT INTO checkpoint_paths VALUES (?, ?, ?, ?)", rows)
        return id_

    def remove_checkpoint(self, id_: int) -> None:
        """The next checkpoint takes over the rows that it does not replace."""
        run = self._database.execute
        (heir,) = run("SELECT min(id) FROM checkpoints WHERE id > ?", (id_,)).fetchone()
        if heir:
            query = "UPDATE OR IGNORE checkpoint_paths SET checkpoint = ? WHERE checkpoint = ?"
            run(query, (heir, id_))
        run("DELETE FROM checkpoint_paths WHERE checkpoint = ?", (id_,))
        run("DELETE FROM checkpoints WHERE id = ?", (id_,))

    def _write(self) -> None:
        rows, key, write = self._ledger.rows, self._roots.key, self._database.executemany
        kept = ((*key(path), _encode(rows[path])) for path in sorted(self._paths & rows.keys()))
        write("REPLACE INTO paths VALUES (?, ?, ?)", kept)
        dropped = (key(path) for path in self._paths if path not in rows)
        write("DELETE FROM paths WHERE root = ? AND path = ?", dropped)
        write("REPLACE INTO facts VALUES (?, ?)", self._facts.items())

    def _clear(self) -> None:
        self._paths.clear()
        self._facts.clear()

    def commit_or_fail(self) -> None:
        with self._database:
            if self._paths or self._facts:
                self._write()
        self._clear()

    def commit(self) -> None:
        """On a full disk the changes wait in memory, so that a command can still free space."""
        failure = None
        for write in (self._contents.flush, self.commit_or_fail):
            try:
                write()
            except (sqlite3.OperationalError, OSError) as error:
                failure = error
        if failure and not self._is_failing:
            log.warning("cannot save the session for now: %s", failure)
        self._is_failing = failure is not None

    @contextmanager
    def durably(self) -> Iterator["Transaction"]:
        """What is changed inside survives a loss of power with all before it, or never happened."""
        rows, facts = self._ledger.rows.copy(), self._facts.copy()
        try:
            with durably(self._database):
                yield self
                self._contents.sync()
                self._write()
        except BaseException:
            self._facts = facts
            for path in list(self._paths):
                if path in rows:
                    self.put(path, rows[path])
                else:
                    self.drop(path)
            raise
        self._clear()
