"""Making a cell's blocked connection wait for the person's answer.

The connection is accepted, and waits unread. Holding up its connect() would stop a program's whole
event loop, and its signals too. A lookup never waits, since resolvers give up in seconds: the name
gets its made-up address at once, and is looked up outside only after a yes.
"""

import os
import select
import socket
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from shadowsh.config.hosts import Address, Rule, host_name, is_local, parse_rules, spelled
from shadowsh.linux.waiting import wait_for
from shadowsh.net import sockettable
from shadowsh.net.outbound import Outbound
from shadowsh.net.questions import CHECK_SECONDS, Questions
from shadowsh.policy import addresses
from shadowsh.policy.network import Rules
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.questions import Wish

_REFUSAL_SECONDS = 60  # so that a program's retries do not ask again


class Person(NamedTuple):
    """How a cell reaches whoever answers."""

    questions: Questions
    is_asked: Callable[[], bool]
    command_of: Callable[[int], str]  # given a pid on the host, or 0


def wish_for(host: str | Address, port: int, method: str = "", path: str = "") -> Wish:
    return Wish(host_name(host), port, method, path)


def _can_be_allowed(host: str | Address) -> bool:
    """Whether it is an ordinary host, and a rule can name it and nothing else."""
    if not isinstance(host, str):
        return host.is_loopback or addresses.is_outside(host)
    with suppress(ValueError):  # DNS takes names that no rule does
        return parse_rules(spelled(host, 1)) == [Rule(host, 1)]
    return False


