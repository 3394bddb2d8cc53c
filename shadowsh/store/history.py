"""The history: each command and operation, with what it changed. It is also apply's journal."""

import enum
import sqlite3
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from shadowsh.errors import ShadowError
from shadowsh.gitrepo.landed import GitStep
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.shapes import EntryKind
from shadowsh.protocol.traffic import Connection, CredentialUse
from shadowsh.store.checkpoints import Absorbed
from shadowsh.store.entry import Entry
from shadowsh.store.ledger import Row


class Original(msgspec.Struct, omit_defaults=True):
    """What the project's entry had besides its mode and its bytes."""

    attributes: dict[bytes, bytes] = {}  # extended
    is_linked: bool = False  # it had other names too


class Step(msgspec.Struct, array_like=True, gc=False):
    """One path's change: of the project for an apply or a rollback, else of the view."""

    path: bytes
    before: Entry | None
    after: Entry | None
    conflict: bool = False  # staging it again must bring the conflict back
    shown: Entry | None = None  # what the view had, where the project got a secret's real bytes
    original: Original | None = None  # of what an apply replaces, or a rollback brings back
    was_unstaged: bool = False  # before this step of a command, the view had the project's file

    def reversed(self) -> "Step":
        return Step(self.path, self.after, self.before, self.conflict, original=self.original)


class State(enum.StrEnum):
    WRITING = "writing"  # the project may be half written, and recovery reverts it
    RESTAGING = "restaging"  # the view may be half written, and recovery finishes it
    DONE = "done"
    REVERTED = "reverted"  # rolled back, or undone


class Discarding(msgspec.Struct, omit_defaults=True):
    """What a discard does besides letting the view follow the project."""

    pinned: list[bytes] = []  # these get the step's `after`, which is from the jail's own commit
    repositories: list[bytes] = []  # that go whole
    is_all: bool = False
    keeps_base: bool = False


class Restoring(msgspec.Struct, omit_defaults=True):
    """What a restore or a fork has yet to do to the view."""

    rows: dict[bytes, Row] = {}  # each gets its `staged`, as a change from its `base`
    unstaged: list[bytes] = []  # these follow the project again
    records: bytes = b""  # of the repositories that are followed afterwards
    absorbed: Absorbed = {}  # these are remembered afterwards


class Details(msgspec.Struct, omit_defaults=True):
    time: float
    command: bytes | None = None
    exit_code: int | None = None
    reverts: int | None = None
    overlapped: bool = False  # another command ran meanwhile, and may have made some steps
    blocked: list[Block] = []
    home: list[bytes] = []  # what it wrote in the jail's home
    agent: str | None = None
    is_housekeeping: bool = False  # the agent ran it for itself, and not for its model
    git: list[GitStep] = []
    records: bytes = b""  # of the repositories that it dropped, or that its undo brings back
    secrets: list[bytes] = []  # the steps that have real values on either side
    discarding: Discarding | None = None
    restoring: Restoring | None = None
    source: str | None = None  # what was restored, or the session that was forked
    absorbed: Absorbed = {}  # what a restore forgot, for its undo
    is_open_to_jail: bool = False  # `shadow log` may show its command line in the jail
    connections: list[Connection] = []
    credentials: list[CredentialUse] = []


class Operation(NamedTuple):
    id: int
    kind: EntryKind
    state: State
    details: Details
    steps: list[Step]


class Limit(enum.StrEnum):
    """Why entries are forgotten. Each is the name of a fact: the last id that went for it."""

    DAYS = "forgotten_for_days"
    SIZE = "forgotten_for_size"


_WHY_FORGOTTEN = {
    Limit.DAYS: ("it was older than keep_days", "keep_days"),
    Limit.SIZE: ("the history grew beyond keep_size", "keep_size"),
}
_STEPS = msgspec.msgpack.Decoder(list[Step])
_DETAILS = msgspec.msgpack.Decoder(Details)


