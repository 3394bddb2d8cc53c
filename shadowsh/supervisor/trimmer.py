"""Holding the history to `keep_size` while the session runs."""

import threading
import time
from contextlib import closing, suppress

from shadowsh.config.checks import size_of
from shadowsh.logs import logged
from shadowsh.operations.retention import Trim
from shadowsh.supervisor.commands.relays import in_background
from shadowsh.supervisor.failures import explained
from shadowsh.supervisor.livesettings import LiveSettings
from shadowsh.supervisor.workspace import Workspace
from shadowsh.turn import Pace

_PASSES_FOR_A_FULL_HISTORY = 8
_LEAST_GROWTH = 1 << 20
_PAUSE_SECONDS = 0.005  # between two turns, so that a waiting command gets the lock


class Trimmer:
    """Trims the history from a thread of its own, which takes only short turns."""

    def __init__(self, live: LiveSettings, workspace: Workspace) -> None:
        self._live, self._workspace = live, workspace
        self._store = workspace.staging.store
        self._running = threading.Lock()
        self._keep_size: int | str | None = None  # as it was at the last pass
        self._due_at = 0  # of the store's growth

    def _is_due(self) -> bool:
        return self._store.growth >= self._due_at or self._live.config.keep_size != self._keep_size

    def start_if_due(self) -> None:
        """Start a pass, if the store has grown enough since the last, or the limit has changed."""
        if self._is_due() and not self._running.locked():
            with suppress(RuntimeError):  # out of threads, so the next call tries again
                in_background(self._run)

    def _run(self) -> None:
        with self._running:
            while self._is_due():
                self._keep_size = self._live.config.keep_size
                limit = size_of(self._keep_size)
                growth = max(limit // _PASSES_FOR_A_FULL_HISTORY, _LEAST_GROWTH)
                self._due_at = self._store.growth + growth
                with logged("trim the history"), explained("trim the history"):
                    if self._store.size_on_disk() > limit:
                        self._trim(limit)

    def _trim(self, limit: int) -> None:
        # The slow parts use a connection of their own, as another session would, and no turn.
        with closing(self._store.contents.for_another_thread()) as contents:
            weights = contents.weights()
            with self._workspace.errand(Pace(), is_news=False) as staging:
                trim = Trim(staging, weights, limit)
            has_more = True
            while has_more:
                time.sleep(_PAUSE_SECONDS)
                with self._workspace.errand(Pace(), is_news=False):
                    has_more = trim.weigh_more()
            with self._workspace.errand(Pace()):
                trim.finish()
            contents.sweep()
