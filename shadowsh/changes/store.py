"""The content store: bytes by digest. Small ones are rows in the database; large ones, files."""

import os
import sqlite3
from contextlib import AbstractContextManager, nullcontext, suppress

from shadowsh.changes import content
from shadowsh.changes.entry import Entry, is_file
from shadowsh.changes.files import Files
from shadowsh.linux.tree import closing

_LARGEST_ROW = 1 << 18


class Budget:
    """How much is kept on the chance that it is wanted. What is to be destroyed has no budget."""

    FILES = 2000
    BYTES = 64 << 20

    def __init__(self) -> None:
        self._files, self._bytes = self.FILES, self.BYTES

    def take(self, size: int) -> bool:
        if self._files < 1 or self._bytes < size:
            return False
        self._files, self._bytes = self._files - 1, self._bytes - size
        return True


class Store:
    def __init__(self, database: sqlite3.Connection, directory: str) -> None:
        self._database = database
        self._directory = f"{directory}/store"
        os.makedirs(self._directory, 0o700, exist_ok=True)

    def _path(self, digest: bytes) -> str:
        return f"{self._directory}/{digest.hex()}"

    def has(self, entry: Entry | None) -> bool:
        """Whether the entry could be made again."""
        if entry is None or not is_file(entry):
            return True
        if not entry.content:
            return False
        if entry.size > _LARGEST_ROW:
            return os.path.exists(self._path(entry.content))
        query = "SELECT 1 FROM contents WHERE digest = ?"
        return self._database.execute(query, (entry.content,)).fetchone() is not None

    def put(self, data: bytes) -> bytes:
        if len(data) > _LARGEST_ROW:
            return self._put_large(data, len(data))
        digest = content.digest(data, len(data))
        self._database.execute("INSERT OR IGNORE INTO contents VALUES (?, ?)", (digest, data))
        return digest

    def _put_large(self, data: content.Data, size: int) -> bytes:
        incoming = f"{self._directory}/incoming"
        try:
            with closing(os.open(incoming, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600)) as copy:
                digest = content.copy(data, size, copy)
                if not os.path.exists(self._path(digest)):
                    os.fdatasync(copy)
                    os.rename(incoming, self._path(digest))
                    with closing(os.open(self._directory, os.O_RDONLY)) as directory:
                        os.fsync(directory)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(incoming)
        return digest

    def capture(self, files: Files, path: bytes, entry: Entry | None) -> Entry | None:
        """Keep a file's bytes. Returns the entry of what was kept, which is a new one if the
        file has changed since `entry` was taken."""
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
                digest, found.binary = self.put(data), content.is_binary(data)
            if not entry.is_stamped(os.fstat(opened)):
                entry = found
        entry.content, entry.binary = digest, found.binary
        return entry

    def capture_within(
        self, budget: Budget, files: Files, path: bytes, entry: Entry | None
    ) -> None:
        if entry is not None and is_file(entry) and budget.take(entry.size):
            with suppress(OSError, sqlite3.OperationalError):  # gone, unreadable, or no room
                self.capture(files, path, entry)

    def keep_only(self, digests: set[bytes]) -> None:
        for name in set(os.listdir(self._directory)) - {digest.hex() for digest in digests}:
            os.unlink(f"{self._directory}/{name}")
        with self._database:
            stored = self._database.execute("SELECT digest FROM contents").fetchall()
            spare = [row for row in stored if row[0] not in digests]
            self._database.executemany("DELETE FROM contents WHERE digest = ?", spare)
        self._database.execute("VACUUM")
        self._database.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def read(self, entry: Entry) -> bytes:
        if entry.size > _LARGEST_ROW:
            with open(self._path(entry.content), "rb") as file:
                return file.read()
        query = "SELECT data FROM contents WHERE digest = ?"
        row = self._database.execute(query, (entry.content,)).fetchone()
        if row is None:
            raise sqlite3.DatabaseError("a stored file is missing")
        return bytes(row[0])

    def data(self, _path: bytes, entry: Entry) -> AbstractContextManager[content.Data]:
        if entry.size <= _LARGEST_ROW:
            return nullcontext(self.read(entry))
        return closing(os.open(self._path(entry.content), os.O_RDONLY))
