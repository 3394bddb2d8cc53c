"""shadow attempt"""

import os
import signal
import sys
from argparse import Namespace
from contextlib import closing, suppress
from typing import Any, cast

from shadowsh.api.attempts import Attempts
from shadowsh.api.results import AttemptOptions
from shadowsh.cli.common import check_of, location_of, print_json
from shadowsh.client import inherit
from shadowsh.client.comparing import PASSED, Standing
from shadowsh.config.options import RUN_OPTIONS
from shadowsh.config.settings import Settings
from shadowsh.display.style import Style
from shadowsh.errors import EXIT_FAILED
from shadowsh.places import expand_home, is_within
from shadowsh.protocol.request import variables_of
from shadowsh.store.location import Location
from shadowsh.terminal.attemptprogress import progress_for_stderr
from shadowsh.terminal.comparison import next_steps, table
from shadowsh.terminal.interrupts import die_of_interrupt

_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def _as_python_options(location: Location, options: Namespace) -> AttemptOptions:
    """The flags, and what `shadow run` would take from its caller."""
    cwd = location.project
    with suppress(OSError):  # the current directory has been deleted
        cwd = os.getcwd() if is_within(os.getcwd(), cwd) else cwd
    variables = variables_of(inherit.original_environment())
    given: dict[str, Any] = {"base": options.base, "cwd": cwd, "stdin": 0}
    given["check"] = check_of(options)
    given["env"] = {os.fsdecode(name): os.fsdecode(value) for name, value in variables.items()}
    for key, row in RUN_OPTIONS.items():
        if (value := getattr(options, key)) is not None:
            paths = (os.path.join(cwd, expand_home(path)) for path in value) if row.is_path else ()
            given[row.argument or key] = list(paths) or value
    if Settings.load(location.project).config.tty:
        given["tty"] = True
    return cast(AttemptOptions, given)


def _run(attempts: Attempts) -> list[Standing]:
    """Run them with their progress shown. Then tell of what shadowsh itself could not do."""

    def stop(number: int, _frame: object) -> None:
        if attempts.stopped_by:  # so that a third ends us, should a supervisor not answer
            signal.signal(number, signal.SIG_DFL)
        attempts.stop(number)

    for number in _STOPPING_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, stop)
    with closing(progress_for_stderr()) as progress:
        standings = attempts.run(None if attempts.config.quiet else progress.show)
    with suppress(OSError):  # the terminal may have hung up
        for name, failure in attempts.failures:
            print(f"shadow: {name}: {failure}", file=sys.stderr)
    return standings


def _report(location: Location, options: Namespace, standings: list[Standing]) -> None:
    if options.json:
        print_json(location, sessions=[each.row for each in standings])
    else:
        project, style = options.project and location.project, Style(1)
        print(
            table(standings, project, style),
            next_steps(standings, project, style),
            sep="\n",
            end="",
        )
    if sys.stdout:
        sys.stdout.flush()


def main(options: Namespace) -> int:
    if not options.command:
        options.parser.error("name a command, as in: shadow attempt -n 3 -- make test")
    inherit.fill_standard_descriptors()
    location = location_of(options)
    given = _as_python_options(location, options)
    attempts = Attempts(location, options.command, options.count, given)
    if attempts.warning:
        print(f"shadow: {attempts.warning}", file=sys.stderr)
    standings = _run(attempts)
    if (number := attempts.stopped_by) is None:
        _report(location, options, standings)
        return 0 if any(each.verdict == PASSED for each in standings) else EXIT_FAILED
    with suppress(OSError):  # the terminal may have hung up
        _report(location, options, standings)
    if number == signal.SIGINT:
        die_of_interrupt()
    os._exit(128 + number)  # without the flush at exit, which would fail again
