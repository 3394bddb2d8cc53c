"""The session's SQLite file, which holds the ledger, the history and small contents."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.errors import FREE_SPACE, ShadowError
from shadowsh.quoting import quote

VERSION = 1
FILE_NAME = "ledger.sqlite"

_SCHEMA = f"""
BEGIN;
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE paths (path BLOB PRIMARY KEY, row BLOB NOT NULL) WITHOUT ROWID;
CREATE TABLE contents (digest BLOB PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE operations (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    state TEXT NOT NULL,
    step_count INTEGER NOT NULL,
    details BLOB NOT NULL,
    steps BLOB NOT NULL
);
CREATE INDEX changing_operations ON operations (state) WHERE step_count > 0;
PRAGMA user_version = {VERSION};
COMMIT;
"""


def explain_database(error: sqlite3.Error) -> ShadowError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
        return ShadowError(f"cannot write the session's ledger: {error}", FREE_SPACE)
    return ShadowError(
        f"cannot read the session's ledger: {error}",
        "get the staged files out with: shadow export DIR",
    )


def open_database(directory: str) -> sqlite3.Connection:
    path = f"{directory}/{FILE_NAME}"
    database = sqlite3.connect(path, check_same_thread=False)
    # With one user of the file, the log needs no shared memory, which faults on a full disk.
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > VERSION:
        raise ShadowError(
            f"{quote(path)} has version {version}, and this shadowsh reads version {VERSION}",
            "upgrade shadowsh",
        )
    if version == 0:  # there is nothing to lose yet, and the first durable write syncs it all
        database.execute("PRAGMA synchronous = OFF")
        database.executescript(_SCHEMA)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA journal_size_limit = 4194304")
    database.execute("PRAGMA synchronous = NORMAL")
    return database


@contextmanager
def durably(database: sqlite3.Connection) -> Iterator[None]:
    """One transaction. When it ends, it and all earlier ones survive a loss of power."""
    database.commit()
    database.execute("PRAGMA synchronous = FULL")
    try:
        with database:
            yield
    finally:
        database.execute("PRAGMA synchronous = NORMAL")
