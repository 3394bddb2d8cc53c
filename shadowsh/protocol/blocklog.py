"""The blocks that cells have met, until a command's log entry takes them."""

import threading
from collections import deque
from collections.abc import Callable

from shadowsh.linux.bell import Bell
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.trafficlog import TrafficLog

MOST_SHOWN = 20

_MOST_WAITING = 10 * MOST_SHOWN


class BlockLog:
    """The blocks that wait for a log entry, and the most recent ones, which `watch` shows.

    It is thread-safe, and rings `news` whenever `recent` changes. `traffic` has the connections
    that were not blocked.
    """

    def __init__(self, news: Bell) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[tuple[Block, object, int], None] = {}
        self._recent: deque[Block] = deque(maxlen=MOST_SHOWN)
        self._news = news
        self.traffic = TrafficLog()

    def note(self, block: Block, cell: object, keeper: int) -> None:
        """Record a block. `keeper` is that of the command that met it, or 0 if not known."""
        with self._lock:
            if len(self._waiting) >= _MOST_WAITING:
                del self._waiting[next(iter(self._waiting))]
            self._waiting[block, cell, keeper] = None
            if block in self._recent:
                self._recent.remove(block)
            self._recent.append(block)
        self._news.ring()

    def take(self, is_wanted: Callable[[object, int], bool]) -> list[Block]:
        """Remove and return the waiting blocks whose cell and keeper are wanted."""
        if not self._waiting:
            return []
        with self._lock:
            taken = [each for each in self._waiting if is_wanted(*each[1:])]
            for each in taken:
                del self._waiting[each]
        return [block for block, _, _ in taken]

    def recent(self) -> list[Block]:
        """The latest distinct blocks, oldest first, whether or not they have been taken."""
        with self._lock:
            return list(self._recent)

    def forget(self, hosts: list[str]) -> None:
        """Take hosts that have been allowed out of the recent blocks."""
        with self._lock:
            for block in list(self._recent):
                if block.host in hosts or block.host.rpartition(":")[0] in hosts:
                    self._recent.remove(block)
        self._news.ring()
