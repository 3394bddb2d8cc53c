"""Serving one connection from the jail."""

import itertools
import os
import socket
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from typing import Any, TypeVar

from msgspec import Struct

from shadowsh import __version__
from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.linux import frames
from shadowsh.logs import log
from shadowsh.protocol import verbs
from shadowsh.protocol.request import version_of
from shadowsh.protocol.wire import Kind, encode_error
from shadowsh.supervisor import handlers  # noqa: F401
from shadowsh.supervisor.conversation import Conversation, answer
from shadowsh.supervisor.inside import replies, requests
from shadowsh.supervisor.inside.share import Share
from shadowsh.supervisor.services import Services
from shadowsh.text.quoting import name_some
from shadowsh.turn import Pace

LONGEST_CALL_SECONDS = 10
READING_SECONDS = 30  # that a caller has to take the whole of a reply

_PART_SIZE = 1 << 20
_MOST_BUGS_LOGGED = 10
_bugs = itertools.count()
_Item = TypeVar("_Item")


class _JailConversation(Conversation):
    def __init__(self, services: Services, client: socket.socket, share: Share) -> None:
        super().__init__(services, client)
        self.share = share

    def run(self, handle: Callable[[Conversation, Any], Struct], request: Struct) -> Struct:
        with self.share.counted():
            reply = handle(self, request)
            replies.narrow(reply, self.staging.history)
        return reply

    def locate(self, paths: verbs.Paths) -> list[bytes] | None:
        """A hidden path gets one answer, whether or not the host has it."""
        found = super().locate(paths)
        if hidden := [path for path in found or () if path in self.staging.hidden]:
            spelled = [*map(self.staging.roots.spelled, hidden)]
            raise ShadowError(f"no such path: {name_some(spelled)}", "shadow status")
        return found

    def working_directories(self) -> list[bytes]:
        pid, found = frames.peer_of(self._client)[0], []
        for each in (each for cell in self.services.cells.all() for each in cell.lineage(pid)):
            with suppress(OSError):  # it has exited
                found.append(self.staging.roots.locate(os.readlink(f"/proc/{each}/cwd")))
        return [path for path in found if path]

    def turn_for(self, request: verbs.Request[Any]) -> AbstractContextManager[object]:
        """No progress is sent, and there are no pauses, which would count as the jail's time."""
        return self.services.workspace.errand(Pace())

    def in_time(self, items: Iterable[_Item]) -> Iterator[_Item]:
        deadline = time.monotonic() + LONGEST_CALL_SECONDS
        for item in items:
            if time.monotonic() > deadline or self.services.cells.is_closed:
                raise ShadowError(
                    "that takes too long to answer inside the jail",
                    "name some paths, or ask for less with diff --no-ignored or log -n",
                )
            yield item


def _send_reply(client: socket.socket, reply: Struct) -> None:
    """A `File` is followed by its bytes, and then an empty frame. A descriptor would let the jail
    write to the session's file system, and hold its space."""
    deadline = time.monotonic() + READING_SECONDS

    def send(payload: bytes) -> None:
        client.settimeout(max(deadline - time.monotonic(), 0))
        frames.send_long(client, Kind.REPLY, payload)

    if not isinstance(reply, verbs.File):
        send(verbs.encode(reply))
        return
    descriptor, reply.descriptor = reply.descriptor, None
    with open(os.devnull if descriptor is None else descriptor, "rb") as file:
        send(verbs.encode(reply))
        while part := file.read(_PART_SIZE):
            send(part)
        send(b"")


def _log_bug(error: Exception) -> None:
    """In one line, and only the first few, or the jail could fill the disk with them."""
    if next(_bugs) < _MOST_BUGS_LOGGED:
        last = traceback.extract_tb(error.__traceback__)[-1]
        place = f"{last.filename}:{last.lineno}"
        log.error("internal error in a call from the jail: %.200r, at %s", error, place)


def _outcome(conversation: _JailConversation, payload: bytes) -> Struct | ShadowError:
    try:
        with conversation.share.counted():
            request = requests.decode_call(payload)
        return answer(conversation, request, verbs.Caller.JAIL)
    except ShadowError as failure:
        return replies.narrowed_failure(failure)
    except Exception as error:
        _log_bug(error)
        return ShadowError("internal error", "please report it, with the session's supervisor.log")


def _refuse(client: socket.socket, error: ShadowError) -> None:
    client.settimeout(READING_SECONDS)
    kind = Kind.HELD if error.exit_code == EXIT_HELD else Kind.FAILED
    frames.send(client, kind, encode_error(error))


def _converse(services: Services, share: Share, client: socket.socket) -> None:
    if (greeting := requests.receive_call(client)) is None:
        return
    if version_of(greeting) != __version__:
        raise ShadowError(
            f"the session is running shadowsh {__version__}, and this is another version",
            "use /run/shadowsh/bin/shadow; after an upgrade, run outside the jail: shadow stop",
        )
    frames.send(client, Kind.ACCEPTED)
    conversation = _JailConversation(services, client, share)
    while (payload := requests.receive_call(client)) is not None:
        with share.next_call():
            if frames.has_hung_up(client) or services.cells.is_closed:
                return
            outcome = _outcome(conversation, payload)
        if isinstance(outcome, ShadowError):
            _refuse(client, outcome)
        else:
            _send_reply(client, outcome)


def serve_jail(services: Services, share: Share, client: socket.socket) -> None:
    """Answer a caller until it goes, is too slow, or sends a frame that is no call.

    It waits for the caller only while it holds no lock.
    """
    with suppress(OSError):  # it has gone, or does not read
        try:
            _converse(services, share, client)
        except ShadowError as refusal:
            _refuse(client, refusal)
