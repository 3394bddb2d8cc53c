"""Having a throw-away session for a while. As a program, this is what removes it afterwards."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shadowsh import places
from shadowsh.client.stop import stop
from shadowsh.errors import ShadowError, explain
from shadowsh.linux.tree import closing
from shadowsh.store.directory import try_lock
from shadowsh.store.location import Location
from shadowsh.store.removal import remove_session
from shadowsh.store.throwaway import abandoned, make_throw_away, stored_at


@contextmanager
def throw_away_session(project: str) -> Iterator[Location]:
    """An empty session's directory. Another process removes it, so that even works if we die."""
    try:
        location, owner = make_throw_away(project)
    except OSError as error:
        raise explain("make a session for the check", error) from None
    with closing(owner):
        remover = subprocess.Popen(
            [*places.python_command("shadowsh.client.throwaway"), location.directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[owner],
            start_new_session=True,
            cwd="/",
        )
        try:
            yield location
        finally:
            remover.communicate(b"\n")  # a fork of this process may hold the pipe open too


def _remove(location: Location) -> None:
    with suppress(ShadowError, OSError):  # the next check or `gc` tries again
        while os.path.isdir(location.directory):
            stop(location.directory)
            if (lock := try_lock(location.directory)) is not None:
                with closing(lock):
                    remove_session(location)


def remove_abandoned() -> None:
    """Remove the throw-away sessions that outlived their removers, as after a power cut."""
    for location in abandoned():
        _remove(location)


if __name__ == "__main__":
    os.read(0, 1)
    _remove(stored_at(sys.argv[1]))
    remove_abandoned()
