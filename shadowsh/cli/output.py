"""shadow output"""

import os
import shutil
import sys
from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.store.attempts import open_output
from shadowsh.terminal.attemptprogress import plain_line
from shadowsh.terminal.pager import page


def main(options: Namespace) -> int:
    with open_output(location_of(options), of_check=options.check) as output:
        if os.isatty(1):
            page(f"{plain_line(line)}\n" for line in output.read().splitlines())
        else:
            shutil.copyfileobj(output, sys.stdout.buffer)
    return 0