class History:
    """Reads the entries. A Transaction writes them."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def _select(self, condition: str, *values: object) -> Iterator[Operation]:
        query = f"SELECT id, kind, state, details, steps FROM operations WHERE {condition}"
        for id_, kind, state, details, steps in self._database.execute(query, values):
            yield Operation(id_, kind, State(state), _DETAILS.decode(details), _STEPS.decode(steps))

    def get(self, id_: int) -> Operation | None:
        return next(self._select("id = ?", id_), None) if id_ < 2**63 else None

    def details(self, id_: int) -> Details | None:
        """An entry without its steps, which may be many."""
        query = "SELECT details FROM operations WHERE id = ?"
        row = self._database.execute(query, (id_,)).fetchone()
        return _DETAILS.decode(row[0]) if row else None

    def last(self, count: int | None) -> list[Operation]:
        """Oldest first."""
        return list(self._select("1 ORDER BY id DESC LIMIT ?", -1 if count is None else count))[
            ::-1
        ]

    def newest_details(self, count: int) -> list[tuple[EntryKind, Details]]:
        """The last entries without their steps, newest first."""
        query = "SELECT kind, details FROM operations ORDER BY id DESC LIMIT ?"
        return [(k, _DETAILS.decode(data)) for k, data in self._database.execute(query, (count,))]

    def last_id(self) -> int:
        return int(self._database.execute("SELECT max(id) FROM operations").fetchone()[0] or 0)

    def last_id_before(self, time: float) -> int:
        """The id of the last entry that is older than that, or 0."""
        last_old = 0
        for id_, details in self._database.execute(
            "SELECT id, details FROM operations ORDER BY id"
        ):
            if _DETAILS.decode(details).time >= time:
                break
            last_old = id_
        return last_old

    def before(self, id_: int) -> tuple[int, int, list[Step]] | None:
        """The entry before that one: its id, the bytes of its row, and its steps."""
        query = "SELECT id, length(details), steps FROM operations WHERE id < ? ORDER BY id DESC"
        row = self._database.execute(f"{query} LIMIT 1", (id_,)).fetchone()
        return (row[0], row[1] + len(row[2]), _STEPS.decode(row[2])) if row else None

    def after(self, id_: int) -> Iterator[Operation]:
        """The entries after that one that changed something, newest first."""
        return self._select("id > ? AND step_count > 0 ORDER BY id DESC", id_)

    def steps_after(self, id_: int) -> Iterator[Step]:
        """The steps of all the entries after that one."""
        return (step for each in self._select("id > ?", id_) for step in each.steps)

    def refuse_forgotten(self, id_: int | None) -> None:
        """Raise a ShadowError that says why, if the entry with this id has been forgotten."""
        if not id_ or self.get(id_):
            return
        self.refuse_gaps_from(id_)

    def refuse_gaps_from(self, id_: int) -> None:
        """Raise a ShadowError if entries have been forgotten up to that id, or beyond it."""
        for limit, (why, key) in _WHY_FORGOTTEN.items():
            query = "SELECT value FROM facts WHERE name = ?"
            if (last := self._database.execute(query, (limit,)).fetchone()) and 0 < id_ <= last[0]:
                hint = f"to keep more history from now on, raise {key} in your config.toml"
                raise ShadowError(f"entry {id_} has been forgotten, since {why}", hint)

    def unfinished(self) -> list[Operation]:
        return list(self._select("state IN ('writing', 'restaging')"))

    def latest(self, *kinds: str) -> Operation | None:
        return next(self.changing(*kinds), None)

    def changing(self, *kinds: str) -> Iterator[Operation]:
        """The entries of these kinds that changed something and are not reverted, newest first."""
        among = ", ".join("?" * len(kinds))
        condition = f"step_count > 0 AND state = 'done' AND kind IN ({among})"
        return self._select(f"{condition} ORDER BY id DESC", *kinds)
