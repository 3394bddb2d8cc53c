"""shadow discard"""

import sys
from argparse import Namespace

from shadowsh.cli.common import location_of, paths_of
from shadowsh.cli.outside import discard_outside, stored_outside
from shadowsh.client.control import Control
from shadowsh.display import summary
from shadowsh.display.style import Style
from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.protocol import verbs
from shadowsh.store.location import Location
from shadowsh.terminal import outcome, outside
from shadowsh.terminal.ask import confirm, has_person
from shadowsh.text.quoting import counted, quote


def _discard(control: Control, options: Namespace) -> verbs.DiscardOutcome:
    paths = paths_of(control.location, options)
    if options.yes or not has_person():
        return control.call(verbs.Discard(paths))
    preview = control.call(verbs.Discard(paths, is_preview=True))
    if not (preview.discarded or preview.pushes):
        return control.call(verbs.Discard(paths, snapshot=preview.snapshot))
    sys.stderr.write(summary.render(preview.discarded, Style(2), room=20))
    sys.stderr.write(summary.render_pushes(preview.pushes, Style(2), room=3))
    if not confirm(f"discard {summary.count(preview.discarded) if preview.discarded else 'that'}?"):
        raise ShadowError("nothing was discarded")
    return control.call(verbs.Discard(paths, snapshot=preview.snapshot))


def _discard_gone(location: Location, options: Namespace) -> str:
    """Remove the session of a project that is gone. Returns what to tell the person."""
    from shadowsh.client.gone import own_session
    from shadowsh.store.manifest import read_manifest
    from shadowsh.store.removal import remove_session

    gone = f"{quote(location.project)} is gone"
    if options.paths:
        raise ShadowError(f"{gone}, so only all of its changes can be discarded", "name no path")
    with own_session(location.directory, location.project):
        if (count := read_manifest(location.manifest).get("staged")) == 0:
            return "nothing to discard"
        changes = "all changes" if count is None else counted(count, "change")
        if files := stored_outside(location):
            changes += f" and {outside.count(files)}"
            sys.stderr.write(outside.lines(files))
        warning = f"{gone}, so a discard removes the whole session, and cannot be undone"
        if not options.yes:
            if not has_person():
                raise ShadowError(warning, "keep a copy with shadow export, and then add --yes")
            print(warning, file=sys.stderr)
            if not confirm(f"discard {changes}?"):
                raise ShadowError("nothing was discarded")
        remove_session(location)
    return f"discarded {changes} and removed the session; this cannot be undone"


def main(options: Namespace) -> int:
    if options.all and options.paths:
        options.parser.error("give --all or some paths, not both")
    if options.outside and (options.all or options.paths):
        options.parser.error("--outside takes neither --all nor paths")
    location = location_of(options, may_be_gone=True)
    if options.outside:
        print(discard_outside(location, is_confirmed=options.yes))
        return 0
    if location.is_gone():
        print(_discard_gone(location, options))
        return 0
    reply = verbs.DiscardOutcome()
    if location.exists():
        with Control(location) as control:
            reply = _discard(control, options)
    print(outcome.discarded(reply))
    return EXIT_HELD if any("in_use" in change for change in reply.held) else 0
