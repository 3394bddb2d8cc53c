"""The person's edits that a job may not have seen, since it was already running.

Such a job may write back what it read before the edit. Nothing tells which process wrote a file,
so each of those jobs is a suspect unless it has ended earlier or has written nothing at all.
"""

import time
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from shadowsh.linux.proctables import ProcTables
from shadowsh.store.entry import CLOCK_TICK_NS, Entry, is_file

RACE_SECONDS = 30


class RecentEdits:
    def __init__(self, processes: ProcTables) -> None:
        self._processes = processes
        self.shell_lines: set[Hashable] = set()  # that an interactive shell is running now
        # When each file was edited, and the jobs that ran then.
        self._edits: dict[bytes, tuple[float, frozenset[Hashable]]] = {}
        self._written: dict[Hashable, int] = {}  # by each suspect, when all was last recorded
        self._recorded_at = 0
        self._idle: frozenset[Hashable] | None = None

    def _measure(self) -> dict[Hashable, int]:
        return self._processes.written_by_jobs() | dict.fromkeys(self.shell_lines, 0)

    def note(self, paths: Iterable[bytes]) -> None:
        """Remember that the view has just been given these edits."""
        if (paths := list(paths)) and (written := self._measure()):
            if not self._edits:
                self._written, self._recorded_at = {}, time.time_ns()
            self._written = written | self._written
            self._edits |= dict.fromkeys(paths, (time.monotonic(), frozenset(written)))

    def begin_batch(self) -> None:
        """Call this after reading the entries that `may_revert` will be asked about."""
        self._idle = None

    def may_revert(self, path: bytes, staged: Entry | None) -> bool:
        """Whether what the jail has just put at a path may come from before the person's edit."""
        edited_at, suspects = self._edits.get(path, (0.0, frozenset()))
        suspects = suspects.intersection(self._written)
        if not suspects or time.monotonic() - edited_at > RACE_SECONDS:
            return False
        if not (staged and is_file(staged)) or staged.mtime < self._recorded_at - CLOCK_TICK_NS:
            return True  # deleting or renaming writes no bytes
        if self._idle is None:
            now = self._processes.written_by_jobs()
            self._idle = frozenset(job for job in now if now[job] == self._written.get(job))
        return not suspects <= self._idle

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Wrap a recording of all that the jail has done, which settles what it wrote until now."""
        if not self._edits:
            yield
            return
        started, written = time.time_ns(), self._measure()
        yield
        self._written = {job: written[job] for job in self._written.keys() & written.keys()}
        self._recorded_at, oldest = started, time.monotonic() - RACE_SECONDS
        self._edits = {
            path: (edited_at, suspects)
            for path, (edited_at, suspects) in self._edits.items()
            if edited_at > oldest and not suspects.isdisjoint(self._written)
        }
