"""Talking to a session's supervisor, and starting it if need be."""

import os
import signal
import socket
import struct
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.linux import frames
from shadowsh.session.locate import Location
from shadowsh.session.request import Request, versioned
from shadowsh.wire import Kind, decode_error

_PATIENCE_SECONDS = 120
_RETRY_SECONDS = 0.01

Progress = Callable[[int, int], None]


class SessionEndedError(ShadowError):
    def __init__(self) -> None:
        hint = "staged changes are kept; see them with: shadow status"
        super().__init__("the session ended meanwhile", hint)


def not_live() -> ShadowError:
    hint = "run a command first; or use --allow-host, or allow_host in the config"
    return ShadowError("the session is not running", hint)


def try_connect(session_directory: str) -> socket.socket | None:
    """None if no supervisor is listening."""
    try:
        directory = os.open(session_directory, os.O_PATH | os.O_DIRECTORY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    connection = socket.socket(socket.AF_UNIX)
    try:
        # By descriptor, since a socket address holds only 107 bytes.
        connection.connect(f"/proc/self/fd/{directory}/socket")
    except (FileNotFoundError, ConnectionError):
        connection.close()
        return None
    finally:
        os.close(directory)
    if frames.peer_of(connection)[1] != os.geteuid():
        connection.close()
        raise ShadowError("the session belongs to another user", "set XDG_STATE_HOME to your own")
    return connection


def _open(
    location: Location,
    kind: int,
    payload: bytes,
    descriptors: Sequence[int] = (),
    held_signals: Iterable[int] = (),
) -> socket.socket:
    """A connection on which the supervisor has accepted the frame."""
    if len(payload) > frames.MAX_SIZE:
        raise ShadowError("the request is larger than 8 MiB", "name fewer paths at a time")
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        connection = try_connect(location.directory)
        if connection is None:
            from shadowsh.session.spawn import try_spawn

            if not try_spawn(location, is_for_a_command=kind == Kind.RUN):
                time.sleep(_RETRY_SECONDS)
            continue
        # From here on a signal is the command's, and waits until the caller can forward it.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, held_signals)
        try:
            frames.send(connection, kind, payload, descriptors)
            answer = frames.receive(connection)
        except ConnectionError:
            answer = None
        if answer and answer.kind == Kind.ACCEPTED:
            return connection
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        connection.close()
        if answer:
            raise decode_error(answer.payload)
    raise ShadowError("the session's supervisor does not answer", "shadow stop")


def start_command(
    location: Location, request: Request, descriptors: Sequence[int], *, holds_signals: bool = True
) -> socket.socket:
    """With `holds_signals` it returns with every signal blocked in this thread."""
    request.project = os.fsencode(location.project)
    held = signal.valid_signals() if holds_signals else ()
    return _open(location, Kind.RUN, request.encode(), descriptors, held)


def start_agents_command(socket_path: str, request: Request) -> socket.socket:
    """From an agent's cell. It too returns with every signal blocked."""
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(socket_path)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    frames.send(connection, Kind.RUN, request.encode(), request.numbers)
    answer = frames.receive(connection)
    if answer is None or answer.kind != Kind.ACCEPTED:
        raise decode_error(answer.payload) if answer else SessionEndedError()
    return connection


class Control:
    """Calls the verbs of session/control.py. The supervisor stays for as long as this is open."""

    def __init__(self, location: Location) -> None:
        self.location = location
        self._connection = _open(location, Kind.CALL, versioned(os.fsencode(location.project)))

    def __enter__(self) -> "Control":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def call(self, verb: str, *, progress: Progress | None = None, **arguments: Any) -> Any:
        """A file in the reply is an open descriptor under "file", which the caller closes."""
        import json

        try:
            frames.send_long(self._connection, Kind.CALL, json.dumps([verb, arguments]).encode())
        except ConnectionError:
            raise SessionEndedError from None
        while frame := frames.receive_long(self._connection):
            if frame.kind == Kind.REPLY:
                reply = json.loads(frame.payload)
                return {**reply, "file": frame.descriptors[0]} if frame.descriptors else reply
            if frame.kind != Kind.PROGRESS:
                raise decode_error(frame.payload, EXIT_HELD if frame.kind == Kind.HELD else 1)
            if progress:
                progress(*struct.unpack("II", frame.payload))
        raise SessionEndedError


def ask(location: Location, verb: str, otherwise: dict[str, Any], **arguments: Any) -> Any:
    """One call. Looking at a session that does not exist must not create it."""
    if not location.exists():
        return otherwise
    with Control(location) as control:
        return control.call(verb, **arguments)
