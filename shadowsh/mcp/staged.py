"""The tools that show and rewind what is staged. They ask only what the jail itself may ask."""

import os

from shadowsh.client.control import Control, ask
from shadowsh.display import summary
from shadowsh.mcp.jail import Jail, outside_the_view, path_for_jail
from shadowsh.mcp.output import MOST_BYTES, PLAIN, CappedOutput, capped
from shadowsh.places import within_any
from shadowsh.protocol import verbs
from shadowsh.terminal.states import checkpoint_made, restored
from shadowsh.text.quoting import counted, quote


def status(jail: Jail) -> str:
    listing, where = ask(jail.location, verbs.Status()), quote(jail.location.project)
    count = summary.count(listing.changes) if listing.changes else "nothing"
    text = f"{count} staged in {where}\n{summary.render(listing.changes, PLAIN)}"
    if listing.pushes:
        text += f"{counted(len(listing.pushes), 'push')} staged, for the user to send\n"
        text += summary.render_pushes(listing.pushes, PLAIN)
    return capped(text + "".join(f"note: {note}\n" for note in listing.notes))


def _relative(path: str, roots: list[str]) -> str:
    """A path as a patch names it. A symlink is a change of its own there, so none is followed."""
    whole = os.path.normpath(os.path.join(roots[0], path_for_jail(path, roots)))
    if not within_any(whole, roots):
        raise outside_the_view(path, whole, roots)
    return os.path.relpath(whole, roots[0])


def diff(jail: Jail, paths: list[str] | None) -> str:
    request = verbs.Diff(ignored="fold", decodes_text=True)
    if paths:
        roots = jail.roots()
        request.paths, request.ignored = [_relative(path, roots) for path in paths], "show"
    output = CappedOutput("To see less at a time, pass paths.")
    if (descriptor := ask(jail.location, request).descriptor) is not None:
        with open(descriptor, "rb") as patch:
            while chunk := patch.read(MOST_BYTES):
                output.add(chunk)
    return output.text() or "no staged changes to files"


def checkpoint(jail: Jail, name: str) -> str:
    with Control(jail.location) as control:
        return capped(checkpoint_made(control.call(verbs.Checkpoint(name, is_agents=True))))


def restore(jail: Jail, name: str) -> str:
    with Control(jail.location) as control:
        return capped(restored(control.call(verbs.Restore(name)), PLAIN))
