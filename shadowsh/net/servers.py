"""The servers that a cell's own processes run, and connecting to them from outside the cell."""

import socket
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from contextlib import AbstractContextManager, suppress

from shadowsh.linux.listeners import Listener, listeners
from shadowsh.net import dialling, redirect, relay
from shadowsh.policy import addresses

LOOPBACKS = {socket.AF_INET: "127.0.0.1", socket.AF_INET6: "::1"}

# The packed addresses of a listener that a connection to each loopback address may find. A socket
# on "::" usually takes IPv4 too.
_SERVING = {
    socket.AF_INET: {b"\x7f\0\0\1", bytes(4), bytes(10) + b"\xff\xff\x7f\0\0\1", bytes(16)},
    socket.AF_INET6: {addresses.parse("::1").packed, bytes(16)},
}


def is_on_loopback(listener: Listener) -> bool:
    return any(listener.address in serving for serving in _SERVING.values())


class Servers:
    """`in_cell` runs work in the cell's network namespace.

    `relays` gives the inodes of the gateway's own listeners there, and holds them still meanwhile.
    They lead out of the cell, so they never count as its servers.
    """

    def __init__(
        self, in_cell: Executor, relays: Callable[[], AbstractContextManager[set[int]]]
    ) -> None:
        self.in_cell, self._relays = in_cell, relays
        self.catchers: set[int] = set()  # the inodes of our other listeners in the cell

    def listening(self) -> list[Listener]:
        with suppress(RuntimeError), self._relays() as relays:  # the cell has ended
            found = self.in_cell.submit(listeners).result()
            ours = relays | self.catchers
            return [each for each in found if each.inode not in ours]
        return []

    def ports(self) -> set[int]:
        """Those that are served on 127.0.0.1 or ::1."""
        return {each.port for each in self.listening() if is_on_loopback(each)}

    def connect(self, port: int, first: int = socket.AF_INET) -> socket.socket | None:
        """Connect to the server on a port, by the `first` address family if it has that."""
        bound = {each.address for each in self.listening() if each.port == port}
        for family in sorted(LOOPBACKS, key=lambda family: family != first):
            if bound & _SERVING[family]:
                with (
                    suppress(OSError, RuntimeError),  # the server has gone, or the cell has
                    self.in_cell.submit(socket.socket, family).result() as inner,
                ):
                    redirect.exempt(inner)
                    inner.settimeout(dialling.CONNECT_SECONDS)
                    inner.connect((LOOPBACKS[family], port))
                    # A relay may have taken the port between the look and the connection.
                    return None if self._is_relayed(port) else inner.dup()
        return None

    def _is_relayed(self, port: int) -> bool:
        with self._relays() as relays:
            found = self.in_cell.submit(listeners).result() if relays else []
        return any(e.port == port and e.inode in relays and is_on_loopback(e) for e in found)


def carry_to_first(cells: Iterable[Servers], port: int, client: socket.socket) -> None:
    """Relay a client to the first of the cells that serves a port, or reset it if none does."""
    for servers in cells:
        if server := servers.connect(port, client.family):
            with server:
                relay.carry(client, server)
            return
    relay.reset_on_close(client)
