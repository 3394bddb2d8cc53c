"""One end of a proxied connection, with or without TLS.

TLS runs over memory, so that one system call moves many records, and so that one thread can read
while another writes.
"""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress

from shadowsh.linux.waiting import wait_readable

Wait = Callable[[], object]  # returns when the stream may have more to read

BLOCK = 1 << 20  # with a quarter of this, a download takes a fifth longer
_RECORD = 1 << 14
_DONT_WAIT = int(socket.MSG_DONTWAIT)


class MalformedError(Exception):
    """The peer broke the protocol, or a limit. The text never quotes what the peer sent."""


class CutShortError(MalformedError):
    def __init__(self) -> None:
        super().__init__("it ends too soon")


class Stream:
    """Buffered reads and whole writes. A read calls `wait` whenever nothing has arrived."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self.bytes_read = self.bytes_written = 0
        self.tls: ssl.SSLObject | None = None
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._lock = threading.Lock()  # guards the TLS state
        self._data, self._at = b"", 0
        self._has_ended = False
        connection.setblocking(True)
        with suppress(OSError):  # it is not TCP, or has ended
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def wait(self, seconds: float | None = None) -> bool:
        return bool(wait_readable(self.socket.fileno(), seconds=seconds))

    @property
    def buffered(self) -> int:
        return len(self._data) - self._at

    def start_tls(self, context: ssl.SSLContext, host: str | None, wait: Wait) -> None:
        """Shake hands, as a client of `host` or else as a server."""
        self._incoming.write(self._data[self._at :])
        self._data, self._at = b"", 0
        self.tls = context.wrap_bio(self._incoming, self._outgoing, host is None, host)
        while True:
            try:
                self.tls.do_handshake()
                return
            except ssl.SSLWantReadError:
                pass
            finally:
                with suppress(OSError):  # the next read tells why the peer has gone
                    self._send(self._outgoing.read())
            if not (data := self._receive(wait)):
                raise ConnectionAbortedError("it closed the connection during the TLS handshake")
            self._incoming.write(data)

    def peek(self, wait: Wait) -> bytes:
        """Some of what comes next, without taking it. Empty at the end."""
        return self._data[self._at : self._at + _RECORD] if self._fill(wait) else b""

    def read(self, most: int, wait: Wait) -> bytes:
        """Up to `most` bytes. Empty at the end."""
        self._fill(wait)
        data = self._data[self._at : self._at + most]
        self._at += len(data)
        return data

    def read_exactly(self, size: int, wait: Wait) -> bytes:
        data = bytearray()
        while len(data) < size:
            if not (more := self.read(size - len(data), wait)):
                raise CutShortError
            data += more
        return bytes(data)

    def read_line(self, most: int, wait: Wait) -> bytes:
        """A line, with its ending."""
        line = bytearray()
        while not line.endswith(b"\n"):
            if not self._fill(wait):
                raise CutShortError
            end = self._data.find(b"\n", self._at) + 1 or len(self._data)
            if len(line) + end - self._at > most:
                raise MalformedError("its headers or one of its lines are too long")
            line += self._data[self._at : end]
            self._at = end
        return bytes(line)

    def is_quiet(self) -> bool:
        """Whether the peer has neither sent more nor closed its end."""
        return not (self.buffered or self._incoming.pending or self._has_ended or self.wait(0))

    def write(self, data: bytes) -> None:
        if self.tls:
            with self._lock:
                rest = memoryview(data)
                while rest:
                    rest = rest[self.tls.write(rest) :]
                data = self._outgoing.read()
        self._send(data)

    def finish(self) -> None:
        """Tell the peer that nothing more comes, and that nothing was cut off."""
        if self.tls:
            with self._lock:
                with suppress(ssl.SSLError):  # we do not wait for the peer's own notice
                    self.tls.unwrap()
                notice = self._outgoing.read()
            with suppress(OSError):  # it has gone
                self._send(notice)
        self.shut(socket.SHUT_WR)

    def shut(self, how: int = socket.SHUT_RDWR) -> None:
        with suppress(OSError):  # it has ended already
            self.socket.shutdown(how)

    def _send(self, data: bytes) -> None:
        if data:
            self.bytes_written += len(data)
            self.socket.sendall(data)

    def _receive(self, wait: Wait) -> bytes:
        while True:
            try:
                data = self.socket.recv(BLOCK, _DONT_WAIT)
            except BlockingIOError:
                wait()
            else:
                self.bytes_read += len(data)
                return data

    def _fill(self, wait: Wait) -> bool:
        """Have something in the buffer. False at the end."""
        while self._at == len(self._data):
            if self._has_ended:
                return False
            if self.tls and (data := self._decrypt(self.tls)):
                self._data, self._at = data, 0
            elif self._has_ended or not (data := self._receive(wait)):
                self._has_ended = True
            elif self.tls:
                with self._lock:
                    self._incoming.write(data)
            else:
                self._data, self._at = data, 0
        return True

    def _decrypt(self, tls: ssl.SSLObject) -> bytes:
        records = []
        with self._lock:
            try:
                while record := tls.read(_RECORD):
                    records.append(record)
                self._has_ended = True
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLZeroReturnError:
                self._has_ended = True
        return b"".join(records)
