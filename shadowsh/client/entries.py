"""Asking a session for the patch of one log entry."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from shadowsh.client.control import ask
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import LogEntry
from shadowsh.store.location import Location


@contextmanager
def entry_patch(
    location: Location, request: verbs.ShowEntry
) -> Iterator[tuple[LogEntry, BinaryIO]]:
    """The entry, without its list of changes, and its open patch."""
    reply = ask(location, request)
    if reply.entry is None or reply.descriptor is None:  # the session does not exist
        raise ShadowError(f"the log has no entry {request.id}", "shadow log")
    with open(reply.descriptor, "rb") as patch:
        yield reply.entry, patch
