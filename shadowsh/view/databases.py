"""Which files make up one database, and so must be changed together or not at all."""

from shadowsh.linux.tree import ancestors, join
from shadowsh.store.entry import is_file
from shadowsh.store.files import Files
from shadowsh.store.ledger import Ledger

_LOGS = (b"-wal", b".wal")  # SQLite's, and DuckDB's
_SHARED_MEMORY = b"-shm"
_COMPANIONS = (*_LOGS, _SHARED_MEMORY, b"-journal")
_SUFFIXES = (b".db", b".db3", b".sqlite", b".sqlite3", b".duckdb", b".mdb")
_SIGNATURES = {0: b"SQLite format 3\0", 8: b"DUCK"}  # by offset
# What marks the directory of PostgreSQL, MySQL, MongoDB, LMDB, and LevelDB or RocksDB.
_MARKS = (
    [b"PG_VERSION", b"global"],
    [b"ibdata1"],
    [b"WiredTiger"],
    [b"lock.mdb"],
    [b"CURRENT", b"LOCK"],
)


def main_file(path: bytes) -> bytes:
    """The path without the suffix of a database's companion."""
    return next((path.removesuffix(each) for each in _COMPANIONS if path.endswith(each)), path)


def with_its_companions(path: bytes) -> list[bytes]:
    main = main_file(path)
    return [main, *(main + suffix for suffix in _COMPANIONS)]


def logs_of(main: bytes) -> list[bytes]:
    return [main + suffix for suffix in _LOGS]


class Databases:
    """Recognises the databases of the project and of the upper layer."""

    def __init__(self, host: Files, upper: Files, ledger: Ledger) -> None:
        self._host, self._upper, self._ledger = host, upper, ledger

    def has_file(self, path: bytes) -> bool:
        """Whether a path is a database of one file, or a companion of one."""
        main = main_file(path)
        if main.lower().endswith(_SUFFIXES):
            return True
        starts = (files.read(main, 32) or b"" for files in (self._upper, self._host))
        return any(each.startswith(mark, at) for each in starts for at, mark in _SIGNATURES.items())

    def directory_of(self, path: bytes) -> bytes | None:
        """The directory above a path that is a database as a whole, if there is one."""
        for directory in list(ancestors(path))[:-1]:
            for names in _MARKS:
                paths = [join(directory, name) for name in names]
                if all(path in self._ledger.rows or self._host.entry(path) for path in paths):
                    return directory
        return None

    def groups(self, paths: set[bytes]) -> list[frozenset[bytes]]:
        """Each database among `paths` that has a companion there too."""
        mains = {main_file(path) for path in paths if path.endswith(_COMPANIONS)}
        groups = (frozenset(paths.intersection(with_its_companions(main))) for main in mains)
        return [group for group in groups if len(group) > 1 and self.has_file(min(group))]

    def is_written_in_jail(self, path: bytes) -> bool:
        """Whether the path is part of a database that a jailed process has open for writing."""
        main, is_open = main_file(path), self._upper.is_open_for_writing
        return main in self._ledger.rows and is_open(main) and self.has_file(path)

    def is_spent_scratch(self, path: bytes) -> bool:
        """Whether it is SQLite's shared memory, which means nothing once the jail has closed it."""
        is_scratch = path.endswith(_SHARED_MEMORY) and self.has_file(path)
        return is_scratch and not self._upper.is_open_for_writing(path)

    def staged_among(self, paths: list[bytes]) -> list[bytes]:
        """The main file of each database that has one of these paths, and a staged change."""
        rows, changed = self._ledger.rows, self._ledger.changed

        def may_be_one(path: bytes) -> bool:
            row = rows.get(path)
            base = row.base if row else None
            return path.endswith(_LOGS) or bool(base and is_file(base) and base.binary is not False)

        mains = {main_file(path) for path in paths if may_be_one(path)} if changed else ()
        staged = (main for main in mains if not changed.isdisjoint([main, *logs_of(main)]))
        return [
            main for main in staged if main in rows and rows[main].staged and self.has_file(main)
        ]

    def has_unseen_commits(self, path: bytes) -> bool:
        """Whether the project has a write-ahead log for a database, which the jail has left alone.

        Its commits are for the project's version of the database, and would damage any other.
        """
        logs = [log for log in logs_of(path) if log not in self._ledger.changed]
        return any(each and each.size for each in self._host.entries(logs)) and self.has_file(path)
