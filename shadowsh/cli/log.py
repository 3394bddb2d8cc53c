"""shadow log"""

from argparse import Namespace

from shadowsh.cli.common import ask, location_of, print_json
from shadowsh.terminal.logview import log_lines
from shadowsh.terminal.pager import page
from shadowsh.terminal.style import Style


def main(options: Namespace) -> int:
    location = location_of(options)
    entries = ask(location, "log", {"entries": []}, count=options.last)["entries"]
    if options.json:
        print_json(location, entries=entries)
    else:
        page(log_lines(entries, Style(1)) if entries else ["the log is empty\n"])
    return 0
