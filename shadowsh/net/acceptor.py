"""Serving the connections to a listening socket, each in a thread."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress

from shadowsh.net import relay

MOST_CONNECTIONS = 512

_RETRY_SECONDS = 0.05


class Acceptor:
    """Owns a listener, and gives each of its connections to `serve`."""

    def __init__(self, listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        self._listener, self._serve = listener, serve
        self._connections: set[socket.socket] = set()
        self._is_closed = threading.Event()
        listener.setblocking(True)
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def close(self) -> None:
        """Stop listening. The open connections go on."""
        self._is_closed.set()
        relay.interrupt(self._listener)
        self._thread.join()
        self._listener.close()

    def end_connections(self) -> None:
        for connection in self._connections.copy():
            with suppress(OSError):  # it has just ended
                relay.reset_on_close(connection)
            relay.interrupt(connection)

    def _accept(self) -> None:
        while not self._is_closed.is_set():
            try:
                connection, _peer = self._listener.accept()
            except OSError:  # closed; or out of descriptors, until a connection ends
                self._is_closed.wait(_RETRY_SECONDS)
                continue
            if not self._start(connection):
                relay.reset_on_close(connection)
                connection.close()

    def _start(self, connection: socket.socket) -> bool:
        if len(self._connections) >= MOST_CONNECTIONS:
            return False
        self._connections.add(connection)
        try:
            threading.Thread(target=self._attend, args=(connection,), daemon=True).start()
        except RuntimeError:  # out of threads
            self._connections.discard(connection)
            return False
        return True

    def _attend(self, connection: socket.socket) -> None:
        try:
            with connection, suppress(OSError):  # either end may drop it at any time
                self._serve(connection)
        finally:
            self._connections.discard(connection)
