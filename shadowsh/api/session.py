"""A session, for a program. `shadow` uses it for the same jobs."""

import os
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Self, Unpack, get_args

from shadowsh.api.results import (
    Applied,
    Arguments,
    AttemptOptions,
    Change,
    Comparison,
    ConflictError,
    LogEntry,
    Path,
    RunOptions,
)
from shadowsh.client import answering, ports, states
from shadowsh.client.control import Control, ask
from shadowsh.client.entries import entry_patch
from shadowsh.client.landing import apply_request, branch_request, land, roll_back
from shadowsh.client.listing import session_status
from shadowsh.client.locate import locate, path_in_project
from shadowsh.display.summary import commits_of
from shadowsh.errors import EXIT_HELD, EXIT_USAGE, ShadowError
from shadowsh.places import expand_home
from shadowsh.protocol import verbs
from shadowsh.protocol.questions import Choice, WaitingRequest
from shadowsh.protocol.shapes import CheckpointInfo, ProcessInfo, Published, Push
from shadowsh.terminal import outcome

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    import pexpect

Paths = Path | Iterable[Path] | None  # relative to the project; None for all


def _entry_id(id: int | str) -> int:
    """The number of a log entry. As for `restore`, it may be given in digits."""
    if isinstance(id, str) and re.fullmatch("[0-9]{1,30}", id):
        return int(id)
    if type(id) is not int:
        raise ShadowError(f"{id!r} is not the id of a log entry", "see Session.log", EXIT_USAGE)
    return id


