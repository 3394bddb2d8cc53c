"""shadow fork"""

from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.client.states import fork
from shadowsh.terminal.states import forked


def main(options: Namespace) -> int:
    print(forked(fork(location_of(options), options.name, options.at), options.name), end="")
    return 0
