"""Deciding on each name that a cell looks up, and each connection that it makes."""

import socket
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from functools import partial
from typing import NamedTuple

from shadowsh.config.hosts import LOCALHOST, Address, host_name, is_local, preset_with, spelled
from shadowsh.net import dialling, dns, relay, routes
from shadowsh.net.answers import Answers
from shadowsh.net.echoes import LoginScrubber
from shadowsh.net.peek import HostNameInspector, Onward, RefusedError
from shadowsh.net.proxy import Proxies, ProxyError
from shadowsh.policy import addresses
from shadowsh.policy.network import Rules
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.trafficlog import ConnectionRecord

Report = Callable[[Block], None]
Recording = Callable[[str, int], AbstractContextManager[ConnectionRecord]]  # by host and port

_REMEMBERED_SECONDS = 5
_MOST_REMEMBERED = 1024
_LOOPBACKS = (addresses.parse("127.0.0.1"), addresses.parse("::1"))


def _as_host(name: str) -> str | Address:
    with suppress(ValueError):  # a name, not an address
        return addresses.parse(name)
    return name


def blocked(rules: Rules, host: str | Address, port: int | None = None) -> Block:
    """Describe a refused host, with the setting that would allow it."""
    if is_local(host):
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


def _proxy_block(host: str | Address, port: int, error: ProxyError) -> Block:
    # Ordinary commands keep the variables that the session started with.
    return Block("network", spelled(host, port), error.why, f"{error.remedy}, then: shadow stop")


class AllowedConnection(NamedTuple):
    """A connection from the cell that the rules allow, as an interceptor is offered it.

    `dial` connects to the host under the rules, through any proxy's tunnel, and may be called
    again. It returns a blocking socket for the caller to close, or None, having given any block to
    its argument. Behind an https:// proxy, that is a Unix socket.
    """

    inner: socket.socket
    host: str | Address
    port: int
    dial: Callable[[Report], socket.socket | None]
    report: Report
    record: ConnectionRecord


# It returns False at once to decline, or carries the connection to its end and returns True.
# If the rules change, `inner` and the socket last dialled are shut down, in whichever process.
Interceptor = Callable[[AllowedConnection], bool]


