"""The verbs that a client can call: each request, its reply, and who may send it.

To add one, write its request here and its handler in supervisor/handlers. The defaults of a reply
are the answer for a session that does not exist.
"""

import enum
import json
from typing import Any, ClassVar, Generic, Literal, TypeVar, get_args

import msgspec
from msgspec import Struct

from shadowsh.protocol.questions import Choice, Question
from shadowsh.protocol.shapes import (
    Blocked,
    Change,
    CheckpointInfo,
    CommandSummary,
    FileStatistics,
    Headline,
    LogEntry,
    Outside,
    ProcessInfo,
    Published,
    Push,
    Use,
)

Paths = list[str] | None  # relative to the project; None for all
Ignored = Literal["show", "fold", "omit"]  # what a diff does with the files that git ignores
Reply = TypeVar("Reply", bound=Struct)


class Caller(enum.Flag):
    PERSON = enum.auto()  # on the session's socket, which no jail can reach
    JAIL = enum.auto()
    ANYONE = PERSON | JAIL


class Length(enum.Enum):
    """How a request shares the session's turn with commands."""

    BRIEF = enum.auto()  # it is served as a command is, even in the pauses of another
    GIVES_WAY = enum.auto()  # it changes neither the view nor the project, and pauses for commands
    KEEPS_THE_TURN = enum.auto()


class Request(Struct, Generic[Reply]):
    callers: ClassVar[Caller] = Caller.PERSON
    length: ClassVar[Length] = Length.KEEPS_THE_TURN

    @property
    def writes(self) -> bool:
        """Whether it changes the project or the view, which goes on if the client leaves."""
        return False

    @classmethod
    def reply_type(cls) -> type[Reply]:
        named: type[Reply] = get_args(vars(cls)["__orig_bases__"][0])[0]
        return named


class Done(Struct):
    pass


class State(Struct):
    """A few figures that differ whenever there is something new to show."""

    staged: int = 0
    generation: int = 0  # grows with each change to the view or the project
    last_id: int = 0  # of the log
    pid: int | None = None
    blocked: list[Blocked] = []  # lately
    questions: list[Question] = []


class Activity(Struct):
    latest: Headline | None = None


class GetActivity(Request[Activity]):
    """The command that runs now, or else the log's last entry."""

    length = Length.BRIEF


class GetState(Request[State]):
    length = Length.BRIEF


class Subscribe(Request[State]):
    """After the reply, the connection only carries an event with each new State."""


class Listing(Struct):
    changes: list[Change] = []
    backend: str = "overlay"
    pushes: list[Push] = []
    snapshot: int = 0  # given back to Apply or Discard, it makes them act on just what was listed
    notes: list[str] = []  # where the jail does not follow the person in git


class Status(Request[Listing]):
    length = Length.GIVES_WAY
    callers = Caller.ANYONE


class Overview(Request[Listing]):
    """As Status, with a snapshot, and without reading files to tell which are binary."""

    length = Length.GIVES_WAY


class OutsideFiles(Struct):
    files: list[Outside] = []


class ListOutside(Request[OutsideFiles]):
    """Not for the jail, since the answer depends on what the host has at those paths."""


class PathList(Struct):
    paths: list[str] = []


class ListSensitive(Request[PathList]):
    paths: Paths = None
    branch: str | None = None  # those that a new branch of this name would hold
    force: bool = False


class Sides(Struct):
    """One change of a snapshot. Each pair is the project's and the staged one."""

    before: bytes | None = None  # None if it is too large
    after: bytes | None = None
    modes: tuple[int | None, int | None] = (None, None)
    sizes: tuple[int | None, int | None] = (None, None)
    is_conflict: bool = False
    merged: bytes | None = None  # a conflict's text, with markers


class Show(Request[Sides]):
    snapshot: int
    path: str


class File(Struct):
    descriptor: int | None = None  # open, and the receiver's to close


class Diff(Request[File]):
    length = Length.GIVES_WAY
    callers = Caller.ANYONE
    paths: Paths = None
    ignored: Ignored = "show"
    decodes_text: bool = False  # UTF-16 and UTF-32 become readable, and git cannot apply them


class ShowCommits(Request[File]):
    """The staged commits, as `git log -p` shows them."""

    callers = Caller.ANYONE
    paths: Paths = None
    snapshot: int = 0
    ids: list[str] | None = None  # only these


class Statistics(Struct):
    preamble: list[str] = []
    files: list[FileStatistics] = []


class CountLines(Request[Statistics]):
    length = Length.GIVES_WAY
    callers = Caller.ANYONE
    paths: Paths = None
    ignored: Ignored = "show"


class CountWork(Request[Statistics]):
    """What a comparison counts: the staged files less the ignored, and those of new branches."""

    length = Length.GIVES_WAY


class Entries(Struct):
    entries: list[LogEntry] = []


class Log(Request[Entries]):
    callers = Caller.ANYONE
    count: int | None = None
    with_changes: bool = True
    paths: Paths = None  # only the entries that changed these


