"""shadow ps"""

from argparse import Namespace

from shadowsh.cli.common import location_of, print_json
from shadowsh.client.ports import processes
from shadowsh.display.style import Style
from shadowsh.terminal.ports import describe, process_table


def main(options: Namespace) -> int:
    location = location_of(options)
    listing = processes(location)
    if options.json:
        print_json(location, processes=listing.processes, published=listing.published)
        return 0
    table = process_table(listing.processes, Style(1).width) if listing.processes else []
    shown = [port for process in listing.processes for port in process["published"]]
    others = [describe(port) for port in listing.published if port not in shown]
    print(*(table or ["nothing is running"]), *others, sep="\n")
    return 0
