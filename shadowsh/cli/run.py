"""shadow run"""

import os
import sys
from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.client import inherit
from shadowsh.client.backend import with_backend
from shadowsh.client.build import build_request
from shadowsh.client.connection import NeedsTerminalError, start_command
from shadowsh.config.options import RUN_OPTIONS
from shadowsh.protocol.request import IS_RUN, RunRequest
from shadowsh.protocol.wire import exit_code_of
from shadowsh.store.location import Location
from shadowsh.terminal.foreground import Foreground


def request_for(location: Location, options: Namespace, command: list[str]) -> RunRequest:
    numbers = inherit.inherited_descriptors()
    settings = {key: getattr(options, key) for key in RUN_OPTIONS}
    request = build_request(location, [*map(os.fsencode, command)], settings)
    request.numbers, request.environment = numbers, inherit.original_environment()
    inherit.fill_standard_descriptors()
    return request


def session_for(options: Namespace) -> Location:
    """The session that the options name, with their backend and their base."""
    location = with_backend(location_of(options), options.backend)
    if options.base is not None:
        from shadowsh.client.control import Control
        from shadowsh.protocol.verbs import StartFrom

        with Control(location) as control:
            control.call(StartFrom(options.base))
    return location


def lacks_its_terminal(options: Namespace) -> bool:
    return bool(options.tty) and not (os.isatty(0) and os.isatty(1))


def again_on_a_terminal() -> int:
    """Run this very command line with --tty, on a new terminal."""
    from shadowsh.terminal.hostpty import run_on_a_terminal

    verb, *rest = sys.argv[1:]
    return run_on_a_terminal([verb, "--tty", *rest], inherit.original_environment())


def main(options: Namespace) -> int:
    if not options.command:
        options.parser.error("name a command, as in: shadow run -- make test")
    location = session_for(options)
    if lacks_its_terminal(options):
        return again_on_a_terminal()
    request = request_for(location, options, options.command)
    request.flags |= IS_RUN
    # With --tty the command's stderr is the terminal too. Ours stays, for our own messages.
    descriptors = [1 if number == 2 and options.tty else number for number in request.numbers]
    try:
        connection = start_command(location, request, descriptors)
    except NeedsTerminalError:
        options.tty = True
        return main(options)
    with connection:
        foreground = Foreground(connection, request.numbers, "shadow")
        status = foreground.wait()
        if not options.quiet:
            foreground.print_summary()
    foreground.pass_on_interrupt(status)
    return exit_code_of(status)
