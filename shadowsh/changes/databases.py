"""Which files make up one database, and so must land together or not at all."""

from shadowsh.linux.tree import ancestors, join
from shadowsh.view.staging import Staging

_LOGS = (b"-wal", b".wal")  # SQLite's, and DuckDB's
_COMPANIONS = (*_LOGS, b"-shm", b"-journal")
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


def is_database(staging: Staging, path: bytes) -> bool:
    """Whether a path is a database of one file, or a companion of one, on either side."""
    main = main_file(path)
    if main.lower().endswith(_SUFFIXES):
        return True
    starts = (files.read(main, 32) or b"" for files in (staging.upper, staging.masked_project))
    return any(start.startswith(mark, at) for start in starts for at, mark in _SIGNATURES.items())


def database_directory(staging: Staging, path: bytes) -> bytes | None:
    """The directory above a path that is a database as a whole, if there is one."""
    for directory in list(ancestors(path))[:-1]:
        for names in _MARKS:
            paths = [join(directory, name) for name in names]
            if all(staging.view.entries(paths)) or all(staging.project.entries(paths)):
                return directory
    return None


def staged_groups(staging: Staging, paths: set[bytes]) -> list[frozenset[bytes]]:
    """Each database among `paths` that has a companion there too."""
    mains = {main_file(path) for path in paths if path.endswith(_COMPANIONS)}
    groups = (frozenset(paths.intersection(with_its_companions(main))) for main in mains)
    return [group for group in groups if len(group) > 1 and is_database(staging, min(group))]


def has_unseen_commits(staging: Staging, path: bytes) -> bool:
    """Whether the project has a write-ahead log for a database, which the jail has left alone.

    Its commits are for the project's version of the database, and would damage any other.
    """
    logs = [path + suffix for suffix in _LOGS if path + suffix not in staging.ledger.changed]
    has_commits = any(each and each.size for each in staging.project.entries(logs))
    return has_commits and is_database(staging, path)
