"""shadow restore"""

from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.client.states import restore
from shadowsh.display.style import Style
from shadowsh.terminal.states import restored


def main(options: Namespace) -> int:
    print(restored(restore(location_of(options), options.target), Style(1)), end="")
    return 0
