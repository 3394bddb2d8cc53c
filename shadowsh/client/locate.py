"""Finding a project and its session. launcher/locate.c does the same for a live session."""

import os
import stat
from contextlib import suppress

from shadowsh import places
from shadowsh.client.inside import is_inside, own_session
from shadowsh.errors import EXIT_USAGE, ShadowError, explain
from shadowsh.store.location import Location, project_directory
from shadowsh.text.quoting import quote

DEFAULT_NAME = "default"
_LONGEST_NAME = 64


def current_directory() -> str:
    """As `os.getcwd`, but a deleted directory raises a ShadowError."""
    try:
        return os.getcwd()
    except OSError as error:
        raise ShadowError(
            explain("find the current directory", error).message,
            "cd to the project; if that was deleted, see what it had staged with: shadow sessions",
        ) from None


def _named_project(path: str) -> str:
    """The real path of a project that was named by an option or a variable. It may be gone."""
    hint = "name a directory with --project or SHADOWSH_PROJECT"
    path = path if os.path.exists(path) else places.expand_home(path)
    if path and not os.path.isdir(path):
        from shadowsh.client.gone import find_gone

        with suppress(OSError):  # the path is relative, and the current directory is deleted
            if gone := find_gone(path):
                return gone
    try:
        if stat.S_ISDIR(os.stat(path).st_mode):
            return os.path.realpath(path)
        raise ShadowError(f"cannot open the project: {quote(path)}: Not a directory", hint)
    except OSError as error:
        raise ShadowError(explain("open the project", error).message, hint) from None


def _is_live(location: Location) -> bool:
    """Whether it seems to have a supervisor, which then checks for itself that its project is
    still there. So a warm command pays nothing for the search for moved projects."""
    return os.path.exists(f"{location.directory}/socket")


def _project_around(cwd: str, name: str) -> str:
    """The nearest directory at or above `cwd` that has a session or a `.git`; or else `cwd`.

    A session counts even if it was made while the directory had another path.
    """
    home = os.path.realpath(places.home())
    directory, passed, found = cwd, [], None
    while directory not in ("/", home):
        if os.path.exists(project_directory(directory)) or os.path.lexists(f"{directory}/.git"):
            found = directory
            break
        passed.append(directory)
        directory = os.path.dirname(directory)
    if passed and not (found and _is_live(Location(found, name))):
        from shadowsh.client.moves import moved_to

        if moved := moved_to(passed):
            return moved[0]
    if not found and (cwd == "/" or cwd.startswith(home.rstrip("/") + "/.")):
        raise ShadowError(
            f"{quote(cwd)} is not a project",
            "cd to the project, or name it with --project or SHADOWSH_PROJECT",
        )
    return found or cwd


def _checked_name(name: str) -> str:
    """Return a session's name, or raise if it is not safe as the name of a directory."""
    is_plain = name.isascii() and all(c.isalnum() or c in "._-" for c in name)
    if is_plain and 0 < len(name) <= _LONGEST_NAME and name[0] not in ".-":
        return name
    raise ShadowError(
        f"{quote(name[: 2 * _LONGEST_NAME]) or 'an empty name'} cannot name a session",
        f"use up to {_LONGEST_NAME} letters, digits, dots, dashes and underscores; "
        "do not start with a dot or a dash",
        EXIT_USAGE,
    )


def choose(project: str | None, name: str | None) -> Location:
    """Choose the project and the session: from the arguments, the environment, or the cwd.

    The project may be gone, and the sessions of one that was moved are not fetched.
    """
    if is_inside():
        return own_session(project, name)
    if name is None:
        name = os.environ.get("SHADOWSH_SESSION") or DEFAULT_NAME
    if project is None:
        project = os.environ.get("SHADOWSH_PROJECT") or None
    name = _checked_name(name)
    if project is None:
        return Location(_project_around(current_directory(), name), name)
    return Location(_named_project(project), name)


def claim(location: Location) -> None:
    """Give the project its own sessions, wherever they were made. Raises if it is gone."""
    from shadowsh.client.gone import gone_error
    from shadowsh.client.moves import reunite

    if location.is_gone():
        raise gone_error(location)
    reunite(location.project)


def locate(
    project: str | None = None, name: str | None = None, *, may_be_gone: bool = False
) -> Location:
    """As `choose`, but a project that was moved gets its sessions."""
    location = choose(project, name)
    if is_inside():
        return location
    if (may_be_gone and location.exists()) if location.is_gone() else _is_live(location):
        return location
    sessions = project_directory(location.project)
    had_sessions = os.path.exists(sessions)
    claim(location)
    if had_sessions and not os.path.exists(sessions):  # they may be all that made it a project
        return locate(project, name)
    return location


def path_in_project(location: Location, path: str, cwd: str) -> str:
    """Turn a path that the person gave into one relative to the project.

    Links are followed only until the path enters the project. The rest is taken as it is spelled,
    since it may exist only in the view, or be a link itself.
    """
    project = location.project
    path = places.expand_home(path) if path.startswith("~/") else path
    start = cwd if places.is_within(cwd, project) else project
    for base in (start, cwd):
        parts = os.path.normpath(os.path.join(base, path)).split("/")
        for count in range(2, len(parts) + 1):
            real = os.path.realpath("/".join(parts[:count]))
            if path and places.is_within(real, project):
                return os.path.relpath(os.path.join(real, *parts[count:]), project)
    if not (path and location.exists()):
        named = quote(path) or "an empty path"
        raise ShadowError(f"{named} is not in the project, {quote(project)}", "shadow status")
    # It may lie in another root, which the supervisor knows.
    whole = os.path.normpath(os.path.join(start, path))
    directory, name = (whole, "") if path.endswith("/") else os.path.split(whole)
    return os.path.relpath(os.path.join(os.path.realpath(directory), name), project)
