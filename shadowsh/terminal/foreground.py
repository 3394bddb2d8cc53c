"""Standing in for a command that runs in the jail: its signals, its stops and its terminal."""

import os
import signal
import socket
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress

from shadowsh.client.connection import SessionEndedError
from shadowsh.client.inherit import end_of_input
from shadowsh.display.style import Style
from shadowsh.errors import EXIT_TIMED_OUT
from shadowsh.linux import frames
from shadowsh.linux.waiting import READABLE, wait_for, wait_readable, write_all
from shadowsh.protocol.wire import Kind, decode_error
from shadowsh.terminal.interrupts import die_of_interrupt
from shadowsh.terminal.relay import TerminalRelay

MarkHandler = Callable[[TerminalRelay, str], None]  # for what the hooks in shellrc/ print

_NOT_FORWARDED = {
    *(signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ),
    *(signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGTTIN, signal.SIGTTOU),
}
_MADE_BY_KEYS = {signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP}
_PIPE_BYTES = 1 << 16


@contextmanager
def _catching_signals() -> Iterator[int]:
    """Catch the signals that we forward. Yields a pipe that gets each one's number as a byte."""
    reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
    caught = signal.valid_signals() - _NOT_FORWARDED
    before = {number: signal.signal(number, lambda *_: None) for number in caught}
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    try:
        yield reader
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        signal.set_wakeup_fd(-1)
        os.close(reader)
        os.close(writer)


def take_default_action(number: int, *, with_our_group: bool = False) -> None:
    """Die or stop as this signal would make us with no handler. After a stop, it returns."""
    is_catchable = number not in (signal.SIGKILL, signal.SIGSTOP)
    handler = signal.signal(number, signal.SIG_DFL) if is_catchable else None
    os.kill(0 if with_our_group else os.getpid(), number)
    if is_catchable:
        signal.signal(number, handler)


def wait_at_keyboard(*others: int, seconds: float | None) -> dict[int, int]:
    """Wait for stdin or one of `others`. Raises InterruptedError if no key can come any more."""
    ended = end_of_input()
    ready = wait_readable(0, *others, *([] if ended is None else [ended]), seconds=seconds)
    if ended in ready and 0 not in ready:
        raise InterruptedError
    return ready


def _release_descriptors(descriptors: list[int]) -> None:
    """Point our copies of the command's descriptors at /dev/null.

    Whoever is at the other end of a pipe must see it close when the command closes it.
    """
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in descriptors:
        os.dup2(null, descriptor)
    os.close(null)


