"""The listening TCP sockets of a network namespace."""

import os
import socket
import struct
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

_NETLINK_SOCK_DIAG = 4
_BY_FAMILY = 20
_ERROR, _DONE = 2, 3
_REQUEST_DUMP = 0x301
_LISTEN = 10
_HEADER = struct.Struct("IHHII")
_REQUEST = struct.Struct("BB2xI48x")
_SOCKET = struct.Struct("4x2s2x16s44xI")  # of inet_diag_msg: the local port and address, the inode
_FAMILIES = {socket.AF_INET: (4, "tcp"), socket.AF_INET6: (16, "tcp6")}


class Listener(NamedTuple):
    address: bytes  # packed
    port: int
    inode: int


def _from_netlink(family: int, size: int) -> Iterator[Listener]:
    request = _REQUEST.pack(family, socket.IPPROTO_TCP, 1 << _LISTEN)
    header = _HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, _REQUEST_DUMP, 0, 0)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as netlink:
        netlink.send(header + request)
        while True:
            messages, at = netlink.recv(1 << 16), 0
            while at < len(messages):
                length, kind, *_ = _HEADER.unpack_from(messages, at)
                if kind in (_ERROR, _DONE):
                    if code := -struct.unpack_from("i", messages, at + _HEADER.size)[0]:
                        raise OSError(code, os.strerror(code))
                    return
                port, address, inode = _SOCKET.unpack_from(messages, at + _HEADER.size)
                yield Listener(address[:size], int.from_bytes(port), inode)
                at += (length + 3) & ~3


def _from_proc(table: str) -> Iterator[Listener]:
    path = f"/proc/thread-self/net/{table}"
    with suppress(FileNotFoundError), open(path) as file:  # a kernel need not have IPv6
        for row in map(str.split, file):
            if row[3] == f"{_LISTEN:02X}":
                address, port = row[1].split(":")
                words = (int(address[at : at + 8], 16) for at in range(0, len(address), 8))
                packed = b"".join(struct.pack("I", word) for word in words)
                yield Listener(packed, int(port, 16), int(row[9]))


def listeners() -> list[Listener]:
    """Those in the namespace of the calling thread.

    It asks by netlink first, since /proc also walks the machine's whole table of connections.
    """
    try:
        return [
            each for family, (size, _) in _FAMILIES.items() for each in _from_netlink(family, size)
        ]
    except OSError:  # the kernel has no tcp_diag
        return [each for _, table in _FAMILIES.values() for each in _from_proc(table)]
