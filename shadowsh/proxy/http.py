"""Reading HTTP/1 messages, and writing them again.

h11 parses heads. Bodies are copied in large blocks, which is many times faster. Nothing is passed
on as it was framed, so a host cannot split the bytes into other messages than we did.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import h11

from shadowsh.proxy.streams import BLOCK, CutShortError, MalformedError, Stream, Wait

Headers = list[tuple[bytes, bytes]]

MAX_REQUEST_HEAD = 1 << 16
MAX_REPLY_HEAD = 1 << 18
MAX_HEADERS = 500
CHUNKED, UNTIL_CLOSE = -1, -2  # in the place of a body's length
FRAMING = frozenset({b"content-length", b"transfer-encoding", b"connection", b"keep-alive"})

_MAX_CHUNK_LINE = 1 << 12
_CHUNK_LINE = re.compile(rb"([0-9A-Fa-f]{1,15})[ \t]*(?:;[^\x00-\x08\n-\x1f]*)?\r\n")
_CONTROL = re.compile(rb"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]|\r(?!\n)|(?<!\r)\n")
_ANY_REQUEST = h11.Request(method="GET", target="/", headers=[("Host", "a"), ("Upgrade", "a")])


class Http2Error(MalformedError):
    """The client speaks HTTP/2."""


def values(headers: Headers, name: bytes) -> list[bytes]:
    return [value for each, value in headers if each.lower() == name]


def tokens(headers: Headers, name: bytes) -> list[bytes]:
    """The lower-case items of a header that is a list."""
    items = b",".join(values(headers, name)).lower().split(b",")
    return [item.strip() for item in items if item.strip()]


def without(headers: Headers, names: frozenset[bytes] | set[bytes]) -> Headers:
    """The other headers. An underscore counts as a dash, as it does to CGI."""
    return [each for each in headers if each[0].lower().replace(b"_", b"-") not in names]


class Request(NamedTuple):
    method: bytes
    target: bytes
    headers: Headers
    length: int
    is_old: bool  # HTTP/1.0

    @property
    def path(self) -> str:
        return self.target.partition(b"?")[0].decode()

    @property
    def is_last(self) -> bool:
        return self.is_old or b"close" in tokens(self.headers, b"connection")

    @property
    def wants_websocket(self) -> bool:
        return not self.length and tokens(self.headers, b"upgrade") == [b"websocket"]


class Reply(NamedTuple):
    status: int
    reason: bytes
    headers: Headers
    length: int
    is_last: bool


def _read_fields(stream: Stream, room: int, wait: Wait) -> list[bytes]:
    """The lines up to an empty one, and that one."""
    lines: list[bytes] = []
    while not lines or lines[-1] not in (b"\r\n", b"\n"):
        if len(lines) > MAX_HEADERS:
            raise MalformedError("it has too many headers")
        lines.append(stream.read_line(room, wait))
        room -= len(lines[-1])
    return lines


def _parse(parser: h11.Connection, head: bytes) -> object:
    parser.receive_data(head)
    try:
        return parser.next_event()
    except h11.ProtocolError:
        return None


def _length(headers: Headers, otherwise: int) -> int:
    lengths, codings = values(headers, b"content-length"), values(headers, b"transfer-encoding")
    if lengths and codings:
        raise MalformedError("it has both Content-Length and Transfer-Encoding")
    return CHUNKED if codings else int(lengths[0]) if lengths else otherwise


def read_request(stream: Stream, wait: Wait) -> Request:
    """Read a request's head, and refuse any that servers could read in different ways."""
    if stream.peek(wait)[:1] == b"\r":  # some clients end a body with a spare line
        stream.read_line(2, wait)
    if not stream.peek(wait)[:1].isalpha():
        raise MalformedError("it is not HTTP")
    first = stream.read_line(MAX_REQUEST_HEAD, wait)
    if first == b"PRI * HTTP/2.0\r\n":
        raise Http2Error("it is HTTP/2, and the proxy speaks only HTTP/1")
    if not first.endswith((b" HTTP/1.1\r\n", b" HTTP/1.0\r\n")):
        raise MalformedError("it is not HTTP/1")
    lines = _read_fields(stream, MAX_REQUEST_HEAD - len(first), wait)
    head = b"".join([first, *lines])
    if _CONTROL.search(head) or any(line[:1] in b" \t" for line in lines):
        raise MalformedError("it has a folded header, or a control character")
    event = _parse(h11.Connection(h11.SERVER), head)
    if not isinstance(event, h11.Request):
        raise MalformedError("its headers are not valid")
    if event.method.upper() == b"CONNECT" or not (
        event.target.startswith(b"/") or (event.method, event.target) == (b"OPTIONS", b"*")
    ):
        raise MalformedError("it is meant for a proxy, and not for the host")
    headers, is_old = event.headers.raw_items(), event.http_version == b"1.0"
    if (length := _length(headers, 0)) == CHUNKED and is_old:
        raise MalformedError("HTTP/1.0 has no chunks")
    return Request(event.method, event.target, headers, length, is_old)


