"""One localhost: an agent's or a widened run's cell reaches the servers of the session's commands.

nftables, in the cell that connects, sends the ports that are served elsewhere to a socket of ours.
So we never bind those ports, and the cell stays free to. Any other port is refused by the kernel.
The redirected ports are only a hint: each connection is judged again when it arrives.
"""

import os
import socket
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from shadowsh.config.hosts import LOCALHOST, Rule
from shadowsh.logs import log
from shadowsh.net import interface, redirect
from shadowsh.net.acceptor import MOST_CONNECTIONS, Acceptor
from shadowsh.net.servers import LOOPBACKS, Servers, carry_to_first
from shadowsh.policy.network import Rules

_POLL_SECONDS = 0.1
_LINGER_SECONDS = 2.0


def _names_this_machine(rule: Rule) -> bool:
    if not isinstance(rule.host, str):
        return rule.host.num_addresses == 1 and rule.host.is_unspecified
    return f".{rule.host}".endswith(f".{LOCALHOST}") or rule.host == socket.gethostname().lower()


def ports_of_the_host(rules: Rules, more: Iterable[Rule] = ()) -> set[int]:
    """The ports of the host's loopback that the rules name as allowed, even if also as denied."""
    named = (*rules.allowing, *more)
    return {rule.port for rule in named if rule.port and _names_this_machine(rule)}


class SharedLocalhost:
    """Leads one cell's connections to the servers of `others`, in that order.

    A port that the cell was ever allowed on the host, or that `reserved` names, is never shared.
    Or a command could pose as the host's service, even if only while the settings have a mistake.
    """

    def __init__(
        self,
        own: Servers,
        others: Callable[[], list[Servers]],
        rules: Callable[[], Rules],
        reserved: Iterable[Rule] = (),
    ) -> None:
        self._own, self.others, self._rules = own, others, rules
        self._hosts_ports = ports_of_the_host(rules(), reserved)
        self._lock = threading.Lock()
        self._redirected: set[int] = set()
        self._acceptors: list[Acceptor] = []
        self._has_ended = threading.Event()
        self.has_failed = False  # this kernel cannot redirect
        self.tried_hosts_ports: dict[int, float] = {}  # when each was last connected to

    def close(self) -> None:
        with self._lock:
            self._has_ended.set()
        for acceptor in self._acceptors:
            acceptor.close()
            # What the command sent last may still be on its way.
            closer = threading.Timer(_LINGER_SECONDS, acceptor.end_connections)
            closer.daemon = True
            closer.start()

    def hosts_ports(self) -> set[int]:
        """The ports that mean the host's services to this cell."""
        self._hosts_ports.update(ports_of_the_host(self._rules()))
        return self._hosts_ports

    def _shared_ports(self) -> set[int]:
        hosts_ports = self.hosts_ports()
        ports = {port for servers in self.others() for port in servers.ports()} - hosts_ports
        return ports and ports - {each.port for each in self._own.listening()}

    def prepare(self, port: int) -> bool:
        """Get ready for a connection to a port of localhost. Returns whether it is shared."""
        if port in self.hosts_ports():
            self.tried_hosts_ports[port] = time.monotonic()
            if port not in self._redirected:
                return False
        with self._lock:
            ports = self._shared_ports()
            if (port in ports) != (port in self._redirected):
                self._redirect(ports)
            return port in self._redirected

    def follow(self) -> None:
        """Get ready for connections that will not be announced."""
        with self._lock:
            if (ports := self._shared_ports()) != self._redirected:
                self._redirect(ports)

    def keep_following(self) -> None:
        """Call `follow` often, until the cell ends."""

        def poll() -> None:
            while not self._has_ended.wait(_POLL_SECONDS):
                try:
                    self.follow()
                except OSError as error:
                    log.warning("cannot list the session's servers: %r", error)

        threading.Thread(target=poll, daemon=True).start()

    def _redirect(self, ports: set[int]) -> None:
        """Have just these ports come to us. The caller holds the lock."""
        if self.has_failed or self._has_ended.is_set():
            return
        in_cell = self._own.in_cell
        try:
            if not self._acceptors:
                catchers = in_cell.submit(self._catch).result()
                self._acceptors = [Acceptor(each, self._relay) for each in catchers]
            added, removed = ports - self._redirected, self._redirected - ports
            in_cell.submit(redirect.change_local_ports, added, removed).result()
            self._redirected = ports
        except OSError as error:
            log.warning("cannot share localhost: %r", error)
            self.has_failed = not self._acceptors

    def _catch(self) -> list[socket.socket]:
        """Listen in the cell for the redirected connections."""
        with ExitStack() as stack:
            catchers = [
                stack.enter_context(
                    socket.create_server((host, 0), family=family, backlog=MOST_CONNECTIONS)
                )
                for family, host in LOOPBACKS.items()
                if family == socket.AF_INET or interface.has_ipv6_loopback()
            ]
            self._own.catchers.update(os.fstat(each.fileno()).st_ino for each in catchers)
            redirect.redirect_local_ports_to(catchers)
            stack.pop_all()
        return catchers

    def _relay(self, client: socket.socket) -> None:
        _address, port = redirect.original_destination(client)
        is_own = any(each.port == port for each in self._own.listening())
        is_shared = not is_own and port not in self.hosts_ports()
        carry_to_first(self.others() if is_shared else [self._own], port, client)
