"""shadow run"""

import os
import socket
import sys
from argparse import Namespace
from contextlib import suppress

from shadowsh.cli.common import location_of
from shadowsh.errors import ShadowError
from shadowsh.linux import frames
from shadowsh.session import inherit
from shadowsh.session.build import build_request
from shadowsh.session.client import start_command
from shadowsh.session.locate import Location
from shadowsh.session.request import Request
from shadowsh.terminal.foreground import Foreground
from shadowsh.wire import Kind, exit_code_of

_SETTINGS = ("allow_network", "allow_host", "publish", "expose", "env", "memory", "pids", "agent")


def _ask_for_backend(location: Location, backend: str) -> None:
    from shadowsh.session.manifest import read_manifest

    if location.exists() and (present := read_manifest(location.manifest)["backend"]) != backend:
        raise ShadowError(f"the session uses the {present} backend", "start another with --session")
    os.environ["SHADOWSH_BACKEND"] = backend  # for the supervisor


def request_for(location: Location, options: Namespace, command: list[str]) -> Request:
    if options.backend:
        _ask_for_backend(location, options.backend)
    numbers = inherit.inherited_descriptors()
    settings = {key: getattr(options, key) for key in _SETTINGS}
    request = build_request(location, [*map(os.fsencode, command)], options.timeout, settings)
    request.numbers, request.environment = numbers, inherit.original_environment()
    inherit.fill_standard_descriptors()
    return request


def _print_summary(connection: socket.socket) -> None:
    with suppress(ConnectionError):
        frames.send(connection, Kind.CALL)
    frame = frames.receive_long(connection)
    if frame and frame.kind == Kind.REPLY and frame.payload and sys.stderr:
        import json

        from shadowsh.terminal.style import Style
        from shadowsh.terminal.summary import after_command

        with suppress(OSError):  # the command's exit code matters more
            os.write(2, after_command(json.loads(frame.payload), Style(2)).encode())


def main(options: Namespace) -> int:
    if not options.command:
        options.parser.error("name a command, as in: shadow run -- make test")
    location = location_of(options)
    request = request_for(location, options, options.command)
    with start_command(location, request, request.numbers) as connection:
        status = Foreground(connection, request.numbers, "shadow").wait()
        if not options.quiet:
            _print_summary(connection)
    return exit_code_of(status)
