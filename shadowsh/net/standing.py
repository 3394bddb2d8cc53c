"""The gateway of a cell that has no seccomp listener, and so does not announce its connections.

It listens ahead of time. nftables sends every connection for an outside address to one socket, and
each allowed port of the host's loopback has a socket of its own. As ever, each connection is
judged when it arrives, so a socket or a route that is out of date allows nothing.
"""

import select
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from shadowsh.config.hosts import LOCALHOST, Address, Network
from shadowsh.logs import log
from shadowsh.net import interface, redirect
from shadowsh.net.asking import Person
from shadowsh.net.gateway import LOOPBACK, Endpoint, Gateway, Reporter, listen_on
from shadowsh.net.outbound import Outbound
from shadowsh.policy import addresses
from shadowsh.policy.network import Rules
from shadowsh.protocol.blocks import Block

_FOLLOW_SECONDS = 1.0
_UNKNOWN_PID = 0
_CATCHERS = {4: addresses.parse(addresses.RESOLVER), 6: LOOPBACK[6]}
_NO_REDIRECT = Block(
    "network", "the allowed hosts", "nftables cannot redirect here", "see: shadow doctor"
)


class StandingGateway(Gateway):
    """A gateway that follows the rules, since it cannot follow the calls."""

    # Listening on each of them ahead of time would keep the cell's own servers off those ports.
    asking_limit = "--ask cannot ask about ports of the host's localhost here; see: shadow doctor"

    def __init__(
        self, network: int, outbound: Outbound, reporter: Reporter, person: Person
    ) -> None:
        super().__init__(network, outbound, reporter, person)
        self._following = threading.Lock()
        self._local: dict[Endpoint, socket.socket] = {}
        self._catchers: dict[int, socket.socket | None] = {}  # by IP version; None if it failed
        self._routed: set[Network] = set()
        self._has_ended = threading.Event()
        threading.Thread(target=self._follow_for_jobs, daemon=True).start()

    def __exit__(self, *_: object) -> None:
        with self._following:
            self._has_ended.set()
        super().__exit__()
        for listener in filter(None, [*self._local.values(), *self._catchers.values()]):
            listener.close()

    def _follow_for_jobs(self) -> None:
        while not self._has_ended.wait(_FOLLOW_SECONDS):
            self.follow_rules()

    def follow_rules(self) -> None:
        """Listen for all that the rules now allow."""
        with self._following:
            if not self._has_ended.is_set():
                rules = self.asker.rules()
                self._follow_local_ports(rules)
                self._follow_outside_hosts(rules)

    def _accept_on(self, listener: socket.socket, task: Callable[[socket.socket], None]) -> None:
        with self._lock:
            self._accepting[listener.fileno()] = partial(self._accept_all, listener, task)
            self._waiting.register(listener, select.EPOLLIN)

    def _follow_local_ports(self, rules: Rules) -> None:
        ports = {rule.port for rule in rules.allowing if rule.host == LOCALHOST and rule.port}
        wanted = {
            (address, port)
            for port in ports - self._published.keys()
            for address in LOOPBACK.values()
            if rules.allows(address, port)
        }
        for endpoint in self._local.keys() - wanted:
            with self._lock, self._local.pop(endpoint) as listener:
                del self._accepting[listener.fileno()]
        if missing := wanted - self._local.keys():
            # The cell's own server comes first, whichever address it has.
            taken = self._in_cell.submit(interface.own_listening_ports).result()
            taken -= self._relayed_ports()
            for endpoint in (each for each in missing if each[1] not in taken):
                with suppress(OSError):  # it has just been taken, or there is no IPv6
                    self._local[endpoint] = self._in_cell.submit(listen_on, endpoint).result()
                    task = partial(self._relay_to, endpoint, _UNKNOWN_PID)
                    self._accept_on(self._local[endpoint], task)

    def _follow_outside_hosts(self, rules: Rules) -> None:
        """Only addresses that are allowed or asked about get a route, so that a connection to any
        other fails at once."""
        hosts = {rule.host for rule in rules.allowing} - {LOCALHOST}
        if rules.any_outside or self.asker.is_on:
            hosts.update(interface.EVERY_ADDRESS)
        networks = {host for host in hosts if not isinstance(host, str)} - self._routed
        versions = {4 if isinstance(host, str) else host.version for host in hosts}
        for version in versions - self._catchers.keys():
            self._catchers[version] = self._catch(version)
        if networks:
            self._routed |= networks
            try:
                self._in_cell.submit(interface.make_local, networks).result()
            except OSError as error:
                log.warning("cannot route the allowed addresses: %r", error)

    def _catch(self, version: int) -> socket.socket | None:
        def start() -> socket.socket:
            with listen_on((_CATCHERS[version], 0)) as listener:
                redirect.redirect_to(listener)
                return listener.dup()

        try:
            listener = self._in_cell.submit(start).result()
        except OSError as error:
            log.warning("cannot redirect IPv%d: %r", version, error)
            return None
        self._accept_on(listener, self._relay_redirected)
        return listener

    def _relay_redirected(self, inner: socket.socket) -> None:
        self._relay_to(redirect.original_destination(inner), _UNKNOWN_PID, inner)

    def publish(self, port: int, address: Address = LOOPBACK[4]) -> None:
        is_new = port not in self._published
        super().publish(port, address)
        if is_new:  # or a port that is also allowed would be relayed in a circle
            self.follow_rules()

    def _relayed_ports(self) -> set[int]:
        return {port for _address, port in self._local.copy()}

    def _resolve(self, packet: bytes, asker: tuple[str, int], pid: int) -> None:
        self.follow_rules()  # the name may have been allowed just now
        if 4 in self._catchers and not self._catchers[4]:
            self._report(_NO_REDIRECT, pid)
        super()._resolve(packet, asker, pid)
