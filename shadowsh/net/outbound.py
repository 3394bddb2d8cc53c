"""Deciding on each name that a cell looks up, and each connection that it makes."""

import queue
import re
import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from shadowsh.config.hosts import LOCALHOST, Address, preset_with, spelled
from shadowsh.net import dns, relay
from shadowsh.net.peek import HostNameInspector, RefusedError
from shadowsh.net.proxy import Proxy, proxy_for
from shadowsh.policy import addresses
from shadowsh.policy.network import Rules
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.trafficlog import ConnectionRecord

Report = Callable[[Block], None]

_REMEMBERED_SECONDS = 5
_MOST_REMEMBERED = 1024
_SWITCHED = re.compile(rb"HTTP/1\.[01] 101")


def _is_local(host: str | Address) -> bool:
    return not isinstance(host, str) and host.is_loopback


def blocked(rules: Rules, host: str | Address, port: int | None = None) -> Block:
    """Describe a refused host, with the setting that would allow it."""
    if _is_local(host):
        host = LOCALHOST
    target = spelled(host, port)
    if rules.denies(host, port):
        return Block("network", target, "a denied host", "take it out of deny_host")
    preset = preset_with(host) if isinstance(host, str) else None
    allow = f"--allow-host {target}" + (f" (or --allow-host {preset})" if preset else "")
    return Block("network", target, "not an allowed host", allow, target)


def _private_address_block(name: str, address: Address, port: int | None) -> Block:
    """Describe the refusal of an allowed name that resolves to a private address."""
    why = f"it resolves to the private address {address}"
    if address.is_loopback and port is None:
        return Block("network", name, why, "--allow-host localhost:PORT")
    host = spelled(LOCALHOST, port) if address.is_loopback else str(address)
    return Block("network", name, why, f"--allow-host {host}", host)


class AllowedConnection(NamedTuple):
    """A connection from the cell that the rules allow, as an interceptor is offered it.

    `dial` connects to the host under the rules, through any proxy's tunnel, and may be called
    again. It returns a blocking socket for the caller to close, or None, having reported any block.
    """

    inner: socket.socket
    host: str | Address
    port: int
    dial: Callable[[], socket.socket | None]
    report: Report
    record: ConnectionRecord


# It returns False at once to decline, or carries the connection to its end and returns True.
# If the rules change, `inner` and the socket last dialled are shut down, in whichever process.
Interceptor = Callable[[AllowedConnection], bool]


class _OpenConnection:
    """A connection that a change of the rules may have to cut."""

    def __init__(self, inner: socket.socket, host: str | Address, port: int) -> None:
        self.inner, self.host, self.port = inner, host, port
        self.outer: socket.socket | None = None
        self.is_intercepted = False
        self.broken = threading.Event()

    def replace_outer(self, outer: socket.socket | None) -> None:
        """Own `outer`, and close the one before it."""
        earlier, self.outer = self.outer, outer
        if earlier:
            earlier.close()

    def is_allowed(self, rules: Rules) -> bool:
        with suppress(OSError):  # the outer side has just ended
            if (outer := self.outer) and rules.denies(
                addresses.parse(outer.getpeername()[0]), self.port
            ):
                return False
        return rules.allows(self.host, self.port)

    def cut(self) -> None:
        self.broken.set()
        # An interceptor may still hold data for the cell, and does not look at `broken`.
        inward = socket.SHUT_RDWR if self.is_intercepted else socket.SHUT_RD
        for end, how in ((self.inner, inward), (self.outer, socket.SHUT_RDWR)):
            if end:
                with suppress(OSError):  # it has just ended
                    relay.reset_on_close(end)
                    end.shutdown(how)


