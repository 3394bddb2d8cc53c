"""Reading a request from the jail, within limits."""

import os
import socket
import time

import msgspec

from shadowsh.errors import ShadowError
from shadowsh.linux import frames
from shadowsh.protocol import verbs
from shadowsh.protocol.wire import Kind

LARGEST = 256 << 10
MOST_ITEMS = 4096
LONGEST_TEXT = 4096
PATIENCE_SECONDS = 10  # for the whole of a frame, however it trickles in

_LARGEST_NUMBER = 2**62


def receive_call(client: socket.socket) -> bytes | None:
    """The next call. None if the caller has gone or is too slow. Raises for any other frame."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    if (header := frames.read_by(client, frames.HEADER.size, deadline)) is None:
        return None
    size, kind = frames.HEADER.unpack(header)
    if kind != Kind.CALL:
        raise ShadowError(
            "that cannot be done inside the jail", "do it in a terminal outside the jail"
        )
    if size > LARGEST:
        raise _too_large()
    return frames.read_by(client, size, deadline)


def _too_large() -> ShadowError:
    return ShadowError("the request is too large for the jail", "name fewer paths at a time")


def _check(value: object) -> None:
    """Raise ValueError for what no path, name or count can be."""
    if isinstance(value, list):
        if len(value) > MOST_ITEMS:
            raise _too_large()
        for each in value:
            _check(each)
    elif isinstance(value, str):
        # In a path, a NUL would name a root directly.
        if len(os.fsencode(value)) > LONGEST_TEXT or "\0" in value:
            raise ValueError
    elif isinstance(value, int) and not 0 <= value <= _LARGEST_NUMBER:
        raise ValueError


def decode_call(payload: bytes) -> verbs.Request[msgspec.Struct]:
    """Raises ShadowError if it is no request, or is past a limit."""
    try:
        request = verbs.decode_request(payload)
        for value in msgspec.structs.astuple(request):
            _check(value)
        if getattr(request, "snapshot", 0):  # the jail has no way to take one
            raise ValueError
    except (ValueError, RecursionError):  # the second is how `json` refuses deep nesting
        raise ShadowError("the request is malformed", "shadow --help") from None
    return request
