"""What the launcher leaves to Python: starting a session, and serving a terminal."""

import os
import resource

from shadowsh import places
from shadowsh.session.client import start_agents_command, start_command
from shadowsh.session.locate import locate
from shadowsh.session.request import IS_BARE, Request
from shadowsh.terminal.foreground import Foreground, take_default_action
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
    if os.path.exists(agents_socket := f"{places.AGENT_DIRECTORY}/socket"):
        with start_agents_command(agents_socket, request) as connection:
            status = Foreground(connection, request.numbers, "shadowsh").wait()
    elif _was_typed_by_a_person(request):
        from shadowsh.terminal.shell import InteractiveShell

        status = InteractiveShell(locate(), request).run("shadowsh")
    else:
        with start_command(locate(), request, request.numbers) as connection:
            status = Foreground(connection, request.numbers, "shadowsh").wait()
    if os.WIFSIGNALED(status):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # it would land in the real project
        take_default_action(os.WTERMSIG(status))
    return exit_code_of(status)
