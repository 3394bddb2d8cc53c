"""Noticing a `--session` that names no session, for the verbs that are not there to start one."""

import sys
from argparse import Namespace

from shadowsh.client.existing import no_such_session
from shadowsh.client.locate import DEFAULT_NAME, choose, locate

_REFUSING = ("attempt", "fork", "restore", "show", "output")
# These go on as for an empty session. A script may call them before the first command.
_WARNING = (
    *("status", "diff", "review", "apply", "push", "discard", "log", "undo", "export", "watch"),
    *("checkpoint", "roots", "ps", "allow", "deny", "publish"),
)


def warn_of_session(options: Namespace) -> None:
    """Say on stderr that the named session does not exist, if so."""
    location = choose(options.project, options.session)
    if options.session not in (None, DEFAULT_NAME) and not location.exists():
        error = no_such_session(location)
        print(f"shadow: {error.message}; {error.hint}", file=sys.stderr)


def check_session(options: Namespace) -> None:
    """Warn or raise, as the verb calls for. Every project counts as having the default session."""
    if options.verb not in (*_REFUSING, *_WARNING) or options.session == DEFAULT_NAME:
        return
    if choose(options.project, options.session).exists():
        return
    location = locate(options.project, options.session)  # it may come with a moved project
    if options.verb in _WARNING:
        warn_of_session(options)
    elif not location.exists():
        raise no_such_session(location)