class EntryFile(File):
    entry: LogEntry | None = None  # without its changes


class ShowEntry(Request[EntryFile]):
    """The patch of one entry of the log."""

    callers = Caller.ANYONE
    id: int
    paths: Paths = None
    ignored: Ignored = "show"
    decodes_text: bool = False


class Version(Struct, array_like=True):
    mode: int
    size: int
    content: bytes  # a link's target, or a file's digest if it held still to be read


class PathDifference(Struct, array_like=True):
    path: str
    project: Version | None
    view: Version | None
    is_gits: bool
    is_masked: bool
    is_ignored: bool


class RefDifference(Struct, array_like=True):
    repository: str
    name: str
    project: bytes | None
    view: bytes | None


class ViewListing(Struct):
    paths: list[PathDifference] = []
    refs: list[RefDifference] = []
    known: list[str] = []  # those of the named paths that the view or the project has
    algorithm: str = ""  # of git's object ids


class ListView(Request[ViewListing]):
    """Where the view differs from the project, whether or not that is a staged change."""

    paths: Paths = None
    finds_ignored: bool = False


class Versions(File):
    spans: list[tuple[int, int] | None] = []  # each file's offset and size; None if it has gone


class ReadVersions(Request[Versions]):
    files: list[tuple[str, bool]]  # a listed path, and whether to read the view or the project


class Part(Struct):
    """What a review takes of a file in the place of its staged bytes."""

    data: bytes
    has_staged_mode: bool


class ApplyOutcome(Struct):
    applied: list[Change] = []
    held: list[Change] = []
    conflicts: list[Change] = []
    snapshot: int = 0  # of a preview
    notes: list[str] = []
    # If it is not empty, nothing was done: sign these, by real git directory, and ask again.
    to_sign: dict[str, list[str]] = {}
    outside: list[Outside] = []
    check: int | None = None  # the exit code of a check that has run


class Apply(Request[ApplyOutcome]):
    paths: Paths = None
    is_exact: bool = False  # each path is one change, and brings nothing along
    sensitive: list[str] = []  # the only sensitive changes that may land
    force: bool = False
    is_preview: bool = False
    snapshot: int = 0
    parts: dict[str, Part] = {}
    rebase: bool = False
    signed: dict[str, str] | None = None  # each commit's signed twin; None if none is wanted
    trial: str = ""  # land nothing yet, and describe it to this throw-away session

    @property
    def writes(self) -> bool:
        return not (self.is_preview or self.trial)


class MakeBranch(Request[ApplyOutcome]):
    name: str
    message: str
    time: int  # of the commit, so that asking again makes the same one
    sensitive: list[str] = []
    is_preview: bool = False
    snapshot: int = 0
    signed: dict[str, str] | None = None
    trial: str = ""

    @property
    def writes(self) -> bool:
        return not (self.is_preview or self.trial)


class SetUpTrial(Request[PathList]):
    """Make a throw-away session show its trial. The reply has the checkouts with new indexes."""


class LandChecked(Request[ApplyOutcome]):
    """Land this connection's last trial, unless the project has changed since."""

    signed: dict[str, str] | None = None

    @property
    def writes(self) -> bool:
        return True


class StartFrom(Request[Done]):
    """Make an unused session show one commit, and nothing that the person does later."""

    revision: str


class Sending(Struct):
    """The pushes of one repository to one remote, whose objects the host has now."""

    git_directory: str
    work_tree: str
    remote: str
    pushes: list[Push]


class Prepared(Struct):
    sendings: list[Sending] = []


class PreparePushes(Request[Prepared]):
    pushes: list[Push]  # as they were shown


class ForgetPushes(Request[Done]):
    pushes: list[Push]


class Restaged(Struct):
    changes: list[Change] | None = None  # None if there was no apply to roll back
    in_use: list[Use] = []  # if there is any, nothing was done


class RollBack(Request[Restaged]):
    @property
    def writes(self) -> bool:
        return True


class DiscardOutcome(Struct):
    discarded: list[Change] = []
    held: list[Change] = []
    pushes: list[Push] = []
    id: int = 0  # of the log entry
    snapshot: int = 0  # of a preview
    has_rejoined: bool = False  # the jail had a branch or a base of its own, and now has none


class Discard(Request[DiscardOutcome]):
    paths: Paths = None
    is_preview: bool = False
    snapshot: int = 0

    @property
    def writes(self) -> bool:
        return not self.is_preview


class UndoOutcome(Struct):
    undone: LogEntry | None = None
    entry: LogEntry | None = None  # the undo's own
    left: list[str] = []  # build output that could not be put back
    emptied: list[str] = []  # files that stay, empty, since a job is writing them
    in_use: list[str] = []  # left as they are, for the same reason
    conflicts: list[str] = []  # the person has changed these too


class Undo(Request[UndoOutcome]):
    id: int | None = None

    @property
    def writes(self) -> bool:
        return True


