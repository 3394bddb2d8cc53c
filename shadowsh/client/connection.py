"""Connecting to a session's supervisor, starting it if need be, and starting a command."""

import os
import signal
import socket
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress

from shadowsh.client.inside import OwnSession, is_inside, refusal, unreachable
from shadowsh.client.running import try_connect
from shadowsh.errors import ShadowError
from shadowsh.linux import frames
from shadowsh.protocol.request import RunRequest
from shadowsh.protocol.wire import Kind, decode_error
from shadowsh.store.location import Location

_TIMEOUT_SECONDS = 120
_RETRY_SECONDS = 0.01


class SessionEndedError(ShadowError):
    """The supervisor closed the connection before it had answered."""

    def __init__(self) -> None:
        hint = "staged changes are kept; see them with: shadow status"
        super().__init__("the session ended meanwhile", hint)


class NeedsTerminalError(Exception):
    """The command has not run, since the configuration wants it to have a terminal."""


def _connect_inside(location: Location) -> socket.socket:
    with suppress(OSError):  # an agent's sandbox may forbid Unix sockets
        if connection := try_connect(location.directory):
            return connection
    raise unreachable()


def open_connection(
    location: Location,
    kind: int,
    payload: bytes,
    descriptors: Sequence[int] = (),
    held_signals: Iterable[int] = (),
    *,
    may_start: bool = True,
    may_create: bool = True,
) -> socket.socket:
    """Send a first frame, and return the connection once a supervisor has accepted it.

    It starts a supervisor if none is running, and tries again if one exits without accepting.
    Without `may_start`, it raises SessionEndedError instead of starting one. Without
    `may_create` it does so for a session that has been removed, which a start would make again.
    `held_signals` are blocked in this thread when it returns.
    """
    if len(payload) > frames.MAX_SIZE:
        raise ShadowError("the request is larger than 8 MiB", "name fewer paths at a time")
    if kind == Kind.RUN and is_inside():
        raise refusal("`Session.run`")
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        is_own = isinstance(location, OwnSession)
        connection = _connect_inside(location) if is_own else try_connect(location.directory)
        if connection is None:
            if not (may_start and (may_create or location.exists())):
                raise SessionEndedError
            from shadowsh.client.spawn import try_spawn

            if not try_spawn(location, is_for_a_command=kind == Kind.RUN, may_create=may_create):
                time.sleep(_RETRY_SECONDS)
            continue
        # From here on a signal is the command's, and waits until the caller can forward it.
        old_mask = signal.pthread_sigmask(signal.SIG_BLOCK, held_signals)
        try:
            frames.send(connection, kind, payload, descriptors)
            answer = frames.receive(connection)
        except ConnectionError:  # it is exiting and has done nothing, so try its successor
            answer = None
        if answer and answer.kind == Kind.ACCEPTED:
            return connection
        signal.pthread_sigmask(signal.SIG_SETMASK, old_mask)
        connection.close()
        if answer and answer.kind == Kind.NEEDS_TERMINAL:
            raise NeedsTerminalError
        if answer:
            raise decode_error(answer.payload)
    raise ShadowError("the session's supervisor does not answer", "shadow stop")


def start_command(
    location: Location,
    request: RunRequest,
    descriptors: Sequence[int],
    *,
    holds_signals: bool = True,
) -> socket.socket:
    """Start a command, and return the connection that will report how it ends.

    With `holds_signals`, every signal stays blocked in this thread, for the caller to forward.
    """
    request.project = os.fsencode(location.project)
    if location.backend:  # or the supervisor would switch to that of the variable or the config
        import json

        settings = json.loads(request.settings or b"{}") | {"backend": location.backend}
        request.settings = json.dumps(settings).encode()
    held = signal.valid_signals() if holds_signals else ()
    return open_connection(location, Kind.RUN, request.encode(), descriptors, held)


def start_agents_command(socket_path: str, request: RunRequest) -> socket.socket:
    """Start a command from inside an agent's cell, through the socket that is mounted there.

    Like `start_command`, it returns with every signal blocked.
    """
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(socket_path)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    frames.send(connection, Kind.RUN, request.encode(), request.numbers)
    answer = frames.receive(connection)
    if answer is None or answer.kind != Kind.ACCEPTED:
        raise decode_error(answer.payload) if answer else SessionEndedError()
    return connection
