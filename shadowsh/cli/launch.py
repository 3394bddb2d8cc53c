"""What the launcher leaves to Python: starting a session, and serving a terminal."""

import os
import resource
import socket
from typing import NoReturn

from shadowsh import places
from shadowsh.client.connection import NeedsTerminalError, start_agents_command, start_command
from shadowsh.client.locate import locate
from shadowsh.protocol.request import (
    DEFERS_TERMINAL,
    IS_BARE,
    IS_SHELL,
    WANTS_SUMMARY,
    RunRequest,
    split_strings,
    variables_of,
)
from shadowsh.protocol.wire import exit_code_of


def _was_typed_by_a_person(request: RunRequest) -> bool:
    """A program that starts $SHELL may read the screen, and would be confused by ours."""
    if not (request.flags & IS_BARE and os.isatty(0) and os.isatty(1)):
        return False
    return os.path.basename(os.path.realpath(os.environ.get("SHELL") or "/bin/sh")) != "shadowsh"


def launch(request_file: int, connection: int | None = None) -> int:
    """With a `connection`, the command runs already, and every signal is blocked."""
    with open(request_file, "rb") as file:
        file.seek(0)
        request = RunRequest.decode(file.read())
    if connection is not None:
        return _stand_in(socket.socket(fileno=connection), request)
    request.flags &= ~DEFERS_TERMINAL
    agents_socket = f"{places.AGENT_DIRECTORY}/socket"
    is_agents = os.path.exists(agents_socket)
    if _was_typed_by_a_person(request) and not is_agents:
        from shadowsh.client.backend import prepare_for_shell
        from shadowsh.terminal.shell import InteractiveShell

        prepare_for_shell(location := locate())
        return _end_as(InteractiveShell(location, request).run("shadowsh"))
    if is_agents:
        return _stand_in(start_agents_command(agents_socket, request), request)
    try:
        return _stand_in(start_command(locate(), request, request.numbers), request)
    except NeedsTerminalError:
        _run_with_tty(request)


def _stand_in(connection: socket.socket, request: RunRequest) -> int:
    from shadowsh.terminal.foreground import Foreground  # loads while the jail is being built

    is_shell = request.flags & IS_SHELL
    with connection:
        foreground = Foreground(connection, request.numbers, "shadowsh" if is_shell else "shadow")
        status = foreground.wait()
        if request.flags & WANTS_SUMMARY:
            foreground.print_summary()
    foreground.pass_on_interrupt(status)
    return _end_as(status) if is_shell else exit_code_of(status)


def _run_with_tty(request: RunRequest) -> NoReturn:
    """Start a `shadow run` over, as the configuration wants it."""
    location = locate()
    where = [f"--project={location.project}", f"--session={location.name}"]
    quiet = [] if request.flags & WANTS_SUMMARY else ["--quiet"]
    words = ["shadow", "run", *quiet, "--tty", *where, "--"]
    argv = [*map(os.fsencode, words), *split_strings(request.argv)]
    variables = variables_of(request.environment)
    os.execve(f"{places.scripts_directory()}/shadow", argv, variables)


def _end_as(status: int) -> int:
    from shadowsh.terminal.foreground import take_default_action

    if os.WIFSIGNALED(status):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # it would land in the real project
        take_default_action(os.WTERMSIG(status))
    return exit_code_of(status)
