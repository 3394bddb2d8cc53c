"""Serving a client that calls verbs, or that has subscribed to events."""

import os
import socket
import time

from msgspec import Struct

from shadowsh.errors import ShadowError
from shadowsh.linux import frames
from shadowsh.linux.waiting import wait_readable
from shadowsh.protocol import verbs
from shadowsh.protocol.wire import Kind
from shadowsh.supervisor.conversation import Conversation, answer
from shadowsh.supervisor.failures import explained, send_failure
from shadowsh.supervisor.handlers import looking
from shadowsh.supervisor.services import Services

_EVENT_GAP_SECONDS = 0.05  # so that a busy session is not slowed by its watchers
_SCAN_SECONDS = 1.0  # where the file system tells of no changes


def _send(client: socket.socket, kind: int, message: Struct) -> None:
    """Send a reply or an event. A `File` takes its descriptor along, and our copy is closed."""
    descriptor = message.descriptor if isinstance(message, verbs.File) else None
    descriptors = [] if descriptor is None else [descriptor]
    try:
        frames.send_long(client, kind, verbs.encode(message), descriptors)
    finally:
        for each in descriptors:
            os.close(each)


def _decode(payload: bytes) -> verbs.Request[Struct]:
    """The Python API passes on its caller's values, so one of a wrong type is no fault of ours."""
    try:
        return verbs.decode_request(payload)
    except ValueError as error:
        cause = f"an argument is of the wrong type: {error}"
        raise ShadowError(cause, "see the method's type hints") from None


def _send_events(conversation: Conversation, client: socket.socket, last: Struct) -> None:
    """Send each new state, until the client goes."""
    workspace = conversation.services.workspace
    with workspace.news.listening() as news:
        while True:
            with explained("watch the session"), workspace.turn(is_news=False):
                state = looking.get_state(conversation, verbs.GetState())
            if state != last:
                _send(client, Kind.EVENT, last := state)
            seconds = None if workspace.hears_changes else _SCAN_SECONDS
            ready = wait_readable(client.fileno(), news, seconds=seconds)
            if client.fileno() in ready:
                return
            time.sleep(_EVENT_GAP_SECONDS)
            if ready:
                os.eventfd_read(news)


def serve_calls(services: Services, client: socket.socket, caller: verbs.Caller) -> None:
    """Answer a client's requests until it disconnects. A failed request does not end that.

    Once the session is stopping, a request gets no answer, and the connection closes.
    """
    conversation = Conversation(services, client)
    try:
        while (frame := frames.receive_long(client)) and not services.cells.is_closed:
            try:
                request = _decode(frame.payload)
                reply = answer(conversation, request, caller)
            except Exception as error:
                send_failure(client, error)
                continue
            _send(client, Kind.REPLY, reply)
            if isinstance(request, verbs.Subscribe):
                _send_events(conversation, client, reply)
    finally:
        conversation.close()
