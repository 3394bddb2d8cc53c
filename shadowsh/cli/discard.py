"""shadow discard"""

import sys
from argparse import Namespace
from typing import Any

from shadowsh.cli.common import location_of, paths_of
from shadowsh.errors import ShadowError
from shadowsh.quoting import counted
from shadowsh.session.client import Control
from shadowsh.terminal import outcome, summary
from shadowsh.terminal.ask import confirm, has_person
from shadowsh.terminal.style import Style


def _discard(control: Control, options: Namespace) -> Any:
    paths = paths_of(control.location, options)
    if options.yes or not has_person():
        return control.call("discard", paths=paths)
    preview = control.call("discard", paths=paths, preview=True)
    if not preview["discarded"]:
        return preview
    sys.stderr.write(summary.render(preview["discarded"], Style(2), room=20))
    if not confirm(f"discard {counted(len(preview['discarded']), 'change')}?"):
        raise ShadowError("nothing was discarded")
    return control.call("discard", paths=paths, shown=preview["shown"])


def main(options: Namespace) -> int:
    if options.all and options.paths:
        options.parser.error("give --all or some paths, not both")
    location = location_of(options)
    reply: Any = {"discarded": [], "held": []}
    if location.exists():
        with Control(location) as control:
            reply = _discard(control, options)
    print(outcome.discarded(reply))
    return 0