class Asker:
    """Decides what one cell's gateway asks about.

    It makes `outbound` also allow what has a yes for once, for as long as that connection lasts.
    Every new connection must therefore pass `admission`, which goes by the unwidened `rules`.
    """

    def __init__(
        self,
        person: Person,
        outbound: Outbound,
        network: os.stat_result,
        in_cell: Executor,
        has_own_server: Callable[[int], bool],
    ) -> None:
        self._person = person
        self.rules, outbound.rules = outbound.rules, self._rules_with_passes
        self._outbound, self._network = outbound, network
        self._in_cell, self._has_own_server = in_cell, has_own_server
        self._passes: list[Rule] = []
        self._refused: dict[tuple[int, Wish], float] = {}  # until when, by pid
        self._checked: dict[Wish, int] = {}  # when each was last found to need an answer
        self._lock = threading.Lock()  # guards the refusals and the table of sockets
        self._held: tuple[float, dict[int, int]] = 0.0, {}

    def _rules_with_passes(self) -> Rules:
        rules = self.rules()
        return rules._replace(allowed=(*rules.allowed, *self._passes)) if self._passes else rules

    @property
    def passes(self) -> tuple[Rule, ...]:
        """The hosts of the open connections that have a yes for once."""
        return tuple(self._passes)

    @property
    def is_on(self) -> bool:
        return self._person.is_asked()

    def would_ask(self, host: str | Address, port: int | None) -> bool:
        """Whether a host that the rules do not allow gets a question; with no port, on any."""
        if not (self.is_on and _can_be_allowed(host)) or self.rules().denies(host, port):
            return False
        if port and is_local(host):
            return sockettable.has_loopback_listener(port) and not self._has_own_server(port)
        return True

    def defers_lookup(self, name: str) -> bool:
        """Whether a lookup is to succeed, since a connection to that name gets a question."""
        if not self.is_on:
            return False
        if not self.rules().allows(name, None):
            return self.would_ask(name, None)
        address = self._barred_address(name, None)
        return address is not None and self.would_ask(address, None)

    def _is_reachable(self, name: str, port: int | None) -> bool:
        """Whether `outbound` has no objection to where an allowed name resolves."""
        if port:
            return self._outbound.permits(name, port)
        blocks: list[Block] = []
        self._outbound.look_up(name, blocks.append)
        return not blocks

    def _barred_address(self, name: str, port: int | None) -> Address | None:
        """The private address at which an allowed name cannot be reached without another yes."""
        has_address_pass = any(not isinstance(rule.host, str) for rule in self._passes)
        if not has_address_pass and (not self.is_on or self._is_reachable(name, port)):
            return None
        with suppress(socket.gaierror):  # a proxy may be able to resolve it
            answers = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
            rules, found = self.rules(), [addresses.parse(str(each[4][0])) for each in answers]
            if not any(rules.allows_resolved(name, address, port) for address in found):
                return next(filter(addresses.is_outside, found), None)
        return None

    @contextmanager
    def admission(
        self, inner: socket.socket, host: str | Address, port: int, pid: int
    ) -> Iterator[str | Address | None]:
        """Wait for the answers that a connection needs. It gives the host that is refused, or None
        if `outbound` may carry the connection meanwhile."""
        with ExitStack() as passes:

            def admits(wanted: str | Address) -> bool:
                if self.rules().allows(wanted, port):
                    return True
                if not (self.would_ask(wanted, port) and self._ask(inner, wanted, port, pid)):
                    return False
                if not self.rules().allows(wanted, port):
                    (rule,) = parse_rules(wish_for(wanted, port).target)
                    self._passes.append(rule)
                    passes.callback(self._passes.remove, rule)
                return True

            if not admits(host):
                yield host
            elif isinstance(host, str) and (address := self._barred_address(host, port)):
                yield None if admits(address) else address
            else:
                yield None

    def _ask(self, inner: socket.socket, host: str | Address, port: int, likely: int) -> bool:
        wish, now, pid = wish_for(host, port), time.monotonic(), self._client_of(inner, likely)
        if pid is None or self._refused.get((pid, wish), 0) > now:
            return False

        def is_still_open() -> bool:
            period = int(time.monotonic() / CHECK_SECONDS)
            if self._checked.get(wish) == period:  # by another connection that waits for the same
                return True
            if is_open := not self.rules().allows(host, port) and self.would_ask(host, port):
                self._checked[wish] = period
            return is_open

        answer = self._wait(wish, inner, pid, is_still_open)
        self._checked.pop(wish, None)
        if answer is False and pid:
            with self._lock:
                now = time.monotonic()
                self._refused = {key: end for key, end in self._refused.items() if end > now}
                self._refused[pid, wish] = now + _REFUSAL_SECONDS
        return bool(answer) or (answer is None and self.rules().allows(host, port))

    def admits_request(
        self, inner: socket.socket, host: str | Address, port: int, method: str, path: str
    ) -> bool:
        """Ask about an HTTP request under an `ask` rule. The rule asks even without `--ask`."""
        wish = wish_for(host, port, method, path)
        if wish in self._person.questions.granted:
            return True
        if (pid := self._client_of(inner, 0)) is None:
            return False
        return bool(self._wait(wish, inner, pid, lambda: self._outbound.rules().allows(host, port)))

    def _client_of(self, inner: socket.socket, likely: int) -> int | None:
        """The process at the other end of a connection, or else `likely`. None if it has closed."""
        if not (inode := self._socket_at(inner, time.monotonic())):
            return None
        return sockettable.holder_of(inode, self._network) or likely

    def _wait(
        self, wish: Wish, inner: socket.socket, pid: int, is_still_open: Callable[[], bool]
    ) -> bool | None:
        started = time.monotonic()

        def is_wanted() -> bool:
            # All who wait share a recent table of sockets, unless their client may just have gone.
            age = 0 if wait_for({inner.fileno(): select.POLLRDHUP}, 0) else CHECK_SECONDS
            since = max(started, time.monotonic() - age)
            return is_still_open() and bool(self._socket_at(inner, since))

        command = self._person.command_of(pid)
        return self._person.questions.wait(wish, command, is_wanted, inner.fileno())

    def _socket_at(self, inner: socket.socket, since: float) -> int | None:
        """The inode of a connection's other end, if a process has held it at some time since.

        This tells a client that has gone from one that has only finished sending.
        """
        with self._lock, suppress(OSError, RuntimeError):  # it was reset, or the cell has ended
            if self._held[0] < since:
                now = time.monotonic()
                self._held = now, sockettable.held_sockets(self._in_cell)
            return self._held[1].get(inner.getpeername()[1])
        return None
