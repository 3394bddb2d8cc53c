"""Which directories a person may add to a session as roots, and what stays hidden in them."""

import os
from collections.abc import Iterable

from shadowsh import places
from shadowsh.errors import ShadowError
from shadowsh.places import is_within, within_any
from shadowsh.policy.gitlayout import linked_git_directory
from shadowsh.policy.hidden import (
    credentials,
    exposed_paths,
    homes,
    state_directories,
    why_no_root,
)
from shadowsh.policy.hostpaths import links_along
from shadowsh.policy.provenance import applied_link
from shadowsh.secrets.credentials import usual_places
from shadowsh.text.quoting import quote

# Every tool writes here, and nobody wants that applied. The jail has its own.
SCRATCH_IN_HOME = (".cache", ".npm", ".local/state", ".local/share/Trash")
_JAILS_OWN = ("/tmp", "/var/tmp", "/dev/shm")


def directories_for(named: str, staged: list[str]) -> list[str]:
    """The real directories to stage for an entry of `also`: a checkout needs its git directory.

    `staged` are the session's roots, with the project first. Raises ShadowError for a bad entry.
    """

    def refuse(why: str, hint: str) -> ShadowError:
        return ShadowError(f"cannot stage {quote(named)}: {why}", hint)

    (path,) = exposed_paths(staged[0], [named])
    real = os.path.realpath(path)
    if is_within(real, staged[0]):
        return []
    in_home = [home for home in staged[1:] if any(is_within(each, home) for each in homes())]
    for link in links_along(path):
        if within_any(link, set(staged).difference(in_home)) or link == applied_link(
            path, staged[0]
        ):
            hint = f"if you mean {quote(real)}, name that"
            raise refuse(f"{quote(link)} is a link that the jail or a clone may have made", hint)
    if not os.path.isdir(real):
        hint = "make it first, or name the directory around it"
        raise refuse("there is no such directory", hint)
    if why := ("the jail has its own" if real in _JAILS_OWN else why_no_root(real)):
        raise refuse(why, "name another directory")
    if not os.access(real, os.R_OK | os.W_OK | os.X_OK):
        raise refuse("you may not write there", f"to read it, use --expose {quote(real)}")
    linked = linked_git_directory(real)
    if linked is None or why_no_root(linked) or is_within(linked, staged[0]):
        return [real]
    return [linked, real]


def hidden_in_added(directory: str, others: Iterable[str]) -> set[str]:
    """What an added root's view leaves out: the `others` that lie in it, credentials and our state.

    Credentials elsewhere than in their usual places are masked, as in a project, unless the root
    holds home.
    """
    has_home = any(is_within(home, directory) for home in homes())
    stores = credentials() if has_home else usual_places(homes())
    scratch = {f"{os.path.realpath(places.home())}/{name}" for name in SCRATCH_IN_HOME}
    wanted = {*stores, *scratch, *state_directories(), *others}
    # A hole needs its directory, and the view must not have one that the host lacks.
    inside = {
        path
        for path in wanted
        if path != directory and is_within(path, directory)
        if os.path.isdir(above := os.path.dirname(path)) and os.path.realpath(above) == above
    }
    return {path for path in inside if not within_any(os.path.dirname(path), inside)}
