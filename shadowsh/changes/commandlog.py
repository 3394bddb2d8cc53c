"""Telling which command made which changes."""

import sqlite3
import time
from collections import deque
from contextlib import suppress

from shadowsh.changes.entry import is_file, known_equal
from shadowsh.changes.history import Details, State, Step
from shadowsh.changes.ignore import IgnoreRules
from shadowsh.changes.staging import Staging
from shadowsh.changes.store import Budget
from shadowsh.linux.tree import tree_order

LONGEST_COMMAND = 8192


def take_steps(staging: Staging) -> list[Step]:
    """What has changed in the view since the last call. The new bytes are kept for an undo,
    unless they are build output or over the budget."""
    previous, staging.recorder.previous = staging.recorder.previous, {}
    if not previous:
        return []
    rules, budget = IgnoreRules(staging), Budget()
    steps = []
    for path in sorted(previous, key=tree_order):
        row = staging.ledger.rows.get(path)
        after = row.staged if row else None
        if row and after and is_file(after) and not rules.ignores(path, after, is_new=not row.base):
            staging.store.capture_within(budget, staging.upper, path, after)
            staging.ledger.put(path, row)
        if not known_equal(previous[path], after):
            steps.append(Step(path, previous[path], after))
    return steps


def combined(steps: list[Step]) -> list[Step]:
    """The net effect of several commands' steps."""
    net: dict[bytes, Step] = {}
    for step in steps:
        net[step.path] = Step(step.path, net.get(step.path, step).before, step.after)
    return [step for step in net.values() if not known_equal(step.before, step.after)]


class Logged:
    """A command, and once it has been settled, what it changed."""

    def __init__(self, details: Details) -> None:
        self.details = details
        self.steps: list[Step] = []


class CommandLog:
    """Only `end` may be called without the session's lock."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._running: set[Logged] = set()
        self._ended: deque[Logged] = deque()

    def begin(self, command: bytes, *, is_shell: bool = False) -> Logged:
        """Call `Staging.sync` first. A shell runs commands that we do not hear of."""
        self._staging.recorder.edited_meanwhile = None if is_shell else {}
        self.log_strays()
        entry = Logged(Details(time.time(), command[:LONGEST_COMMAND]))
        self._running.add(entry)
        if len(self._running) > 1:
            for each in self._running:
                each.details.overlapped = True
        return entry

    def end(self, entry: Logged, exit_code: int | None) -> None:
        """The entry is written by the next `settle`, so that an exit waits for nothing."""
        entry.details.exit_code = exit_code
        self._ended.append(entry)

    def settle(self) -> None:
        while self._ended:
            entry = self._ended.popleft()
            self._running.remove(entry)
            self._staging.sync()
            self._staging.recorder.edited_meanwhile = None
            entry.steps = take_steps(self._staging)
            self._add(entry.details, entry.steps)

    def log_strays(self) -> list[Step]:
        """Changes made while no command ran are a background job's."""
        if steps := [] if self._running else take_steps(self._staging):
            self._add(Details(time.time()), steps)
        return steps

    def checkpoint(self) -> None:
        """Before an undo. A shell or an agent that is one long command gets an entry for what it
        has done so far."""
        self._staging.sync(thorough=True)
        if steps := take_steps(self._staging):
            running = min(self._running, key=lambda each: each.details.time, default=None)
            self._add(running.details if running else Details(time.time()), steps)

    def _add(self, details: Details, steps: list[Step]) -> None:
        with suppress(sqlite3.OperationalError):  # a full disk must not stop commands
            self._staging.history.add("command", State.DONE, details, steps)
        self._staging.save()
