"""Choosing the way to an allowed host: directly, or through a company's proxy.

A program outside the jail uses HTTP_PROXY and HTTPS_PROXY only for the web, and ssh or a database
client ignores them. The relay tells which it has from the first bytes that the cell sends.
"""

import re
import socket
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import NamedTuple

from shadowsh.config.hosts import Address
from shadowsh.linux.waiting import wait_readable
from shadowsh.net import dialling, tunnels
from shadowsh.net.proxy import Proxies, Proxy, ProxyError

_HTTP, _TLS, _OTHER = "http", "https", "all"  # as the variables call them
_WEB_PORTS = {80: _HTTP, 443: _TLS}
_FIRST_BYTES_SECONDS = 0.2
_DIRECT_SECONDS = 5  # where a firewall drops the attempt, a tunnel may still work
_METHODS = (b"GET /", b"HEAD /", b"POST /", b"PUT /", b"PATCH /", b"DELETE /", b"OPTIONS /")
_REQUEST = re.compile(rb"\s*[A-Za-z-]+ (\S+ HTTP/|/\S*\Z)")


class Route(NamedTuple):
    """An open way to a host. `forwarder` is a proxy that gave no tunnel, but takes requests."""

    outer: socket.socket
    forwarder: Proxy | None = None


class Destination(NamedTuple):
    """An allowed host. `addresses` have passed the rules, and are none if it did not resolve.

    A direct connection goes to those very addresses, so that a name cannot be rebound in between.
    """

    host: str | Address
    port: int
    addresses: list[Address]


def direct(to: Destination, seconds: float = dialling.CONNECT_SECONDS) -> Route | None:
    """Connect without a proxy. None if that fails."""
    with suppress(OSError):  # the cell sees a reset
        return Route(dialling.connect(to.addresses, to.port, seconds))
    return None


def for_tls(proxies: Proxies, to: Destination) -> Route | None:
    """A way for a TLS connection of our own. Raises ProxyError."""
    return _tunnel(proxies.choose(_TLS), to) if proxies.apply_to(to.host, to.port) else direct(to)


def for_cell(
    proxies: Proxies, to: Destination, inner: socket.socket, warn: Callable[[ProxyError], None]
) -> Route | None:
    """A way for whatever the cell speaks on `inner`. Raises ProxyError.

    `warn` gets a refusal that the client will also hear from the proxy itself.
    """
    if not proxies.apply_to(to.host, to.port):
        return direct(to)
    protocol = _first_protocol(inner, to.port)
    if protocol in (None, _OTHER) and not proxies.cover_every_protocol:
        if route := _direct_unless_web(to, inner):
            return route
        protocol = _spoken(inner, 0)
    proxy = proxies.choose(protocol or _OTHER)
    try:
        return _tunnel(proxy, to)
    except ProxyError as refusal:
        if not refusal.status or (_spoken(inner, 0) or protocol) != _HTTP:
            raise
        if refusal.status == tunnels.LOGIN_NEEDED:
            warn(refusal)
    # Most proxies give tunnels only to port 443.
    return Route(tunnels.connect_to(proxy), proxy)


def is_plain_http(inner: socket.socket, port: int) -> bool:
    """Whether the cell speaks HTTP without TLS."""
    return _first_protocol(inner, port) == _HTTP


def _first_protocol(inner: socket.socket, port: int) -> str | None:
    """What the cell speaks, going by the port if it is slow to begin."""
    return _spoken(inner, _FIRST_BYTES_SECONDS) or _WEB_PORTS.get(port)


def _spoken(inner: socket.socket, seconds: float) -> str | None:
    """The protocol that the cell has begun to speak. None if it stays silent that long."""
    if not wait_readable(inner.fileno(), seconds=seconds):
        return None
    start = inner.recv(4096, socket.MSG_PEEK)
    if start.startswith(b"\x16"):
        return _TLS
    is_cut_short = start and any(method.startswith(start) for method in _METHODS)
    return _HTTP if is_cut_short or _REQUEST.match(start) else _OTHER


def _direct_unless_web(to: Destination, inner: socket.socket) -> Route | None:
    """Connect directly, and keep that unless the cell turns out to be a slow web client.

    A silent client may be waiting for the server's greeting, as in SMTP or MySQL.
    """
    if (route := direct(to, _DIRECT_SECONDS)) is None:
        return None
    with ExitStack() as stack:
        stack.enter_context(route.outer)
        wait_readable(inner.fileno(), route.outer.fileno())
        if _spoken(inner, 0) in (_HTTP, _TLS):
            return None
        stack.pop_all()
    return route


def _tunnel(proxy: Proxy, to: Destination) -> Route:
    if proxy.scheme != "socks5":
        return Route(tunnels.open_tunnel(proxy, to.host, to.port))
    if not to.addresses:
        remedy = f"use socks5h:// in {proxy.variable}, so that the proxy looks names up"
        raise ProxyError("the name does not resolve on this machine", remedy)
    ipv4_first = min(to.addresses, key=lambda address: address.version)  # a proxy may lack IPv6
    return Route(tunnels.open_tunnel(proxy, ipv4_first, to.port))
