"""The ports of the jail that the host can reach."""

import re
import threading
from collections.abc import Callable, Iterable
from ipaddress import IPv4Address

from shadowsh.errors import ShadowError, explain
from shadowsh.jail.cell import Cell


def publish(cell: Cell, port: int, attempt: str = "") -> None:
    """Attempts all name the same port, so attempt number N gets it on the address 127.0.0.N."""
    last = attempt if re.fullmatch("[1-9][0-9]?", attempt) else "1"
    try:
        cell.gateway.publish(port, IPv4Address(f"127.0.0.{last}"))
    except OSError as error:
        message = explain(f"publish port {port}", error).message
        raise ShadowError(message, "stop what uses it on the host, or take another") from None


class ConfiguredPorts:
    """Those of the `publish` setting. Another session may have one, which must not stop commands.

    It may be called with the turn or without.
    """

    def __init__(self) -> None:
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
