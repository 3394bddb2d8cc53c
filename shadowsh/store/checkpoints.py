"""The checkpoints of a session. Each stores the rows in which it differs from the one before it."""

import sqlite3
from collections.abc import Iterable
from itertools import chain
from typing import NamedTuple

import msgspec

from shadowsh.store.ledger import Row
from shadowsh.store.roots import Roots

Rows = dict[bytes, Row]
Absorbed = dict[bytes, list[Row]]  # each path's, oldest first; see view/absorbed.py


def digests_in(rows: Iterable[Row]) -> set[bytes]:
    return {side.content for row in rows for side in (row.base, row.staged) if side}


class About(msgspec.Struct, omit_defaults=True):
    """What is stored of a checkpoint besides its rows."""

    time: float
    last_entry: int  # of the log
    staged: int  # as a listing counted them
    records: bytes = b""  # of the repositories
    is_agents: bool = False
    absorbed: Absorbed = {}


class Checkpoint(NamedTuple):
    id: int
    name: str
    about: About


_ROW = msgspec.msgpack.Decoder(Row | None)  # None: the path is no longer a change
_ABOUT = msgspec.msgpack.Decoder(About)


class Checkpoints:
    """Reads the checkpoints. A Transaction writes them."""

    def __init__(self, database: sqlite3.Connection, roots: Roots) -> None:
        self._database, self._roots = database, roots
        self._last_read: tuple[int, Rows] = 0, {}  # an id is never used again

    def all(self) -> list[Checkpoint]:
        """Oldest first."""
        found = self._database.execute("SELECT id, name, details FROM checkpoints ORDER BY id")
        return [Checkpoint(id_, name, _ABOUT.decode(about)) for id_, name, about in found]

    def named(self, name: str) -> Checkpoint | None:
        return next((each for each in self.all() if each.name == name), None)

    def rows_of(self, id_: int) -> Rows:
        """Copy the result before changing it."""
        if self._last_read[0] != id_:
            query = """SELECT root, path, row, max(checkpoint) FROM checkpoint_paths
                       WHERE checkpoint <= ? GROUP BY root, path"""
            found = self._database.execute(query, (id_,))
            decoded = ((root, path, _ROW.decode(row)) for root, path, row, _ in found)
            self.remember(id_, {self._roots.path_of(r, p): row for r, p, row in decoded if row})
        return self._last_read[1]

    def remember(self, id_: int, rows: Rows) -> None:
        """Save reading the rows of a checkpoint that has just been committed."""
        self._last_read = id_, rows

    def latest_rows(self) -> Rows:
        (id_,) = self._database.execute("SELECT max(id) FROM checkpoints").fetchone()
        return self.rows_of(id_) if id_ else {}

    def digests(self) -> set[bytes]:
        """The contents that any checkpoint needs."""
        stored = self._database.execute("SELECT row FROM checkpoint_paths")
        rows = filter(None, (_ROW.decode(row) for (row,) in stored))
        absorbed = (changes for each in self.all() for changes in each.about.absorbed.values())
        return digests_in(chain(rows, *absorbed))

    def have_root(self, number: int) -> bool:
        query = "SELECT 1 FROM checkpoint_paths WHERE root = ? AND length(row) > 1 LIMIT 1"
        return bool(self._database.execute(query, (number,)).fetchone())
