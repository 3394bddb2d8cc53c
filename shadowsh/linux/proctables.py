"""The /proc of each of several PID namespaces, for questions about all their processes."""

import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from shadowsh.linux import processes
from shadowsh.linux.tree import Tree

_INIT_PID = 1


class Progress(NamedTuple):
    """What a job has done so far."""

    written: int  # bytes, to anything
    turns: list[bytes | None]  # as `processes.scheduling` gives them

    def has_slept_since(self, earlier: "Progress") -> bool:
        return self == earlier and None not in self.turns


class ProcTables:
    """A thread-safe set of open /proc trees. Remove a tree before closing it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tables: set[Tree] = set()
        self._lasting: dict[tuple[Tree, int], bool] = {}

    def add(self, proc: Tree) -> None:
        with self._lock:
            self._tables.add(proc)

    def remove(self, proc: Tree) -> None:
        with self._lock:
            self._tables.remove(proc)

    def _all(self) -> Iterator[tuple[Tree, int]]:
        """Each process but the first of each namespace. The caller holds the lock."""
        return ((p, pid) for p in self._tables for pid in processes.descendants(p, _INIT_PID))

    def have_file_watchers(self) -> bool:
        """Whether any process in these namespaces holds an inotify descriptor."""
        with self._lock:
            return any(
                b"anon_inode:inotify" in processes.open_files(proc, pid)
                for proc, pid in self._all()
            )

    def are_running(self) -> bool:
        """Whether these namespaces hold any process besides their first."""
        with self._lock:
            return any(self._all())

    def open_files(self) -> dict[bytes, tuple[int, bytes]]:
        """Each path that is open or is a working directory, with one process's pid and name."""
        with self._lock:
            return {
                path: (pid, name)
                for proc, pid in self._all()
                for name in [processes.name_of(proc, pid)]
                for path in processes.open_files(proc, pid)
            }

    @contextmanager
    def lasting(self, proc: Tree, parent: int, *, starts_jobs: bool) -> Iterator[None]:
        """Meanwhile, the first child of `parent` is no job.

        With `starts_jobs` it is a shell, and each process that it starts is a job of its own.
        """
        self._lasting[proc, parent] = starts_jobs
        try:
            yield
        finally:
            del self._lasting[proc, parent]

    def _jobs(self, proc: Tree) -> dict[int, list[int]]:
        """The processes of each job: by default, of each child of the first process."""
        jobs: dict[int, list[int]] = {}
        for parent, family in processes.families(proc, _INIT_PID).items():
            starts_jobs = self._lasting.get((proc, parent))
            if starts_jobs is None and len(family) > 1:
                jobs[parent] = family
            elif starts_jobs and (children := processes.families(proc, parent)):
                del children[shell := min(children)]
                jobs |= children | processes.families(proc, shell)
        return jobs

    def progress_of_jobs(self) -> dict[Hashable, Progress]:
        with self._lock:
            return {
                (proc, job): Progress(
                    sum(processes.field(proc, pid, b"io", b"wchar") for pid in family),
                    [processes.scheduling(proc, pid) for pid in family],
                )
                for proc in self._tables
                for job, family in self._jobs(proc).items()
            }
