"""`run --tty` for a caller that has no terminal: running `shadow` again on a new one."""

import os
import signal
import termios
from collections.abc import Callable, Mapping
from contextlib import suppress

from ptyprocess import PtyProcess

from shadowsh import places
from shadowsh.client.inherit import (
    END_OF_INPUT,
    fill_standard_descriptors,
    inherited_descriptors,
    without_pagers,
)
from shadowsh.linux.terminals import LOCAL_FLAGS
from shadowsh.linux.waiting import READABLE, WRITABLE, wait_for, write_all
from shadowsh.protocol.request import variables_of
from shadowsh.protocol.wire import exit_code_of
from shadowsh.terminal.interrupts import die_of_interrupt
from shadowsh.terminal.relay import end_of_file_after

_CHUNK = 1 << 16
_MODE_POLL_SECONDS = 0.01
_FORWARDED = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGTERM,
    signal.SIGUSR1,
    signal.SIGUSR2,
)


def _start(
    arguments: list[str], environment: Mapping[bytes, bytes], inherited: list[int], ended: int
) -> PtyProcess:
    """Start `shadow` with a new terminal as its stdin and stdout. It keeps our stderr.

    `ended` becomes its `end_of_input`.
    """
    variables = {**without_pagers(environment), END_OF_INPUT.encode(): b"%d" % ended}
    stderr = os.dup(2)

    def prepare() -> None:
        os.dup2(stderr, 2)
        os.set_inheritable(ended, True)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # ptyprocess would pass on Python's

    kept = [stderr, ended, *(number for number in inherited if number > 2)]
    argv = [f"{places.scripts_directory()}/shadow", *arguments]
    try:
        return PtyProcess.spawn(argv, env=variables, echo=False, preexec_fn=prepare, pass_fds=kept)
    finally:
        os.close(stderr)


def _relay(child: PtyProcess, announce_end: Callable[[], None]) -> None:
    """Carry our input to the terminal, and its output to ours, until the child has closed it."""
    os.set_blocking(child.fd, False)
    pending, last, has_input, is_raw = b"", b"", True, False
    while True:
        # Until the child has made the terminal raw, input would be edited twice.
        is_raw = is_raw or not termios.tcgetattr(child.fd)[LOCAL_FLAGS] & termios.ICANON
        wanted = {child.fd: READABLE | WRITABLE if pending else READABLE}
        if is_raw and has_input and not pending:
            wanted[0] = READABLE
        ready = wait_for(wanted, None if is_raw else _MODE_POLL_SECONDS)
        if 0 in ready:
            if pending := os.read(0, _CHUNK):
                last = pending[-1:]
            else:
                pending, has_input = end_of_file_after(last), False
        try:
            if ready.get(child.fd, 0) & WRITABLE:
                pending = pending[os.write(child.fd, pending) :]
                if not (pending or has_input):
                    announce_end()
            output = os.read(child.fd, _CHUNK)
        except BlockingIOError:
            continue
        except OSError:  # how Linux says that nobody has the terminal open any more
            return
        write_all(1, output)


def run_on_a_terminal(arguments: list[str], environment: bytes) -> int:
    """Run `shadow` with these arguments. Returns its exit code."""
    inherited = inherited_descriptors()
    fill_standard_descriptors()
    reader, writer = os.pipe()
    child = _start(arguments, variables_of(environment), inherited, reader)
    os.close(reader)
    caught = set()

    def forward(number: int, _frame: object) -> None:
        caught.add(number)
        with suppress(ProcessLookupError):  # it has just ended
            os.kill(child.pid, number)

    for number in _FORWARDED:
        signal.signal(number, forward)
    with open(writer, "wb") as pipe:
        _relay(child, pipe.close)
    child.wait()
    child.delayafterclose = 0  # it sleeps for a child that may still be running
    code = exit_code_of(child.status)
    if signal.SIGINT in caught and code == 128 + signal.SIGINT:
        die_of_interrupt()
    return code
