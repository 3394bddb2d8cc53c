"""Running a person's check in a throw-away jail, on what an apply would land."""

import fcntl
import os
import shlex
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from shadowsh.client.build import build_request
from shadowsh.client.connection import SessionEndedError, start_command
from shadowsh.client.control import Control
from shadowsh.errors import EXIT_HELD, EXIT_TIMED_OUT, EXIT_USAGE, ShadowError
from shadowsh.linux import frames
from shadowsh.linux.waiting import wait_readable
from shadowsh.protocol import verbs
from shadowsh.protocol.request import IS_SHELL, join_strings
from shadowsh.protocol.wire import Kind, decode_error, exit_code_of
from shadowsh.text.quoting import printable

_KEPT_OUTPUT = 1 << 20
_QUIET_GIT = "git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c gc.auto=0"


class CheckError(ShadowError):
    """Nothing was applied, since the check failed. `output` has the end of what it printed."""

    def __init__(self, returncode: int, output: str) -> None:
        cause = f"the check failed with exit code {returncode}, so nothing was applied"
        super().__init__(cause, "the changes stay staged; fix them, and apply again", EXIT_HELD)
        self.returncode, self.output = returncode, output


def _as_command(check: str) -> str:
    if not check.strip() or "\0" in check:
        hint = "give a shell command, such as: make test"
        raise ShadowError("the check is empty, or holds a NUL", hint, EXIT_USAGE)
    return check


class Check:
    """A shell command that must pass. This class keeps its output, and a subclass can show it."""

    keeps_streams_apart = False  # if so, the order between stdout and stderr is lost

    def __init__(self, command: str) -> None:
        self.command = _as_command(command)
        self.output = bytearray()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wraps the time in which the check is set up and run."""
        yield

    def take(self, _stream: int, data: bytes) -> None:
        """Take a piece of stdout (1) or stderr (2)."""
        self.output += data
        del self.output[:-_KEPT_OUTPUT]


def configured_check(project: str, undone: str = "applied") -> tuple[str | None, str]:
    """The settings' check, if they have one; and a warning if the project's is ignored."""
    from shadowsh.config.settings import PROJECT_FILE, Settings, was_ever_trusted

    settings = Settings.load(project)
    if "check" not in settings.untrusted:
        return settings.config.check, ""
    if was_ever_trusted(project):  # an edit of the file must not switch its check off
        raise ShadowError(
            f"{PROJECT_FILE} sets a check and has changed since you trusted it, "
            f"so nothing was {undone}",
            "read it, and then: shadow trust; or add --no-check",
            EXIT_HELD,
        )
    warning = f"{PROJECT_FILE} is not trusted, so its check is ignored: shadow trust"
    return settings.config.check, warning


def chosen_check(
    project: str, check: str | bool, undone: str = "applied"
) -> tuple[str | None, str]:
    """As `configured_check` if `check` is True. Otherwise that command, or none for False."""
    if not isinstance(check, str | bool):  # or a list of words would pass for no check
        raise TypeError("check must be a shell command, or False")
    if check is True:
        return configured_check(project, undone)
    return None if check is False else _as_command(check), ""


def _pass_on_output(check: Check, readers: dict[int, int]) -> None:
    """Give the check what its pipes hold now. Those that have ended leave `readers`."""
    for reader in wait_readable(*readers, seconds=0):
        if data := os.read(reader, fcntl.fcntl(reader, fcntl.F_GETPIPE_SZ)):
            check.take(readers[reader], data)
        else:
            del readers[reader]


def _wait(
    check: Check, connection: socket.socket, readers: dict[int, int], sessions: list[int]
) -> int:
    """Pass on output until the command ends, and return its exit code. Jobs are not waited for."""
    while True:
        ready = wait_readable(connection.fileno(), *readers, *sessions)
        _pass_on_output(check, readers)
        if not ready.keys().isdisjoint(sessions):
            raise SessionEndedError
        if connection.fileno() not in ready:
            continue
        if (frame := frames.receive(connection)) is None:
            raise SessionEndedError
        if frame.kind == Kind.NOTICE:
            check.take(2, b"shadowsh: %b\n" % frame.payload)
        elif frame.kind == Kind.EXITED:
            return exit_code_of(frame.number)
        elif frame.kind == Kind.TIMED_OUT:
            return EXIT_TIMED_OUT
        elif frame.kind != Kind.STOPPED:
            raise decode_error(frame.payload)


def _run(check: Check, shell: str, trial: Control, session: Control) -> int:
    """Run the command at the project's top, with no input. It ends if either session does."""
    argv = [*map(os.fsencode, (shell, "-c", check.command))]
    request = build_request(trial.location, argv, {})
    request.flags, request.numbers = IS_SHELL, [0, 1, 2]
    request.cwd = os.fsencode(trial.location.project)
    request.environment = join_strings([*map(b"=".join, os.environb.items())])
    with ExitStack() as ours:
        with ExitStack() as theirs:
            descriptors, readers = [theirs.enter_context(open(os.devnull, "rb")).fileno()], {}
            for stream in (1, 2) if check.keeps_streams_apart else (2,):
                reader, writer = os.pipe()
                ours.callback(os.close, reader)
                theirs.callback(os.close, writer)
                readers[reader] = stream
                descriptors.append(writer)
            streams = [*descriptors[:2], descriptors[-1]]
            connection = start_command(trial.location, request, streams, holds_signals=False)
        with connection:
            return _wait(check, connection, readers, [trial.fileno(), session.fileno()])


def _set_up(trial: Control, session: Control, branch: str | None) -> None:
    """Give the throw-away session what would land. Git does the last part, in that jail."""
    checkouts = trial.call(verbs.SetUpTrial()).paths
    # As after an apply, since `git diff-index` takes a stale time in the index for a change.
    lines = [f"{_QUIET_GIT} -C {shlex.quote(top)} update-index -q --refresh" for top in checkouts]
    if branch is not None:
        lines.append(f"{_QUIET_GIT} checkout -qf {shlex.quote(branch)} -- && git clean -qfd")
    if lines and _run(step := Check("\n".join(lines)), "bash", trial, session) and branch:
        said = printable(bytes(step.output).strip().partition(b"\n")[0][:300])
        raise ShadowError(f"cannot check out the branch for the check: {said}", "git status")


def try_out(
    control: Control, request: verbs.Apply | verbs.MakeBranch, check: Check
) -> verbs.ApplyOutcome:
    """Run the check on what a request would land, and land nothing. Raises CheckError.

    The reply's `check` is None if there is nothing that could land, and so the check has not run.
    """
    from shadowsh.client.throwaway import throw_away_session

    with throw_away_session(control.location.project) as location:
        reply = control.call(replace(request, trial=location.name))
        if not reply.applied:
            return reply
        with check.running(), Control(location) as trial:
            _set_up(trial, control, request.name if isinstance(request, verbs.MakeBranch) else None)
            code = _run(check, os.environ.get("SHADOWSH_SHELL") or "bash", trial, control)
    if code:
        raise CheckError(code, check.output.decode(errors="replace"))
    return replace(reply, check=code)
