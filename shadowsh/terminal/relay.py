"""Joining the person's terminal to the PTY that a command has in the jail."""

import fcntl
import os
import signal
import termios
import time
import tty
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from shadowsh.client.inherit import end_of_input
from shadowsh.display.escapes import REPLIES, EscapeFilter, Mark
from shadowsh.linux.terminals import (
    CHARACTERS,
    EXTPROC,
    INPUT_FLAGS,
    LOCAL_FLAGS,
    deliver_input,
    open_peer,
)
from shadowsh.linux.tree import closing
from shadowsh.linux.waiting import HUNG_UP, READABLE, WRITABLE, wait_for, wait_readable
from shadowsh.terminal.interrupts import SignalKeys, signal_our_group

_CHUNK = 1 << 16
_MOST_PENDING = 1 << 20
_MOST_DRAINED = 1 << 20  # a background job may never stop writing
_LONGEST_LINE = 4000  # the kernel drops what a line has beyond 4,095 bytes
_COOKED = termios.ICANON | termios.ECHO
_MODE_POLL_SECONDS = 0.1
_CALLER_EXIT_SECONDS = 0.3
_ENDS_A_LINE = (b"\r", b"\n", b"\x03", b"\x04", b"\x1a")


def _is_open_for(descriptor: int, access: int) -> bool:
    """Whether a descriptor is open for `access`, which is O_RDONLY or O_WRONLY."""
    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE in (access, os.O_RDWR)


def end_of_file_after(last_keys: bytes) -> bytes:
    """The keys that end a terminal's input. After an unfinished line, the first only ends that."""
    return b"\x04" * (1 if last_keys[-1:] in (b"", b"\n") else 2)


class Typist:
    """Writes keys to a PTY's master, which must not block, as fast as the PTY takes them."""

    def __init__(self, master: int) -> None:
        self._master = master
        self.pending = bytearray()
        self.has_ended = False  # whether `pending` is the last of the input
        self._column = 0  # at least the length of the unfinished line
        self._last_key = b"\n"
        self._next_look = 0.0
        self._idle_looks = 0  # since the terminal last edited lines, those that found it empty

    @property
    def patience(self) -> float | None:
        """How many seconds until `send` must be called, even if no key is pending."""
        return _MODE_POLL_SECONDS if self.has_ended else None

    def send(self) -> None:
        """Write some of the pending keys; or an end of file, if the input has ended."""
        with suppress(OSError, termios.error):  # the PTY is full or closed, so the keys stay queued
            if self.pending:
                self._send_keys(termios.tcgetattr(self._master))
            elif self.has_ended and time.monotonic() >= self._next_look:
                self._next_look = time.monotonic() + _MODE_POLL_SECONDS
                self._repeat_end_of_file(termios.tcgetattr(self._master))

    def _send_keys(self, modes: list[Any]) -> None:
        if modes[LOCAL_FLAGS] & (termios.ICANON | EXTPROC) != termios.ICANON:
            del self.pending[: os.write(self._master, self.pending[:_CHUNK])]
            self._column = 0
            return
        end_of_file = modes[CHARACTERS][termios.VEOF]
        special = {b"\r", b"\n", *modes[CHARACTERS]} - {b"\0"}
        is_between_plain_keys = special.isdisjoint((self._last_key, bytes(self.pending[:1])))
        if self._column >= _LONGEST_LINE and is_between_plain_keys and end_of_file != b"\0":
            os.write(self._master, end_of_file)  # within a line, it only hands over the text so far
            self._column = 0
        keys = bytes(self.pending[: max(1, _LONGEST_LINE - self._column)])
        keys = keys[: os.write(self._master, keys)]
        del self.pending[: len(keys)]
        ends = [b"\n", b"\r"] if modes[INPUT_FLAGS] & termios.ICRNL else [b"\n"]
        last_end = max(map(keys.rfind, ends))
        self._column = self._column + len(keys) if last_end < 0 else len(keys) - last_end - 1
        self._last_key = keys[-1:]

    def _repeat_end_of_file(self, modes: list[Any]) -> None:
        """A terminal's end of file is used up by one read, so keep one waiting for the next.

        A program that reads single keys gets just one, since it may not take it as the end. That
        waits for a second look: a line editor that has just read its line is about to hand the
        terminal to a command, which would read the key as text.
        """
        edits_lines = modes[LOCAL_FLAGS] & termios.ICANON
        if edits_lines:
            self._idle_looks = 0
        with closing(open_peer(self._master)) as peer:
            if wait_readable(peer, seconds=0):
                return
        if not edits_lines:
            self._idle_looks += 1
        if edits_lines or self._idle_looks == 2:
            os.write(self._master, modes[CHARACTERS][termios.VEOF])


