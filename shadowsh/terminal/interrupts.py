"""Ctrl-C, Ctrl-\\ and Ctrl-Z for the script that called us.

A terminal sends their signals to its whole foreground group. While the relay keeps it raw, only the
jail's terminal makes signals, and those stay in the jail.
"""

import os
import signal
import termios
from contextlib import suppress
from typing import Any

from shadowsh.linux.terminals import CHARACTERS, LOCAL_FLAGS
from shadowsh.linux.tree import closing

_SIGNALS = {termios.VINTR: signal.SIGINT, termios.VQUIT: signal.SIGQUIT}
_EDITS_LINES = termios.ICANON | termios.IEXTEN
_IGNORED_FOR_JOB_CONTROL = 1 << signal.SIGTSTP - 1 | 1 << signal.SIGTTOU - 1


def _is_in_foreground() -> bool:
    """Whether we have a controlling terminal, and are in the group that its keys signal."""
    with suppress(OSError), closing(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)) as terminal:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    return False


def signal_our_group(number: int) -> None:
    """Send a signal to the other processes of our group."""
    handler = signal.signal(number, signal.SIG_IGN)
    try:
        os.killpg(0, number)
    finally:
        signal.signal(number, handler)


def die_of_interrupt() -> None:
    """Die of SIGINT, if a shell that got the same Ctrl-C may be waiting for us. Otherwise return.

    Bash takes an exit, even with 130, to mean that Ctrl-C was handled, and goes on with its script.
    """
    if _is_in_foreground() and os.getsid(0) != os.getpid():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)


def _has_own_foreground(master: int) -> bool:
    """Whether, outside the jail, the command would have taken the terminal from its caller.

    In the jail it starts as the leader of a group, and as the child of its session's leader. So a
    shell with job control needs no new group there, and shows only by the signals that it ignores.
    """
    try:
        leader = os.tcgetpgrp(master)
        with open(f"/proc/{leader}/status", "rb") as file:
            fields = dict(line.partition(b":")[::2] for line in file)
        if int(fields[b"PPid"]) != os.getsid(leader):
            return True
    except OSError:  # a job whose first process has ended
        return True
    return int(fields[b"SigIgn"], 16) & _IGNORED_FOR_JOB_CONTROL == _IGNORED_FOR_JOB_CONTROL


def _key_of(modes: list[Any], index: int) -> bytes | None:
    """The key at this index of a terminal's characters, if it makes a signal in these modes."""
    key: bytes = modes[CHARACTERS][index]
    return key if modes[LOCAL_FLAGS] & termios.ISIG and key != b"\0" else None


class SignalKeys:
    """Finds the typed keys that would have signalled our caller, had we not made the terminal raw.

    A key must mean its signal on the person's terminal too. The jail sets its own terminal's keys,
    and could otherwise turn any key, or a terminal's reply, into a signal to a host process.
    """

    def __init__(self, master: int) -> None:
        self._master = master
        self._quote = b""  # a Ctrl-V that waits for its key
        self.was_suspend_typed = False  # among the latest keys

    def _unquoted(self, keys: bytes, inner: list[Any]) -> bytes:
        """The keys, less each Ctrl-V and the key that it makes literal."""
        quote, rest, kept = inner[CHARACTERS][termios.VLNEXT], self._quote + keys, b""
        self._quote = b""
        if inner[LOCAL_FLAGS] & _EDITS_LINES != _EDITS_LINES or quote == b"\0":
            return keys
        while rest:
            plain, found, rest = rest.partition(quote)
            kept, self._quote, rest = kept + plain, b"" if rest else found, rest[1:]
        return kept

    def signals_in(self, keys: bytes, outer: list[Any]) -> list[int]:
        """The signals that the caller is owed. `outer` is the usual modes of its terminal."""
        inner = termios.tcgetattr(self._master)
        keys, suspend = self._unquoted(keys, inner), _key_of(outer, termios.VSUSP)
        self.was_suspend_typed = suspend is not None and suspend in keys
        found: list[int] = [
            number
            for index, number in _SIGNALS.items()
            if (key := _key_of(outer, index)) and key in keys and key == _key_of(inner, index)
        ]
        return [] if not found or _has_own_foreground(self._master) else found
