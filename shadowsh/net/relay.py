"""Carrying one connection between a cell and the outside."""

import socket
import struct
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress

from shadowsh.net.peek import RefusedError
from shadowsh.protocol.trafficlog import ConnectionRecord

CHUNK = 1 << 18

_Watch = Callable[[bytes | memoryview], None]
_Filter = Callable[[bytes | memoryview], bytes]


def reset_on_close(connection: socket.socket) -> None:
    """Make closing the socket send a TCP reset."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def interrupt(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    """Shut a socket down, which wakes threads that wait on it. It may have ended already."""
    with suppress(OSError):
        connection.shutdown(how)


def break_off(one: socket.socket, other: socket.socket, broken: threading.Event) -> None:
    """Abort both ends with a reset, so that neither takes it for an orderly close."""
    broken.set()
    for end in (one, other):
        reset_on_close(end)
        interrupt(end, socket.SHUT_RD)


def _pump(
    source: socket.socket,
    sink: socket.socket,
    start: Iterable[bytes],
    watch: _Watch,
    broken: threading.Event,
    scrub: _Filter | None = None,
) -> None:
    """Copy one direction of a connection: first `start`, then the rest of `source`."""
    try:
        for data in start:
            watch(data)
            sink.sendall(data)
        # A large buffer takes longer to make than a short connection lasts.
        buffer = memoryview(bytearray(1 << 14))
        while count := source.recv_into(buffer):
            watch(piece := buffer[:count])
            sink.sendall(scrub(piece) if scrub else piece)
            if count == len(buffer) < CHUNK:
                buffer = memoryview(bytearray(CHUNK))
        if scrub:
            sink.sendall(scrub(b""))
        if not broken.is_set():
            interrupt(sink, socket.SHUT_WR)
    except (OSError, RefusedError):
        break_off(source, sink, broken)
    finally:
        watch(b"")


def carry(
    inner: socket.socket,
    outer: socket.socket,
    checked: Iterable[bytes] = (),
    on_answer: _Watch | None = None,
    broken: threading.Event | None = None,
    record: ConnectionRecord | None = None,
    scrub: _Filter | None = None,
) -> None:
    """Relay between two sockets until both directions have ended.

    `checked` reads the start of what goes out. `on_answer` sees all that comes back, and then no
    bytes. `broken` is for a caller that may `break_off`. `scrub` sees the same as `on_answer`, and
    returns what the cell gets.
    """

    def going_out(data: bytes | memoryview) -> None:
        if record:
            record.sent += len(data)

    def coming_in(data: bytes | memoryview) -> None:
        if record:
            record.received += len(data)
        if on_answer:
            on_answer(data)

    for end in (inner, outer):
        end.settimeout(None)
        if end.family != socket.AF_UNIX:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    broken = broken or threading.Event()
    inward = threading.Thread(
        target=_pump, args=(outer, inner, (), coming_in, broken, scrub), daemon=True
    )
    inward.start()
    _pump(inner, outer, checked, going_out, broken)
    inward.join()