class _OpenConnection:
    """A connection that a change of the rules may have to cut."""

    def __init__(
        self, inner: socket.socket, host: str | Address, port: int, record: ConnectionRecord
    ) -> None:
        self.inner, self.host, self.port, self.record = inner, host, port, record
        self.outer: socket.socket | None = None
        self.is_intercepted = False
        self.onward: Onward | None = None  # where the client has last asked a proxy to go
        self.broken = threading.Event()

    def replace_outer(self, outer: socket.socket | None) -> None:
        """Own `outer`, and close the one before it."""
        earlier, self.outer = self.outer, outer
        if outer:
            self.record.is_made = True
        if earlier:
            earlier.close()

    def is_allowed(self, rules: Rules) -> bool:
        with suppress(OSError, IndexError):  # it has just ended, or is a Unix socket
            if (outer := self.outer) and rules.denies(
                addresses.parse(outer.getpeername()[0]), self.port
            ):
                return False
        if (onward := self.onward) and not rules.allows(_as_host(onward.name), onward.port):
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
        self._proxies = Proxies(environment)
        self._open: set[_OpenConnection] = set()
        self._resolved: dict[str, tuple[float, list[Address]]] = {}

    def _resolve(self, name: str) -> list[Address]:
        when, found = self._resolved.get(name, (0.0, []))
        if not found or time.monotonic() - when > _REMEMBERED_SECONDS:
            found = dialling.resolve(name)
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
            if self._proxies.apply_to(name, 443):  # the proxy may be able to resolve it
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

    def carry(
        self,
        inner: socket.socket,
        host: str | Address,
        port: int,
        report: Report,
        recording: Recording,
    ) -> None:
        """Relay a connection from the cell until it ends, or reset it if it is refused or fails."""
        if not self.rules().allows(host, port):
            report(blocked(self.rules(), host, port))
            relay.reset_on_close(inner)
            return
        with recording(host_name(host), port) as record:
            self._open.add(connection := _OpenConnection(inner, host, port, record))
            try:
                if not self._intercept(connection, report):
                    self._relay(connection, report)
            finally:
                self._open.discard(connection)
                connection.replace_outer(None)

    def _intercept(self, connection: _OpenConnection, report: Report) -> bool:
        """Offer a connection to the interceptor. Returns whether that has carried it."""
        if (interceptor := self.interceptor) is None:
            return False
        inner, host, port = connection.inner, connection.host, connection.port
        # Such a request gets no real value, and a company's proxy may give it no tunnel.
        is_proxied = not is_local(host) and self._proxies.apply_to(host, port)
        if is_proxied and routes.is_plain_http(inner, port):
            return False
        dial = partial(self._dial, connection)
        connection.is_intercepted = True
        if not interceptor(AllowedConnection(inner, host, port, dial, report, connection.record)):
            connection.is_intercepted = False
        return connection.is_intercepted

    def _dial(self, connection: _OpenConnection, report: Report) -> socket.socket | None:
        """Connect on behalf of an interceptor."""
        if not self.rules().allows(connection.host, connection.port):
            report(blocked(self.rules(), connection.host, connection.port))
            return None
        if (route := self._connect(connection, report)) is None:
            return None
        route.outer.settimeout(None)
        return route.outer.dup()

    def _relay(self, connection: _OpenConnection, report: Report) -> None:
        inner, host, port = connection.inner, connection.host, connection.port
        if (route := self._connect(connection, report)) is None:
            relay.reset_on_close(inner)
            return
        outer, proxy = route
        # A port of the host's own is one service, which the person has named, unless it is a proxy.
        is_one_service = is_local(host) and not self._proxies.include(host, port)
        if is_one_service or not (proxy or self.rules().checks_names):
            relay.carry(inner, outer, broken=connection.broken, record=connection.record)
            return
        answers = Answers()
        inspector = HostNameInspector(
            lambda: inner.recv(relay.CHUNK),
            partial(self._accepts, connection),
            answers,
            (f"http://{spelled(host, port)}".encode(), proxy.login) if proxy else None,
        )
        checked = self._reporting(inspector, host, report)
        scrub = LoginScrubber(proxy, answers) if proxy and proxy.user else None
        relay.carry(
            inner, outer, checked, answers.feed, connection.broken, connection.record, scrub
        )

    def cut_disallowed(self) -> None:
        """End the open connections that the rules no longer allow."""
        rules = self.rules()
        for connection in self._open.copy():
            if not connection.is_allowed(rules):
                connection.cut()

    def _connect(self, connection: _OpenConnection, report: Report) -> routes.Route | None:
        """Give a connection its outer side. None if that fails, or it has been cut meanwhile."""
        try:
            route = self._find_route(connection, report)
        except ProxyError as error:
            report(_proxy_block(connection.host, connection.port, error))
            return None
        connection.replace_outer(route.outer if route else None)
        return None if connection.broken.is_set() else route

    def _find_route(self, connection: _OpenConnection, report: Report) -> routes.Route | None:
        host, port = connection.host, connection.port
        if not isinstance(host, str) and host.is_loopback:
            return routes.direct(routes.Destination(host, port, [host, *_LOOPBACKS]))
        usable: list[Address] = []
        with suppress(socket.gaierror):  # a proxy may still be able to resolve it
            usable = self._usable(host, port, report) if isinstance(host, str) else [host]
            if not usable:
                return None
        if not (usable or self._proxies.apply_to(host, port)):
            why = "the name does not resolve on this machine"
            report(Block("network", spelled(host, port), why, "check the name, and any VPN"))
            return None
        to = routes.Destination(host, port, usable)
        if connection.is_intercepted:
            return routes.for_tls(self._proxies, to)
        return routes.for_cell(
            self._proxies, to, connection.inner, lambda e: report(_proxy_block(host, port, e))
        )

    def _accepts(
        self, connection: _OpenConnection, name: str | None, onward: Onward | None
    ) -> bool:
        """Whether a connection may ask for `name` in TLS or HTTP.

        What a client asks of a proxy is judged as if it connected there itself.
        """
        host, port, connection.onward = connection.host, connection.port, onward
        if onward:
            host, port = _as_host(onward.name), onward.port
            if name == onward.name:
                return self.permits(host, port)
        if name is None:
            return self.rules().any_outside or not isinstance(host, str)
        return self.rules().allows(_as_host(name), port)

    def _reporting(
        self, inspector: HostNameInspector, host: str | Address, report: Report
    ) -> Iterator[bytes]:
        try:
            yield from inspector.checked()
        except RefusedError as refusal:
            host, port = _as_host(refusal.name) if refusal.name else host, refusal.port
            if not refusal.name:
                unclear = "the request does not clearly name that host"
                report(Block("network", str(host), unclear, "--allow-network"))
            elif isinstance(host, str) and port and self.rules().allows(host, port):
                self._usable(host, port, report)  # which says what is wrong with its address
            else:
                report(blocked(self.rules(), host, port))
            raise
