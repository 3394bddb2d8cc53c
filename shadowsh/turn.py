"""The lock by which a session's threads take turns, and how long work keeps to a fair pace."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import NamedTuple, TypeVar

Progress = Callable[[str, int, int], None]  # given what is being done, the steps done, and all

_PROGRESS_SECONDS = 0.1
_SLICE_SECONDS = 0.0005  # of work between two pauses, so that it ends however many commands come
_REST_SECONDS = 0.002  # in which a command has the interpreter to itself
_SWITCH_SECONDS = 0.00005  # Python's 5 ms would be waited after each system call of a command
_Item = TypeVar("_Item")


class Pace(NamedTuple):
    """How the holder of the turn does long work."""

    progress: Progress | None = None
    gives_way: bool = False  # whether it can bear a `Staging.sync` between two of its steps


class Turn:
    """A lock whose holder can let those who wait go first."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: set[int] = set()  # threads
        self._taken = threading.Event()  # by one of those
        self._pace = Pace()

    def acquire(self, seconds: float = -1) -> bool:
        """Wait for the turn, by default without end. Returns whether it came in time."""
        if self._lock.acquire(blocking=False):
            return True
        self._waiting.add(threading.get_ident())
        try:
            return self._lock.acquire(timeout=seconds)
        finally:
            self._waiting.remove(threading.get_ident())
            self._taken.set()

    def release(self) -> None:
        self._lock.release()

    def __enter__(self) -> None:
        self.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    @contextmanager
    def at(self, pace: Pace) -> Iterator[None]:
        """Keep a pace in this block, which has the turn."""
        before, self._pace, usual = self._pace, pace, sys.getswitchinterval()
        if pace.gives_way:
            sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            yield
        finally:
            self._pace = before
            sys.setswitchinterval(usual)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Do without the turn, if the pace allows. The block must use nothing that it guards."""
        if not (pace := self._pace).gives_way:
            yield
            return
        self._pace = Pace()
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
            self._pace = pace

    def give_way(self) -> None:
        """Let one who waits have the turn first, if the pace allows that."""
        if self._pace.gives_way:
            self._taken.clear()
            if self._waiting:
                with self.set_aside():
                    self._taken.wait()
                    time.sleep(_REST_SECONDS)

    def steps(self, items: Iterable[_Item], doing: str, total: int = 0) -> Iterable[_Item]:
        """The items of a long loop, whose progress is told. Give `total` if they have no length."""
        return self._paced(items, doing, total, gives_way=False) if self._pace.progress else items

    def with_pauses(self, items: Iterable[_Item], doing: str, total: int = 0) -> Iterable[_Item]:
        """As `steps`, for a loop in which others may have the turn before each item is taken."""
        return self._paced(items, doing, total, gives_way=True) if any(self._pace) else items

    def _paced(
        self, items: Iterable[_Item], doing: str, total: int, *, gives_way: bool
    ) -> Iterator[_Item]:
        total, progress = len(items) if isinstance(items, Sized) else total, self._pace.progress
        looked = reported = time.monotonic()
        for done, item in enumerate(items, 1):
            yield item
            if (now := time.monotonic()) - looked > _SLICE_SECONDS:
                if progress and now - reported > _PROGRESS_SECONDS and done < total:
                    progress(doing, done, total)
                    reported = now
                if gives_way:
                    self.give_way()
                looked = time.monotonic()
