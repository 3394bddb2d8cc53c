"""shadow shell"""

import os
from argparse import Namespace

from shadowsh.cli.run import again_on_a_terminal, lacks_its_terminal, request_for, session_for
from shadowsh.client.backend import prepare_for_shell
from shadowsh.client.connection import start_command
from shadowsh.errors import ShadowError
from shadowsh.protocol import request as requests
from shadowsh.protocol.wire import exit_code_of
from shadowsh.terminal.foreground import Foreground
from shadowsh.terminal.shell import InteractiveShell


def main(options: Namespace) -> int:
    location = session_for(options)
    if lacks_its_terminal(options):
        return again_on_a_terminal()
    shell = os.environ.get("SHADOWSH_SHELL") or "bash"
    if os.path.basename(shell) == "shadowsh":
        raise ShadowError("SHADOWSH_SHELL names shadowsh itself", "set it to the real shell")
    request = request_for(location, options, [shell])
    request.flags |= requests.IS_SHELL
    if os.isatty(0) and os.isatty(1):
        prepare_for_shell(location)
        return exit_code_of(
            InteractiveShell(location, request, quiet=bool(options.quiet)).run("shadow")
        )
    with start_command(location, request, request.numbers) as connection:
        return exit_code_of(Foreground(connection, request.numbers, "shadow").wait())
