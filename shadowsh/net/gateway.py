"""The way out of a cell that may use the network.

Every address is local in such a cell. When a process calls connect(), seccomp tells us, and we
listen on the address that it named before the call goes on. That address is only a hint: where
a connection is relayed is decided from the accepted socket's own address.
"""

import errno
import os
import select
import socket
import struct
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from shadowsh.linux import namespaces, seccomp
from shadowsh.linux.tree import closing
from shadowsh.net import addresses, dns, relay
from shadowsh.net.addresses import Address

MAX_LISTENERS = 256
MAX_TASKS = 512  # connections and lookups at one time
# A listener keeps the cell's own servers off its port, so an unused one goes soon.
_LISTENER_SECONDS = 2.0
_IPV6_FREEBIND = 78

Endpoint = tuple[Address, int]


def _named_endpoint(call: seccomp.Notification) -> Endpoint | None:
    _, pointer, size, *_ = call.arguments
    try:
        with closing(os.open(f"/proc/{call.pid}/mem", os.O_RDONLY)) as memory:
            raw = os.pread(memory, min(size, 28), pointer).ljust(28, b"\0")
    except (OSError, OverflowError):
        return None
    (family,), (port,) = struct.unpack_from("H", raw), struct.unpack_from("!H", raw, 2)
    packed = {socket.AF_INET: raw[4:8], socket.AF_INET6: raw[8:24]}.get(family)
    return (addresses.parse(packed), port) if packed and port else None


def _listen(endpoint: Endpoint) -> socket.socket:
    address, port = endpoint
    with socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if address.version == 6:
            listener.setsockopt(socket.IPPROTO_IPV6, _IPV6_FREEBIND, 1)
        listener.bind((str(address), port))
        listener.listen(MAX_TASKS)
        listener.setblocking(False)
        return listener.dup()


class Gateway:
    """Borrows the cell's network namespace and its seccomp listener. `takes` sees each call
    first, and says whether it was another than connect()."""

    def __init__(
        self, network: int, notifications: int, takes: Callable[[seccomp.Notification], bool]
    ) -> None:
        self._takes = takes
        self._notifications = notifications
        self._stand_ins = addresses.StandIns()
        self._listeners: dict[Endpoint, tuple[socket.socket, float]] = {}
        self._connections: set[socket.socket] = set()
        self._tasks = threading.BoundedSemaphore(MAX_TASKS)
        # A socket belongs to the namespace of the thread that made it.
        self._in_cell = ThreadPoolExecutor(1)
        self._in_cell.submit(namespaces.join_network, network).result()
        self._resolver = self._in_cell.submit(socket.socket, type=socket.SOCK_DGRAM).result()
        self._resolver.bind((addresses.RESOLVER, 53))
        self._resolver.setblocking(False)
        self._closed = os.eventfd(0)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def __enter__(self) -> "Gateway":
        return self

    def __exit__(self, *_: object) -> None:
        os.eventfd_write(self._closed, 1)
        self._thread.join()
        self._in_cell.shutdown()
        os.close(self._closed)
        self._resolver.close()
        for listener, _used in self._listeners.values():
            listener.close()
        # What the command sent last may still be on its way out.
        closer = threading.Timer(_LISTENER_SECONDS, self._interrupt_connections)
        closer.daemon = True
        closer.start()

    def _interrupt_connections(self) -> None:
        for connection in list(self._connections):
            relay.interrupt(connection)

    def _serve(self) -> None:
        while True:
            listeners = {listener.fileno(): listener for listener, _ in self._listeners.values()}
            waiting = select.poll()
            for each in (self._closed, self._notifications, self._resolver.fileno(), *listeners):
                waiting.register(each, select.POLLIN)
            ready = dict(waiting.poll(_LISTENER_SECONDS * 1000 if listeners else None))
            for descriptor in ready.keys() & listeners:
                self._accept_all(listeners[descriptor])
            if self._closed in ready or ready.get(self._notifications, 0) & select.POLLHUP:
                return
            with suppress(OSError):  # the caller has died, or withdrawn its query
                if self._notifications in ready:
                    call = seccomp.receive(self._notifications)
                    seccomp.answer(self._notifications, call, self._prepare(call))
                if self._resolver.fileno() in ready:
                    self._start(self._resolve, *self._resolver.recvfrom(dns.MAX_QUERY))
            self._close_unused_listeners()

    def _prepare(self, call: seccomp.Notification) -> int:
        """Returns the error that the connect() is to fail with, if any."""
        endpoint = None if self._takes(call) else _named_endpoint(call)
        if endpoint is None or addresses.is_cell_local(endpoint[0]):
            return 0
        if not addresses.is_outside(endpoint[0]):
            return errno.ENETUNREACH
        if endpoint in self._listeners:
            listener, _ = self._listeners.pop(endpoint)
        else:
            try:
                listener = self._in_cell.submit(_listen, endpoint).result()
            except OSError as error:
                return error.errno or errno.ENETUNREACH
        self._listeners[endpoint] = listener, time.monotonic()
        return 0

    def _close_unused_listeners(self) -> None:
        for endpoint, (listener, used) in list(self._listeners.items()):  # oldest first
            if len(self._listeners) > MAX_LISTENERS or time.monotonic() - used > _LISTENER_SECONDS:
                self._accept_all(listener)
                listener.close()
                del self._listeners[endpoint]

    def _accept_all(self, listener: socket.socket) -> None:
        with suppress(OSError):
            for _ in range(MAX_TASKS):
                inner, _peer = listener.accept()
                if not self._start(self._relay, inner):
                    relay.reset_on_close(inner)
                    inner.close()

    def _start(self, task: Callable[..., None], *arguments: Any) -> bool:
        def run() -> None:
            try:
                task(*arguments)
            finally:
                self._tasks.release()

        has_room = self._tasks.acquire(blocking=False)
        if has_room:
            threading.Thread(target=run, daemon=True).start()
        return has_room

    def _relay(self, inner: socket.socket) -> None:
        with inner:
            host, port, *_ = inner.getsockname()
            address = addresses.parse(host)
            name = self._stand_ins.name_of(address) if address in addresses.STAND_INS else host
            outer = relay.connect_outside(name, port) if name else None
            if outer is None:
                relay.reset_on_close(inner)
                return
            with outer:
                self._connections |= {inner, outer}
                relay.carry(inner, outer)
                self._connections -= {inner, outer}

    def _resolve(self, packet: bytes, asker: tuple[str, int]) -> None:
        query = dns.parse_query(packet)
        if query is None:
            return
        code, address = dns.NO_ERROR, None
        try:
            socket.getaddrinfo(query.name, None, type=socket.SOCK_STREAM)
            if query.type == dns.TYPE_A:
                address = self._stand_ins.address_for(query.name)
        except socket.gaierror as error:
            code = dns.SERVER_FAILURE if error.errno == socket.EAI_AGAIN else dns.NO_SUCH_NAME
        with suppress(OSError):
            self._resolver.sendto(dns.build_answer(query, code, address), asker)
