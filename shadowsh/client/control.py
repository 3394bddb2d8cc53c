"""Calling a session's verbs. Every front end does it through here."""

import os
import struct
from contextlib import suppress
from contextvars import ContextVar
from typing import Protocol, Self

from shadowsh.client.connection import SessionEndedError, open_connection
from shadowsh.errors import EXIT_FAILED, EXIT_HELD
from shadowsh.linux import frames
from shadowsh.linux.handles import memory_file
from shadowsh.protocol import verbs
from shadowsh.protocol.request import versioned
from shadowsh.protocol.verbs import Reply, Request
from shadowsh.protocol.wire import Kind, decode_error
from shadowsh.store.location import Location

_GOES_ON = (
    "that was not cancelled, and the session finishes it\nhint: to see how it ends: shadow log"
)


class ProgressBar(Protocol):
    def draw(self, doing: str, done: int, total: int) -> None: ...

    def erase(self) -> None: ...


PROGRESS_BAR = ContextVar[ProgressBar | None]("progress_bar", default=None)  # for long calls


class Control:
    """A connection to a session's supervisor, which keeps running for as long as it is open."""

    def __init__(
        self, location: Location, *, may_start: bool = True, may_create: bool = True
    ) -> None:
        self.location = location
        greeting = versioned(os.fsencode(location.project))
        self._connection = open_connection(
            location, Kind.CALL, greeting, may_start=may_start, may_create=may_create
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def fileno(self) -> int:
        """Between calls, it becomes readable when the session ends."""
        return self._connection.fileno()

    def call(self, request: Request[Reply]) -> Reply:
        """Send a request and wait for its reply. A failure is raised as a ShadowError."""
        with suppress(ConnectionError):  # the supervisor may have said why it closed
            frames.send_long(self._connection, Kind.CALL, verbs.encode_request(request))
        try:
            return self._receive(request.reply_type())
        except KeyboardInterrupt as interrupt:
            if request.writes:
                interrupt.add_note(_GOES_ON)
            raise

    def _receive(self, reply_type: type[Reply]) -> Reply:
        """Wait for the next reply or event, and pass on reports of progress meanwhile."""
        bar = PROGRESS_BAR.get()
        while frame := frames.receive_long(self._connection):
            if bar and frame.kind != Kind.PROGRESS:
                bar.erase()
            if frame.kind in (Kind.REPLY, Kind.EVENT):
                reply = verbs.decode_reply(frame.payload, reply_type)
                if isinstance(reply, verbs.File):
                    is_passed = bool(frame.descriptors)
                    reply.descriptor = frame.descriptors[0] if is_passed else self._receive_file()
                return reply
            if frame.kind != Kind.PROGRESS:
                exit_code = EXIT_HELD if frame.kind == Kind.HELD else EXIT_FAILED
                raise decode_error(frame.payload, exit_code)
            if bar:
                bar.draw(frame.payload[8:].decode(), *struct.unpack_from("II", frame.payload))
        raise SessionEndedError

    def _receive_file(self) -> int:
        """The jail is sent a file's bytes, and then an empty frame, instead of a descriptor."""
        with open(memory_file(b"reply"), "w+b") as file:
            while (frame := frames.receive(self._connection)) and frame.payload:
                file.write(frame.payload)
            if frame is None:
                raise SessionEndedError
            file.seek(0)
            return os.dup(file.fileno())


class Subscription(Control):
    """The session's state as it changes. `fileno` is readable when `next_state` will not wait."""

    def __init__(self, location: Location) -> None:
        super().__init__(location, may_start=False)
        self.first_state = self.call(verbs.Subscribe())

    def next_state(self) -> verbs.State:
        """Wait until the state changes, and return the new one."""
        return self._receive(verbs.State)


def ask(location: Location, request: Request[Reply]) -> Reply:
    """Make one call. A session that does not exist is not created, and gives the empty reply."""
    if not location.exists():
        return request.reply_type()()
    with Control(location, may_create=False) as control:
        return control.call(request)
