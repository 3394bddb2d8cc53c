"""File contents by digest, stored once for all the sessions of a project.

Small ones are rows of a database, and large ones are files beside it. One that is much like
another is kept as a version of it (see versions.py). A session *holds* each content that it needs,
and the base of each such version. A content goes when the last hold does.
"""

import io
import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from typing import NamedTuple

from shadowsh.linux.durable import put_in_place, sync_directory
from shadowsh.linux.tree import closing
from shadowsh.store import content, schema, versions
from shadowsh.store.database import durably, refuse_newer
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.files import Files
from shadowsh.store.location import Location, project_lock
from shadowsh.store.sweep import sweep
from shadowsh.text.encodings import is_binary

VERSION = len(schema.CONTENTS)

_LARGEST_ROW = 1 << 18
_BATCH_BYTES = 4 << 20  # other sessions wait while a batch is written
_BUSY_TIMEOUT_SECONDS = 60
_CLOSE_ENOUGH = 32  # a difference of this fraction of a content ends the search for a smaller one
_HOLD = "INSERT OR IGNORE INTO holds VALUES (?, ?)"
_HOLD_BASES = """
INSERT OR IGNORE INTO holds SELECT session, base
FROM versions CROSS JOIN holds USING (digest) JOIN families ON id = family
"""


class Budget:
    """A limit on the files that are kept only in case they are wanted later.

    It bounds the time of a command's bookkeeping. All of a file must be read, so it counts whole
    even if little of it is new. A file that is about to be destroyed is kept without a budget.
    """

    FILES = 2000
    BYTES = 64 << 20

    def __init__(self) -> None:
        self._files, self._bytes = self.FILES, self.BYTES

    def take(self, size: int) -> bool:
        """Spend the budget on one file. False, and nothing is spent, if it does not fit."""
        if self._files < 1 or self._bytes < size:
            return False
        self._files, self._bytes = self._files - 1, self._bytes - size
        return True


class Weights(NamedTuple):
    """What one session holds, and the disk space that takes."""

    held: set[bytes]
    bases: dict[bytes, bytes]  # of those that are versions
    of_whole: dict[bytes, int]  # in bytes, with all its versions, since they go together

    def wholes_of(self, digests: Iterable[bytes]) -> set[bytes]:
        """The whole contents that these are, or are versions of."""
        wholes = (each if each in self.of_whole else self.bases.get(each) for each in digests)
        return {each for each in wholes if each is not None and each in self.of_whole}


def _bring_up_to_date(database: sqlite3.Connection, file: str) -> None:
    """Make the tables, or add those of later versions. It is one transaction, and moves no data."""
    version = refuse_newer(database, file, VERSION)
    if version == 0:
        database.execute("PRAGMA auto_vacuum = INCREMENTAL")
    if version < VERSION:
        tables = "".join(schema.CONTENTS[version:])
        database.executescript(
            f"BEGIN IMMEDIATE; {tables} PRAGMA user_version = {VERSION}; COMMIT;"
        )
        sync_directory(os.path.dirname(os.path.dirname(file)))


