"""shadow log"""

from argparse import Namespace

from shadowsh.cli.common import location_of, paths_of, print_json
from shadowsh.client.control import ask
from shadowsh.display.style import Style
from shadowsh.protocol import verbs
from shadowsh.terminal.logview import log_lines
from shadowsh.terminal.pager import page
from shadowsh.text.quoting import name_some


def main(options: Namespace) -> int:
    location = location_of(options)
    paths = paths_of(location, options)
    entries = ask(location, verbs.Log(options.last, paths=paths)).entries
    if options.json:
        print_json(location, entries=entries)
    elif entries:
        page(log_lines(entries, Style(1)))
    else:
        print(f"no entry of the log changed {name_some(paths)}" if paths else "the log is empty")
    return 0
