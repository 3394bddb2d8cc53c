"""Reading the host names in what a cell sends, since one address often serves many. All of it
is untrusted. Whatever starts as TLS or HTTP and then is unclear is refused."""

import re
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

from shadowsh.net.answers import Answers

MAX_HEAD = 1 << 16

_HANDSHAKE, _CLIENT_HELLO, _SERVER_NAME = 0x16, 1, 0
_USUAL_PORTS = {b"http": 80, b"ws": 80, b"https": 443, b"wss": 443, b"ftp": 21}
_LOOKS_LIKE_HTTP = re.compile(rb"\s*\S+\s+(\w+://|\S.*HTTP/)", re.IGNORECASE)
_STARTS_LIKE_HTTP = re.compile(rb"\s*([A-Za-z-]+\s|\Z)")
_REQUEST = re.compile(rb"([A-Za-z-]+) ([!-~\x80-\xff]+) HTTP/1\.[01]")
_START_OF_REQUEST = re.compile(rb"[\sA-Za-z-]")
_HEADER = re.compile(rb"([!#-'*+.0-9A-Z^-z|~-]+):([^\r\n\0]*)")
_ABSOLUTE = re.compile(rb"(\w+)://([^/?#]*)")
_AUTHORITY = re.compile(rb"(?:\[([0-9a-f:.]+)\]|([a-z0-9_.-]+?)\.?)(?::(\d*))?")
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})(;[^\r\n]*)?\r\n")
_ACCEPT_ENCODING = re.compile(rb"(?im)^(?:accept-encoding|te):.*\n")
_END_OF_HEAD = re.compile(rb"\n\r?\n")
_END_OF_LINE = re.compile(rb"\n")


class RefusedError(Exception):
    """What the cell sent must not be relayed.

    `name` is the host that it named, if any, and `port` the one that it asked a proxy for.
    """

    def __init__(self, name: str = "", port: int | None = None) -> None:
        self.name, self.port = name, port


class Onward(NamedTuple):
    """The host and port that a client asks a proxy to reach."""

    name: str
    port: int


def _split_authority(authority: bytes) -> tuple[str, int | None]:
    if len(authority) > 260 or not (match := _AUTHORITY.fullmatch(authority.lower())):
        raise RefusedError
    return (match[1] or match[2]).decode(), int(match[3]) if match[3] else None


def _onward(method: bytes, target: bytes) -> Onward | None:
    """Where a request's target leads, if it is more than a path."""
    if method != b"CONNECT" and (target.startswith(b"/") or target == b"*"):
        return None
    if method != b"CONNECT" and (absolute := _ABSOLUTE.match(target)):
        name, port = _split_authority(absolute[2])
        port = _USUAL_PORTS.get(absolute[1].lower()) if port is None else port
    else:
        name, port = _split_authority(target)
    if not port or port > 65535:
        raise RefusedError
    return Onward(name, port)


def _split_field(data: bytes, length_size: int) -> tuple[bytes, bytes]:
    """Split off a length-prefixed TLS field. Returns its content, and the rest."""
    end = length_size + int.from_bytes(data[:length_size])
    if end > len(data):
        raise RefusedError
    return data[length_size:end], data[end:]


def server_name(hello: bytes) -> bytes | None:
    """The host name (SNI) in the body of a TLS ClientHello, if it has one."""
    rest = hello[34:]  # the version and the random bytes
    for length_size in (1, 2, 1):  # the session, the ciphers, the compressions
        _, rest = _split_field(rest, length_size)
    extensions, names = _split_field(rest, 2)[0] if rest else b"", []
    while extensions:
        kind, (body, extensions) = int.from_bytes(extensions[:2]), _split_field(extensions[2:], 2)
        entries = _split_field(body, 2)[0] if kind == _SERVER_NAME else b""
        while entries:
            name, entries = _split_field(entries[1:], 2)
            names.append(name)
    if len(names) > 1:
        raise RefusedError
    return names[0] if names else None


