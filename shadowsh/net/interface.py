"""The one interface of a cell."""

import os
import socket

from shadowsh.net.addresses import CELL_ADDRESS

_LOOPBACK = 1
_LOCAL_TABLE = 255


def bring_up_loopback(*, catch_all: bool) -> None:
    """With `catch_all` every address is local, so that the gateway can listen on any of them."""
    from pyroute2 import IPRoute, NetlinkError

    try:
        with IPRoute() as netlink:
            netlink.link("set", index=_LOOPBACK, state="up")
            if not catch_all:
                return
            # getaddrinfo asks for no IPv4 answer unless there is an address besides 127.0.0.1.
            netlink.addr("add", index=_LOOPBACK, address=str(CELL_ADDRESS), prefixlen=32)
            local = {"type": "local", "oif": _LOOPBACK, "table": _LOCAL_TABLE}
            netlink.route("add", dst="0.0.0.0/0", scope="host", **local)
            if os.path.exists("/proc/net/if_inet6"):
                netlink.route("add", dst="::/0", family=socket.AF_INET6, **local)
    except NetlinkError as error:
        raise OSError(error.code, os.strerror(error.code)) from None
