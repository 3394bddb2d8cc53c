"""TLS to an https:// proxy, behind a plain socket.

The relay reads and writes in two threads, and may hand a socket to another process. A TLS socket
allows neither.
"""

import os
import socket
import ssl
import threading
from contextlib import suppress
from functools import lru_cache

from shadowsh.linux.waiting import HUNG_UP, READABLE, WRITABLE, wait_for

_CHUNK = 1 << 16
_NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


@lru_cache(maxsize=8)
def _context(trusted: tuple[str, ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for path in trusted:
        with suppress(OSError):  # then a certificate that needs it is refused
            if os.path.isdir(path):
                context.load_verify_locations(capath=path)
            elif os.path.isfile(path):
                context.load_verify_locations(path)
    return context


def secured(connection: socket.socket, name: str, trusted: tuple[str, ...]) -> socket.socket:
    """Take over a connection, verify that its peer is `name`, and return the plain end."""
    seconds = connection.gettimeout()
    far = _context(trusted).wrap_socket(connection, server_hostname=name)
    plain, near = socket.socketpair()
    plain.settimeout(seconds)
    threading.Thread(target=_bridge, args=(near, far), daemon=True).start()
    return plain


class _Direction:
    """Copies from one non-blocking socket to another."""

    def __init__(self, source: socket.socket, sink: socket.socket) -> None:
        self.source, self.sink = source, sink
        self.has_ended = False
        self._held = b""

    def advance(self) -> bool:
        """Copy one piece. False if that has to wait."""
        if self.has_ended:
            return False
        try:
            self._held = self._held or self.source.recv(_CHUNK)
            if self._held:
                self._held = self._held[self.sink.send(self._held) :]
            else:
                self.has_ended = True
                # SSLSocket's own shutdown would stop decrypting the other direction.
                socket.socket.shutdown(self.sink, socket.SHUT_WR)
        except _NOT_READY:
            return False
        return True

    def awaited(self) -> tuple[socket.socket, int]:
        """The socket and the event that it waits for."""
        if self.has_ended:
            return self.source, HUNG_UP
        return (self.sink, WRITABLE) if self._held else (self.source, READABLE)


def _bridge(near: socket.socket, far: socket.socket) -> None:
    outward, inward = _Direction(near, far), _Direction(far, near)
    with near, far, suppress(OSError):  # either end may drop it at any time
        near.setblocking(False)
        far.setblocking(False)
        while not inward.has_ended:
            if outward.advance() | inward.advance():
                continue
            events: dict[int, int] = {}
            for end, event in (outward.awaited(), inward.awaited()):
                events[end.fileno()] = events.get(end.fileno(), 0) | event
            if wait_for(events).get(near.fileno(), 0) & HUNG_UP and outward.has_ended:
                return
