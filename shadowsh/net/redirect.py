"""Catching a cell's connections with nftables.

It catches those to another cell's servers, and outward ones where seccomp cannot announce them.
"""

import os
import socket
import struct
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from shadowsh.config.hosts import Address
from shadowsh.policy import addresses

_TABLE, _CHAIN, _PORTS = "shadowsh", "out", "ports"
_BOTH_FAMILIES = 1
_PORTS_IN_A_MESSAGE = 1000
_REGISTER, _PORT_REGISTER = 1, 2
_EQUAL, _UNEQUAL = 0, 1
_NETWORK_HEADER, _TRANSPORT_HEADER = 1, 2
_META_MARK, _META_FAMILY, _META_PROTOCOL = 3, 15, 16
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


def _step(name: str, **arguments: Any) -> Any:
    from pyroute2.nftables.expressions import genex

    return genex(name, arguments)


def _compare(how: int, data: bytes) -> Any:
    return _step("cmp", sreg=_REGISTER, op=how, data=_value(data))


def _meta_is(key: int, data: bytes) -> list[Any]:
    return [_step("meta", dreg=_REGISTER, key=key), _compare(_EQUAL, data)]


def _destination(family: socket.AddressFamily, how: int, start: bytes) -> list[Any]:
    place = {"base": _NETWORK_HEADER, "offset": _DESTINATION_OFFSET[family]}
    return [_step("payload", dreg=_REGISTER, len=len(start), **place), _compare(how, start)]


def _send_to(listener: socket.socket) -> list[Any]:
    host, port, *_ = listener.getsockname()
    registers = {"reg_addr_min": _REGISTER, "reg_proto_min": _PORT_REGISTER}
    return [
        _step("immediate", dreg=_REGISTER, data=_value(addresses.parse(host).packed)),
        _step("immediate", dreg=_PORT_REGISTER, data=_value(port.to_bytes(2))),
        _step("nat", type=_DESTINATION_NAT, family=int(listener.family), **registers),
    ]


@contextmanager
def _tables(family: int) -> Iterator[Any]:
    """nftables in the network namespace of the calling thread. A failure raises OSError."""
    from pyroute2 import NetlinkError
    from pyroute2.nftables.main import NFTables

    try:
        with NFTables(nfgen_family=family) as tables:
            yield tables
    except NetlinkError as error:
        raise OSError(error.code, os.strerror(error.code)) from None


def _add_chain(tables: Any) -> None:
    tables.table("add", name=_TABLE)
    tables.chain("add", table=_TABLE, name=_CHAIN, hook="output", type="nat", policy=1)


def redirect_to(listener: socket.socket) -> None:
    """Send each TCP connection of the listener's family there, unless it is for the cell itself.

    The calling thread must be in the cell's network namespace.
    """
    steps = _meta_is(_META_PROTOCOL, bytes([socket.IPPROTO_TCP]))
    for start in _OWN[listener.family]:
        steps += _destination(listener.family, _UNEQUAL, start)
    with _tables(int(listener.family)) as tables:
        _add_chain(tables)
        tables.rule("add", table=_TABLE, chain=_CHAIN, expressions=[steps + _send_to(listener)])


def _local_ports(**attributes: str) -> Any:
    from pyroute2.nftables.main import NFTSet

    return NFTSet(_TABLE, _PORTS, **attributes)


def redirect_local_ports_to(listeners: Iterable[socket.socket]) -> None:
    """Send each listener the connections to its address, on the ports of `change_local_ports`.

    The calling thread must be in the cell's network namespace.
    """
    with _tables(_BOTH_FAMILIES) as tables:
        _add_chain(tables)
        # pyroute2 0.9.8 trips over the reply, once the set is made. It has no type for a port
        # either, but the kernel uses only a type's size.
        with suppress(TypeError):
            tables.sets("add", set=_local_ports(key_type="ether_type"))
        for listener in listeners:
            address = addresses.parse(listener.getsockname()[0])
            steps = [
                *_meta_is(_META_FAMILY, bytes([listener.family])),
                *_meta_is(_META_PROTOCOL, bytes([socket.IPPROTO_TCP])),
                *_meta_is(_META_MARK, bytes(4)),
                *_destination(listener.family, _EQUAL, address.packed),
                _step("payload", dreg=_REGISTER, base=_TRANSPORT_HEADER, offset=2, len=2),
                _step("lookup", sreg=_REGISTER, set=_PORTS),
                *_send_to(listener),
            ]
            tables.rule("add", table=_TABLE, chain=_CHAIN, expressions=[steps])


def change_local_ports(added: set[int], removed: set[int]) -> None:
    """Change which ports are redirected. Connections that are open stay as they are."""
    with _tables(_BOTH_FAMILIES) as tables:
        # Removing an absent port is an error, and an earlier change may have failed half-way.
        for command, ports in (("add", added | removed), ("del", removed)):
            keys = [port.to_bytes(2) for port in ports]
            for at in range(0, len(keys), _PORTS_IN_A_MESSAGE):
                elements = keys[at : at + _PORTS_IN_A_MESSAGE]
                tables.set_elems(command, set=_local_ports(), elements=elements)


def exempt(connection: socket.socket) -> None:
    """Keep a connection of ours from being redirected. The jail lacks the capability for this."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 1)


def original_destination(accepted: socket.socket) -> tuple[Address, int]:
    """The address and port that a redirected connection was made to, as the kernel recorded."""
    is_v4 = accepted.family == socket.AF_INET
    level = socket.IPPROTO_IP if is_v4 else socket.IPPROTO_IPV6
    raw = accepted.getsockopt(level, _ORIGINAL_DESTINATION, 16 if is_v4 else 28)
    return addresses.parse(raw[4:8] if is_v4 else raw[8:24]), struct.unpack_from("!H", raw, 2)[0]
