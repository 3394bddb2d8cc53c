"""Stopping a session's supervisor."""

import os
import time
from contextlib import suppress

from shadowsh.client.inside import is_inside, refusal
from shadowsh.client.running import try_connect
from shadowsh.errors import ShadowError
from shadowsh.linux import frames
from shadowsh.protocol.wire import Kind
from shadowsh.store.directory import try_lock

STOP_SECONDS = 120
_NO_VERSION = bytes(4)  # a greeting whose version is empty


def stop(directory: str) -> bool:
    """Stop a session, and wait until its processes have ended. Returns whether it was running."""
    if is_inside():
        raise refusal("`Session.stop`")
    was_running = has_gone = False
    deadline = time.monotonic() + STOP_SECONDS
    while os.path.isdir(directory) and time.monotonic() < deadline:
        if connection := try_connect(directory):
            with connection:
                if has_gone:  # another client has started the session again
                    return True
                try:
                    frames.send(connection, Kind.STOP)
                except ConnectionError:  # it is already exiting
                    continue
                if frames.receive(connection):
                    frames.receive(connection)  # until it exits; its lock may go a moment later
                    has_gone = True
            was_running = True
        elif (lock := try_lock(directory)) is not None:
            os.close(lock)
            return was_running
        time.sleep(0.001 if has_gone else 0.01)
    if os.path.isdir(directory) and not has_gone:
        raise ShadowError("the session's supervisor does not answer")
    return was_running


def stop_if_idle(directory: str) -> bool:
    """Stop a session unless a job or another client uses it. Returns whether it is stopped now.

    A supervisor of any version does just that for a client of another version.
    """
    deadline = time.monotonic() + STOP_SECONDS
    while os.path.isdir(directory):
        if connection := try_connect(directory):
            with connection, suppress(ConnectionError):  # it is already exiting
                frames.send(connection, Kind.CALL, _NO_VERSION)
                if frames.receive(connection):
                    return False
        elif (lock := try_lock(directory)) is not None:
            os.close(lock)
            break
        if time.monotonic() > deadline:
            raise ShadowError("the session's supervisor does not answer", "shadow stop")
        time.sleep(0.01)
    return True
