"""The way out of a cell, and the way in to its published ports.

When a process calls connect(), seccomp tells us, and we listen in the cell on the address that it
named before the call goes on. That address is only a hint: where a connection is relayed is
decided from the accepted socket's own address.
"""

import errno
import os
import select
import socket
import struct
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from typing import Any, Protocol

from shadowsh.config.hosts import Address
from shadowsh.linux import namespaces, processes, seccomp
from shadowsh.linux.listeners import listeners
from shadowsh.net import dns, interface, reach, relay
from shadowsh.net.asking import Asker, Person
from shadowsh.net.callers import Callers
from shadowsh.net.localhost import SharedLocalhost
from shadowsh.net.outbound import Outbound, blocked
from shadowsh.net.servers import Servers, carry_to_first
from shadowsh.net.undecided import Undecided
from shadowsh.policy import addresses
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.trafficlog import ConnectionRecord

MAX_LISTENERS = 256
MAX_TASKS = 512  # connections and lookups at one time
# A listener keeps the cell's own servers off its port, so an unused one goes soon.
_LISTENER_SECONDS = 2.0
_IPV6_FREEBIND = 78
LOOPBACK = {4: addresses.parse("127.0.0.1"), 6: addresses.parse("::1")}
_RESOLVER = addresses.parse(addresses.RESOLVER), 53

Endpoint = tuple[Address, int]


def _named_endpoint(call: seccomp.Notification) -> Endpoint | None:
    """The IP address and port that a connect() names, if it names one."""
    _, pointer, size, *_ = call.arguments
    raw = processes.read_memory(call.pid, pointer, min(size, 28)).ljust(28, b"\0")
    (family,), (port,) = struct.unpack_from("H", raw), struct.unpack_from("!H", raw, 2)
    if not port or family not in (socket.AF_INET, socket.AF_INET6):
        return None
    address = addresses.parse(raw[4:8] if family == socket.AF_INET else raw[8:24])
    return LOOPBACK[address.version] if address.is_unspecified else address, port


def _is_datagram(call: seccomp.Notification) -> bool:
    """Whether the socket is UDP, which programs connect only to learn their own address."""
    with suppress(OSError):  # the process has gone, or has closed it
        path = f"/proc/{call.pid}/fd/{call.arguments[0]}"
        return os.getxattr(path, "system.sockprotoname").startswith(b"UDP")
    return False


def listen_on(endpoint: Endpoint) -> socket.socket:
    address, port = endpoint
    with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if address.version == 6:
            listener.setsockopt(socket.IPPROTO_IPV6, _IPV6_FREEBIND, 1)
        listener.bind((str(address), port))
        listener.listen(MAX_TASKS)
        listener.setblocking(False)
        return listener.dup()


class Reporter(Protocol):
    """Whatever is told of the connections and lookups that are blocked."""

    def report(self, block: Block, keeper: int) -> None:
        """Note a block, with the keeper of the command that most likely met it."""

    def keeper_of(self, host_pid: int) -> int:
        """The keeper of a process's command, or 0 if that is not known."""

    def recording(
        self, keeper: int, host: str, port: int
    ) -> AbstractContextManager[ConnectionRecord]:
        """The log's record of a connection, while it lasts."""