class HostNameInspector:
    """Checks each host name in the TLS hello or the HTTP requests of one connection.

    `accepts` gets each name, or None for a TLS hello without one, and where a proxy is asked to
    take it. `answers` must be fed what comes back. `via_proxy` is the origin and the extra header
    lines, where each request is for a proxy.
    """

    def __init__(
        self,
        read: Callable[[], bytes],
        accepts: Callable[[str | None, Onward | None], bool],
        answers: Answers,
        via_proxy: tuple[bytes, bytes] | None = None,
    ) -> None:
        self._read, self._accepts, self._answers = read, accepts, answers
        self._via_proxy = via_proxy
        self._tunnel: Onward | None = None  # where the client's own CONNECT has led
        self._buffer = b""
        self._sent = 0  # how much of the buffer's first line has been sent on

    def checked(self) -> Iterator[bytes]:
        """Yield the bytes that may be sent on, or raise RefusedError.

        Once it ends, the rest of the connection needs no checking.
        """
        try:
            while True:
                self._fill(1)
                if self._buffer[0] == _HANDSHAKE and not self._via_proxy:
                    self._check_hello()
                    break
                is_http = self._via_proxy or (yield from self._is_http())
                if not is_http or not (yield from self._requests()):
                    break
            yield self._buffer[self._sent :]
        except EOFError:  # the cell closed its side; what is unchecked is dropped
            return

    def _fill(self, size: int) -> None:
        while len(self._buffer) < size:
            if not (more := self._read()):
                raise EOFError
            self._buffer += more

    def _check(self, name: str | None, onward: Onward | None) -> None:
        if not self._accepts(name, onward):
            raise RefusedError(name or "", onward.port if onward else None)

    def _check_hello(self) -> None:
        message, at = b"", 0
        while len(message) < 4 + int.from_bytes(message[1:4]):
            self._fill(at + 5)
            end = at + 5 + int.from_bytes(self._buffer[at + 3 : at + 5])
            if self._buffer[at] != _HANDSHAKE or end > MAX_HEAD:
                raise RefusedError
            self._fill(end)
            message, at = message + self._buffer[at + 5 : end], end
        if message[0] != _CLIENT_HELLO:
            raise RefusedError
        name = server_name(_split_field(message[1:], 3)[0])
        self._check(None if name is None else _split_authority(name)[0], self._tunnel)

    def _is_http(self) -> Generator[bytes, None, bool]:
        """Read the first line, and return whether it is HTTP.

        Another protocol may await an answer before it ends a line. So the first line goes out as it
        comes, which is harmless until it is ended.
        """
        while (end := self._buffer.lstrip().find(b"\n")) < 0:
            if len(self._buffer) > MAX_HEAD:
                return bool(_STARTS_LIKE_HTTP.match(self._buffer))
            yield self._buffer[self._sent :]
            self._sent = len(self._buffer)
            self._fill(self._sent + 1)
        return bool(_LOOKS_LIKE_HTTP.match(self._buffer.lstrip()[:end]))

    def _take_through(self, end: re.Pattern[bytes]) -> bytes:
        searched = 0
        while not (match := end.search(self._buffer, searched, MAX_HEAD)):
            if len(self._buffer) >= MAX_HEAD:
                raise RefusedError
            searched = max(0, len(self._buffer) - 2)
            self._fill(len(self._buffer) + 1)
        taken, self._buffer = self._buffer[: match.end()], self._buffer[match.end() :]
        return taken

    def _pass_through(self, size: int) -> Iterator[bytes]:
        while size:
            self._fill(1)
            part, self._buffer = self._buffer[:size], self._buffer[size:]
            size -= len(part)
            yield part

    def _requests(self) -> Generator[bytes, None, bool]:
        """Check requests until the server leaves HTTP. True if that is for a tunnel."""
        while True:
            self._fill(1)
            if not _START_OF_REQUEST.match(self._buffer):  # no head would ever end
                raise RefusedError
            head = self._take_through(_END_OF_HEAD)
            method, target, headers = self._parse(head)
            if onward := _onward(method, target):
                self._check(onward.name, onward)
            if b"host" in headers:
                self._check(_split_authority(headers[b"host"])[0], onward or self._tunnel)
            # HTTP/2 could name any host, so an upgrade to it goes on being refused.
            may_leave = method == b"CONNECT" or headers.get(b"upgrade", b"").lower() == b"websocket"
            self._answers.expect(method, is_awaited=may_leave)
            if self._via_proxy and target.startswith(b"/"):
                origin, extra = self._via_proxy
                if extra:  # a compressed answer could not be searched for the login
                    head = _ACCEPT_ENCODING.sub(b"", head)
                head = (
                    head.lstrip().replace(b" ", b" " + origin, 1).replace(b"\n", b"\n" + extra, 1)
                )
            yield head[self._sent :]
            self._sent = 0
            yield from self._body(headers)
            status = self._answers.status() if may_leave else 0
            if method == b"CONNECT" and status // 100 == 2:
                self._tunnel, self._via_proxy = onward, None
                return True
            if method != b"CONNECT" and status == 101:
                return False

    def _parse(self, head: bytes) -> tuple[bytes, bytes, dict[bytes, bytes]]:
        first, *lines = re.split(rb"\r?\n", head.strip(b"\r\n"))
        if not (request := _REQUEST.fullmatch(first)):
            raise RefusedError
        headers: dict[bytes, bytes] = {}
        for line in lines:
            if not (header := _HEADER.fullmatch(line)):
                raise RefusedError
            name, value = header[1].lower(), header[2].strip(b" \t")
            headers[name] = headers[name] + b"," + value if name in headers else value
        return request[1], request[2], headers

    def _body(self, headers: dict[bytes, bytes]) -> Iterator[bytes]:
        length, coding = headers.get(b"content-length"), headers.get(b"transfer-encoding")
        if coding is None and (length is None or (length.isdigit() and len(length) < 19)):
            yield from self._pass_through(int(length or 0))
            return
        if length is not None or coding is None or coding.lower() != b"chunked":
            raise RefusedError
        while True:
            line = self._take_through(_END_OF_LINE)
            if not (size := _CHUNK_SIZE.fullmatch(line)):
                raise RefusedError
            yield line
            if not int(size[1], 16):
                break
            yield from self._pass_through(int(size[1], 16))
            if self._take_through(_END_OF_LINE) != b"\r\n":
                raise RefusedError
            yield b"\r\n"
        while (line := self._take_through(_END_OF_LINE)) != b"\r\n":
            if not _HEADER.fullmatch(line.removesuffix(b"\r\n")):
                raise RefusedError
            yield line
        yield line