class CheckpointMade(Struct):
    checkpoint: CheckpointInfo | None = None
    unsteady: list[str] = []  # files that jobs kept writing meanwhile


class Checkpoint(Request[CheckpointMade]):
    length = Length.GIVES_WAY
    callers = Caller.ANYONE
    name: str
    is_agents: bool = False  # it counts as made in the jail, wherever the caller is


class CheckpointList(Struct):
    checkpoints: list[CheckpointInfo] = []


class ListCheckpoints(Request[CheckpointList]):
    callers = Caller.ANYONE


class RemoveCheckpoint(Request[Done]):
    callers = Caller.ANYONE
    name: str


class Restored(Struct):
    entry: LogEntry | None = None
    conflicts: list[str] = []  # the person has changed these too
    left: list[str] = []  # build output that could not be put back
    in_use: list[str] = []  # of a database that a job has open, and so left as they are
    emptied: list[str] = []  # would have gone, but a job is writing them
    masked: list[str] = []  # masked since, and so without the jail's edits


class Restore(Request[Restored]):
    callers = Caller.ANYONE
    target: str  # a checkpoint's name, or a log entry's id

    @property
    def writes(self) -> bool:
        return True


class Forked(Struct):
    unsteady: list[str] = []  # files that jobs kept writing meanwhile
    left: list[str] = []  # build output that is as it is now, and not as it was at `at`
    masked: list[str] = []  # masked since then, and so without the jail's edits


class Fork(Request[Forked]):
    length = Length.GIVES_WAY
    names: list[str]
    at: str | None = None  # as a restore's target
    is_pinned: bool = False  # what other sessions apply does not reach them


class Exported(Struct):
    count: int = 0


class Export(Request[Exported]):
    directory: str


class CollectGarbage(Request[Done]):
    length = Length.GIVES_WAY
    keep_days: float


class Allowed(Struct):
    hosts: list[str] = []  # all that have been allowed this way
    answered: list[Question] = []


class Allow(Request[Allowed]):
    hosts: list[str] = []


class Questions(Struct):
    questions: list[Question] = []


class ListQuestions(Request[Questions]):
    """Not for the jail, since they tell of other cells, and of the host's servers."""

    length = Length.BRIEF


class Answer(Request[Questions]):
    """Answer one question, or all for some hosts. The reply has those that it has answered."""

    length = Length.BRIEF
    choice: Choice
    id: int = 0
    hosts: list[str] = []


class PublishedPorts(Struct):
    ports: list[Published] = []


class Publish(Request[PublishedPorts]):
    """The reply has that one port."""

    port: int
    host_port: int


class Unpublish(Request[PublishedPorts]):
    """The reply has the ports that were removed."""

    port: int
    host_port: int | None = None


class ListPublished(Request[PublishedPorts]):
    pass


class Processes(Struct):
    processes: list[ProcessInfo] = []
    published: list[Published] = []


class ListProcesses(Request[Processes]):
    pass


class AddedRoots(Struct):
    directories: list[str] = []


class Roots(Request[AddedRoots]):
    remove: list[str] = []


class SettingNotes(Struct):
    waiting: dict[str, Any] = {}  # keys whose change needs a new jail, with the values in force
    failed: list[tuple[str, str | int]] = []  # the key and value of each entry that has no effect
    notes: list[str] = []  # why a setting does not do what it says


class ExplainSettings(Request[SettingNotes]):
    pass


class LineBegun(Struct):
    staged: int = 0
    notes: list[str] = []


class BeginLine(Request[LineBegun]):
    """An interactive shell has read a command line."""

    length = Length.BRIEF
    command: str


class LineEnded(Struct):
    summary: CommandSummary  # of all since the last prompt
    snapshot: int
    is_quiet: bool
    prompt: str


class EndLine(Request[LineEnded]):
    """An interactive shell is about to prompt."""

    length = Length.BRIEF
    exit_code: int | None


def verb_table() -> dict[str, type[Request[Any]]]:
    return {verb.__name__: verb for verb in Request.__subclasses__()}


def encode(message: object) -> bytes:
    try:
        return msgspec.json.encode(message)
    except UnicodeEncodeError:  # a name that is not UTF-8, which only `json` can spell
        return json.dumps(msgspec.to_builtins(message)).encode()


def encode_request(request: Request[Any]) -> bytes:
    return encode([type(request).__name__, request])


def decode_request(payload: bytes) -> Request[Any]:
    """Raises ValueError if it is not one."""
    try:
        name, fields = json.loads(payload)
        request: Request[Any] = msgspec.convert(fields, verb_table()[name])
    except (TypeError, KeyError, msgspec.ValidationError) as error:
        raise ValueError(error) from None
    return request


def decode_reply(payload: bytes, reply_type: type[Reply]) -> Reply:
    try:
        return msgspec.json.decode(payload, type=reply_type)
    except msgspec.DecodeError:  # as in `encode`
        return msgspec.convert(json.loads(payload), reply_type)
