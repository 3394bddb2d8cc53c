"""shadow export"""

import os
from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.quoting import counted, quote
from shadowsh.session.client import ask


def main(options: Namespace) -> int:
    directory = os.path.abspath(options.directory)
    count = ask(location_of(options), "export", {"count": 0}, directory=directory)["count"]
    print(f"exported {counted(count, 'file')} to {quote(directory)}")
    return 0
