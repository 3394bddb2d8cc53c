"""What the launcher leaves to Python: starting a session, and serving a terminal."""

import os
import resource

from shadowsh.session.client import start_command
from shadowsh.session.locate import locate
from shadowsh.session.request import Request
from shadowsh.terminal.foreground import Foreground, take_default_action
from shadowsh.wire import exit_code_of


def launch(request_file: int) -> int:
    with open(request_file, "rb") as file:
        file.seek(0)
        request = Request.decode(file.read())
    with start_command(locate(), request, request.numbers) as connection:
        status = Foreground(connection, request.numbers, "shadowsh").wait()
    if os.WIFSIGNALED(status):
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # it would land in the real project
        take_default_action(os.WTERMSIG(status))
    return exit_code_of(status)
