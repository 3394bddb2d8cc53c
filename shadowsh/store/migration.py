"""Bringing a session of an earlier release up to the current format.

Until the ledger's one commit, the session is still whole in the old format, and each step before
it can be repeated. So a crash at any point only means that the next start begins again.
"""

import os
import sqlite3

from shadowsh.linux.durable import sync_directory
from shadowsh.linux.tree import GRAFT, ROOT, is_under, remove_tree
from shadowsh.store import schema
from shadowsh.store.contents import Contents
from shadowsh.store.roots import LINKED_GIT, PROJECT


def _share_contents(database: sqlite3.Connection, old_store: str, contents: Contents) -> None:
    for (data,) in database.execute("SELECT data FROM contents"):
        contents.put(data)
    for name in os.listdir(old_store) if os.path.isdir(old_store) else ():
        if name != "incoming":
            contents.adopt(f"{old_store}/{name}", bytes.fromhex(name))
    contents.sync()
    if os.path.isdir(contents.directory):
        sync_directory(contents.directory)


def _keyed_by_root(path: bytes, row: bytes) -> tuple[int, bytes, bytes]:
    if is_under(path, GRAFT):
        return LINKED_GIT, path[len(GRAFT) + 1 :] or ROOT, row
    return PROJECT, path, row


def from_version_1(database: sqlite3.Connection, directory: str, contents: Contents) -> None:
    """Move the contents to the project's store, and key each row by its root."""
    _share_contents(database, f"{directory}/store", contents)
    rows = [_keyed_by_root(*each) for each in database.execute("SELECT path, row FROM paths")]
    database.execute("PRAGMA synchronous = FULL")
    with database:
        database.executescript(
            f"BEGIN; DROP TABLE paths; DROP TABLE contents; {schema.SINCE_VERSION_2}"
        )
        database.executemany("INSERT INTO paths VALUES (?, ?, ?)", rows)
        database.execute("PRAGMA user_version = 2")


def from_version_2(database: sqlite3.Connection) -> None:
    """Entries have gained optional fields, so all that changes is that older releases refuse."""
    database.execute("PRAGMA user_version = 3")


def remove_leftovers(directory: str) -> None:
    """Delete version 1's own store, once the ledger no longer needs it."""
    remove_tree(f"{directory}/store")
