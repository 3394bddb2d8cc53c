"""Opening what one session has stored."""

import os
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import suppress
from weakref import WeakKeyDictionary

from shadowsh.store import migration, schema
from shadowsh.store.checkpoints import Checkpoints
from shadowsh.store.contents import Contents
from shadowsh.store.database import refuse_newer
from shadowsh.store.history import History
from shadowsh.store.ledger import Ledger, Row
from shadowsh.store.location import Location
from shadowsh.store.roots import Roots
from shadowsh.store.transaction import Transaction


def _open_ledger(directory: str, contents: Contents) -> sqlite3.Connection:
    """Open the session's database, after making it or migrating it if need be."""
    path = f"{directory}/{schema.FILE_NAME}"
    database = sqlite3.connect(path, check_same_thread=False)
    # With one user of the file, the log needs no shared memory, which faults on a full disk.
    database.execute("PRAGMA locking_mode = EXCLUSIVE")
    version = refuse_newer(database, path, schema.VERSION)
    if version == 0:  # there is nothing to lose yet, and the first durable write syncs it all
        database.execute("PRAGMA synchronous = OFF")
        tables = schema.SINCE_VERSION_1 + schema.SINCE_VERSION_2
        database.executescript(f"BEGIN; {tables} PRAGMA user_version = {schema.VERSION}; COMMIT;")
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA journal_size_limit = 4194304")
    if version == 1:
        migration.from_version_1(database, directory, contents)
    if version in (1, 2):
        migration.from_version_2(database)
    migration.remove_leftovers(directory)
    database.execute("PRAGMA synchronous = NORMAL")
    return database


class SessionStore:
    """One session's stored data.

    Read through `ledger`, `history`, `checkpoints` and `contents`. Write through `transaction`.
    """

    def __init__(self, location: Location, roots: Roots) -> None:
        self.contents = Contents(location)
        self._file = f"{location.directory}/{schema.FILE_NAME}"
        self._lent: WeakKeyDictionary[object, tuple[Mapping[bytes, Row], ...]] = WeakKeyDictionary()
        self._database = _open_ledger(location.directory, self.contents)
        self.ledger, self.history = Ledger(self._database, roots), History(self._database)
        self.checkpoints = Checkpoints(self._database, roots)
        self.transaction = Transaction(self._database, roots, self.ledger, self.contents)
        with suppress(sqlite3.OperationalError):  # on a full disk; the manifest has them too
            self.transaction.record_roots()

    def lend(self, borrower: object, *tables: Mapping[bytes, Row]) -> None:
        """Keep the contents of whatever rows these tables have, for as long as `borrower` lives."""
        self._lent[borrower] = tables

    def lent_rows(self) -> Iterator[Row]:
        return (row for each in list(self._lent.values()) for rows in each for row in rows.values())

    @property
    def growth(self) -> int:
        """About how many bytes have been added since the store was opened."""
        return self.contents.growth + self.transaction.growth

    def size_on_disk(self) -> int:
        """The bytes of the ledger and of all the project's contents. The history has no more."""
        files, total = [self._file, f"{self._file}-wal"], 0
        with suppress(FileNotFoundError):  # nothing has been stored yet
            files += (each.path for each in os.scandir(self.contents.directory))
        for file in files:
            with suppress(FileNotFoundError):  # it has just been deleted
                total += os.stat(file).st_blocks * 512
        return total

    def compact(self) -> None:
        """Give the space of forgotten history back to the file system."""
        self._database.execute("VACUUM")
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self.transaction.commit()
        with suppress(sqlite3.OperationalError):  # on a full disk; the next start reads the log
            self._database.close()
            self.contents.close()
