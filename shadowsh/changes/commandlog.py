"""Telling which command made which changes."""

import sqlite3
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from shadowsh.changes.connections import Connections
from shadowsh.changes.homewrites import HomeWrites
from shadowsh.git.ignore import IgnoreRules
from shadowsh.linux.tree import tree_order
from shadowsh.protocol.blocklog import MOST_SHOWN, BlockLog
from shadowsh.protocol.trafficlog import Account
from shadowsh.secrets.variables import SecretValues, redact_line
from shadowsh.store.contents import Budget
from shadowsh.store.entry import is_file, known_equal
from shadowsh.store.history import Details, Operation, State, Step
from shadowsh.store.ledger import Row
from shadowsh.view.masking.maskreads import MaskReads
from shadowsh.view.staging import Staging
from shadowsh.view.unlogged import UnloggedChanges

LONGEST_COMMAND = 8192


def _is_output(staging: Staging, rules: IgnoreRules, path: bytes, row: Row) -> bool:
    """Git ignores a .env too, but no build makes that again."""
    is_ignored = row.staged and rules.ignores(path, row.staged, is_new=not row.base)
    return bool(is_ignored) and not staging.masked_project.secrets.kind_by_path(path)


def take_steps(staging: Staging) -> list[Step]:
    """Return what the jail has changed in the view since the last call.

    The new bytes are kept for an undo, unless they are build output or over the budget.
    """
    if not (unlogged := staging.recorder.unlogged):
        return []
    staging.recorder.unlogged = UnloggedChanges()
    rules, budget = IgnoreRules(staging), Budget()
    rows, paths = staging.ledger.rows, sorted(unlogged.paths, key=tree_order)
    rules.learn((p, rows[p].staged) for p in paths if p in rows and is_file(rows[p].staged))
    steps = []
    for path in paths:
        row = unlogged.as_left.get(path, rows.get(path))
        after = row.staged if row else None
        if row and after and is_file(after) and not _is_output(staging, rules, path, row):
            staging.contents.capture_within(budget, staging.upper, path, after)
            staging.transaction.keep_digests(path)
        before, is_merged = unlogged.before(path, staging.contents)
        if not known_equal(before, after):
            was_unstaged = bool(row and row.changed and known_equal(before, row.base))
            steps.append(Step(path, before, after, not is_merged, was_unstaged=was_unstaged))
    return steps


class Effects:
    """The net effect of several commands, on the view and on the jail's home."""

    def __init__(self) -> None:
        self._steps: dict[bytes, Step] = {}
        self.home: dict[bytes, None] = {}

    def add(self, steps: Iterable[Step], home: Iterable[bytes]) -> None:
        for step in steps:
            before = self._steps.get(step.path, step).before
            self._steps[step.path] = Step(step.path, before, step.after)
        self.home |= dict.fromkeys(home)

    @property
    def steps(self) -> list[Step]:
        return [step for step in self._steps.values() if not known_equal(step.before, step.after)]


class CommandRecord:
    """A command, and once it has been settled, what it changed."""

    def __init__(self, details: Details) -> None:
        self.details = details
        self.steps: list[Step] = []
        self.cell: object = None  # where it runs; None for a line of an interactive shell
        self.keeper: int | None = None  # None for every process of the cell
        self.within: list[CommandRecord] = []  # for an agent: the entries made while it ran
        # If it will be summarised: what went to the entries of others, and may be its own doing.
        self.meanwhile: Effects | None = None
        self.open_accounts: list[Account] = []  # of its connections that outlive it

    @property
    def is_worth_saving(self) -> bool:
        details = self.details
        return bool(self.steps or details.blocked or details.connections or details.credentials)

    def owns(self, cell: object, keeper: int) -> bool:
        """Whether what happened in this cell, under this keeper, belongs to this command."""
        return cell is self.cell and (self.keeper in (None, keeper) or not keeper)


