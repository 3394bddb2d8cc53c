"""Running one command as `subprocess.run` would, with no signal handler and no new process."""

import fcntl
import io
import os
import socket
import subprocess
import termios
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from shadowsh.api.arguments import argv_of, run_settings
from shadowsh.api.results import Arguments, RunOptions, Stream
from shadowsh.client.backend import with_backend
from shadowsh.client.build import build_request
from shadowsh.client.connection import SessionEndedError, start_command
from shadowsh.client.inherit import without_pagers
from shadowsh.config.options import RUN_OPTIONS
from shadowsh.display.escapes import EscapeFilter
from shadowsh.errors import EXIT_SANDBOX
from shadowsh.linux import frames
from shadowsh.linux.handles import memory_file
from shadowsh.linux.waiting import HUNG_UP, READABLE, WRITABLE, wait_for, wait_readable
from shadowsh.protocol import request as requests
from shadowsh.protocol.request import RunRequest
from shadowsh.protocol.wire import Kind, decode_error
from shadowsh.store.location import Location
from shadowsh.terminal.relay import Typist, end_of_file_after

_CHUNK = 1 << 16
_MOST_DRAINED = 1 << 20  # a background job may never stop writing
_LOCAL_FLAGS = 3
_ROWS_AND_COLUMNS = 24, 80

Sink = Callable[[bytes], object]


def _request(location: Location, args: Arguments, options: RunOptions) -> RunRequest:
    """Make the request for a command, with its directory and its environment."""
    settings = run_settings(location, options) | {"timeout": options.get("timeout")}
    is_shell = options.get("shell", False)
    request = build_request(location, argv_of(args, shell=is_shell), settings)
    request.flags = requests.IS_SHELL if is_shell else 0
    cwd = os.path.join(location.project, options.get("cwd") or "")
    request.cwd = os.fsencode(os.path.realpath(cwd))
    variables = os.environ if (given := options.get("env")) is None else given
    entries = [os.fsencode(f"{name}={value}") for name, value in variables.items()]
    if any(b"\0" in entry for entry in entries):
        raise ValueError("embedded null byte")
    request.environment = requests.join_strings(entries)
    if options.get("tty"):
        unpaged = without_pagers(requests.variables_of(request.environment))
        request.environment = requests.join_strings([*map(b"=".join, unpaged.items())])
    request.numbers = [0, 1, 2]
    return request


def _writer(descriptor: int) -> Sink:
    """A sink that writes to a descriptor."""

    def write(data: bytes) -> None:
        # The caller's stream may be closed, which must not hide how the command ended.
        with suppress(OSError), open(descriptor, "wb", closefd=False) as file:
            file.write(data)

    return write


def _filtered(sink: Sink, escapes: EscapeFilter) -> Sink:
    """The same sink, without the escape sequences that could harm a terminal."""
    return lambda data: sink(b"".join(p for p in escapes.feed(data) if isinstance(p, bytes)))