class Gateway:
    """Relays a cell's connections and answers its lookups. It borrows the network namespace."""

    asking_limit = ""  # what it cannot ask about, in words

    def __init__(
        self, network: int, outbound: Outbound, reporter: Reporter, person: Person
    ) -> None:
        self._outbound, self._reporter = outbound, reporter
        self._callers, self._undecided = Callers(reporter.keeper_of), Undecided(reporter.report)
        self._network = os.fstat(network)
        self._lock = threading.Lock()  # guards the listeners
        self.tried_ports: dict[int, float] = {}  # when each local port was last connected to
        self._stand_ins = addresses.StandIns()
        self._listeners: dict[Endpoint, tuple[socket.socket, float]] = {}
        self._published: dict[int, socket.socket] = {}
        self._accepting: dict[int, Callable[[], None]] = {}
        self._connections: set[socket.socket] = set()
        self._last_asker = 0
        self._is_all_local = False
        self._tasks = threading.BoundedSemaphore(MAX_TASKS)
        # A socket belongs to the namespace of the thread that made it.
        self._in_cell = ThreadPoolExecutor(1)
        self._in_cell.submit(namespaces.join_network, network).result()
        self.asker = Asker(person, outbound, self._network, self._in_cell, self._has_own_server)
        self._awaited: Counter[Endpoint] = Counter()  # connections that a question will hold
        self.servers = Servers(self._in_cell, self._own_listeners)
        self.shared: SharedLocalhost | None = None  # in an agent's or a widened run's cell
        self._resolver = self._in_cell.submit(socket.socket, type=socket.SOCK_DGRAM).result()
        self._resolver.bind((addresses.RESOLVER, 53))
        self._resolver.setblocking(False)
        self._closed, self._wake = os.eventfd(0), os.eventfd(0)
        self._waiting = select.epoll()
        for each in (self._closed, self._wake, self._resolver.fileno()):
            self._waiting.register(each, select.EPOLLIN)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> "Gateway":
        return self

    def __exit__(self, *_: object) -> None:
        os.eventfd_write(self._closed, 1)
        self._thread.join()
        self._in_cell.shutdown()
        os.close(self._closed)
        os.close(self._wake)
        self._waiting.close()
        outward = [listener for listener, _used in self._listeners.values()]
        for each in (self._resolver, *outward, *self._published.values()):
            each.close()
        if self._connections:  # what the command sent last may still be on its way out
            closer = threading.Timer(_LISTENER_SECONDS, self._interrupt_connections)
            closer.daemon = True
            closer.start()

    def _interrupt_connections(self) -> None:
        for connection in list(self._connections):
            relay.interrupt(connection)

    def follow_rules(self) -> None:
        """Get ready for a command. There is nothing to do, as each connect() is announced."""

    def publish(self, port: int, address: Address = LOOPBACK[4]) -> None:
        """Relay a port of the host's loopback to the same port in the cell."""
        if port not in self._published:
            listener = self._published[port] = listen_on((address, port))
            accept = partial(self._accept_all, listener, self._relay_inward)
            self._accepting[listener.fileno()] = accept
            self._waiting.register(listener, select.EPOLLIN)

    def unpublish(self, port: int) -> None:
        """Stop publishing a port, and end its open connections."""
        if listener := self._published.pop(port, None):
            self._accepting.pop(listener.fileno(), None)
            listener.close()
            for connection in list(self._connections):
                with suppress(OSError):  # it has just ended
                    if connection.getsockname() == (str(LOOPBACK[4]), port):
                        relay.interrupt(connection)

    def published(self) -> list[tuple[str, int]]:
        """Each address and port of the host that leads here."""
        with suppress(OSError):  # the cell has ended
            return [listener.getsockname() for listener in self._published.copy().values()]
        return []

    @contextmanager
    def _own_listeners(self) -> Iterator[set[int]]:
        """The inodes of our listeners. Meanwhile, none is added in the cell."""
        with self._lock:
            inodes = set()
            for descriptor in self._accepting.copy():
                with suppress(OSError):  # it has just been closed
                    inodes.add(os.fstat(descriptor).st_ino)
            yield inodes

    def _serve(self) -> None:
        while True:
            ready = dict(self._waiting.poll(_LISTENER_SECONDS if self._listeners else None, 64))
            if self._wake in ready:
                os.eventfd_read(self._wake)
            with self._lock:
                for descriptor in ready:
                    if accept := self._accepting.get(descriptor):
                        accept()
                self._close_unused_listeners()
            if self._closed in ready:
                return
            if self._resolver.fileno() in ready:
                with suppress(OSError):  # the caller has withdrawn its query
                    packet, asker = self._resolver.recvfrom(dns.MAX_QUERY)
                    self._start(self._resolve, packet, asker, self._last_asker)

    def _host_of(self, address: Address) -> str | Address | None:
        return self._stand_ins.name_of(address) if address in addresses.STAND_INS else address

    def _is_in_inner_network(self, pid: int) -> bool:
        """Whether a process is in a nested sandbox's network, which has no way out of its own."""
        with suppress(OSError):  # it has gone
            return not os.path.samestat(os.stat(f"/proc/{pid}/ns/net"), self._network)
        return False

    def prepare(self, call: seccomp.Notification) -> int:
        """Get ready for a connect(). Returns the error that it is to fail with, or 0."""
        if (endpoint := _named_endpoint(call)) is None or self._is_in_inner_network(call.pid):
            return 0
        if endpoint == _RESOLVER:
            self._last_asker = call.pid
            return 0
        address, port = endpoint
        if self.shared and address in LOOPBACK.values() and self.shared.prepare(port):
            return 0
        rules, host = self.asker.rules(), self._host_of(address)
        is_local = addresses.is_cell_local(address)
        is_allowed = host is not None and rules.allows(host, port)
        will_ask = not is_allowed and self._will_ask(call, host, port)
        if not (is_allowed or will_ask) or (is_local and port in self._published):
            if is_local:
                self.tried_ports[port] = time.monotonic()
                return 0
            if host is not None and (port == _RESOLVER[1] or not _is_datagram(call)):
                self._report(blocked(rules, host, port), call.pid)
            return errno.ENETUNREACH
        try:
            with self._lock:
                self._keep_listening(endpoint, is_local or isinstance(host, str), call.pid)
                if is_local and will_ask:
                    self._awaited[endpoint] += 1
        except OSError as error:  # on the loopback, the cell's own server comes first
            return 0 if is_local else error.errno or errno.ENETUNREACH
        self._callers.note(endpoint, call)
        return 0

    def _will_ask(self, call: seccomp.Notification, host: str | Address | None, port: int) -> bool:
        return host is not None and self.asker.would_ask(host, port) and not _is_datagram(call)

    def _keep_listening(self, endpoint: Endpoint, has_route: bool, pid: int) -> None:
        """Listen on an endpoint in the cell, or renew the listener that is there."""
        if not (has_route or self._is_all_local):
            self._in_cell.submit(interface.make_local).result()
            self._is_all_local = True
        if endpoint in self._listeners:
            listener, _ = self._listeners.pop(endpoint)
        else:
            listener = self._in_cell.submit(listen_on, endpoint).result()
            self._waiting.register(listener, select.EPOLLIN)
            os.eventfd_write(self._wake, 1)  # so that it is closed again in time
        task = partial(self._relay_outward, pid)
        self._accepting[listener.fileno()] = partial(self._accept_all, listener, task)
        self._listeners[endpoint] = listener, time.monotonic()

    def _close_unused_listeners(self) -> None:
        while self._listeners:
            endpoint, (_listener, used) = next(iter(self._listeners.items()))  # the oldest
            if (
                len(self._listeners) <= MAX_LISTENERS
                and time.monotonic() - used < _LISTENER_SECONDS
            ):
                return
            self._stop_listening(endpoint)

    def _stop_listening(self, endpoint: Endpoint) -> None:
        listener, _used = self._listeners[endpoint]
        self._accepting.pop(listener.fileno())()
        self._waiting.unregister(listener)
        listener.close()
        del self._listeners[endpoint], self._awaited[endpoint]

    def _free_asked_port(self, endpoint: Endpoint) -> None:
        """Stop listening once all that was announced has come. The command may well be starting a
        server of its own on that port, and trying it until it answers."""
        with self._lock, suppress(ValueError):  # the cell has ended
            if self._awaited[endpoint] == 1:
                self._stop_listening(endpoint)
            elif endpoint in self._awaited:
                self._awaited[endpoint] -= 1

    def _accept_all(self, listener: socket.socket, task: Callable[[socket.socket], None]) -> None:
        def carry(connection: socket.socket) -> None:
            self._connections.add(connection)
            with connection, suppress(OSError):  # either end may drop it at any time
                task(connection)
            self._connections.discard(connection)

        with suppress(OSError):  # normally EAGAIN, once none is left waiting
            for _ in range(MAX_TASKS):
                accepted, _peer = listener.accept()
                if not self._start(carry, accepted):
                    relay.reset_on_close(accepted)
                    accepted.close()

    def _start(self, task: Callable[..., None], *arguments: Any) -> bool:
        """Run a task in a new thread. False if too many are running."""

        def run() -> None:
            try:
                task(*arguments)
            finally:
                self._tasks.release()

        if not self._tasks.acquire(blocking=False):
            return False
        try:
            threading.Thread(target=run, daemon=True).start()
        except RuntimeError:  # out of threads
            self._tasks.release()
            return False
        return True

    def _relay_outward(self, pid: int, inner: socket.socket) -> None:
        number, port, *_ = inner.getsockname()
        self._free_asked_port(endpoint := (addresses.parse(number), port))
        self._relay_to(endpoint, pid, inner)

    def _relay_to(self, endpoint: Endpoint, pid: int, inner: socket.socket) -> None:
        address, port = endpoint
        if not (host := self._host_of(address)):
            return
        keeper, rules = self._callers.take(endpoint, inner), self.asker.rules()
        record = partial(self._reporter.recording, keeper)
        report = partial(self._reporter.report, keeper=keeper)
        if not rules.allows(host, port):
            self._undecided.add(inner, keeper, blocked(rules, host, port))
        with self.asker.admission(inner, host, port, pid) as refused:
            block = None if refused is None else blocked(self.asker.rules(), refused, port)
            self._undecided.decide(inner, keeper, block)
            if block:
                relay.reset_on_close(inner)
            else:
                self._outbound.carry(inner, host, port, report, record)

    def report_unanswered(self, keeper: int) -> None:
        """Count as blocked what a command that has failed was still waiting for."""
        self._undecided.give_up(keeper)

    def _report(self, block: Block, pid: int) -> None:
        self._reporter.report(block, self._reporter.keeper_of(pid))

    def _relay_inward(self, outer: socket.socket) -> None:
        carry_to_first([self.servers], outer.getsockname()[1], outer)

    def _relayed_ports(self) -> set[int]:
        return {port for _address, port in self._listeners.copy()}

    def _has_own_server(self, port: int) -> bool:
        with self._lock, suppress(RuntimeError):  # the cell has ended
            listening = {each.port for each in self._in_cell.submit(listeners).result()}
            return port in listening - self._relayed_ports()
        return False

    def _can_reach(self, host: str | Address, port: int) -> bool:
        """Whether a connection would be relayed, or would find a server of the cell's own."""
        is_local = not isinstance(host, str) and addresses.is_cell_local(host)
        if is_local and (self._has_own_server(port) or (self.shared and self.shared.prepare(port))):
            return True
        return self._outbound.permits(host, port)

    def _resolve(self, packet: bytes, asker: tuple[str, int], pid: int) -> None:
        with suppress(OSError, RuntimeError):  # the cell has ended
            if verdict := reach.build_answer(packet, self._can_reach):
                self._resolver.sendto(verdict, asker)
                return
        if (query := dns.parse_query(packet)) is None:
            return
        name = query.name
        code, address = dns.NO_ERROR, None
        if name == socket.gethostname().lower() or f".{name}".endswith(".localhost"):
            address = LOOPBACK[4]
        elif dns.is_infrastructure(name):
            code = dns.NO_SUCH_NAME
        elif self.asker.defers_lookup(name):
            address = self._stand_ins.address_for(name)
        else:
            code = self._outbound.look_up(name, lambda block: self._report(block, pid))
            address = self._stand_ins.address_for(name) if code == dns.NO_ERROR else None
        answer = dns.build_answer(query, code, address if query.type == dns.TYPE_A else None)
        with suppress(OSError):  # the cell has ended, or the asker will retry
            self._resolver.sendto(answer, asker)
