"""Connecting to a supervisor that is already running."""

import os
import socket

from shadowsh.errors import ShadowError
from shadowsh.linux import frames


def try_connect(session_directory: str) -> socket.socket | None:
    """Connect to the session's supervisor. None if no supervisor is listening."""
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
