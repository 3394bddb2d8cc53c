"""Which version of each file the agent knows, so that it cannot overwrite a newer one unseen."""

import hashlib
import os
import time
from typing import NamedTuple

from shadowsh.mcp.fileaccess import JailedFile


class _Known(NamedTuple):
    version: bytes | None  # None once a restore may have put another there
    time: int


def _version(content: bytes, size: int) -> bytes:
    """A file too large to be read whole is known by its size alone."""
    return hashlib.sha256(content).digest() if len(content) == size else b"%d" % size


def _has_changed_on_host(real: str, since: int) -> bool:
    try:
        return os.lstat(real).st_ctime_ns > since
    except OSError:  # it is only staged
        return False


class KnownFiles:
    """Remembers what the file tools have shown and written, by each file's real path."""

    def __init__(self) -> None:
        self._known: dict[str, _Known] = {}
        self._rereading: dict[str, tuple[bytes, int]] = {}  # a version, and its first unread line
        self._first_look = 0

    def note_other_look(self) -> None:
        """Call it before a command or a diff, which may show the agent any file."""
        self._first_look = self._first_look or time.time_ns()

    def note_restore(self) -> None:
        """The agent expects other versions now, but still not the person's later edits."""
        self._known = {real: _Known(None, each.time) for real, each in self._known.copy().items()}

    def is_stale(self, file: JailedFile) -> bool:
        """Whether the file may have changed since the agent saw it. Read the file first."""
        if not file.exists:
            return False
        version, since = self._known.get(file.real, _Known(None, self._first_look))
        if version is not None:
            return version != _version(file.content, file.size)
        return bool(since) and _has_changed_on_host(file.real, since)

    def note_read(self, file: JailedFile, first_line: int = 1, unread: int | None = None) -> None:
        """The agent got the lines from `first_line` up to `unread`, or else to the end.

        A stale file stays so until all of its new version has been read, in order.
        """
        version = _version(file.content, file.size)
        if self.is_stale(file):
            reading, reached = self._rereading.get(file.real, (version, 1))
            reached = reached if reading == version else 1
            if first_line > reached:
                return
            if unread is not None:
                self._rereading[file.real] = version, max(reached, unread)
                return
        self._learn(file.real, version)

    def note_written(self, file: JailedFile) -> None:
        """Call it once a tool has succeeded. An edit of a stale file shows nothing of the rest."""
        if (content := file.new_content) is not None and not self.is_stale(file):
            self._learn(file.real, _version(content, len(content)))

    def _learn(self, real: str, version: bytes) -> None:
        self._known[real] = _Known(version, time.time_ns())
        self._rereading.pop(real, None)
