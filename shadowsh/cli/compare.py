"""shadow compare"""

from argparse import Namespace

from shadowsh.cli.common import location_of, print_json
from shadowsh.client.comparing import compare
from shadowsh.display.style import Style
from shadowsh.terminal.comparison import table


def main(options: Namespace) -> int:
    location = location_of(options)
    named = [options.session] if options.session else []
    standings = compare(location.project, named + options.sessions)
    if options.json:
        print_json(location, sessions=[each.row for each in standings])
    elif standings:
        print(table(standings, options.project and location.project, Style(1)), end="")
    else:
        print("no sessions")
    return 0