class Process:
    """One run of a command in the jail, with the options of `subprocess.run`.

    With `on_output`, what would be captured goes there as it comes.
    """

    def __init__(
        self,
        location: Location,
        args: Arguments,
        options: RunOptions,
        on_output: Sink | None = None,
    ) -> None:
        self._on_output = on_output
        self._location = with_backend(location, options.get("backend"))
        self._args, self._options = args, options
        self._request = _request(location, args, options)
        self._is_text = bool(
            options.get("text") or options.get("encoding") or options.get("errors")
        )
        self._captured: dict[int, list[bytes]] = {}
        self._sinks: dict[int, Sink] = {}  # by our ends of pipes
        self._stderr: Sink = _writer(2)
        self._lock = threading.Lock()
        self._connection: socket.socket | None = None
        self._is_cancelled = False

    def cancel(self) -> None:
        """End the command by disconnecting from the supervisor. Any thread may call this."""
        with self._lock, suppress(OSError):  # the connection may be closed already
            self._is_cancelled = True
            if self._connection:
                self._connection.shutdown(socket.SHUT_RDWR)

    def send_signal(self, number: int) -> None:
        """Signal the command, or cancel it if it has not started yet. Any thread may call this."""
        with self._lock, suppress(OSError):  # it may have ended already
            if self._connection:
                frames.send_number(self._connection, Kind.SIGNAL, number)
            else:
                self._is_cancelled = True

    def run(self) -> "subprocess.CompletedProcess[Any]":
        """Start the command, wait for it, and return its result."""
        with ExitStack() as ours:
            with ExitStack() as theirs:
                descriptors = self._connect_streams(ours, theirs)
                connection = start_command(
                    self._location, self._request, descriptors, holds_signals=False
                )
            with self._lock:
                self._connection = ours.enter_context(connection)
            ours.callback(self.cancel)
            if self._is_cancelled:
                raise SessionEndedError
            status = self._wait(connection)
        stdout, stderr = self._output(1), self._output(2)
        if status is None:
            raise subprocess.TimeoutExpired(
                self._args, self._options.get("timeout") or 0, stdout, stderr
            )
        code = os.waitstatus_to_exitcode(status)
        result = subprocess.CompletedProcess(self._args, code, stdout, stderr)
        if self._options.get("check"):
            result.check_returncode()
        return result

    def _text_stream(self, data: bytes = b"") -> io.TextIOWrapper:
        """Wrap bytes in the caller's `encoding` and `errors`."""
        encoding = self._options.get("encoding") or "locale"
        return io.TextIOWrapper(io.BytesIO(data), encoding, self._options.get("errors"))

    def _capture(self, number: int) -> Sink:
        """The sink for stdout (1) or stderr (2), where that is a PIPE."""
        return self._on_output or self._captured.setdefault(number, []).append

    def _output(self, number: int) -> str | bytes | None:
        """What was captured of stdout (1) or stderr (2). None if it was not captured."""
        if number not in self._captured:
            return None
        data = b"".join(self._captured[number])
        return self._text_stream(data).read() if self._is_text else data

    def _streams(self) -> list[Stream]:
        """The `stdin`, `stdout` and `stderr` that the options ask for."""
        options = self._options
        streams = [options.get("stdin"), options.get("stdout"), options.get("stderr")]
        if options.get("capture_output"):
            if streams[1:] != [None, None]:
                raise ValueError("stdout and stderr may not be used with capture_output")
            streams[1:] = subprocess.PIPE, subprocess.PIPE
        if options.get("input") is not None and streams[0] is not None:
            raise ValueError("stdin and input may not both be used")
        return streams

    def _connect_streams(self, ours: ExitStack, theirs: ExitStack) -> list[int]:
        """Choose the command's stdin, stdout and stderr, and return their descriptors.

        Output that is captured, or is for a terminal, goes through a pipe to a sink. `ours` closes
        the ends that we read; `theirs` closes those that the command is given.
        """
        streams = self._streams()
        null = os.open(os.devnull, os.O_RDWR)
        theirs.callback(os.close, null)
        descriptors = [self._input(streams[0], null, theirs)]
        for number, stream in enumerate(streams[1:], 1):
            if stream == subprocess.STDOUT:
                descriptors.append(descriptors[1])
                continue
            descriptor = _descriptor(stream, number, null)
            if stream == subprocess.PIPE:
                sink = self._capture(number)
            elif os.isatty(descriptor):
                sink = _filtered(_writer(descriptor), EscapeFilter())
            else:
                sink = _writer(descriptor)
            if number == 2 or streams[2] == subprocess.STDOUT:
                self._stderr = sink if stream == subprocess.PIPE else _writer(descriptor)
            if stream == subprocess.PIPE or os.isatty(descriptor):
                reader, descriptor = os.pipe()
                ours.callback(os.close, reader)
                theirs.callback(os.close, descriptor)
                self._sinks[reader] = sink
            descriptors.append(descriptor)
        return descriptors

    def _input(self, stream: Stream, null: int, theirs: ExitStack) -> int:
        """The descriptor for the command's stdin. It is never the caller's terminal."""
        if (data := self._options.get("input")) is None:
            descriptor = _descriptor(stream, 0, null)
            return null if os.isatty(descriptor) else descriptor
        if isinstance(data, str):
            settings = self._text_stream()
            data = data.encode(settings.encoding, settings.errors or "strict")
        file = theirs.enter_context(open(memory_file(b"input"), "w+b"))  # noqa: SIM115
        file.write(data)
        file.seek(0)
        return file.fileno()

    def _wait(self, connection: socket.socket) -> int | None:
        """Pass on output until the command ends. Returns its wait status, or None on a timeout.

        A background job is not waited for.
        """
        open_ends = {connection.fileno(), *self._sinks}
        while True:
            ready = wait_readable(*open_ends)
            for reader in ready.keys() & self._sinks:
                if data := os.read(reader, _CHUNK):
                    self._sinks[reader](data)
                else:
                    open_ends.remove(reader)
            if connection.fileno() not in ready:
                continue
            if (frame := frames.receive(connection)) is None:
                raise SessionEndedError
            self._drain()
            if frame.kind == Kind.NOTICE:
                self._stderr(b"shadowsh: %b\n" % frame.payload)
            elif frame.kind in (Kind.EXITED, Kind.TIMED_OUT):
                self._discard_later_output()
                return frame.number if frame.kind == Kind.EXITED else None
            elif frame.kind != Kind.STOPPED:
                raise decode_error(frame.payload, EXIT_SANDBOX)

    def _drain(self) -> None:
        """Pass on the output that is in the pipes now, without waiting for more."""
        for reader, sink in self._sinks.items():
            if _poll_events(reader) & READABLE:
                sink(os.read(reader, fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ)))

    def _discard_later_output(self) -> None:
        """Go on reading each pipe that a background job holds, or it would die of SIGPIPE."""

        def discard(reader: int) -> None:
            with open(reader, "rb", buffering=0) as pipe:
                while pipe.read(_CHUNK):
                    pass

        for reader in self._sinks:
            if not _poll_events(reader) & HUNG_UP:
                threading.Thread(target=discard, args=(os.dup(reader),), daemon=True).start()


