"""shadow push"""

import sys
from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.client.control import Control
from shadowsh.client.pushing import send_staged
from shadowsh.display import summary
from shadowsh.display.style import Style
from shadowsh.errors import EXIT_HELD, EXIT_USAGE, ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Push
from shadowsh.terminal.ask import confirm, has_person
from shadowsh.text.quoting import counted


def _send(control: Control, pushes: list[Push], options: Namespace) -> None:
    count = counted(len(pushes), "push")
    if not (options.yes or has_person()):
        raise ShadowError("there is no terminal to ask on", "add --yes", EXIT_USAGE)
    sys.stderr.write(summary.render_pushes(pushes, Style(2), room=20))
    if not options.include_sensitive and any("reason" in push for push in pushes):
        hint = "read it with `shadow diff --commits`; then add --include-sensitive"
        raise ShadowError("nothing was sent, since a push holds what is sensitive", hint, EXIT_HELD)
    if not (options.yes or confirm(f"send {count}?")):
        raise ShadowError("nothing was sent")
    send_staged(control, pushes)
    print(f"sent {count}")


def main(options: Namespace) -> int:
    location = location_of(options)
    if not location.exists():
        print("no push is staged")
        return 0
    with Control(location) as control:
        if not (pushes := control.call(verbs.Overview()).pushes):
            print("no push is staged")
        elif options.drop:
            control.call(verbs.ForgetPushes(pushes))
            print(f"dropped {counted(len(pushes), 'staged push')}")
        else:
            _send(control, pushes, options)
    return 0
