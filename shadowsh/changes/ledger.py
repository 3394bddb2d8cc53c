"""The ledger: what is known of each path at which the view does not simply show the host."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from shadowsh.changes.entry import Entry
from shadowsh.linux.tree import ROOT, split


class Row(msgspec.Struct, array_like=True, gc=False):
    """Stored, so a change of fields is a change of the database's format. Once in the ledger a
    row is replaced, never altered, so that a copy of the table is a snapshot."""

    base: Entry | None  # what the view showed when the jail first changed the path
    staged: Entry | None  # what the view shows
    changed: bool = False  # if not, the row is clean, and the view follows the host
    base_unknown: bool = False  # the host changed the path before we had seen its base
    covers: bool = False  # nothing of the host's shows through below this path


_DECODER = msgspec.msgpack.Decoder(Row)
_ENCODER = msgspec.msgpack.Encoder()


class Ledger:
    """Lives in memory, and is written out by `save`."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self.rows: dict[bytes, Row] = {}
        self.changed: set[bytes] = set()
        self._children: dict[bytes, set[bytes]] = {}
        self._unsaved: set[bytes] = set()
        self.generation = 0  # grows with each change
        try:
            for path, row in database.execute("SELECT path, row FROM paths"):
                self.put(path, _DECODER.decode(row))
        except (msgspec.DecodeError, TypeError, AttributeError) as error:
            raise sqlite3.DatabaseError(str(error)) from None
        self._unsaved.clear()

    def put(self, path: bytes, row: Row) -> None:
        if path not in self.rows:
            self._index(path)
        self.rows[path] = row
        (self.changed.add if row.changed else self.changed.discard)(path)
        self._unsaved.add(path)
        self.generation += 1

    def mark_conflict(self, path: bytes) -> None:
        if (row := self.rows.get(path)) and row.changed:
            self.put(path, msgspec.structs.replace(row, base_unknown=True))

    def _index(self, path: bytes) -> None:
        while path != ROOT:
            parent = split(path)[0]
            siblings = self._children.setdefault(parent, set())
            if path in siblings:
                return
            siblings.add(path)
            path = parent

    def drop(self, path: bytes) -> None:
        if self.rows.pop(path, None) is None:
            return
        self.changed.discard(path)
        self._unsaved.add(path)
        self.generation += 1
        while path != ROOT and path not in self.rows and not self._children.get(path):
            self._children.pop(path, None)
            parent = split(path)[0]
            self._children[parent].discard(path)
            path = parent

    def below(self, directory: bytes) -> Iterator[bytes]:
        pending = [directory]
        while pending:
            children = self._children.get(pending.pop(), ())
            pending += children
            yield from (path for path in children if path in self.rows)

    @contextmanager
    def restored_on_failure(self) -> Iterator[None]:
        before = self.rows.copy()
        try:
            yield
        except BaseException:
            for path in list(self._unsaved):
                if path in before:
                    self.put(path, before[path])
                else:
                    self.drop(path)
            raise

    def write(self) -> None:
        """Add the unsaved rows to the open transaction. Call `mark_saved` once it commits."""
        rows = self.rows
        kept = ((path, _ENCODER.encode(rows[path])) for path in sorted(self._unsaved & rows.keys()))
        self._database.executemany("REPLACE INTO paths VALUES (?, ?)", kept)
        dropped = ((path,) for path in self._unsaved if path not in rows)
        self._database.executemany("DELETE FROM paths WHERE path = ?", dropped)

    def mark_saved(self) -> None:
        self._unsaved.clear()

    @property
    def has_unsaved(self) -> bool:
        return bool(self._unsaved)

    def fact(self, name: str) -> Any:
        row = self._database.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row and row[0]

    def write_fact(self, name: str, value: int | bytes) -> None:
        self._database.execute("REPLACE INTO facts VALUES (?, ?)", (name, value))