class TerminalProcess(Process):
    """One run of a command with `tty=True`. We type its input into its terminal, and read that."""

    def _connect_streams(self, ours: ExitStack, theirs: ExitStack) -> list[int]:
        """Return a terminal for all three. The supervisor makes one like it in the jail."""
        stdin, stdout, stderr = self._streams()
        null = os.open(os.devnull, os.O_RDWR)
        ours.callback(os.close, null)
        self._source = self._input(stdin, null, ours)
        self._stdout = self._sink(stdout, 1, null)
        self._stderr = self._stdout if stderr == subprocess.STDOUT else self._sink(stderr, 2, null)
        master, terminal = os.openpty()
        ours.callback(os.close, master)
        theirs.callback(os.close, terminal)
        modes = termios.tcgetattr(terminal)
        modes[_LOCAL_FLAGS] &= ~termios.ECHO
        termios.tcsetattr(terminal, termios.TCSANOW, modes)
        termios.tcsetwinsize(terminal, _ROWS_AND_COLUMNS)
        return [terminal] * 3

    def _sink(self, stream: Stream, number: int, null: int) -> Sink:
        if stream == subprocess.PIPE:
            return self._capture(number)
        return _writer(_descriptor(stream, number, null))

    def _wait(self, connection: socket.socket) -> int | None:
        """Serve the terminal until the command ends. Returns as `Process._wait` does."""
        terminal = None
        with ExitStack() as stack:
            while True:
                if terminal:
                    terminal.serve_until_readable(connection.fileno())
                if (frame := frames.receive(connection)) is None:
                    raise SessionEndedError
                if frame.kind == Kind.HANDLES:
                    terminal = _Terminal(frame.descriptors[0], self._source, self._stdout)
                    stack.callback(terminal.close)
                    frames.send(connection, Kind.ACCEPTED)
                elif frame.kind == Kind.NOTICE:
                    self._stderr(b"shadowsh: %b\n" % frame.payload)
                elif frame.kind in (Kind.EXITED, Kind.TIMED_OUT):
                    return frame.number if frame.kind == Kind.EXITED else None
                elif frame.kind != Kind.STOPPED:
                    raise decode_error(frame.payload, EXIT_SANDBOX)


class _Terminal:
    """The master of a command's terminal, between a descriptor to type from and a sink."""

    def __init__(self, master: int, source: int, sink: Sink) -> None:
        os.set_blocking(master, False)
        self._master, self._source, self._sink = master, source, sink
        self._typist, self._last_keys = Typist(master), b""
        self._escapes = EscapeFilter()
        self._show = _filtered(sink, self._escapes)
        self._is_open = True

    def serve_until_readable(self, other: int) -> None:
        """Carry input and output until `other` is readable. Then pass on the waiting output."""
        typist, ready = self._typist, dict[int, int]()
        while self._is_open and other not in ready:
            wanted = {other: READABLE, self._master: READABLE}
            if typist.pending:
                wanted[self._master] |= WRITABLE
            elif not typist.has_ended:
                wanted[self._source] = READABLE
            ready = wait_for(wanted, typist.patience)
            if self._source in ready:
                keys = os.read(self._source, _CHUNK)
                typist.pending += keys or end_of_file_after(self._last_keys)
                self._last_keys, typist.has_ended = keys, not keys
            typist.send()
            self._pass_on_output()
        wait_readable(other)
        left = _MOST_DRAINED
        while left > 0 and (count := self._pass_on_output()):
            left -= count

    def _pass_on_output(self) -> int:
        """Give the sink one chunk of output. Returns how many bytes were read."""
        try:
            output = os.read(self._master, _CHUNK)
        except BlockingIOError:
            return 0
        except OSError:  # how Linux says that nobody has the terminal open any more
            output = b""
        self._is_open = bool(output)
        self._show(output)
        return len(output)

    def close(self) -> None:
        self._sink(self._escapes.tidy_up())
        os.close(self._master)


def _poll_events(reader: int) -> int:
    """The poll events that a pipe has now."""
    return wait_readable(reader, seconds=0).get(reader, 0)


def _descriptor(stream: Stream, inherited: int, null: int) -> int:
    """The descriptor that a `stdin`, `stdout` or `stderr` argument stands for."""
    if stream is None:
        return inherited if os.path.exists(f"/proc/self/fd/{inherited}") else null
    if isinstance(stream, int):
        return stream if stream >= 0 else null
    return stream.fileno()


def process_for(
    location: Location, args: Arguments, options: RunOptions, on_output: Sink | None = None
) -> Process:
    """Check the names of the options, and make the kind of process that they ask for."""
    known = {*RunOptions.__optional_keys__, *(r.argument or r.key for r in RUN_OPTIONS.values())}
    if unknown := options.keys() - known:
        raise TypeError(f"run() got an unexpected keyword argument {min(unknown)!r}")
    return (TerminalProcess if options.get("tty") else Process)(location, args, options, on_output)
