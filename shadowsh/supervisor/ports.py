"""The ports of the jail that the host can reach."""

import threading
from collections.abc import Callable, Iterable

from shadowsh.errors import ShadowError, explain
from shadowsh.jail.cell import Cell


def publish(cell: Cell, port: int) -> None:
    try:
        cell.gateway.publish(port)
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
