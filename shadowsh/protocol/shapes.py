"""The tables that replies hold. `--json` prints them, and the Python API returns them."""

from typing import Literal, NotRequired, TypedDict

ChangeKind = Literal["added", "modified", "deleted", "renamed"]
FileType = Literal["file", "symlink", "directory", "special"]
EntryKind = Literal["command", "apply", "discard", "undo", "rollback", "restore", "fork"]
OutsideKind = Literal["home", "agent", "tmp", "toolchain", "aside"]
CellKind = Literal["shared", "retired", "run", "agent"]


class GitEvent(TypedDict):
    text: str
    loses_history: bool


class Commit(TypedDict):
    id: str
    subject: str
    ref: str
    repository: str
    unsigned: NotRequired[bool]  # only where the person signs their own


class Push(TypedDict):
    remote: str
    url: str  # empty if the host's config has no such remote
    ref: str
    old: str | None  # None for a new ref
    new: str | None  # None deletes the ref
    force: bool
    repository: str
    commits: list[Commit]
    reason: NotRequired[str]  # why it is sensitive


class Use(TypedDict):
    """Why a change cannot land for now: a process is using this file."""

    where: Literal["host", "jail"]
    path: str  # the change's own, or another of the same database
    pid: NotRequired[int]  # as that side sees it
    process: NotRequired[str]


Change = TypedDict(
    "Change",
    {
        "path": str,
        "kind": ChangeKind,
        "type": FileType,
        "flags": list[str],
        "from": NotRequired[str],
        "added_root": NotRequired[str],
        "reason": NotRequired[str],
        "caution": NotRequired[str],
        "placeholder": NotRequired[bool],
        "repository": NotRequired[str],
        "old_type": NotRequired[str],
        "old_mode": NotRequired[str],
        "mode": NotRequired[str],
        "events": NotRequired[list[GitEvent]],
        "commits": NotRequired[list[Commit]],
        "conflict": NotRequired[str],  # what the conflict of a ref or an index is
        "by_git": NotRequired[bool],  # it is a ref or an index, which git writes
        "cause": NotRequired[str],  # of a file's conflict
        "in_use": NotRequired[Use],
    },
)


class Outside(TypedDict):
    """A file that the jail wrote outside every root, and that no apply will land."""

    path: str  # absolute
    group: str  # the checkout, toolchain or the like that it is part of; else the path itself
    kind: OutsideKind


class Blocked(TypedDict):
    kind: str
    target: str
    why: str
    allow: str
    host: str


class Connected(TypedDict):
    host: str
    port: int
    sent: int
    received: int


class CredentialUsed(TypedDict):
    variable: str
    host: str
    port: int
    method: str
    path: str
    status: int  # 0 if no reply came
    count: int
    refused: bool  # by a rule or by the person, so it never left the machine


class Headline(TypedDict):
    """As much of a log entry as names it in one line."""

    kind: EntryKind
    command: str | None
    exit_code: int | None
    agent: str | None
    reverts: int | None
    source: NotRequired[str]


class LogEntry(TypedDict):
    id: int
    kind: EntryKind
    command: str | None
    exit_code: int | None
    changes: list[Change]
    blocked: list[Blocked]
    connections: list[Connected]
    credentials: list[CredentialUsed]
    home: list[str]
    agent: str | None
    housekeeping: bool
    time: float
    overlapped: bool
    reverts: int | None
    reverted: bool
    source: NotRequired[str]  # what was restored, or the session that was forked


class CheckpointInfo(TypedDict):
    name: str
    time: float
    last_entry: int  # of the log, when it was made
    staged: int
    by_agent: bool


class CommandSummary(TypedDict):
    """What one command did, or several between them."""

    changes: list[Change]
    blocked: list[Blocked]
    home: list[str]
    mixed: bool  # some of it may be the doing of commands that ran meanwhile
    staged: int  # in the whole session
    pushes: list[Push]  # that these commands staged


class Published(TypedDict):
    """A port of the host's loopback that leads into the jail."""

    address: str
    host_port: int
    port: int
    source: Literal["publish", "config", "run"]  # `shadow publish`, the setting, or `--publish`
    listening: bool  # whether a server is there now


class ProcessInfo(TypedDict):
    pid: int  # as its cell sees it
    parent: int | None
    host_pid: int
    cell: CellKind
    command: str
    ports: list[int]  # the TCP ports that it listens on
    published: list[Published]


class FileStatistics(TypedDict):
    path: str
    added: int
    removed: int
    sizes: NotRequired[tuple[int, int]]  # of a binary file, before and after


class Comparison(TypedDict):
    """One session, as `compare --json` lists it."""

    session: str
    exit_code: int | None
    check: int | None
    files: int
    insertions: int
    deletions: int
    seconds: float | None