class Foreground:
    """Makes this process behave, to its caller, as the jailed command does.

    It forwards signals, stops when the command stops, and relays the command's terminal. `program`
    is the name in front of our own messages.
    """

    def __init__(
        self,
        connection: socket.socket,
        descriptors: list[int],
        program: str,
        on_mark: MarkHandler | None = None,
    ) -> None:
        self._connection = connection
        self._program = program
        self._terminals = [each for each in sorted(descriptors) if os.isatty(each)]
        _release_descriptors(
            [each for each in descriptors if each != 2 and each not in self._terminals]
        )
        self._relay: TerminalRelay | None = None
        self._signals = -1
        self._on_mark = on_mark
        self._was_interrupted = False

    def wait(self) -> int:
        """Stand in for the command until it ends. Returns its wait status."""
        with _catching_signals() as self._signals:
            try:
                while (status := self._step()) is None:
                    pass
            finally:
                self._on_mark = None
                if self._relay:
                    self._relay.drain()
                    self._relay.close()
        return status

    def print_summary(self) -> None:
        """Say on stderr what the command, which has ended, has changed."""
        with suppress(OSError):  # the command's exit code matters more
            frames.send_number(self._connection, Kind.SUMMARY, Style(2).width or 0)
            if (frame := frames.receive(self._connection)) and frame.kind == Kind.SUMMARY:
                write_all(2, frame.payload)

    def pass_on_interrupt(self, status: int) -> None:
        """If Ctrl-C killed the command, die of it too, so that a calling script ends."""
        was_interrupted = self._was_interrupted or (self._relay and self._relay.was_interrupted)
        if was_interrupted and os.WIFSIGNALED(status) and os.WTERMSIG(status) == signal.SIGINT:
            die_of_interrupt()

    @property
    def is_mid_line(self) -> bool:
        """Whether the person may have begun to type a command line."""
        return bool(self._relay and self._relay.is_mid_line)

    def _step(self) -> int | None:
        """Wait for signals, terminal traffic or a frame. Returns the wait status if it has come."""
        relay = self._relay
        wanted = {self._connection.fileno(): READABLE, self._signals: READABLE}
        ready = wait_for(wanted | relay.wanted(), relay.patience) if relay else wait_for(wanted)
        if self._signals in ready:
            self._forward_signals()
        if relay:
            was_up = not relay.has_hung_up
            relay.carry(ready)
            if was_up and relay.has_hung_up:
                self._forward(signal.SIGHUP)
        return self._on_frame() if self._connection.fileno() in ready else None

    def _forward_signals(self, but: Container[int] = ()) -> set[int]:
        """Handle the signals that have been caught, and return their numbers."""
        caught = [number for number in os.read(self._signals, _PIPE_BYTES) if number not in but]
        for number in caught:
            self._on_signal(number)
        return set(caught)

    @contextmanager
    def borrowing_terminal(self, relay: TerminalRelay) -> Iterator[None]:
        """Take the terminal from the command, with its usual modes, for work of our own.

        A Ctrl-C in that time is meant for this work. Forwarded afterwards, it would reach a shell
        that is about to prompt, and bash would drop the first letter of the next line.
        """
        relay.restore()
        try:
            yield
        finally:
            relay.adjust()
            relay.resize()
            with suppress(BlockingIOError):  # none was caught
                self._forward_signals(but=_MADE_BY_KEYS)

    def wait_for_keys(self, seconds: float | None) -> bool:
        """Wait for keys on stdin, and return whether any came in time.

        Raises InterruptedError if a frame, any signal but a resize, or the input's end comes first.
        """
        while True:
            connection = self._connection.fileno()
            ready = wait_at_keyboard(self._signals, connection, seconds=seconds)
            if 0 in ready or not ready:
                return bool(ready)
            if connection in ready or self._forward_signals() != {signal.SIGWINCH}:
                raise InterruptedError

    def _forward(self, number: int) -> None:
        with suppress(ConnectionError):  # the next read reports that the session has ended
            frames.send_number(self._connection, Kind.SIGNAL, number)

    def _on_signal(self, number: int) -> None:
        """Forward a signal. With a terminal, a resize reaches the command through its PTY."""
        self._was_interrupted |= number == signal.SIGINT
        if self._relay and number in (signal.SIGWINCH, signal.SIGCONT):
            self._relay.adjust()
            self._relay.resize()
        if not (self._relay and number == signal.SIGWINCH):
            self._forward(number)

    def _on_frame(self) -> int | None:
        """Act on one frame from the supervisor. Returns the wait status if it has come."""
        frame = frames.receive(self._connection)
        if frame is None:
            raise SessionEndedError
        if frame.kind == Kind.EXITED:
            return frame.number
        if frame.kind == Kind.TIMED_OUT:
            return EXIT_TIMED_OUT << 8
        if frame.kind == Kind.HANDLES:
            self._relay = TerminalRelay(frame.descriptors[0], self._terminals, self._take_mark)
            self._relay.resize()
            frames.send(self._connection, Kind.ACCEPTED)
            self._relay.show(frame.payload)
        elif frame.kind == Kind.NOTICE:
            self._notify(frame.payload)
        elif frame.kind == Kind.STOPPED:
            self._stop(frame.number)
        else:
            raise decode_error(frame.payload)
        return None

    def _take_mark(self, text: str) -> None:
        if self._on_mark and self._relay:
            self._on_mark(self._relay, text)

    def _notify(self, text: bytes) -> None:
        """Print a notice from the supervisor on stderr."""
        ending = b"\n"
        if self._relay:
            self._relay.drain()  # so that it comes after the command's own complaint
            ending = b"\r\n" if self._relay.is_raw and os.isatty(2) else ending
        with suppress(OSError):  # stderr may be closed, and the command goes on
            os.write(2, b"%b: %b%b" % (self._program.encode(), text, ending))

    def _stop(self, number: int) -> None:
        """Stop as the command has, with the terminal restored. When we continue, so does it."""
        is_by_key = False
        if self._relay:
            self._relay.drain()
            self._relay.restore()
            is_by_key = self._relay.take_suspend_key() and number == signal.SIGTSTP
        take_default_action(number, with_our_group=is_by_key)
        # The kernel skips the stop where no shell could end it, and then no SIGCONT comes.
        self._on_signal(signal.SIGCONT)
