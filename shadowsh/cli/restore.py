"""shadow restore"""

from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.client.states import restore
from shadowsh.terminal.states import restored
from shadowsh.terminal.style import Style


def main(options: Namespace) -> int:
    print(restored(restore(location_of(options), options.target), Style(1)), end="")
    return 0
