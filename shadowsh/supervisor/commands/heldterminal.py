"""Serving the terminal of a brief command, so that its launcher need not start Python.

The output is held back until the command ends. So nobody can answer it while there is no relay for
the keys. If the command lasts or changes the terminal's modes, the launcher starts that relay.
"""

import os
import socket
import termios
import time
from contextlib import suppress

from shadowsh.linux import frames
from shadowsh.linux.terminals import EXTPROC, LOCAL_FLAGS, OUTPUT_FLAGS
from shadowsh.linux.waiting import wait_readable
from shadowsh.protocol.wire import Kind

_BRIEF_SECONDS = 0.025  # less than the relay takes to start
_MOST_HELD = 128 << 10  # which a socket takes without waiting for its reader
_ADDS_RETURNS = termios.OPOST | termios.ONLCR


class HeldTerminal:
    """It borrows the PTY's master. `is_exclusive` is as for `TerminalRelay`."""

    def __init__(self, master: int, client: socket.socket, *, is_exclusive: bool) -> None:
        self._master, self._client = master, client
        os.set_blocking(master, False)
        if not is_exclusive:  # now, since later the change could undo one of the command's
            modes = termios.tcgetattr(master)
            modes[LOCAL_FLAGS] |= EXTPROC
            termios.tcsetattr(master, termios.TCSANOW, modes)
        self._modes = termios.tcgetattr(master)
        self._output = bytearray()
        self._deadline = time.monotonic() + _BRIEF_SECONDS

    def holds_until(self, *others: int) -> bool:
        """Wait for one of these descriptors. False if the terminal must be handed over first."""
        while (left := self._deadline - time.monotonic()) > 0:
            ready = wait_readable(*others, self._master, seconds=left)
            if ready.keys() - {self._master}:
                return True
            if not self._collect():
                return False
        return bool(wait_readable(*others, seconds=0))

    def _collect(self) -> bool:
        """Take in the output that waits. Returns whether the terminal can still be held."""
        with suppress(OSError):  # none is left, or nobody has the PTY open
            while len(self._output) < _MOST_HELD and (more := os.read(self._master, 1 << 14)):
                self._output += more
        return len(self._output) < _MOST_HELD and termios.tcgetattr(self._master) == self._modes

    def hand_over(self) -> None:
        """Have the launcher start the relay, and give that the PTY and the output so far."""
        with suppress(ConnectionError):  # which the next poll finds
            frames.send(self._client, Kind.TAKE_OVER)
            frames.send(self._client, Kind.HANDLES, bytes(self._output), [self._master])

    def finish(self) -> None:
        """Deliver the output of a command that has ended."""
        if not self._collect():
            self.hand_over()
        elif self._output:
            from shadowsh.display.escapes import EscapeFilter  # most sessions have no terminal

            escapes = EscapeFilter()
            pieces = [each for each in escapes.feed(bytes(self._output)) if isinstance(each, bytes)]
            shown = b"".join([*pieces, escapes.tidy_up()])
            if self._modes[OUTPUT_FLAGS] & _ADDS_RETURNS == _ADDS_RETURNS:
                shown = shown.replace(b"\r\n", b"\n")  # the caller's terminal adds them again
            with suppress(ConnectionError):  # it has gone
                frames.send(self._client, Kind.OUTPUT, shown)
