"""Reporting a connection that waits for an answer once, and in time for its command."""

import socket
import threading
from collections.abc import Callable
from weakref import WeakKeyDictionary

from shadowsh.protocol.blocks import Block


class Undecided:
    """A client that gives up may end its command before the connection's own thread notices."""

    def __init__(self, report: Callable[[Block, int], None]) -> None:
        self._report, self._lock = report, threading.Lock()
        # With the command's keeper, and the block unless that has been reported.
        self._waiting = WeakKeyDictionary[socket.socket, tuple[int, Block | None]]()

    def add(self, connection: socket.socket, keeper: int, block: Block) -> None:
        with self._lock:
            self._waiting[connection] = keeper, block

    def decide(self, connection: socket.socket, keeper: int, block: Block | None) -> None:
        """End the wait, and report the block if there is one and it has not been."""
        with self._lock:
            _, unreported = self._waiting.pop(connection, (keeper, block))
            if block and unreported:
                self._report(block, keeper)

    def give_up(self, keeper: int) -> None:
        """Report all that waits for one command."""
        with self._lock:
            for connection, (owner, block) in list(self._waiting.items()):
                if block and owner == keeper:
                    self._waiting[connection] = owner, None
                    self._report(block, keeper)
