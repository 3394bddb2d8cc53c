"""The one session that a program in the jail can reach: its own."""

import os

from shadowsh.errors import ShadowError
from shadowsh.places import OWN_SESSION, OWN_SESSION_NAMES, expand_home
from shadowsh.store.location import Location
from shadowsh.text.quoting import quote


class OwnSession(Location):
    """The caller's session, as the jail sees it. Its directory holds little but a socket."""

    def __init__(self) -> None:
        with open(OWN_SESSION_NAMES, "rb") as file:
            name, _, project = os.fsdecode(file.read()).partition("\n")
        super().__init__(project, name)
        self.directory = OWN_SESSION

    @property
    def manifest(self) -> str:
        raise refusal("that")

    def exists(self) -> bool:
        return True


def is_inside() -> bool:
    """Whether this process is in a jail, and sees the way to its session."""
    return os.path.exists(OWN_SESSION_NAMES)


def refusal(what: str) -> ShadowError:
    """The error for something that only the person may use."""
    return ShadowError(
        f"{what} cannot be used inside the jail", "run it in a terminal outside the jail"
    )


def unreachable() -> ShadowError:
    return ShadowError(
        "cannot reach the session from here",
        "if an agent's own sandbox is in the way, switch it off; or run it outside the jail",
    )


def own_session(project: str | None, name: str | None) -> OwnSession:
    """Raises ShadowError if the arguments name another session.

    SHADOWSH_PROJECT and SHADOWSH_SESSION do not count. They are inherited from outside, where an
    option may have overruled them.
    """
    own = OwnSession()
    if project is not None and os.path.realpath(expand_home(project)) != own.project:
        raise refusal(f"a project other than {quote(own.project)}")
    if name not in (None, own.name):
        raise refusal(f"a session other than {own.name}")
    return own
