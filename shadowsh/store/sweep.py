"""Deleting the contents that no session holds.

It works in short transactions, each of which looks at the holds again, so that it can run beside
any session's commands and stop at any point.
"""

import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from shadowsh.linux.tree import closing

_BYTES_AT_ONCE = 2 << 20
_ROWS_AT_ONCE = 500
_FREE_PAGES_AT_ONCE = 64  # for each, SQLite searches its whole list of them
_UNUSED_FAMILY = """(
    NOT EXISTS (SELECT 1 FROM holds WHERE digest = base)
    OR last > 0 AND NOT EXISTS (SELECT 1 FROM versions JOIN holds USING (digest) WHERE family = id)
)"""


@contextmanager
def _briefly(database: sqlite3.Connection) -> Iterator[None]:
    """A transaction, and then as long a pause: SQLite's writers poll, and do not queue."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        started = time.monotonic()
        yield
    time.sleep(time.monotonic() - started)


def _release_removed_sessions(database: sqlite3.Connection, sessions: str) -> None:
    for (name,) in database.execute("SELECT DISTINCT session FROM holds").fetchall():
        with _briefly(database):
            if name not in os.listdir(sessions):
                database.execute("DELETE FROM holds WHERE session = ?", (name,))


def _delete_families(database: sqlite3.Connection) -> None:
    unused = database.execute(f"SELECT id FROM families WHERE {_UNUSED_FAMILY}").fetchall()
    for start in range(0, len(unused), _ROWS_AT_ONCE):
        with _briefly(database):
            for family in unused[start : start + _ROWS_AT_ONCE]:
                query = f"DELETE FROM families WHERE id = ? AND {_UNUSED_FAMILY}"
                if database.execute(query, family).rowcount:
                    database.execute("DELETE FROM versions WHERE family = ?", family)
                    database.execute("DELETE FROM samples WHERE family = ?", family)
    # A family's id is never used again, so its pages can go later.
    query = "SELECT rowid FROM pages WHERE family NOT IN (SELECT id FROM families)"
    pages = database.execute(query).fetchall()
    query = "DELETE FROM pages WHERE rowid = ? AND family NOT IN (SELECT id FROM families)"
    for start in range(0, len(pages), _ROWS_AT_ONCE):
        with _briefly(database):
            database.executemany(query, pages[start : start + _ROWS_AT_ONCE])


def _is_held(database: sqlite3.Connection, digest: bytes) -> bool:
    return bool(database.execute("SELECT 1 FROM holds WHERE digest = ?", (digest,)).fetchone())


def _delete_rows(database: sqlite3.Connection) -> None:
    query = (
        "SELECT digest, length(data) FROM contents WHERE digest NOT IN (SELECT digest FROM holds)"
    )
    unused = database.execute(query).fetchall()
    while unused:
        with _briefly(database):
            left = _BYTES_AT_ONCE
            while unused and left > 0:
                digest, size = unused.pop()
                left -= max(size, _BYTES_AT_ONCE // _ROWS_AT_ONCE)
                if not _is_held(database, digest):
                    database.execute("DELETE FROM contents WHERE digest = ?", (digest,))


def _delete_files(database: sqlite3.Connection, directory: str) -> None:
    for name in os.listdir(directory):
        if re.fullmatch("[0-9a-f]{64}", name) and not _is_held(database, bytes.fromhex(name)):
            # Freeing a large file's blocks is slow. While it is open, that waits for the close.
            with ExitStack() as opened, suppress(FileNotFoundError), _briefly(database):
                if not _is_held(database, bytes.fromhex(name)):
                    opened.enter_context(closing(os.open(f"{directory}/{name}", os.O_PATH)))
                    os.unlink(f"{directory}/{name}")


def _shrink(database: sqlite3.Connection) -> None:
    (free,) = database.execute("PRAGMA freelist_count").fetchone()
    for _ in range(0, free, _FREE_PAGES_AT_ONCE):
        started = time.monotonic()
        database.executescript(f"PRAGMA incremental_vacuum({_FREE_PAGES_AT_ONCE})")
        time.sleep(time.monotonic() - started)
    database.executescript("PRAGMA wal_checkpoint(TRUNCATE)")


def sweep(database: sqlite3.Connection, directory: str) -> None:
    """Delete from the store in `directory` what no session holds, and give the space back."""
    _release_removed_sessions(database, os.path.dirname(directory))
    _delete_files(database, directory)  # first, since on a full disk the rest needs room
    _delete_families(database)
    _delete_rows(database)
    _shrink(database)
