"""Telling which command made a connection that the gateway has accepted."""

import os
import socket
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from shadowsh.config.hosts import Address
from shadowsh.linux import seccomp

_KEEPER_SECONDS = 1.0  # too short for a pid to be used again
_WAITING_SECONDS = 10.0
_MOST_REMEMBERED = 512


class _Caller(NamedTuple):
    endpoint: tuple[Address, int]
    pid: int
    keeper: int
    inode: int  # of its socket
    time: float


def _inode_of_peer(inner: socket.socket, pids: set[int]) -> int | None:
    """The inode of the socket at the other end, from the tables that one of `pids` sees."""
    with suppress(OSError):  # the peer has reset it
        ports = b":%04X" % inner.getpeername()[1], b":%04X" % inner.getsockname()[1]
        for path in (f"/proc/{pid}/net/{table}" for pid in pids for table in ("tcp", "tcp6")):
            with suppress(OSError), open(path, "rb") as rows:  # that process has gone
                for row in map(bytes.split, rows):
                    if (row[1][-5:], row[2][-5:]) == ports and int(row[9]):
                        return int(row[9])
    return None


class Callers:
    """The connect() calls that have not been accepted yet.

    A caller's keeper is looked up while its call is held, since it may exit right afterwards.
    """

    def __init__(self, keeper_of: Callable[[int], int]) -> None:
        self._keeper_of = keeper_of
        self._lock = threading.Lock()
        self._waiting: deque[_Caller] = deque(maxlen=_MOST_REMEMBERED)
        self._keepers: dict[int, int] = {}
        self._keepers_since = 0.0

    def note(self, endpoint: tuple[Address, int], call: seccomp.Notification) -> None:
        """Remember a call that is about to go on."""
        now, inode = time.monotonic(), 0
        if now - self._keepers_since > _KEEPER_SECONDS:
            self._keepers, self._keepers_since = {}, now
        if not (keeper := self._keepers.get(call.pid)):
            keeper = self._keepers[call.pid] = self._keeper_of(call.pid)
        with suppress(OSError):  # it has gone, or hides its descriptors
            inode = os.stat(f"/proc/{call.pid}/fd/{call.arguments[0] & 0xFFFFFFFF}").st_ino
        with self._lock:
            while self._waiting and now - self._waiting[0].time > _WAITING_SECONDS:
                self._waiting.popleft()
            self._waiting.append(_Caller(endpoint, call.pid, keeper, inode, now))

    def take(self, endpoint: tuple[Address, int], inner: socket.socket) -> int:
        """The keeper of the command that made a connection, or 0 if that is not known."""
        with self._lock:
            callers = [each for each in self._waiting if each.endpoint == endpoint]
            if len({each.keeper for each in callers}) <= 1:
                return self._remove(callers)
        inode = _inode_of_peer(inner, {each.pid for each in callers})  # slow, so only if in doubt
        with self._lock:
            callers = [each for each in self._waiting if each.endpoint == endpoint]
            return self._remove([each for each in callers if each.inode == inode] or callers)

    def _remove(self, callers: list[_Caller]) -> int:
        if not callers:
            return 0
        self._waiting.remove(callers[0])
        return callers[0].keeper
