"""Turning what the system and the database raise into the one error type, and sending it."""

import socket
import sqlite3
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from shadowsh.changes.database import explain_database
from shadowsh.errors import EXIT_HELD, ShadowError, explain
from shadowsh.linux import frames
from shadowsh.wire import Kind, encode_error


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise explain(doing, error) from None
    except sqlite3.Error as error:
        raise explain_database(error) from None
    except msgspec.DecodeError as error:  # of a stored row
        raise explain_database(sqlite3.DatabaseError(error)) from None


def send_failure(client: socket.socket, error: Exception) -> None:
    if isinstance(error, ConnectionError):
        return
    if not isinstance(error, ShadowError):
        with suppress(OSError):
            traceback.print_exception(error)
        error = ShadowError(
            f"internal error: {error!r}", "please report it, with the session's supervisor.log"
        )
    with suppress(OSError):
        kind = Kind.HELD if error.exit_code == EXIT_HELD else Kind.FAILED
        frames.send(client, kind, encode_error(error))