class Outbound:
    """Applies the network rules to a cell's lookups and connections.

    `environment` has the proxy variables. `interceptor` may be set or changed at any time.
    """

    def __init__(
        self,
        rules: Callable[[], Rules],
        environment: Mapping[str, str],
        interceptor: Interceptor | None = None,
    ) -> None:
        self.rules, self.interceptor = rules, interceptor
        self._environment = environment
        self._open: set[_OpenConnection] = set()
        self._resolved: dict[str, tuple[float, list[Address]]] = {}

    def _resolve(self, name: str) -> list[Address]:
        when, found = self._resolved.get(name, (0.0, []))
        if not found or time.monotonic() - when > _REMEMBERED_SECONDS:
            answers = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
            found = [addresses.parse(str(answer[4][0])) for answer in answers]
            if len(self._resolved) > _MOST_REMEMBERED:
                self._resolved.clear()
            self._resolved[name] = time.monotonic(), found
        return found

    def _usable(self, name: str, port: int | None, report: Report) -> list[Address]:
        """The addresses of a name that the rules allow. It reports a block if there are none."""
        rules, found = self.rules(), self._resolve(name)
        usable = [address for address in found if rules.allows_resolved(name, address, port)]
        if not usable:
            is_denied = rules.denies(found[0], port)
            report(
                blocked(rules, found[0])
                if is_denied
                else _private_address_block(name, found[0], port)
            )
        return usable

    def look_up(self, name: str, report: Report) -> int:
        """The DNS result code for a name. One that is not allowed is never looked up outside."""
        if not self.rules().allows(name, None):
            report(blocked(self.rules(), name))
            return dns.NO_SUCH_NAME
        try:
            return dns.NO_ERROR if self._usable(name, None, report) else dns.NO_SUCH_NAME
        except socket.gaierror as error:
            if proxy_for(self._environment, name, 443):  # the proxy may be able to resolve it
                return dns.NO_ERROR
            return dns.SERVER_FAILURE if error.errno == socket.EAI_AGAIN else dns.NO_SUCH_NAME

    def permits(self, host: str | Address, port: int) -> bool:
        """Whether the rules would let a connection through. It reports no block."""
        if not self.rules().allows(host, port):
            return False
        try:
            return not isinstance(host, str) or bool(self._usable(host, port, lambda _: None))
        except socket.gaierror:  # not the rules' doing, and a proxy may be able to resolve it
            return True

    def carry(self, inner: socket.socket, host: str | Address, port: int, report: Report) -> None:
        """Relay a connection from the cell until it ends, or reset it if it is refused or fails."""
        if not self.rules().allows(host, port):
            report(blocked(self.rules(), host, port))
            relay.reset_on_close(inner)
            return
        record = ConnectionRecord(str(LOCALHOST if _is_local(host) else host), port)
        connection = _OpenConnection(inner, host, port)
        self._open.add(connection)
        try:
            if interceptor := self.interceptor:
                connection.is_intercepted = True
                dial = partial(self._dial, connection, report)
                if interceptor(AllowedConnection(inner, host, port, dial, report, record)):
                    return
                connection.is_intercepted = False
            self._relay(connection, report)
        finally:
            self._open.discard(connection)
            connection.replace_outer(None)

    def _dial(self, connection: _OpenConnection, report: Report) -> socket.socket | None:
        """Connect on behalf of an interceptor."""
        host, port = connection.host, connection.port
        if not self.rules().allows(host, port):
            report(blocked(self.rules(), host, port))
            return None
        outer, proxy = self._connect(host, port, report)
        connection.replace_outer(outer)
        if outer is None or proxy or connection.broken.is_set():
            return None
        outer.settimeout(None)
        return outer.dup()

    def _relay(self, connection: _OpenConnection, report: Report) -> None:
        inner, host, port = connection.inner, connection.host, connection.port
        outer, proxy = self._connect(host, port, report)
        connection.replace_outer(outer)
        if outer is None or connection.broken.is_set():
            relay.reset_on_close(inner)
            return
        # A port of the host's own is one service, which the person has named.
        if _is_local(host) or not (proxy or self.rules().checks_names):
            relay.carry(inner, outer, broken=connection.broken)
            return
        answer: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        inspector = HostNameInspector(
            lambda: inner.recv(relay.CHUNK),
            lambda name: self._accepts(host, port, name),
            lambda: bool(_SWITCHED.match(answer.get())),
            (f"http://{spelled(host, port)}".encode(), proxy.login) if proxy else None,
        )
        checked = self._reporting(inspector, host, report)
        relay.carry(inner, outer, checked, answer.put, connection.broken)

    def cut_disallowed(self) -> None:
        """End the open connections that the rules no longer allow."""
        rules = self.rules()
        for connection in self._open.copy():
            if not connection.is_allowed(rules):
                connection.cut()

    def _connect(
        self, host: str | Address, port: int, report: Report
    ) -> tuple[socket.socket | None, Proxy | None]:
        """Connect to a host, directly or through a proxy.

        A direct connection goes to the very address that was checked, so that a name cannot be
        rebound in between. The proxy is returned if it gives no tunnel, and so must be sent each
        request.
        """
        if _is_local(host):
            return relay.connect(dict.fromkeys([str(host), "127.0.0.1", "::1"]), port), None
        proxy = proxy_for(self._environment, str(host), port)
        usable: list[Address] = []
        with suppress(socket.gaierror):  # a proxy may still be able to resolve it
            usable = self._usable(host, port, report) if isinstance(host, str) else [host]
            if not usable:
                return None, None
        if proxy is None:
            return relay.connect(usable, port), None
        if (outer := relay.connect([proxy.host], proxy.port)) is None:
            return None, None
        with suppress(OSError), outer:  # no tunnel: fall back to plain requests
            if proxy.open_tunnel(outer, spelled(host, port)):
                return outer.dup(), None
        return relay.connect([proxy.host], proxy.port), proxy

    def _accepts(self, host: str | Address, port: int, name: str | None) -> bool:
        """Whether a connection to `host` may ask for `name` in TLS or HTTP."""
        rules = self.rules()
        if name is None:
            return rules.any_outside or not isinstance(host, str)
        with suppress(ValueError):  # a name, not an address
            return rules.allows(addresses.parse(name), port)
        return rules.allows(name, port)

    def _reporting(
        self, inspector: HostNameInspector, host: str | Address, report: Report
    ) -> Iterator[bytes]:
        try:
            yield from inspector.checked()
        except RefusedError as refusal:
            unclear = "the request does not clearly name that host"
            report(
                blocked(self.rules(), refusal.name)
                if refusal.name
                else Block("network", str(host), unclear, "--allow-network")
            )
            raise
