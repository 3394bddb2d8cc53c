"""Carrying one connection from a cell to an outside host."""

import socket
import struct
import threading
from contextlib import suppress

from shadowsh.net import addresses

_CONNECT_SECONDS = 30
_CHUNK = 1 << 18


def connect_outside(host: str, port: int) -> socket.socket | None:
    """Connects to the very address that it checked, so a name cannot be rebound in between."""
    try:
        candidates = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return None
    for family, kind, protocol, _, address in candidates:
        if not addresses.is_outside(addresses.parse(str(address[0]))):
            continue
        with suppress(OSError), socket.socket(family, kind, protocol) as attempt:
            attempt.settimeout(_CONNECT_SECONDS)
            attempt.connect(address)
            attempt.settimeout(None)
            return attempt.dup()
    return None


def reset_on_close(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


def interrupt(connection: socket.socket, how: int = socket.SHUT_RDWR) -> None:
    with suppress(OSError):
        connection.shutdown(how)


def _pump(source: socket.socket, sink: socket.socket) -> None:
    buffer = memoryview(bytearray(_CHUNK))
    try:
        while count := source.recv_into(buffer):
            sink.sendall(buffer[:count])
        interrupt(sink, socket.SHUT_WR)
    except OSError:
        # A broken connection must not look like one that ended in good order.
        for end in (source, sink):
            reset_on_close(end)
            interrupt(end, socket.SHUT_RD)


def carry(inner: socket.socket, outer: socket.socket) -> None:
    """Returns when both directions have ended."""
    for end in (inner, outer):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    outward = threading.Thread(target=_pump, args=(inner, outer), daemon=True)
    outward.start()
    _pump(outer, inner)
    outward.join()
