"""shadow shell"""

import os
from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.cli.run import request_for
from shadowsh.errors import ShadowError
from shadowsh.session import request as requests
from shadowsh.session.client import start_command
from shadowsh.terminal.foreground import Foreground
from shadowsh.terminal.shell import InteractiveShell
from shadowsh.wire import exit_code_of


def main(options: Namespace) -> int:
    location = location_of(options)
    shell = os.environ.get("SHADOWSH_SHELL") or "bash"
    if os.path.basename(shell) == "shadowsh":
        raise ShadowError("SHADOWSH_SHELL names shadowsh itself", "set it to the real shell")
    request = request_for(location, options, [shell])
    request.flags |= requests.IS_SHELL
    if os.isatty(0) and os.isatty(1):
        return exit_code_of(InteractiveShell(location, request, quiet=options.quiet).run("shadow"))
    with start_command(location, request, request.numbers) as connection:
        return exit_code_of(Foreground(connection, request.numbers, "shadow").wait())