class Session:
    """One project's staged changes and jail. Any number of threads and processes may use it.
    It starts at the first command. Leaving a `with` keeps its changes and its background jobs."""

    def __init__(self, project: Path | None = None, name: str | None = None) -> None:
        self.location = locate(None if project is None else os.fspath(project), name)
        self.project, self.name = self.location.project, self.location.name

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __repr__(self) -> str:
        return f"Session({self.project!r}, {self.name!r})"

    def run(self, args: Arguments, **options: Unpack[RunOptions]) -> "CompletedProcess[Any]":
        """As `subprocess.run`, in the jail, and by default in the project's root."""
        from shadowsh.api.process import process_for

        return process_for(self.location, args, options).run()

    def spawn(self, /, args: Arguments, **options: Any) -> "pexpect.spawn[Any]":
        """Start a command in the jail on a terminal. It takes the options of `shadow run`, `shell`,
        and those of `pexpect.spawn`."""
        from shadowsh.api.terminals import spawn

        return spawn(self.location, args, options)

    def attempt(
        self, args: Arguments, n: int, **options: Unpack[AttemptOptions]
    ) -> list[Comparison]:
        """Run a command in `n` new forks at once, then the shell command `check` in each."""
        from shadowsh.api.attempts import Attempts

        return [each.row for each in Attempts(self.location, args, n, options).run()]

    def compare(self, *sessions: str) -> list[Comparison]:
        """A row for each of the named sessions, or else for all those of the project."""
        from shadowsh.client.comparing import compare

        return [each.row for each in compare(self.project, sessions)]

    def output(self, *, check: bool = False) -> bytes:
        """What this attempt's command, or its check, has printed."""
        from shadowsh.store.attempts import open_output

        with open_output(self.location, of_check=check) as file:
            return file.read()

    def _paths(self, paths: Paths) -> list[str] | None:
        if paths is None:
            return None
        named = [paths] if isinstance(paths, str | os.PathLike) else paths
        return [path_in_project(self.location, os.fspath(path), self.project) for path in named]

    def status(self) -> dict[str, Any]:
        """The backend, the changes, the commits, the pushes, the work outside, and what waits."""
        listing, outside, questions = session_status(self.location)
        return {
            "backend": listing.backend,
            "changes": listing.changes,
            "commits": commits_of(listing.changes),
            "pushes": listing.pushes,
            "outside": outside,
            "requests": [each.as_request() for each in questions],
        }

    def changes(self) -> list[Change]:
        return ask(self.location, verbs.Status()).changes

    def diff(
        self,
        paths: Paths = None,
        *,
        commits: bool = False,
        ignored: bool = True,
        against: "str | Session | None" = None,
    ) -> str:
        """A git-style patch, or each staged commit with its own. `os.fsencode` gives the bytes.

        With `against`, the patch starts from the view of that session of the project.
        """
        named = self._paths(paths)
        files = verbs.Diff(named, "show" if ignored else "omit")
        if against is not None:
            from shadowsh.client.viewdiff import compare_views

            if commits or (isinstance(against, Session) and against.project != self.project):
                cause = "against takes a session of the same project, and no commits"
                raise ShadowError(cause, exit_code=EXIT_USAGE)
            name = against.name if isinstance(against, Session) else against
            with compare_views(self.location, name, named, files.ignored) as differences:
                return os.fsdecode(b"".join(differences.patch()))
        descriptor = ask(self.location, verbs.ShowCommits(named) if commits else files).descriptor
        if descriptor is None:
            return ""
        with open(descriptor, "rb") as patch:
            return os.fsdecode(patch.read())

    def apply(
        self,
        paths: Paths = None,
        *,
        include_sensitive: bool = False,
        force: bool = False,
        rebase: bool = False,
        sign: bool = False,
        branch: str | None = None,
        message: str | None = None,
        check: str | bool | None = None,
    ) -> Applied:
        """Write staged changes to the project, or to a new branch of it.

        `check` is a shell command that must pass on what would land: by default the configured one,
        and none if it is False. Raises CheckError if it fails, and ConflictError for a conflict.
        """
        named, reply = self._paths(paths), verbs.ApplyOutcome()
        if branch is not None and (named is not None or force or rebase):
            raise ShadowError("a branch takes no paths, force or rebase", exit_code=EXIT_USAGE)
        if self.location.exists():
            with Control(self.location) as control:
                wishes = {"include_sensitive": include_sensitive, "sign": sign}
                request = (
                    apply_request(control, named, force=force, rebase=rebase, **wishes)
                    if branch is None
                    else branch_request(control, branch, message, **wishes)
                )
                reply = land(control, request, check=True if check is None else check)
        if reply.conflicts and (why := outcome.held_back(reply)):
            raise ConflictError(*why, reply.conflicts)
        return {"applied": reply.applied, "held": reply.held, "conflicts": reply.conflicts}

    def start_from(self, revision: str) -> None:
        """Make this session, which must be unused, start from a commit. As `run --base`."""
        with Control(self.location) as control:
            control.call(verbs.StartFrom(revision))

    def push(self, *, include_sensitive: bool = False, drop: bool = False) -> list[Push]:
        """Send the staged pushes, or forget them. Returns them."""
        from shadowsh.client.pushing import send_staged

        if not (pushes := ask(self.location, verbs.Overview()).pushes):
            return []
        if not (drop or include_sensitive) and (held := [p for p in pushes if "reason" in p]):
            cause = f"nothing was sent, since a push {held[0]['reason']}"
            raise ShadowError(cause, "pass include_sensitive=True", EXIT_HELD)
        with Control(self.location) as control:
            if drop:
                control.call(verbs.ForgetPushes(pushes))
            else:
                send_staged(control, pushes)
        return pushes

    def rollback(self) -> list[Change]:
        """Revert the last apply. Returns what is staged again."""
        return roll_back(self.location) or []

    def discard(self, paths: Paths = None) -> list[Change]:
        return ask(self.location, verbs.Discard(self._paths(paths))).discarded

    def undo(self, id: int | str | None = None) -> LogEntry | None:
        """Revert one log entry in the view. Returns that entry, if there was one."""
        return ask(self.location, verbs.Undo(None if id is None else _entry_id(id))).undone

    def checkpoint(self, name: str) -> CheckpointInfo:
        """Keep the whole staged state under a new name."""
        made = states.make_checkpoint(self.location, name).checkpoint
        assert made is not None
        return made

    def checkpoints(self) -> list[CheckpointInfo]:
        return ask(self.location, verbs.ListCheckpoints()).checkpoints

    def remove_checkpoint(self, name: str) -> None:
        states.remove_checkpoint(self.location, name)

    def restore(self, name: str | int) -> LogEntry:
        """Put the view back to a checkpoint, or to just after a log entry. Returns the new one."""
        entry = states.restore(self.location, str(name)).entry
        assert entry is not None
        return entry

    def fork(self, name: str, at: str | int | None = None) -> "Session":
        """Make a new session as a copy of this one, now or at what `restore` would take."""
        states.fork(self.location, name, None if at is None else str(at))
        return Session(self.project, name)

    def log(self, last: int | None = None, *, paths: Paths = None) -> list[LogEntry]:
        """The entries, oldest first. With `paths`, only those that changed them."""
        return ask(self.location, verbs.Log(last, paths=self._paths(paths))).entries

    def show(self, id: int | str, paths: Paths = None, *, ignored: bool = True) -> str:
        """What one log entry changed, as a patch."""
        request = verbs.ShowEntry(_entry_id(id), self._paths(paths), "show" if ignored else "omit")
        with entry_patch(self.location, request) as (_, patch):
            return os.fsdecode(patch.read())

    def allow(self, *hosts: str) -> list[str]:
        """Let the live session reach them. Returns all that it has been allowed this way."""
        return answering.allow_hosts(self.location, hosts).hosts

    def requests(self) -> list[WaitingRequest]:
        """The connections and HTTP requests that wait for an answer, oldest first."""
        return [each.as_request() for each in answering.open_questions(self.location)]

    def answer(self, id: int, choice: Choice) -> None:
        """Answer one of `requests` with "once", "session", "always" or "no"."""
        if choice not in (choices := get_args(Choice)):
            raise ShadowError(f"{choice!r} is no answer", f"use {', '.join(choices)}", EXIT_USAGE)
        answering.send_answer(self.location, verbs.Answer(choice, id))

    def deny(self, *hosts: str) -> list[WaitingRequest]:
        """Refuse all that waits for them, and return it."""
        return [each.as_request() for each in answering.answer_hosts(self.location, hosts, "no")]

    def publish(self, port: int, host_port: int | None = None) -> Published:
        """Let the host reach a port of the live session on 127.0.0.1, until the session stops."""
        return ports.publish(self.location, port, host_port)

    def unpublish(self, port: int, host_port: int | None = None) -> list[Published]:
        """Undo `publish`, and end the port's connections. Returns what was removed."""
        return ports.unpublish(self.location, port, host_port)

    def published(self) -> list[Published]:
        return ports.published(self.location)

    def ps(self) -> list[ProcessInfo]:
        """The processes in the jail, with the ports that they listen on."""
        return ports.processes(self.location).processes

    def roots(self, *, remove: Paths = None) -> list[str]:
        """The directories that `also` has added, after those in `remove` are taken off."""
        named = [remove] if isinstance(remove, str | os.PathLike) else remove or ()
        real = [
            os.path.realpath(os.path.join(self.project, expand_home(os.fspath(p)))) for p in named
        ]
        return ask(self.location, verbs.Roots(real)).directories

    def stop(self) -> bool:
        """End its processes, and keep its changes. Returns whether it was running."""
        from shadowsh.client.stop import stop

        return stop(self.location.directory)

    def remove(self) -> bool:
        """Stop it and delete it for good, with all its work. Returns whether it existed."""
        from shadowsh.client.removal import remove

        return remove(self.location)
