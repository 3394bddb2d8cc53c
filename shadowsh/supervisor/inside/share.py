"""The jail's share of the session's turn."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

SHARE = 1 / 4

_SAVED_SECONDS = 8.0  # of rest that count towards later calls, so that a few need not wait
_LEAST_SECONDS = 0.0005  # that a call counts for


class Share:
    """Lets the jail's calls run one at a time, and over time for a part of it only."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._rested_at = 0.0

    @contextmanager
    def next_call(self) -> Iterator[None]:
        """Wait until the calls before have ended, and the session has had its rest from them."""
        with self._lock:
            time.sleep(max(0, self._rested_at - time.monotonic()))
            yield

    @contextmanager
    def counted(self) -> Iterator[None]:
        """Count the block's time as the jail's. Use it within `next_call`."""
        start = time.monotonic()
        try:
            yield
        finally:
            spent = max(time.monotonic() - start, _LEAST_SECONDS)
            self._rested_at = max(self._rested_at, start - _SAVED_SECONDS) + spent / SHARE
