"""The one interface of a cell."""

import fcntl
import ipaddress
import os
import socket
import struct
from collections.abc import Iterable
from contextlib import suppress

from shadowsh.config.hosts import Network
from shadowsh.linux.listeners import listeners
from shadowsh.policy.addresses import CELL_ADDRESS, STAND_INS

EVERY_ADDRESS = (ipaddress.ip_network("0.0.0.0/0"), ipaddress.ip_network("::/0"))

_LOOPBACK = 1
_LOCAL_TABLE = 255
_SET_FLAGS, _SET_ADDRESS, _SET_MASK = 0x8914, 0x8916, 0x891C
_UP = 1


def bring_up_loopback() -> None:
    """Bring up the cell's loopback, and make the stand-in addresses local.

    It uses ioctl, since importing a netlink library would double the time that a cell takes to
    start.
    """
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
        # On a loopback an address makes its whole prefix local.
        for request, value in ((_SET_ADDRESS, CELL_ADDRESS), (_SET_MASK, STAND_INS.netmask)):
            argument = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, value.packed)
            fcntl.ioctl(control, request, argument)


def make_local(networks: Iterable[Network] = EVERY_ADDRESS) -> None:
    """Route addresses to the loopback, so that the gateway can listen on any of them.

    That is needed once a command connects to an allowed address by number.
    """
    from pyroute2 import IPRoute, NetlinkError

    try:
        with IPRoute() as netlink:
            local = {"type": "local", "oif": _LOOPBACK, "table": _LOCAL_TABLE}
            for network in networks:
                if network.version == 4:
                    netlink.route("replace", dst=str(network), scope="host", **local)
                elif has_ipv6():
                    netlink.route("replace", dst=str(network), family=socket.AF_INET6, **local)
    except NetlinkError as error:
        raise OSError(error.code, os.strerror(error.code)) from None


def has_ipv6() -> bool:
    return os.path.exists("/proc/net/if_inet6")


def has_ipv6_loopback() -> bool:
    """Whether the network namespace of the calling thread has the address ::1."""
    with suppress(OSError), socket.socket(socket.AF_INET6) as probe:  # IPv6 is absent, or off
        probe.bind(("::1", 0))
        return True
    return False


def own_listening_ports() -> set[int]:
    """The listening ports in the network namespace of the calling thread."""
    return {listener.port for listener in listeners()}
