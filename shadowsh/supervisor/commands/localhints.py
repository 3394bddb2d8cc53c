"""Why a command was refused by a port on which another cell of the session has a server."""

from collections.abc import Iterator, Mapping

from shadowsh.jail.cell import Cell
from shadowsh.net.interface import own_listening_ports
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.shapes import CellKind

_START_AGAIN = "start that server again, as an ordinary command"
_APART = {
    "run": "its server is in a run with extra permissions",
    "agent": "its server is the agent's own",
    "retired": "its server started before a root was added",
}


def _explain(cell: Cell, port: int, other: Cell, kind: CellKind) -> Block | None:
    target, shared = f"localhost:{port}", cell.gateway.shared
    if not shared or other.gateway.servers not in shared.others():
        return Block("network", target, _APART[kind], _START_AGAIN) if kind in _APART else None
    if port in shared.hosts_ports():
        why = "the settings name it as a port of your machine, so no command's server answers"
        return Block("network", target, why, "serve on another port")
    if shared.has_failed:
        why = "its server is in another cell, and nftables cannot redirect here"
        return Block("network", target, why, "start the server in the same run")
    return None  # the server has started since


def _since(tried: dict[int, float], start: float) -> set[int]:
    return {port for port, when in tried.copy().items() if when >= start}


def other_cells_servers(
    cell: Cell, cells: Mapping[Cell, CellKind], since: float
) -> Iterator[Block]:
    """A block for each port that the cell tried in vain, and that another cell serves."""
    tried = _since(cell.gateway.tried_ports, since)
    if (shared := cell.gateway.shared) and (named := _since(shared.tried_hosts_ports, since)):
        tried |= named - own_listening_ports()
    unanswered = tried and tried - cell.listening_ports()
    for other, kind in cells.items():
        for port in sorted(unanswered and unanswered & other.gateway.servers.ports()):
            unanswered.remove(port)
            if block := _explain(cell, port, other, kind):
                yield block
