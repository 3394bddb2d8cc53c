"""Where a session is stored. launcher/locate.c works it out in the same way."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from shadowsh import places


def sessions_directory() -> str:
    return os.path.join(places.state_directory(), "sessions")


def project_directory(project: str) -> str:
    """The directory that holds a project's sessions. Its name is a hash of the project's path."""
    key = 0xCBF29CE484222325  # FNV-1a
    for byte in os.fsencode(project):
        key = (key ^ byte) * 0x100000001B3 & 0xFFFFFFFFFFFFFFFF
    return f"{sessions_directory()}/{key:016x}"


class Location:
    """A session's project, name and directory. It need not exist yet."""

    def __init__(self, project: str, name: str, backend: str | None = None) -> None:
        self.backend = backend  # that the caller insists on
        self.project = project
        self.name = name
        self.directory = f"{project_directory(project)}/{name}"

    @property
    def manifest(self) -> str:
        return f"{self.directory}/session.json"

    @property
    def contents_directory(self) -> str:
        """The store that the project's sessions share. No session's name starts with a dot."""
        return f"{os.path.dirname(self.directory)}/.contents"

    def exists(self) -> bool:
        return os.path.exists(self.manifest)

    def is_gone(self) -> bool:
        """Whether the project has left its path."""
        return not os.path.isdir(self.project)


def project_lock(location: Location) -> AbstractContextManager[None]:
    """Take the lock under which the project's shared store is made or removed."""
    return locked(os.path.dirname(location.directory))


@contextmanager
def locked(directory: str) -> Iterator[None]:
    """Wait for a directory's lock, and hold it."""
    opened = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(opened, fcntl.LOCK_EX)
        yield
    finally:
        os.close(opened)