class CommandLog:
    """Makes the log's entries for commands. Only `end` and `claim` may be called out of turn."""

    def __init__(self, staging: Staging, blocks: BlockLog) -> None:
        self._staging = staging
        self.home = HomeWrites(staging)
        self.mask_reads = MaskReads(staging)
        self.secret_values = SecretValues()
        self._running: set[CommandRecord] = set()
        self._agents: list[CommandRecord] = []
        self._ended: deque[CommandRecord] = deque()
        self.blocks = blocks
        self._connections = Connections(staging, blocks.traffic, self.redacted)
        self.shells_apart: set[object] = set()

    @contextmanager
    def shell_apart(self) -> Iterator[None]:
        """Meanwhile, a line of an interactive shell may be from one in a widened cell."""
        self.shells_apart.add(shell := object())
        try:
            yield
        finally:
            self.shells_apart.remove(shell)

    def begin(self, details: Details, *, is_agent: bool = False) -> CommandRecord:
        """Start the record of a command.

        Call `Staging.sync` first. An agent's commands have entries of their own, and what changes
        between them is its own doing.
        """
        self.log_unattributed(is_hurried=True)
        self.mask_reads.prepare()
        details.command = details.command and details.command[:LONGEST_COMMAND]
        entry = CommandRecord(details)
        if is_agent:
            self._agents.append(entry)
            return entry
        self._running.add(entry)
        if len(self._running) > 1:
            for each in self._running:
                each.details.overlapped = True
        return entry

    def end(self, entry: CommandRecord, exit_code: int | None) -> None:
        """Note that a command has ended. The next `settle` logs it, so an exit need not wait."""
        entry.details.exit_code = exit_code
        self._ended.append(entry)

    def running_line(self, cell: object, keeper: int) -> bytes | None:
        """The line of the command that runs under a keeper, unredacted. It needs no turn."""
        owners = [e for e in (*self._running.copy(), *self._agents) if e.owns(cell, keeper)]
        return owners[0].details.command if len(owners) == 1 else None

    def in_progress(self) -> list[Details]:
        """Of the commands and agents that have no entry yet. Their lines are unredacted."""
        return [each.details for each in (*self._running, *self._agents)]

    def known_secrets(self) -> list[bytes]:
        """The values that are redacted wherever a command line has them. It needs no turn."""
        masks = self._staging.masked_project.masks.copy().values()
        return [*self.secret_values, *(value for mask in masks for value in mask.values)]

    def redacted(self, line: bytes) -> bytes:
        return redact_line(line, self.known_secrets())

    def _owned_by(self, entry: CommandRecord) -> Callable[[object, int], bool]:
        """Tells an entry's own cells and keepers. One with no cell has those that are nobody's."""
        others = [*self._running.copy(), *self._agents] if entry.cell is None else []

        def is_its_own(cell: object, keeper: int) -> bool:
            is_free = entry.cell is None and not any(o.owns(cell, keeper) for o in others)
            return is_free or entry.owns(cell, keeper)

        return is_its_own

    def _is_running(self, cell: object, keeper: int) -> bool:
        return any(each.cell is cell and each.keeper == keeper for each in self._running)

    def _claim_connections(self, entry: CommandRecord) -> None:
        self._connections.set_aside_late(self._is_running)
        if accounts := self.blocks.traffic.take(self._owned_by(entry)):
            entry.open_accounts = self._connections.fill(entry.details, accounts.values())

    def claim(self, entry: CommandRecord) -> None:
        """Give an entry the blocks that it met."""
        for block in self.blocks.take(self._owned_by(entry)):
            if block not in entry.details.blocked and len(entry.details.blocked) < MOST_SHOWN:
                entry.details.blocked.append(block)

    def settle(self) -> None:
        """Find out what each ended command changed, and write its entry to the log."""
        while self._ended:
            entry = self._ended.popleft()
            self.claim(entry)
            self._claim_connections(entry)
            if is_agent := entry in self._agents:
                self._agents.remove(entry)
            else:
                self._running.remove(entry)
            self._staging.recent_edits.shell_lines.discard(entry)
            self._staging.sync()
            # An agent runs its housekeeping beside its model's commands, which make the changes.
            suspects = (each for each in self._running if not each.details.is_housekeeping)
            if not (entry.details.is_housekeeping and any(suspects)):
                entry.steps = take_steps(self._staging)
                entry.details.home = self.home.take()
            if (id_ := self._add(entry)) and (entry.keeper or is_agent):
                self._connections.note_ended(id_, entry.cell, entry.keeper)

    def log_unattributed(self, *, is_hurried: bool = False) -> list[CommandRecord]:
        """Log what happened while no command ran: an agent's doing, or a background job's.

        A job's connections are added to the entry of the command that started it. With
        `is_hurried`, that may be put off.
        """
        self._connections.set_aside_late(self._is_running)
        self._connections.amend(only_if_due=is_hurried)
        if self._running:
            return []
        entry, written = self._record_on_behalf_of(self._agents), self.home.take()
        if self._agents:  # a job's steady writes would fill the log; `status` names those
            entry.details.home = written
        self.claim(entry)
        self._claim_connections(entry)
        entry.steps = take_steps(self._staging)
        if not (entry.is_worth_saving or entry.details.home or entry.open_accounts):
            return []
        self._add(entry)
        return [entry]

    def log_progress(self) -> None:
        """Log what a running command has done so far, so that an undo can revert it.

        This matters for a shell or an agent that is one long command.
        """
        self._staging.sync(thorough=True)
        entry = self._record_on_behalf_of(self._running or self._agents)
        entry.steps = take_steps(self._staging)
        if entry.steps:
            self._add(entry)

    def _record_on_behalf_of(self, suspects: Iterable[CommandRecord]) -> CommandRecord:
        """A new record under the command line of the oldest suspect, if there is one."""
        first = min((each.details for each in suspects), key=lambda each: each.time, default=None)
        if first is None:
            return CommandRecord(Details(time.time()))
        details = Details(
            time.time(), first.command, overlapped=first.overlapped, agent=first.agent
        )
        details.is_open_to_jail = first.is_open_to_jail
        return CommandRecord(details)

    def note_operation(self, operation: Operation) -> None:
        """Let the summaries of running commands and agents allow for what an operation did."""
        entry = CommandRecord(operation.details)
        entry.steps = operation.steps
        self._tell_the_running(entry)

    def _tell_the_running(self, entry: CommandRecord) -> None:
        if entry.steps or entry.details.blocked or entry.details.home:
            for agent in self._agents:
                agent.within.append(entry)
            for other in self._running:
                if other.meanwhile:
                    other.meanwhile.add(entry.steps, entry.details.home)

    def _add(self, entry: CommandRecord) -> int | None:
        """Write an entry to the log, with its command line redacted. Returns its id, if any."""
        self._tell_the_running(entry)
        details, id_ = entry.details, None
        details.git = self._staging.repositories.take_moves([s.path for s in entry.steps])
        details.command = details.command and self.redacted(details.command)
        with suppress(sqlite3.OperationalError):  # a full disk must not stop commands
            id_ = self._staging.transaction.add_entry(
                "command", State.DONE, details, entry.steps
            ).id
            self._connections.follow(id_, entry.open_accounts)
        # Other entries wait for a later save, so as not to delay the next command.
        if entry.is_worth_saving:
            self._staging.save()
        return id_
