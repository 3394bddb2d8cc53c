"""shadow watch"""

import signal
from argparse import Namespace
from contextlib import nullcontext

from shadowsh.cli.common import location_of
from shadowsh.client.connection import SessionEndedError
from shadowsh.client.control import Control, Subscription
from shadowsh.errors import ShadowError
from shadowsh.store.location import Location
from shadowsh.store.watchers import answering
from shadowsh.terminal.watchall import SessionChooser
from shadowsh.terminal.watchscreen import wait_for_restart, watch_session


def _watch(location: Location, *, may_start: bool = True, may_create: bool = True) -> None:
    with (
        Control(location, may_start=may_start, may_create=may_create) as control,
        Subscription(location) as events,
    ):
        watch_session(control, events)


def _watch_one(location: Location) -> None:
    may_start = True
    while True:
        try:
            return _watch(location, may_start=may_start)
        except SessionEndedError:
            may_start = False
            if not wait_for_restart(location):
                return None


def _watch_all(project: str) -> None:
    chooser, report = SessionChooser(project), ""
    while name := chooser.choose(report):
        location, report = Location(project, name), ""
        try:
            _watch(location, may_create=False)
        except ShadowError as error:
            report = f"{name}: {error.message}"


def main(options: Namespace) -> int:
    if options.all and options.session is not None:
        options.parser.error("give --all or --session, not both")
    location = location_of(options)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # so that the terminal is restored
    session = None if options.all else location.name
    with answering(location.project, session) if options.ask else nullcontext():
        if options.all:
            _watch_all(location.project)
        else:
            _watch_one(location)
    return 0
