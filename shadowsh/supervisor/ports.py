"""The ports of the jail that the host can reach."""

import errno
import re
import socket
import threading
from collections.abc import Callable, Iterable
from functools import partial
from ipaddress import IPv4Address
from typing import NamedTuple, Protocol

from shadowsh.errors import ShadowError, explain
from shadowsh.jail.cell import Cell
from shadowsh.net.acceptor import MOST_CONNECTIONS, Acceptor
from shadowsh.net.localhost import ports_of_the_host
from shadowsh.net.servers import carry_to_first

HOST_ADDRESS = "127.0.0.1"


def publish(cell: Cell, port: int, attempt: str = "") -> None:
    """Attempts all name the same port, so attempt number N gets it on the address 127.0.0.N."""
    last = attempt if re.fullmatch("[1-9][0-9]?", attempt) else "1"
    try:
        cell.gateway.publish(port, IPv4Address(f"127.0.0.{last}"))
    except OSError as error:
        message = explain(f"publish port {port}", error).message
        raise ShadowError(message, "stop what uses it on the host, or take another") from None


class CommandCells(Protocol):
    def __call__(self, *, with_widened: bool) -> list[Cell]:
        """The cells that run commands, in the order in which a server is looked for."""


class _LivePort(NamedTuple):
    port: int
    acceptor: Acceptor


class LivePorts:
    """Those of `shadow publish`. They belong to no cell: each connection looks for its server."""

    def __init__(self, cells: CommandCells) -> None:
        self._cells = cells
        self._lock = threading.Lock()
        self._open: dict[int, _LivePort] = {}  # by the host's port

    def listed(self) -> dict[int, int]:
        """Each port of the host, with the jail's port that it leads to."""
        return {host_port: each.port for host_port, each in self._open.copy().items()}

    def cells_behind(self, host_port: int) -> list[Cell]:
        """If ordinary commands may connect to the host's port, it leads to no widened run."""
        shared = self._cells(with_widened=False)
        is_allowed = any(host_port in ports_of_the_host(cell.outbound.rules()) for cell in shared)
        return shared if is_allowed else self._cells(with_widened=True)

    def add(self, host_port: int, port: int) -> None:
        try:
            listener = socket.create_server((HOST_ADDRESS, host_port), backlog=MOST_CONNECTIONS)
        except OSError as error:
            why = {
                errno.EADDRINUSE: f"port {host_port} of your machine is in use",
                errno.EACCES: f"port {host_port} of your machine is for root only",
            }.get(error.errno or 0)
            if why is None:
                raise
            hint = f"choose another port of your machine: shadow publish HOSTPORT:{port}"
            raise ShadowError(f"cannot publish port {port}: {why}", hint) from None
        with self._lock:
            acceptor = Acceptor(listener, partial(self._relay, host_port, port))
            self._open[host_port] = _LivePort(port, acceptor)

    def remove(self, host_port: int) -> None:
        """Stop publishing on a port of the host, and end its connections."""
        with self._lock:
            if removed := self._open.pop(host_port, None):
                removed.acceptor.close()
                removed.acceptor.end_connections()

    def close(self) -> None:
        for host_port in self.listed():
            self.remove(host_port)

    def _relay(self, host_port: int, port: int, client: socket.socket) -> None:
        cells = self.cells_behind(host_port)
        carry_to_first((cell.gateway.servers for cell in cells), port, client)


class ConfiguredPorts:
    """Those of the `publish` setting. Another session may have one, which must not stop commands.

    It may be called with the turn or without.
    """

    def __init__(self, live: LivePorts) -> None:
        self._live = live
        self._lock = threading.Lock()
        self._told: set[int] = set()
        self.failures: dict[int, str] = {}  # why each port failed its last try

    def open(
        self, cell: Cell, ports: Iterable[int], notify: Callable[[str], None] | None = None
    ) -> None:
        """Publish the ports. `notify` gets each failure once."""
        for port in ports:
            with self._lock:
                try:
                    if self._live.listed().get(port) != port:
                        publish(cell, port)
                except ShadowError as error:
                    failure = self.failures[port] = error.message
                else:
                    self.failures.pop(port, None)
                    continue
            if notify and port not in self._told:
                self._told.add(port)
                notify(failure)

    def close(self, cells: Iterable[Cell], ports: set[int]) -> None:
        with self._lock:
            for cell in cells:
                for port in ports:
                    cell.gateway.unpublish(port)
        self._told -= ports
