"""shadow roots"""

import os
from argparse import Namespace

from shadowsh.api.session import Session
from shadowsh.cli.common import location_of, print_json
from shadowsh.places import expand_home
from shadowsh.text.quoting import quote


def main(options: Namespace) -> int:
    remove = [os.path.abspath(expand_home(path)) for path in options.remove]
    roots = Session(options.project, options.session).roots(remove=remove)
    if options.json:
        print_json(location_of(options), roots=roots)
    else:
        print("\n".join(map(quote, roots)) or "only the project is staged")
    return 0
