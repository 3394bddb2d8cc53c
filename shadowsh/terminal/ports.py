"""Published ports and the jail's processes, as a person reads them."""

import os

from shadowsh.display.style import shortened
from shadowsh.protocol.shapes import ProcessInfo, Published
from shadowsh.text.quoting import printable

_LASTS = {
    "publish": "until the session stops",
    "config": "by the configuration",
    "run": "until its run ends",
}
_NARROWEST_COMMAND = 20


def on_host(port: Published) -> str:
    return f"{port['address']}:{port['host_port']}"


def describe(port: Published) -> str:
    line = f"port {port['port']} is published at {on_host(port)}, {_LASTS[port['source']]}"
    return line if port["listening"] else f"{line}; no command listens on it yet"


def _ports(process: ProcessInfo) -> str:
    def with_addresses(port: int) -> str:
        addresses = ", ".join(on_host(e) for e in process["published"] if e["port"] == port)
        return f"{port} (at {addresses})" if addresses else str(port)

    return ", ".join(map(with_addresses, process["ports"])) or "-"


def process_table(processes: list[ProcessInfo], width: int | None) -> list[str]:
    """One line for each process, under a heading. Commands are cut to fit a `width`."""
    rows = [("CELL", "PID", "HOST PID", "PORTS")]
    rows += ((p["cell"], str(p["pid"]), str(p["host_pid"]), _ports(p)) for p in processes)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    commands = (printable(os.fsencode(p["command"])).replace("\t", "\\t") for p in processes)
    lines = []
    for row, command in zip(rows, ("COMMAND", *commands), strict=True):
        start = "".join(f"{text:<{room}}  " for text, room in zip(row, widths, strict=True))
        room = max(width - len(start), _NARROWEST_COMMAND) if width else None
        lines.append(start + (shortened(command, room) if room else command))
    return lines
