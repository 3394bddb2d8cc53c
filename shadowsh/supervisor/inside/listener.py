"""The socket that every cell has, on which the jail calls its own session."""

import os
import socket
import threading
import time
from collections.abc import Callable

from shadowsh.linux import frames
from shadowsh.net.relay import interrupt

MOST_CONNECTIONS = 8  # each has a thread; further callers wait in the backlog

_BACKLOG = 64
_PAUSE_SECONDS = 0.002  # between connections, so that a flood of them leaves the interpreter free


class InsideListener:
    """Its callers are not the supervisor's clients, so they never keep the session running."""

    def __init__(self) -> None:
        self._socket: socket.socket
        self._is_open = threading.Event()
        self._is_stopped = False
        self._places = threading.BoundedSemaphore(MOST_CONNECTIONS)

    def open_in(self, directory: str) -> None:
        """Make the directory that each cell will mount, and the socket in it."""
        os.mkdir(directory, 0o700)
        self._socket = frames.listen_in(directory, _BACKLOG)
        self._is_open.set()

    def accept(self, serve: Callable[[socket.socket], None]) -> None:
        """Wait for `open_in`. Then give each caller to `serve`, on its own thread, until `stop`."""
        self._is_open.wait()
        while self._places.acquire() and not self._is_stopped:
            try:
                client, _ = self._socket.accept()
                threading.Thread(target=self._attend, args=(serve, client), daemon=True).start()
            except (OSError, RuntimeError):  # out of descriptors or of threads
                self._places.release()
            time.sleep(_PAUSE_SECONDS)

    def _attend(self, serve: Callable[[socket.socket], None], client: socket.socket) -> None:
        try:
            with client:
                serve(client)
        finally:
            self._places.release()

    def stop(self) -> None:
        """Refuse new callers.

        The socket is not closed. That would close the descriptors that waiting callers have sent,
        and closing a TCP socket takes as long as its maker likes.
        """
        self._is_stopped = True
        if self._is_open.is_set():
            interrupt(self._socket)