class TerminalRelay:
    """Carries keys to the jail's PTY, and its filtered output to the person's terminal.

    When the command has the terminal to itself, that is made raw, and the jail's PTY does all the
    work. In a pipeline the terminal may be a pager's too, so there it is left as it is until the
    command asks for single keys or for no echo.
    """

    def __init__(self, master: int, terminals: list[int], on_mark: Callable[[str], None]) -> None:
        self.master = master
        os.set_blocking(master, False)
        self._terminal = terminals[0]
        self.keyboard = next((each for each in terminals if _is_open_for(each, os.O_RDONLY)), None)
        self.screen = next(
            (each for each in terminals if each and _is_open_for(each, os.O_WRONLY)), 0
        )
        self._is_exclusive = {0, 1} <= set(terminals)
        self._saved_modes: list[Any] | None = None  # while the terminal is raw
        self._typist = Typist(master)
        self._signal_keys = SignalKeys(master)
        self._paused_until = 0.0  # until then, the person's terminal is left alone
        self.was_interrupted = False  # by a Ctrl-C that went to our caller too
        self._end_of_input = end_of_input()
        self._is_open = True
        self._is_at_end = False  # with EXTPROC, an end of file behind unread text is just a byte
        self._is_listening = False
        self.has_hung_up = False
        self.escapes = EscapeFilter()
        self._on_mark = on_mark
        self.last_key_time = 0.0
        self.is_mid_line = False  # whether the person may have begun to type a command line
        self.adjust()

    def _is_foreground(self) -> bool:
        try:
            return os.tcgetpgrp(self._terminal) == os.getpgrp()
        except OSError:
            return True  # not our controlling terminal, so there is no job control

    def _signals_us(self) -> bool:
        """Whether the terminal's own signals go to our process group."""
        with suppress(OSError):  # not our controlling terminal
            return os.tcgetpgrp(self._terminal) == os.getpgrp()
        return False

    def adjust(self) -> None:
        """Set the modes of both terminals so that exactly one of them echoes and edits lines."""
        if time.monotonic() < self._paused_until:
            return
        with suppress(termios.error):  # either terminal may have hung up
            inner = termios.tcgetattr(self.master)
            flags = inner[LOCAL_FLAGS]
            is_foreground = self._is_foreground() and self.keyboard is not None
            wants_raw = is_foreground and (self._is_exclusive or flags & _COOKED != _COOKED)
            if not wants_raw:
                self.restore()
            elif self._saved_modes is None:
                self._saved_modes = termios.tcgetattr(self._terminal)
                tty.setraw(self._terminal, termios.TCSANOW)
            inner[LOCAL_FLAGS] = (
                flags & ~EXTPROC if wants_raw or self._is_at_end else flags | EXTPROC
            )
            if inner[LOCAL_FLAGS] != flags:
                termios.tcsetattr(self.master, termios.TCSANOW, inner)
            self._is_listening = is_foreground and (wants_raw or self._is_line_by_line())

    def _is_line_by_line(self) -> bool:
        return bool(termios.tcgetattr(self._terminal)[LOCAL_FLAGS] & termios.ICANON)

    def restore(self) -> None:
        """Take the person's terminal out of raw mode, if we put it there."""
        saved, self._saved_modes = self._saved_modes, None
        if saved and self._is_foreground():
            with suppress(termios.error):  # it has hung up
                termios.tcsetattr(self._terminal, termios.TCSANOW, saved)

    def resize(self) -> None:
        """Give the jail's PTY the size of the person's terminal."""
        with suppress(OSError):  # either terminal may have hung up
            size = fcntl.ioctl(self._terminal, termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self.master, termios.TIOCSWINSZ, size)

    @property
    def is_raw(self) -> bool:
        return self._saved_modes is not None

    @property
    def patience(self) -> float | None:
        """How many seconds until `carry` must look at the modes again."""
        return self._typist.patience if self._has_settled else _MODE_POLL_SECONDS

    @property
    def _has_settled(self) -> bool:
        """Whether the modes need no more adjusting, whatever the command does."""
        return self._is_exclusive and self.is_raw

    def wanted(self) -> dict[int, int]:
        """The descriptors and events to poll for, before calling `carry`."""
        if not self._is_open:
            return {}
        events = {self.master: READABLE | (WRITABLE if self._typist.pending else 0)}
        has_room = len(self._typist.pending) < _MOST_PENDING
        if self.keyboard is not None and self._is_listening and has_room and not self.has_hung_up:
            events[self.keyboard] = READABLE
            if self._end_of_input is not None and not self._typist.has_ended:
                events[self._end_of_input] = READABLE
        return events

    def carry(self, ready: dict[int, int]) -> None:
        """Move keys and output, given the result of a poll."""
        if not self._has_settled:
            self.adjust()
        if self.keyboard in ready and self.keyboard is not None and self._is_listening:
            self._read_keys(self.keyboard, ready[self.keyboard])
        if self._end_of_input in ready:
            self._typist.has_ended = not wait_readable(self._terminal, seconds=0)
        self._typist.send()
        if ready.get(self.master, 0) & ~WRITABLE:
            self._show_output()

    def _read_keys(self, keyboard: int, events: int) -> None:
        """Queue what was typed, or an end of file; or note that the terminal has hung up."""
        try:
            keys = os.read(keyboard, _CHUNK)
        except BlockingIOError:
            return
        except OSError:
            keys, events = b"", HUNG_UP
        if self._is_at_end == bool(keys):
            self._is_at_end = not keys
            with suppress(OSError):  # the command has closed its terminal
                deliver_input(self.master)
            self.adjust()
        if keys:
            self.type(keys)
            with suppress(OSError, termios.error):  # the command has closed its terminal
                self._signal_caller(keys)
        elif events & HUNG_UP:
            self.has_hung_up = True
        else:
            self._typist.pending += termios.tcgetattr(self.master)[CHARACTERS][termios.VEOF]

    def _signal_caller(self, keys: bytes) -> None:
        """Do for our process group what the terminal would have done with these keys."""
        numbers = self._saved_modes and self._signal_keys.signals_in(keys, self._saved_modes)
        if not (numbers and self._signals_us()):
            return
        self.was_interrupted |= signal.SIGINT in numbers
        self._typist.send()  # first, since the caller may kill us
        if os.getpgrp() != os.getpid():
            # The caller may end without waiting for us, and its shell must not find a raw terminal.
            self.restore()
            self._is_listening = False
            self._paused_until = time.monotonic() + _CALLER_EXIT_SECONDS
        for number in numbers:
            signal_our_group(number)

    def take_suspend_key(self) -> bool:
        """Whether the person has just typed a Ctrl-Z that was meant for our whole process group."""
        was_typed, self._signal_keys.was_suspend_typed = self._signal_keys.was_suspend_typed, False
        return was_typed and self._signals_us()

    def type(self, keys: bytes) -> None:
        """Queue keys for the command, as if the person had just typed them."""
        self._typist.pending += keys
        self.last_key_time = time.monotonic()
        if typed := REPLIES.sub(b"", keys):
            self.is_mid_line = not typed.endswith(_ENDS_A_LINE)

    def _show_output(self) -> int:
        """Filter and show one chunk of output. Returns how many bytes were read."""
        try:
            output = os.read(self.master, _CHUNK)
        except BlockingIOError:
            return 0
        except OSError:  # how Linux says that nobody has the PTY open any more
            output = b""
        self._is_open = bool(output)
        self.show(output)
        return len(output)

    def show(self, output: bytes) -> None:
        """Filter and show output of the command's."""
        for piece in self.escapes.feed(output):
            if isinstance(piece, Mark):
                self._on_mark(piece.text)
            else:  # unless this one is raw, both terminals would add a carriage return
                self.write(piece if self.is_raw else piece.replace(b"\r\n", b"\n"))

    def write(self, output: bytes) -> None:
        """Write to the person's terminal, unfiltered, unless it has hung up."""
        rest = memoryview(output)
        while rest and not self.has_hung_up:
            try:
                rest = rest[os.write(self.screen, rest) :]
            except BlockingIOError:
                wait_for({self.screen: WRITABLE})
            except OSError:
                self.has_hung_up = True

    def drain(self) -> None:
        """Show the output that is waiting, up to a limit."""
        left = _MOST_DRAINED
        while left > 0 and (shown := self._show_output()):
            left -= shown

    def close(self) -> None:
        """Put the person's terminal back as it was, and close the PTY."""
        self.write(self.escapes.tidy_up())
        self.restore()
        os.close(self.master)
