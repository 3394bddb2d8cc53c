"""The person's edits that a job may not have seen, since it was already running.

Such a job may write back what it read before the edit. Nothing tells which process wrote a file,
so each of those jobs is a suspect unless it ended earlier, or did nothing at the time.
"""

import time
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager

from shadowsh.linux.proctables import ProcTables, Progress
from shadowsh.store.entry import CLOCK_TICK_NS, Entry, is_file

RACE_SECONDS = 30


class RecentEdits:
    def __init__(self, processes: ProcTables) -> None:
        self._processes = processes
        self.shell_lines: set[Hashable] = set()  # that an interactive shell is running now
        # When each file was edited, and the jobs that ran then.
        self._edits: dict[bytes, tuple[float, frozenset[Hashable]]] = {}
        self._before: dict[Hashable, Progress] = {}  # of each suspect, when all was last recorded
        self._recorded_at = 0
        self._now: dict[Hashable, Progress] | None = None

    def _measure(self) -> dict[Hashable, Progress]:
        return self._processes.progress_of_jobs() | dict.fromkeys(self.shell_lines, Progress(0, []))

    def note(self, paths: Iterable[bytes]) -> None:
        """Remember that the view has just been given these edits."""
        if (paths := list(paths)) and (progress := self._measure()):
            if not self._edits:
                self._before, self._recorded_at = {}, time.time_ns()
            self._before = progress | self._before
            self._edits |= dict.fromkeys(paths, (time.monotonic(), frozenset(progress)))

    def begin_batch(self) -> None:
        """Call this after reading the entries that `may_revert` will be asked about."""
        self._now = None

    def may_revert(self, path: bytes, staged: Entry | None) -> bool:
        """Whether what the jail has just put at a path may come from before the person's edit."""
        edited_at, suspects = self._edits.get(path, (0.0, frozenset()))
        suspects = suspects.intersection(self._before)
        if not suspects or time.monotonic() - edited_at > RACE_SECONDS:
            return False
        if self._now is None:
            self._now = self._processes.progress_of_jobs()
        then, now = self._before, self._now
        if not suspects <= now.keys():
            return True
        if staged and is_file(staged) and staged.mtime >= self._recorded_at - CLOCK_TICK_NS:
            return any(now[job].written != then[job].written for job in suspects)
        # Deleting and renaming write no bytes.
        return not all(now[job].has_slept_since(then[job]) for job in suspects)

    @contextmanager
    def recording(self) -> Iterator[None]:
        """Wrap a recording of all that the jail has done, which settles what it wrote until now."""
        if not self._edits:
            yield
            return
        started, progress = time.time_ns(), self._measure()
        yield
        self._before = {job: progress[job] for job in self._before.keys() & progress.keys()}
        self._recorded_at, oldest = started, time.monotonic() - RACE_SECONDS
        self._edits = {
            path: (edited_at, suspects)
            for path, (edited_at, suspects) in self._edits.items()
            if edited_at > oldest and not suspects.isdisjoint(self._before)
        }
