"""Turning what the system and the database raise into the one error type."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.changes.database import explain_database
from shadowsh.errors import explain


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise explain(doing, error) from None
    except sqlite3.Error as error:
        raise explain_database(error) from None
