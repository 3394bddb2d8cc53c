"""What export, discard and gc do about the work that lies outside every root."""

import sys
from contextlib import suppress

from shadowsh.client.stop import stop_if_idle
from shadowsh.errors import ShadowError
from shadowsh.linux import namespaces
from shadowsh.protocol.shapes import Outside
from shadowsh.store.location import Location
from shadowsh.store.outside.finding import describe_outside, find_outside
from shadowsh.store.outside.keeping import drop_outside
from shadowsh.terminal import outside
from shadowsh.terminal.ask import confirm, has_person


def enter_user_namespace() -> None:
    """There we can read our own files, whatever their modes."""
    with suppress(OSError):
        namespaces.enter_new(0)


def stored_outside(location: Location) -> list[Outside]:
    """All of it, also what a root that was added later has come to cover."""
    return describe_outside(find_outside(location.directory, location.project))


def discard_outside(location: Location, *, is_confirmed: bool) -> str:
    """Remove it for good, and return what to tell the person."""
    from shadowsh.client.gone import own_session

    if not stored_outside(location):
        return "nothing to discard"
    if not stop_if_idle(location.directory):
        raise ShadowError(
            "a job or a shell may be using the files outside the project",
            "end them all with: shadow stop",
        )
    with own_session(location.directory, location.project):
        enter_user_namespace()
        files = stored_outside(location)
        sys.stderr.write(outside.lines(files))
        if not is_confirmed:
            if not has_person():
                raise ShadowError(
                    f"a discard of {outside.count(files)} cannot be undone",
                    "keep a copy with shadow export, and then add --yes",
                )
            if not confirm(f"discard {outside.count(files)} for good?"):
                raise ShadowError("nothing was discarded")
        drop_outside(location.directory, location.project)
    return f"discarded {outside.count(files)}; this cannot be undone"
