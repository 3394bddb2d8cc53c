"""shadow mcp"""

import os
import signal
import sys
from argparse import Namespace
from typing import Any, cast

from shadowsh import places
from shadowsh.api.results import RunOptions
from shadowsh.cli.common import location_of
from shadowsh.cli.run import session_for
from shadowsh.config.options import RUN_OPTIONS
from shadowsh.config.settings import Settings
from shadowsh.errors import EXIT_USAGE, ShadowError
from shadowsh.mcp.jail import Jail
from shadowsh.text.quoting import quote

_INSTALL = (
    "install the extra shadowsh[mcp]; in the checkout, run one of: pip install '.[mcp]'; "
    "pipx install --force '.[mcp]'; uv tool install --force '.[mcp]'"
)
_USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"


def _refuse_a_stray_directory(options: Namespace) -> None:
    """An editor may start a server in home, or where it is installed. Neither is the project."""
    if options.project is not None or os.environ.get("SHADOWSH_PROJECT"):
        return
    project = location_of(options).project
    holds_home = any(places.is_within(home, project) for home in places.homes())
    if holds_home or not os.access(project, os.W_OK):
        raise ShadowError(
            f"the MCP server was started in {quote(project)}, which is not a project",
            "add --project DIR to the server's arguments in your editor",
            EXIT_USAGE,
        )


def _run_options(options: Namespace, project: str) -> RunOptions:
    """The flags as the Python API takes them. A mistake in them or in the config raises now."""
    given = {key: value for key in RUN_OPTIONS if (value := vars(options).get(key)) is not None}
    Settings.load(project).with_options(given)
    start = project
    if any(RUN_OPTIONS[key].is_path for key in given) and places.is_within(os.getcwd(), project):
        start = os.getcwd()
    arguments: dict[str, Any] = {}
    for key, value in given.items():
        row = RUN_OPTIONS[key]
        if row.is_path:
            value = [os.path.join(start, places.expand_home(path)) for path in value]
        arguments[row.argument or key] = value
    return cast(RunOptions, arguments)


def main(options: Namespace) -> int:
    # Python would wait for its thread that reads stdin. The supervisor ends our commands.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.environ.setdefault("HOME", places.home())
    os.environ.setdefault("PATH", _USUAL_PATH)
    _refuse_a_stray_directory(options)
    run_options = _run_options(options, location_of(options).project)
    try:
        from shadowsh.mcp.server import serve
    except ImportError as error:
        cause = f"`shadow mcp` needs version 2 of the mcp package ({error})"
        raise ShadowError(cause, _INSTALL) from None
    jail = Jail(session_for(options), run_options)
    if os.isatty(0):
        print("shadow: waiting for an MCP client on stdin; Ctrl-C ends this", file=sys.stderr)
    serve(jail)
    return 0