def _parse_reply(head: bytes) -> h11.Response | h11.InformationalResponse:
    parser = h11.Connection(h11.CLIENT)
    parser.send(_ANY_REQUEST)
    event = _parse(parser, head)
    if not isinstance(event, (h11.Response, h11.InformationalResponse)):
        raise MalformedError("its headers are not valid")
    return event


def has_body(method: bytes, status: int) -> bool:
    return method != b"HEAD" and status >= 200 and status not in (204, 304)


def read_reply(stream: Stream, method: bytes, wait: Wait) -> Reply:
    """Read the head of a reply to a request with this method."""
    event = _parse_reply(b"".join(_read_fields(stream, MAX_REPLY_HEAD, wait)))
    headers, status = event.headers.raw_items(), event.status_code
    length = _length(headers, UNTIL_CLOSE) if has_body(method, status) else 0
    is_last = event.http_version != b"1.1" or b"close" in tokens(headers, b"connection")
    return Reply(status, event.reason, headers, length, is_last or length == UNTIL_CLOSE)


class Body:
    """A body's bytes, without their framing. `trailers` is filled in at the end."""

    def __init__(self, stream: Stream, length: int, wait: Wait) -> None:
        self._stream, self._length, self._wait = stream, length, wait
        self.trailers: Headers = []

    def __iter__(self) -> Iterator[bytes]:
        if self._length == UNTIL_CLOSE:
            return iter(lambda: self._stream.read(BLOCK, self._wait), b"")
        return self._chunks() if self._length == CHUNKED else self._exactly(self._length)

    def _exactly(self, left: int) -> Iterator[bytes]:
        while left:
            if not (data := self._stream.read(left, self._wait)):
                raise CutShortError
            left -= len(data)
            yield data

    def _chunks(self) -> Iterator[bytes]:
        stream, wait = self._stream, self._wait
        while line := _CHUNK_LINE.fullmatch(stream.read_line(_MAX_CHUNK_LINE, wait)):
            if not (size := int(line[1], 16)):
                if len(lines := _read_fields(stream, MAX_REQUEST_HEAD, wait)) > 1:
                    head = b"".join([b"HTTP/1.1 200 OK\r\n", *lines])
                    self.trailers = without(_parse_reply(head).headers.raw_items(), FRAMING)
                return
            yield from self._exactly(size)
            if stream.read_exactly(2, wait) != b"\r\n":
                break
        raise MalformedError("one of its chunks is not valid")


def head(first_line: bytes, headers: Iterable[tuple[bytes, bytes]]) -> bytes:
    return b"\r\n".join([first_line, *(b"%b: %b" % each for each in headers), b"", b""])


def framing(length: int) -> Headers:
    """The header that announces a body of this length."""
    if length == CHUNKED:
        return [(b"Transfer-Encoding", b"chunked")]
    return [] if length == UNTIL_CLOSE else [(b"Content-Length", b"%d" % length)]


def framed(data: bytes, length: int) -> bytes:
    """A part of a body of this length, as it is sent."""
    return b"%x\r\n%b\r\n" % (len(data), data) if data and length == CHUNKED else data


def ending(length: int, trailers: Headers) -> bytes:
    return head(b"0", trailers) if length == CHUNKED else b""
