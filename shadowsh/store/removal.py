"""Removing a session with all that it has stored."""

import glob
import os
import sqlite3
from contextlib import closing, suppress

from shadowsh.linux.durable import sync_directory
from shadowsh.linux.tree import remove_tree
from shadowsh.store.contents import Contents
from shadowsh.store.directory import remove_directory
from shadowsh.store.location import Location, sessions_directory

_DROPPED = ".dropped-"


def remove_session(location: Location) -> None:
    """After a crash the session is whole, or gone for good. The caller holds its lock."""
    os.rename(location.directory, f"{sessions_directory()}/{_DROPPED}{os.urandom(8).hex()}")
    sync_directory(os.path.dirname(location.directory))
    remove_dropped()
    # If this fails, the next session that tidies the store lets go of them.
    with suppress(OSError, sqlite3.Error), closing(Contents(location)) as contents:
        contents.keep_only(set())
    remove_directory(location)


def remove_dropped() -> None:
    """Free the space of the sessions that were removed."""
    for directory in glob.glob(f"{glob.escape(sessions_directory())}/{_DROPPED}*"):
        with suppress(OSError):  # the next `gc` tries again
            remove_tree(directory)
