"""Catching a cell's outward connections with nftables, where seccomp cannot announce them."""

import os
import socket
import struct
from typing import Any

from shadowsh.config.hosts import Address
from shadowsh.policy import addresses

_TABLE = "shadowsh"
_REGISTER, _PORT_REGISTER = 1, 2
_EQUAL, _UNEQUAL = 0, 1
_NETWORK_HEADER = 1
_META_PROTOCOL = 16
_DESTINATION_NAT = 1
_ORIGINAL_DESTINATION = 80
_DESTINATION_OFFSET = {socket.AF_INET: 16, socket.AF_INET6: 24}
# The starts of the addresses that mean the cell itself.
_OWN = {
    socket.AF_INET: (b"\x7f", addresses.CELL_ADDRESS.packed),
    socket.AF_INET6: (addresses.parse("::1").packed,),
}


def _value(data: bytes) -> dict[str, Any]:
    return {"attrs": [("NFTA_DATA_VALUE", data)]}


def redirect_to(listener: socket.socket) -> None:
    """Send each TCP connection of the listener's family there, unless it is for the cell itself.

    The calling thread must be in the cell's network namespace.
    """
    from pyroute2 import NetlinkError
    from pyroute2.nftables.expressions import genex
    from pyroute2.nftables.main import NFTables

    def compare(how: int, data: bytes) -> Any:
        return genex("cmp", {"sreg": _REGISTER, "op": how, "data": _value(data)})

    family, (host, port, *_) = int(listener.family), listener.getsockname()
    steps = [
        genex("meta", {"dreg": _REGISTER, "key": _META_PROTOCOL}),
        compare(_EQUAL, bytes([socket.IPPROTO_TCP])),
    ]
    for start in _OWN[listener.family]:
        place = {"base": _NETWORK_HEADER, "offset": _DESTINATION_OFFSET[listener.family]}
        steps.append(genex("payload", {"dreg": _REGISTER, **place, "len": len(start)}))
        steps.append(compare(_UNEQUAL, start))
    registers = {"reg_addr_min": _REGISTER, "reg_proto_min": _PORT_REGISTER}
    steps += [
        genex("immediate", {"dreg": _REGISTER, "data": _value(addresses.parse(host).packed)}),
        genex("immediate", {"dreg": _PORT_REGISTER, "data": _value(port.to_bytes(2))}),
        genex("nat", {"type": _DESTINATION_NAT, "family": family, **registers}),
    ]
    try:
        with NFTables(nfgen_family=family) as tables:
            tables.table("add", name=_TABLE)
            tables.chain("add", table=_TABLE, name="out", hook="output", type="nat", policy=1)
            tables.rule("add", table=_TABLE, chain="out", expressions=[steps])
    except NetlinkError as error:
        raise OSError(error.code, os.strerror(error.code)) from None


def original_destination(accepted: socket.socket) -> tuple[Address, int]:
    """The address and port that a redirected connection was made to, as the kernel recorded."""
    is_v4 = accepted.family == socket.AF_INET
    level = socket.IPPROTO_IP if is_v4 else socket.IPPROTO_IPV6
    raw = accepted.getsockopt(level, _ORIGINAL_DESTINATION, 16 if is_v4 else 28)
    return addresses.parse(raw[4:8] if is_v4 else raw[8:24]), struct.unpack_from("!H", raw, 2)[0]
