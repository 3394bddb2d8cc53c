"""The directories of throw-away sessions, in which checks run.

Their names start with a dot. So nobody can choose one, and no search for manifests finds one.
"""

import fcntl
import glob
import os
from collections.abc import Iterator
from contextlib import suppress

from shadowsh.linux.tree import closing
from shadowsh.store.location import Location, project_lock, sessions_directory

_PREFIX = ".check-"


def is_throw_away(name: str) -> bool:
    return name.startswith(_PREFIX) and name.removeprefix(_PREFIX).isalnum()


def stored_at(directory: str) -> Location:
    """The session in a directory, for removing it. It may never have got a manifest."""
    location = Location("", os.path.basename(directory))
    location.directory = directory
    return location


def _own(location: Location) -> int:
    """Take the lock that says that a session is wanted. Raises BlockingIOError if it is taken."""
    lock = os.open(f"{location.directory}/owner.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(lock)
        raise
    return lock


def make_throw_away(project: str) -> tuple[Location, int]:
    """Make an empty directory for one. It is wanted for as long as the descriptor is open."""
    location = Location(project, _PREFIX + os.urandom(8).hex())
    with project_lock(location):
        os.mkdir(location.directory, 0o700)
        return location, _own(location)


def abandoned() -> Iterator[Location]:
    """Those of every project that nobody wants any more. Each is ours until the next is taken."""
    for directory in glob.glob(f"{glob.escape(sessions_directory())}/*/{_PREFIX}*"):
        location, lock = stored_at(directory), None
        with suppress(OSError), project_lock(location):  # it is in use, or has just gone
            lock = _own(location)
        if lock is not None:
            with closing(lock):
                yield location
