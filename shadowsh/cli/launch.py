"""What the launcher leaves to Python: starting a session, and serving a terminal."""

import os
import resource

from shadowsh import places
from shadowsh.session.client import start_agents_command, start_command
from shadowsh.session.locate import locate
from shadowsh.session.request import IS_BARE, IS_SHELL, Request
from shadowsh.wire import exit_code_of


def _was_typed_by_a_person(request: Request) -> bool:
    """A program that starts $SHELL may read the screen, and would be confused by ours."""
    if not (request.flags & IS_BARE and os.isatty(0) and os.isatty(1)):
        return False
    return os.path.basename(os.path.realpath(os.environ.get("SHELL") or "/bin/sh")) != "shadowsh"


def launch(request_file: int) -> int:
    with open(request_file, "rb") as file:
        file.seek(0)
        request = Request.decode(file.read())
    agents_socket = f"{places.AGENT_DIRECTORY}/socket"
    is_shell, is_agents = request.flags & IS_SHELL, os.path.exists(agents_socket)
    if _was_typed_by_a_person(request) and not is_agents:
        from shadowsh.terminal.shell import InteractiveShell

        return _end_as(InteractiveShell(locate(), request).run("shadowsh"))
    if is_agents:
        connection = start_agents_command(agents_socket, request)
    else:
        connection = start_command(locate(), request, request.numbers)
    from shadowsh.terminal.foreground import Foreground  # loads while the jail is being built

    with connection:
        status = Foreground(
            connection, request.numbers, "shadowsh" if is_shell else "shadow"
        ).wait()
    return _end_as(status) if is_shell else exit_code_of(status)


def _end_as(status: int) -> int:
    from shadowsh.terminal.foreground import take_default_action

    if os.WIFSIGNALED(status):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # it would land in the real project
        take_default_action(os.WTERMSIG(status))
    return exit_code_of(status)
