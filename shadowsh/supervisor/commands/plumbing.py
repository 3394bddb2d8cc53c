"""What a command gets in the place of each of its caller's descriptors.

Only pipes and connected Unix streams pass as they are. Through a file the jail could change the
host's modes, through a directory reach its contents, and through a terminal type into it.
"""

import fcntl
import os
import socket
import stat
import termios
from contextlib import suppress
from typing import Any

from shadowsh.jail.cell import Cell
from shadowsh.linux.processes import share_open_file
from shadowsh.linux.terminals import INPUT_FLAGS, LOCAL_FLAGS, is_in_background
from shadowsh.linux.waiting import HUNG_UP, wait_for
from shadowsh.supervisor.commands.relays import (
    InputCopy,
    InputRelay,
    OutputRelay,
    SocketRelay,
    discard_output,
)

LARGEST_COPIED_INPUT = 4 << 20

_LINGER_SECONDS = 0.1
_DEVICES = {
    os.makedev(1, minor): name
    for minor, name in {3: b"null", 5: b"zero", 7: b"full", 8: b"random", 9: b"urandom"}.items()
}


def _pipe_device() -> int:
    ends = os.pipe()
    device = os.fstat(ends[0]).st_dev
    for end in ends:
        os.close(end)
    return device


_PIPES = _pipe_device()  # a FIFO with a name is on another

Relay = InputCopy | InputRelay | OutputRelay | SocketRelay


def _is_connected_unix_stream(candidate: socket.socket) -> bool:
    if (candidate.family, candidate.type) != (socket.AF_UNIX, socket.SOCK_STREAM):
        return False
    try:
        candidate.getpeername()
    except OSError:
        return False
    return True


def _is_input(number: int, descriptor: int, flags: int, status: os.stat_result) -> bool:
    if flags & os.O_ACCMODE != os.O_RDWR:
        return flags & os.O_ACCMODE == os.O_RDONLY
    # A pipe goes one way, so for a file that is open both ways we must choose.
    if number <= 2 or not stat.S_ISREG(status.st_mode):
        return number == 0
    return os.lseek(descriptor, 0, os.SEEK_CUR) < status.st_size


class Plumbing:
    """Borrows the caller's descriptors, and keeps none of them but in a relay."""

    def __init__(self, cell: Cell) -> None:
        self._cell = cell
        self.inner: dict[int, int] = {}  # by their numbers in the command
        self.terminal = -1  # one number that is the terminal
        self.master: int | None = None
        self._callers_terminal: tuple[int, list[Any]] | None = None
        self._made: list[int] = []
        self._relays: list[Relay] = []
        self._replaced: list[tuple[int, os.stat_result, int]] = []

    def connect(self, number: int, descriptor: int) -> None:
        status = os.fstat(descriptor)
        if status.st_dev == _PIPES:
            self.inner[number] = descriptor
            return
        for earlier, its_status, inner in self._replaced:
            if os.path.samestat(status, its_status) and share_open_file(descriptor, earlier):
                self.inner[number] = inner
                return
        if (made := self._stand_in(number, descriptor, status)) is not None:
            self.inner[number] = made
            self._made.append(made)
            self._replaced.append((descriptor, status, made))

    def _stand_in(self, number: int, descriptor: int, status: os.stat_result) -> int | None:
        flags = fcntl.fcntl(descriptor, fcntl.F_GETFL)
        mode = status.st_mode
        if flags & os.O_PATH and (program := self._cell.reopen_program(descriptor)) is not None:
            return program
        if stat.S_ISDIR(mode) or flags & os.O_PATH or not stat.S_IFMT(mode):
            return None
        if stat.S_ISCHR(mode) and status.st_rdev in _DEVICES:
            return self._cell.open_device(_DEVICES[status.st_rdev], flags & os.O_ACCMODE)
        if stat.S_ISCHR(mode) and os.isatty(descriptor):
            return self._terminal(number, descriptor)
        relay: Relay
        if stat.S_ISSOCK(mode):
            outer = socket.socket(fileno=os.dup(descriptor))
            if _is_connected_unix_stream(outer):
                return outer.detach()
            relay = SocketRelay(outer)
        elif not _is_input(number, descriptor, flags, status):
            relay = OutputRelay(os.dup(descriptor))
        elif stat.S_ISREG(mode) and 0 < status.st_size <= LARGEST_COPIED_INPUT:
            relay = InputCopy(os.dup(descriptor), status.st_size)
        else:
            relay = InputRelay(os.dup(descriptor))
        self._relays.append(relay)
        return relay.inner

    def _terminal(self, number: int, descriptor: int) -> int:
        if self.master is not None:
            return os.dup(self.inner[self.terminal])
        self.master, inner = self._cell.open_terminal()
        self.terminal = number
        with suppress(OSError, termios.error):  # the caller's has been hung up
            modes = termios.tcgetattr(descriptor)
            self._callers_terminal = os.dup(descriptor), modes
            termios.tcsetattr(inner, termios.TCSANOW, modes)
            fcntl.ioctl(
                inner, termios.TIOCSWINSZ, fcntl.ioctl(descriptor, termios.TIOCGWINSZ, bytes(8))
            )
        return inner

    @property
    def is_terminal_exclusive(self) -> bool:
        """Whether it is both stdin and stdout, and so no pager's too. Ask before `release`."""
        return all(each in self.inner and os.isatty(self.inner[each]) for each in (0, 1))

    def leave_out_others_modes(self, caller: int) -> None:
        """Give the command's terminal whole lines, if the caller's is some other program's for now.

        A pager in the same pipeline, or the shell of a background job, takes single keys.
        """
        modes = termios.tcgetattr(inner := self.inner[self.terminal])
        if not modes[LOCAL_FLAGS] & termios.ICANON and (
            not self.is_terminal_exclusive or is_in_background(caller)
        ):
            modes[INPUT_FLAGS] |= termios.ICRNL
            modes[LOCAL_FLAGS] |= termios.ICANON | termios.ECHO
            termios.tcsetattr(inner, termios.TCSANOW, modes)

    def release(self) -> None:
        """Let go of the command's ends, now that it has them."""
        while self._made:
            os.close(self._made.pop())

    def await_last_writers(self) -> None:
        """Give what the command has left running, as with `> >(tee log)`, a moment to finish.

        The keeper holds the terminal until the last of those has ended.
        """
        if self.master is not None:
            wait_for({self.master: HUNG_UP}, _LINGER_SECONDS)

    def finish(self) -> OSError | None:
        """Deliver all that the command wrote. Returns why some of it could not be."""
        self.release()
        relays, self._relays = self._relays, []
        for relay in relays:
            relay.finish()
        return next((relay.error for relay in relays if relay.error), None)

    def restore_terminal(self) -> None:
        """For a client that was killed while the terminal was raw. A shell that has taken the
        terminal back by now has modes of its own, which are never as raw as that."""
        if self._callers_terminal:
            terminal, modes = self._callers_terminal
            with suppress(termios.error):
                _, output_flags, _, local_flags, *_ = termios.tcgetattr(terminal)
                if not output_flags & termios.OPOST and not local_flags & termios.ISIG:
                    termios.tcsetattr(terminal, termios.TCSANOW, modes)

    def close(self) -> None:
        if self._callers_terminal:
            os.close(self._callers_terminal[0])
        self.finish()
        if self.master is not None:
            discard_output(self.master)
