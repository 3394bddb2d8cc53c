"""Following a server's HTTP answers, to learn which request each belongs to.

A connection leaves HTTP only if the server agrees. An earlier answer's body may look like that
agreement, so each body is counted off.
"""

import queue
import re
from collections import deque
from collections.abc import Generator

_LONGEST_LINE = 1 << 16
_MOST_UNANSWERED = 4096
_STATUS = re.compile(rb"HTTP/1\.[01] (\d\d\d)\b")
_CHUNK_SIZE = re.compile(rb"[0-9a-fA-F]{1,15}\b")
_END_OF_LINE = re.compile(rb"\n")
_LINE = 0  # what the parser yields for a line; any other number is of bytes to skip

_Parser = Generator[int, bytes, None]


class Answers:
    """One thread calls `expect` and `status`, and another `feed`."""

    def __init__(self) -> None:
        self._unanswered: deque[tuple[bytes, bool]] = deque()
        self._statuses: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._is_lost = False
        self.latest = 0  # the status of the answer that is coming, or that came last
        self.has_left_http = False
        self._line = b""
        self._parser = self._answers()
        self._to_skip = next(self._parser)

    @property
    def is_idle(self) -> bool:
        """Whether every request has had all of its answer."""
        return not (self._is_lost or self._unanswered)

    def expect(self, method: bytes, *, is_awaited: bool) -> None:
        """Note a request before it is sent. If it `is_awaited`, call `status` afterwards."""
        if len(self._unanswered) >= _MOST_UNANSWERED:
            self._give_up()
        elif not self._is_lost:
            self._unanswered.append((method, is_awaited))

    def status(self) -> int:
        """Wait for the awaited answer's status. 0 if the answers cannot be followed."""
        return 0 if self._is_lost and self._statuses.empty() else self._statuses.get()

    def _give_up(self) -> None:
        if not self._is_lost:
            self._is_lost = True
            self._statuses.put(0)

    def feed(self, data: bytes | memoryview) -> None:
        """Take what the server sent next. No bytes mean that it has ended."""
        if self._is_lost:
            return
        try:
            if data:
                self._parse(data)
                return
        except StopIteration:
            pass
        self._give_up()

    def _parse(self, data: bytes | memoryview) -> None:
        at = 0
        while at < len(data):
            if not self._unanswered or len(self._line) > _LONGEST_LINE:
                raise StopIteration
            if self._to_skip:
                skipped = min(self._to_skip, len(data) - at)
                at += skipped
                self._to_skip = self._to_skip - skipped or self._parser.send(b"")
            elif end := _END_OF_LINE.search(data, at):
                line, self._line, at = self._line + data[at : end.start()], b"", end.end()
                self._to_skip = self._parser.send(line.removesuffix(b"\r"))
            else:
                self._line, at = self._line + data[at:], len(data)

    def _answers(self) -> _Parser:
        """Parse answer after answer. It ends where their bounds become unclear."""
        while first := _STATUS.match((yield _LINE)):
            status, lengths, codings = int(first[1]), set(), []
            self.latest = status
            while line := (yield _LINE):
                name, _, value = line.lower().partition(b":")
                if name == b"content-length":
                    lengths.add(value.strip())
                elif name == b"transfer-encoding":
                    codings.append(value.strip())
                if len(lengths) + len(codings) > 1:
                    return
            if status < 200 and status != 101:
                continue
            method, is_awaited = self._unanswered[0]
            if is_awaited:
                self._statuses.put(status)
            is_tunnel = method == b"CONNECT" and status // 100 == 2
            self.has_left_http |= is_tunnel or status == 101
            if is_tunnel or method == b"HEAD" or status in (204, 304):
                pass
            elif codings == [b"chunked"]:
                if not (yield from self._chunks()):
                    return
            elif not (lengths and (length := lengths.pop()).isdigit() and len(length) < 19):
                return
            elif int(length):
                yield int(length)
            if status == 101:
                return
            self._unanswered.popleft()

    def _chunks(self) -> Generator[int, bytes, bool]:
        """Skip a chunked body. False if it is malformed."""
        while size := _CHUNK_SIZE.match((yield _LINE)):
            if not int(size[0], 16):
                while (yield _LINE):
                    pass
                return True
            yield int(size[0], 16)
            if (yield _LINE):
                break
        return False
