"""What /proc tells of the TCP sockets in the calling thread's network namespace."""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress

from shadowsh.linux import processes
from shadowsh.linux.tree import ROOT, Tree
from shadowsh.policy import addresses

_LISTENING = b"0A"
_LOCAL, _STATE, _INODE = 1, 3, 9


def _rows() -> Iterator[list[bytes]]:
    for version in ("", "6"):
        with suppress(FileNotFoundError), open(f"/proc/thread-self/net/tcp{version}", "rb") as file:
            yield from (line.split() for line in file.readlines()[1:])


def has_loopback_listener(port: int) -> bool:
    """Whether a server on that port can be reached at a loopback address."""
    for row in _rows():
        address, _, its_port = row[_LOCAL].partition(b":")
        if row[_STATE] == _LISTENING and int(its_port, 16) == port:
            words = (int(address[at : at + 8], 16) for at in range(0, len(address), 8))
            bound = addresses.parse(b"".join(struct.pack("I", word) for word in words))
            if bound.is_loopback or bound.is_unspecified:
                return True
    return False


def held_sockets() -> dict[int, int]:
    """The inode of each connected socket that a process still holds, by its own port."""
    return {
        int(row[_LOCAL].partition(b":")[2], 16): int(row[_INODE])
        for row in _rows()
        if row[_STATE] != _LISTENING and int(row[_INODE])
    }


def holder_of(inode: int, network: os.stat_result) -> int:
    """The pid of a process in that network namespace which holds a socket, or 0."""
    link = b"socket:[%d]" % inode
    with Tree("/proc") as proc:
        for pid in map(int, filter(bytes.isdigit, proc.names(ROOT))):
            with suppress(OSError):  # it has exited, or is not ours to look at
                is_inside = os.path.samestat(os.stat(f"/proc/{pid}/ns/net"), network)
                if is_inside and any(path == link for _, path in processes.descriptors(proc, pid)):
                    return pid
    return 0
