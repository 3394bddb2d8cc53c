"""The open questions of a session, and waiting for their answers."""

import dataclasses
import itertools
import os
import select
import threading
import time
from collections.abc import Callable, Iterable

from shadowsh.linux.bell import Bell
from shadowsh.linux.waiting import READABLE, wait_for
from shadowsh.protocol.questions import Question, Wish

MOST_QUESTIONS = 32
MOST_WAITING = 256  # half of what a gateway carries at a time, so that it always has room for more
CHECK_SECONDS = 0.5


@dataclasses.dataclass
class _Open:
    id: int
    deadline: float
    expires: float
    commands: list[str] = dataclasses.field(default_factory=list)  # one for each that waits
    answer: bool | None = None


class Questions:
    """It is thread-safe, and rings `news` whenever `listed` changes."""

    def __init__(self, news: Bell, seconds: Callable[[], float]) -> None:
        self._news, self._seconds = news, seconds
        self._lock = threading.Lock()
        self._open: dict[Wish, _Open] = {}
        self._ids = itertools.count(1)
        self._answered = Bell()
        self.granted: set[Wish] = set()  # HTTP requests that have a yes for the session

    def listed(self) -> list[Question]:
        """The open questions, oldest first."""
        with self._lock:
            return [
                Question(
                    each.id, wish, [*dict.fromkeys(each.commands)], len(each.commands), each.expires
                )
                for wish, each in self._open.items()
            ]

    def answer(self, ids: Iterable[int], *, is_allowed: bool) -> None:
        """Close those of these questions that are still open, and wake all who wait on them."""
        wanted = set(ids)
        with self._lock:
            for wish in [wish for wish, each in self._open.items() if each.id in wanted]:
                self._open.pop(wish).answer = is_allowed
        self._answered.ring()
        self._news.ring()

    def _join(self, wish: Wish, command: str) -> _Open | None:
        with self._lock:
            if sum(len(each.commands) for each in self._open.values()) >= MOST_WAITING:
                return None
            if wish not in self._open:
                if len(self._open) >= MOST_QUESTIONS:
                    return None
                seconds = self._seconds()
                times = time.monotonic() + seconds, time.time() + seconds
                self._open[wish] = _Open(next(self._ids), *times)
            (question := self._open[wish]).commands.append(command)
        self._news.ring()
        return question

    def _leave(self, wish: Wish, question: _Open, command: str) -> None:
        with self._lock:
            question.commands.remove(command)
            if not question.commands and self._open.get(wish) is question:
                del self._open[wish]
        self._news.ring()

    def wait(
        self, wish: Wish, command: str, is_wanted: Callable[[], bool], connection: int | None = None
    ) -> bool | None:
        """Ask, and return the answer. Running out of time counts as no.

        None if there is no room for the question, or it is no longer wanted. That is checked
        regularly, and at once when the other end closes `connection`.
        """
        if (question := self._join(wish, command)) is None:
            return None
        try:
            with self._answered.listening() as answered:
                events = {answered: READABLE}
                if connection is not None:
                    events[connection] = select.POLLRDHUP
                while question.answer is None:
                    if (left := question.deadline - time.monotonic()) <= 0:
                        return False
                    ready = wait_for(events, min(left, CHECK_SECONDS))
                    if answered in ready:
                        os.eventfd_read(answered)
                    if connection is not None and connection in ready:
                        del events[connection]  # it stays ready, and may be only half closed
                    if question.answer is None and not is_wanted():
                        return None
                return question.answer
        finally:
            self._leave(wish, question, command)
