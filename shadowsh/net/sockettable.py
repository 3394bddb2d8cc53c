"""Which TCP sockets are listening or held, and by whom."""

import os
from concurrent.futures import Executor
from contextlib import suppress

from shadowsh.linux import processes
from shadowsh.linux.listeners import listeners
from shadowsh.linux.tree import ROOT, Tree
from shadowsh.policy import addresses

_LISTENING = b"0A"
_LOCAL, _STATE, _INODE = 1, 3, 9


def has_loopback_listener(port: int) -> bool:
    """Whether a server in the calling thread's network can be reached on that port of localhost."""
    bound = (addresses.parse(each.address) for each in listeners() if each.port == port)
    return any(address.is_loopback or address.is_unspecified for address in bound)


def held_sockets(in_cell: Executor) -> dict[int, int]:
    """The inode of each connected socket in a cell that a process still holds, by its own port."""
    rows: list[list[bytes]] = []
    for table in ("tcp", "tcp6"):
        # It is only opened there, since a read takes milliseconds, and others need that thread.
        opening = in_cell.submit(os.open, f"/proc/thread-self/net/{table}", os.O_RDONLY)
        with suppress(FileNotFoundError), open(opening.result(), "rb") as file:  # no IPv6
            rows += (line.split() for line in file.readlines()[1:])
    return {
        int(row[_LOCAL].partition(b":")[2], 16): int(row[_INODE])
        for row in rows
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