class Contents:
    """One session's use of the project's store. The store is made when it is first written."""

    def __init__(self, location: Location) -> None:
        self._location, self.directory = location, location.contents_directory
        self._file = f"{self.directory}/contents.sqlite"
        self._connection: sqlite3.Connection | None = None
        self._batch: dict[bytes, bytes] = {}  # not yet written
        self._batch_size = 0
        self._is_synced = False  # the last supervisor may have left unsynced writes
        self.growth = 0  # about how many bytes this object has added

    def _exists(self) -> bool:
        return self._connection is not None or os.path.exists(self._file)

    @property
    def _database(self) -> sqlite3.Connection:
        """The connection. The first use opens it, and makes the store if there is none."""
        if self._connection is None:
            with project_lock(self._location):
                os.makedirs(self.directory, 0o700, exist_ok=True)
                database = sqlite3.connect(
                    self._file, _BUSY_TIMEOUT_SECONDS, check_same_thread=False
                )
                try:
                    _bring_up_to_date(database, self._file)
                    database.execute("PRAGMA journal_mode = WAL")
                except BaseException:
                    database.close()  # or its transaction would keep the other sessions out
                    raise
            database.execute("PRAGMA journal_size_limit = 4194304")
            database.execute("PRAGMA synchronous = NORMAL")
            self._connection = database
        return self._connection

    def for_another_thread(self) -> "Contents":
        """The same session's use of the store, with a connection of its own."""
        return Contents(self._location)

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _path(self, digest: bytes) -> str:
        """Where a large content's file is."""
        return f"{self.directory}/{digest.hex()}"

    def _is_whole(self, digest: bytes, size: int) -> bool:
        """Whether a content is there as a row or a file of its own."""
        if size > _LARGEST_ROW:
            return os.path.exists(self._path(digest))
        query = "SELECT 1 FROM contents WHERE digest = ?"
        return bool(self._database.execute(query, (digest,)).fetchone())

    def _version(self, digest: bytes) -> versions.Version | None:
        """The version that a content is. A power cut can bring one back without its base's file."""
        version = versions.find(self._database, digest)
        return version if version and self._is_whole(version.base, version.base_size) else None

    def has(self, entry: Entry | None) -> bool:
        """Whether the store has all that is needed to make the entry again."""
        if entry is None or not is_file(entry) or entry.content in self._batch:
            return True
        if not entry.content or not self._exists():
            return False
        query = "SELECT 1 FROM holds WHERE session = ? AND digest = ?"
        is_held = self._database.execute(query, (self._location.name, entry.content)).fetchone()
        if not is_held or entry.size < versions.SMALLEST:
            return bool(is_held)
        return self._is_whole(entry.content, entry.size) or bool(self._version(entry.content))

    def put(self, data: bytes) -> bytes:
        """Keep some bytes. Returns their digest."""
        if len(data) > _LARGEST_ROW:
            return self._put_large(data, len(data))
        if self._batch_size > _BATCH_BYTES:
            self.flush()
        digest = content.digest(data, len(data))
        self._batch[digest] = data
        self._batch_size += len(data)
        return digest

    def flush(self) -> None:
        """Write the small contents that wait in memory. If that fails, they go on waiting."""
        if self._batch:
            batch = sorted(self._batch.items())
            with self._database as database:
                database.executemany(_HOLD, ((self._location.name, key) for key, _ in batch))
                tiny = (each for each in batch if len(each[1]) < versions.SMALLEST)
                database.executemany("INSERT OR IGNORE INTO contents VALUES (?, ?)", tiny)
                for digest, data in batch:
                    if len(data) >= versions.SMALLEST and not self._hold(digest, len(data)):
                        self._write_small(digest, data)
            self.growth += self._batch_size
            self._batch, self._batch_size, self._is_synced = {}, 0, False

    def _write_small(self, digest: bytes, data: bytes) -> None:
        """Add a content as a version if it can be one, and else as a row. Needs a transaction."""
        samples = versions.samples_of(data, len(data))
        difference = self._least_difference(data, len(data), samples)
        if not (difference and self._add_version(difference, samples)):
            self._database.execute("INSERT INTO contents VALUES (?, ?)", (digest, data))
            versions.start_family(self._database, digest, len(data), len(data), samples)

    def sync(self) -> None:
        """Make all that this session has put survive a loss of power."""
        try:
            self.flush()
        finally:  # a batch that the disk cannot take must not block every later operation
            self._batch, self._batch_size = {}, 0
        if self._exists() and not self._is_synced:
            with durably(self._database):  # SQLite syncs only for a commit that writes something
                self._database.execute("UPDATE syncs SET count = count + 1")
            self._is_synced = True

    def _hold(self, digest: bytes, size: int) -> bool:
        """Hold a content, so that nobody removes it. Returns whether it is there.

        This begins a transaction, in which no other session writes. The caller ends it.
        """
        self._database.execute(_HOLD, (self._location.name, digest))
        self._is_synced = False
        if self._is_whole(digest, size):
            return True
        version = self._version(digest)
        return version is not None and self._hold(version.base, version.base_size)

    def _least_difference(
        self, data: bytes | int, size: int, samples: list[int]
    ) -> versions.Difference | None:
        """The smallest difference from a stored content that is found, if any is worth keeping."""
        best = None
        for parent, room in versions.similar(self._database, samples, size):
            # We may not hold it, so another session may be deleting it. `_add_version` sees that.
            with suppress(FileNotFoundError), self._open(parent.base, parent.base_size) as base:
                if base is not None:
                    old = versions.blocks_of(self._database, parent, base, None)
                    new, limit = (
                        content.blocks_of(data, size),
                        min(room, best.weight if best else room),
                    )
                    best = versions.compare(parent, old, new, size, limit) or best
            if best and best.weight * _CLOSE_ENOUGH <= size:
                break
        return best

    def _add_version(self, difference: versions.Difference, samples: list[int]) -> bool:
        """Add a content that `_hold` has just missed. False if its parent is no longer as read."""
        base, size = difference.parent.base, difference.parent.base_size
        is_added = self._is_whole(base, size) and versions.add(self._database, difference, samples)
        return is_added and self._hold(base, size)

    def _put_large(self, data: bytes | int, size: int) -> bytes:
        """Keep a content as a version if it can be one, and else as a file. Returns its digest."""
        samples = versions.samples_of(data, size)
        if difference := self._least_difference(data, size, samples):
            with self._database:
                if self._hold(difference.digest, size) or self._add_version(difference, samples):
                    self.growth += difference.weight
                    return difference.digest
        incoming = f"{self._location.directory}/incoming"
        try:
            with closing(os.open(incoming, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)) as copy:
                digest = content.copy(data, size, copy)
                weight = content.size_without_holes(copy)
            with self._database:
                is_there = self._hold(digest, size)
            if not is_there:
                put_in_place(incoming, self._path(digest))
                with self._database as database:
                    versions.start_family(database, digest, size, weight, samples)
        finally:
            with suppress(FileNotFoundError):  # it was put in place
                os.unlink(incoming)
        self.growth += weight
        return digest

    def share(self, digests: Iterable[bytes], sessions: Iterable[str]) -> None:
        """Durably let other sessions hold those of these contents that this one holds."""
        self.flush()
        if self._exists():
            query = "INSERT OR IGNORE INTO holds SELECT ?, digest FROM holds"
            query += " WHERE session = ? AND digest = ?"
            ordered, own = sorted(digests), self._location.name
            with self._database as database:
                for session in sessions:
                    database.executemany(query, ((session, own, digest) for digest in ordered))
                database.execute(_HOLD_BASES)
            self._is_synced = False
            self.sync()

    def adopt(self, file: str, digest: bytes) -> None:
        """Take over a large content that is durable under another name, without copying it."""
        with self._database:
            is_there = self._hold(digest, _LARGEST_ROW + 1)
        if not is_there:
            with suppress(FileExistsError):  # another session has just stored it
                os.link(file, self._path(digest))

    def capture(self, files: Files, path: bytes, entry: Entry | None) -> Entry | None:
        """Keep a file's bytes, and return the entry of what was kept.

        That is a new entry if the file has changed since `entry` was taken.
        """
        if entry is None or self.has(entry):
            return entry
        if (text := files.stand_in(path)) is not None:
            digest = self.put(text)
            is_same = digest == entry.content
            return entry if is_same else Entry(entry.mode, len(text), entry.mtime, 0, 0, digest)
        opened, status = files.tree.open_listed(path)
        with closing(opened):
            found = Entry.of(status)
            if found.size > _LARGEST_ROW:
                digest = self._put_large(opened, found.size)
            else:
                data = os.read(opened, found.size).ljust(found.size, b"\0")
                digest, found.binary = self.put(data), is_binary(data)
            if not entry.is_stamped(os.fstat(opened)):
                entry = found
        entry.content, entry.binary = digest, found.binary
        return entry

    def capture_within(
        self, budget: Budget, files: Files, path: bytes, entry: Entry | None
    ) -> None:
        """Keep a file's bytes if the budget allows it and the file can be read."""
        if entry is not None and is_file(entry) and budget.take(entry.size):
            with suppress(OSError, sqlite3.OperationalError):  # gone, unreadable, or no room
                self.capture(files, path, entry)

    def _held(self) -> set[bytes]:
        self.flush()
        query = "SELECT digest FROM holds WHERE session = ?"
        rows = self._database.execute(query, (self._location.name,)) if self._exists() else ()
        return {digest for (digest,) in rows}

    def weights(self) -> Weights:
        """Measure what this session holds. What it shares with another counts for both."""
        if not (held := self._held()):
            return Weights(held, {}, {})
        select = self._database.execute
        bases = dict(select("SELECT digest, base FROM versions JOIN families ON id = family"))
        rows = select("SELECT digest, length(data) FROM contents")
        sizes = {digest: size for digest, size in rows if digest in held}
        for digest in held - sizes.keys():
            with suppress(FileNotFoundError):  # it is a version
                sizes[digest] = os.stat(self._path(digest)).st_blocks * 512
        for base, weight in select("SELECT base, weight FROM families"):
            if base in sizes:
                sizes[base] += weight
        return Weights(held, bases, sizes)

    def release(self, digests: set[bytes]) -> None:
        """Let go of these contents, but not of the base of a version that is still held."""
        self.flush()
        if digests:
            name = self._location.name
            with self._database as database:
                holds = ((name, digest) for digest in sorted(digests))
                database.executemany("DELETE FROM holds WHERE session = ? AND digest = ?", holds)
                database.execute(_HOLD_BASES)

    def sweep(self) -> None:
        """Delete what no session holds."""
        if self._exists():
            sweep(self._database, self.directory)

    def keep_only(self, digests: set[bytes]) -> None:
        """Let go of this session's other contents, and delete what no session holds."""
        self.release(self._held() - digests)
        self.sweep()

    def _open(self, digest: bytes, size: int) -> AbstractContextManager[bytes | int | None]:
        """Open a whole content. A missing row gives None, and a missing file raises."""
        if size > _LARGEST_ROW:
            return closing(os.open(self._path(digest), os.O_RDONLY))
        query = "SELECT data FROM contents WHERE digest = ?"
        row = self._database.execute(query, (digest,)).fetchone()
        return nullcontext(row and row[0])

    def read(self, entry: Entry) -> bytes:
        """The stored bytes of a file's entry."""
        with self.data(b"", entry) as data:
            if isinstance(data, bytes):
                return data
            whole = io.BytesIO()
            for offset, block in content.blocks_of(data, entry.size):
                whole.seek(offset)
                whole.write(block)
            return whole.getvalue().ljust(entry.size, b"\0")

    @contextmanager
    def data(self, _path: bytes, entry: Entry) -> Iterator[content.Data]:
        """Open an entry's stored bytes for copying. It takes the arguments of `Files.data`."""
        digest, size, version = entry.content, entry.size, None
        if digest in self._batch:
            yield self._batch[digest]
            return
        is_whole = size < versions.SMALLEST or self._is_whole(digest, size)
        if not is_whole and (version := self._version(digest)):
            digest, size = version.base, version.base_size
        with self._open(digest, size) as whole:
            if whole is None:
                raise sqlite3.DatabaseError("a stored file is missing")
            if version is None:
                yield whole
            else:
                blocks = partial(versions.blocks_of, self._database, version, whole, entry.size)
                yield content.Derived(blocks, whole)
