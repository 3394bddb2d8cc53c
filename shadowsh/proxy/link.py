"""The proxy's line to the supervisor's thread for one connection."""

import socket
import threading
import time

from msgspec import msgpack

from shadowsh.linux import frames
from shadowsh.proxy.messages import Kind, Problem, Question
from shadowsh.proxy.streams import Stream

_COUNT_SECONDS = 0.25


class DialError(Exception):
    """The supervisor could not connect. The text says why."""


class Link:
    """Any thread may tell the supervisor something, but only one may wait for an answer."""

    def __init__(self, channel: socket.socket, client: Stream) -> None:
        self._channel, self._client = channel, client
        self._lock = threading.RLock()
        self._counted, self._counted_at = (0, 0), 0.0
        self._told: set[str] = set()

    def tell(self, kind: Kind, message: object = None) -> None:
        with self._lock:
            frames.send(self._channel, kind, msgpack.encode(message))

    def _request(self, kind: Kind, message: object = None) -> frames.Frame:
        self.tell(kind, message)
        if (answer := frames.receive_long(self._channel)) is None:
            raise ConnectionAbortedError
        return answer

    def dial(self) -> socket.socket:
        answer = self._request(Kind.DIAL)
        if not answer.descriptors:
            raise DialError(answer.payload.decode())
        return socket.socket(fileno=answer.descriptors[0])

    def ask(self, question: Question) -> bool:
        return msgpack.decode(self._request(Kind.ASK, question).payload, type=bool)

    def roots(self) -> list[str]:
        return msgpack.decode(self._request(Kind.ROOTS).payload, type=list[str])

    def problem(self, problem: Problem) -> None:
        """Report a problem. Only a refusal is worth hearing of twice."""
        if problem.kind == "refused" or problem.kind not in self._told:
            self._told.add(problem.kind)
            self.tell(Kind.PROBLEM, problem)

    def count(self) -> None:
        """Report the bytes that have passed since the last report."""
        with self._lock:
            now = self._client.bytes_read, self._client.bytes_written
            if now != self._counted:
                self.tell(Kind.COUNTED, (now[0] - self._counted[0], now[1] - self._counted[1]))
            self._counted, self._counted_at = now, time.monotonic()

    def count_now_and_then(self) -> None:
        if time.monotonic() - self._counted_at > _COUNT_SECONDS:
            self.count()
