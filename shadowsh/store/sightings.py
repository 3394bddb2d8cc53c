"""Recognising a project by its ledger, for a session from before manifests had an identity."""

import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from shadowsh.linux.tree import ROOT, Tree
from shadowsh.store import schema
from shadowsh.store.entry import Entry
from shadowsh.store.ledger import Row
from shadowsh.store.roots import PROJECT

_MOST_ROWS = 1000


def _bases(session: str) -> Iterator[tuple[bytes, Entry]]:
    """What the project had at its top, and then at some other paths."""
    # As immutable, it is read without a lock or a write. What is only in its log is not needed.
    address = f"{Path(session, schema.FILE_NAME).as_uri()}?immutable=1"
    with closing(sqlite3.connect(address, uri=True)) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        in_project = "1" if version == 1 else f"root = {PROJECT}"
        for test in ("=", "!="):
            query = f"SELECT path, row FROM paths WHERE {in_project} AND path {test} ? LIMIT ?"
            for path, row in database.execute(query, (ROOT, _MOST_ROWS)):
                if base := msgspec.msgpack.decode(row, type=Row).base:
                    yield path, base


def has_seen(session: str, directory: str) -> bool:
    """Whether a session's ledger shows that it worked on this very directory.

    The inode number must be the same. As that may have been reused, so must the directory's time,
    or all of one file's stamp.
    """
    with suppress(sqlite3.Error, msgspec.DecodeError, OSError), Tree(directory) as tree:
        bases, now = _bases(session), os.fstat(tree.root)
        path, top = next(bases, (None, None))
        if path != ROOT or top is None or top.inode != now.st_ino:
            return False
        return top.mtime == now.st_mtime_ns or any(
            stat.S_ISREG(base.mode) and (status := tree.status(path)) and base.is_stamped(status)
            for path, base in bases
        )
    return False
