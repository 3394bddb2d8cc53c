"""shadow discard"""

import sys
from argparse import Namespace

from shadowsh.cli.common import location_of, paths_of
from shadowsh.errors import ShadowError
from shadowsh.quoting import counted
from shadowsh.session.client import Control
from shadowsh.terminal import summary
from shadowsh.terminal.ask import confirm, has_person
from shadowsh.terminal.style import Style


def _discard(control: Control, options: Namespace) -> int:
    paths = paths_of(control.location, options)
    token = None
    if has_person() and not options.yes:
        preview = control.call("discard", paths=paths, preview=True)
        if not preview["discarded"]:
            return 0
        sys.stderr.write(summary.render(preview["discarded"], Style(2), room=20))
        if not confirm(f"discard {counted(len(preview['discarded']), 'change')}?"):
            raise ShadowError("nothing was discarded")
        token = preview["token"]
    return len(control.call("discard", paths=paths, token=token)["discarded"])


def main(options: Namespace) -> int:
    if options.all and options.paths:
        options.parser.error("give --all or some paths, not both")
    location, count = location_of(options), 0
    if location.exists():
        with Control(location) as control:
            count = _discard(control, options)
    print(f"discarded {counted(count, 'change')}" if count else "nothing to discard")
    return 0
