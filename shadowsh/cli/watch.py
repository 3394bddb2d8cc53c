"""shadow watch"""

import signal
import time
from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.session.client import Control, SessionEndedError
from shadowsh.terminal.watch import Watch


def main(options: Namespace) -> int:
    location = location_of(options)
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # so that the terminal is restored
    while True:
        try:
            with Control(location) as control:
                Watch(control).run()
            return 0
        except SessionEndedError:
            time.sleep(1)
