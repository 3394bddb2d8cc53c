"""Terminals, and pseudo-terminals by their master."""

import fcntl
import os
import struct
from contextlib import suppress

from shadowsh.linux.tree import closing
from shadowsh.linux.waiting import wait_readable

INPUT_FLAGS, OUTPUT_FLAGS, LOCAL_FLAGS, CHARACTERS = 0, 1, 3, 6  # in what tcgetattr returns
EXTPROC = 0o200000  # the other end does the echoing and the line editing

_TIOCSPTLCK = 0x40045431
_TIOCGPTPEER = 0x5441


def unlock(master: int) -> None:
    """Allow the other end of a new PTY to be opened, as unlockpt does."""
    fcntl.ioctl(master, _TIOCSPTLCK, struct.pack("i", 0))


def open_peer(master: int) -> int:
    """Open the other end of a PTY, without making it our controlling terminal."""
    return fcntl.ioctl(master, _TIOCGPTPEER, os.O_RDWR | os.O_NOCTTY | os.O_CLOEXEC)


def deliver_input(master: int) -> None:
    """Make the terminal process pending input now, under its current modes.

    The kernel otherwise does so later, when the modes may have changed. Polling the other end
    forces it.
    """
    with closing(open_peer(master)) as peer:
        wait_readable(peer, seconds=0)


def is_in_background(pid: int) -> bool:
    """Whether a process has a controlling terminal, and another group is in its foreground."""
    with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:  # it has gone
        _, _, group, _, _, foreground, *_ = file.read().rpartition(b")")[2].split()
        return int(foreground) > 0 and foreground != group
    return False
