"""Whether a `shadow watch --ask` is open for a session.

Each holds a lock on one byte of an empty file. So it counts for a session that starts later, and it
stops counting when it dies.
"""

import fcntl
import hashlib
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh import places
from shadowsh.linux.tree import closing

_LOCK = struct.Struct("hhqqi4x")  # struct flock


def _file() -> str:
    return f"{places.state_directory()}/watchers.lock"


def _lock(kind: int, project: str, session: str | None) -> bytes:
    digest = hashlib.sha256(os.fsencode(f"{project}\0{session or ''}")).digest()
    return _LOCK.pack(kind, os.SEEK_SET, int.from_bytes(digest[:7]), 1, 0)


@contextmanager
def answering(project: str, session: str | None) -> Iterator[None]:
    """Meanwhile that session asks; with None, all those of the project do."""
    os.makedirs(places.state_directory(), 0o700, exist_ok=True)
    with closing(os.open(_file(), os.O_RDONLY | os.O_CREAT, 0o600)) as file:
        fcntl.fcntl(file, fcntl.F_OFD_SETLK, _lock(fcntl.F_RDLCK, project, session))
        yield


def has_answerer(project: str, session: str) -> bool:
    try:
        with closing(os.open(_file(), os.O_RDONLY)) as file:
            probes = (_lock(fcntl.F_WRLCK, project, name) for name in (session, None))
            found = (fcntl.fcntl(file, fcntl.F_OFD_GETLK, probe) for probe in probes)
            return any(_LOCK.unpack(each)[0] != fcntl.F_UNLCK for each in found)
    except OSError:  # nobody has ever watched, or the file system has no locks
        return False
