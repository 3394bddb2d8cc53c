"""The places of the host that are hidden from a jail: credentials, and shadowsh's own state."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache

from shadowsh import places
from shadowsh.config.schema import Config
from shadowsh.errors import ShadowError
from shadowsh.hostgit import ask_git
from shadowsh.linux.survey import Survey
from shadowsh.places import is_within, within_any
from shadowsh.policy.maskpatterns import paths_beside
from shadowsh.policy.system import KERNEL, SYSTEM
from shadowsh.secrets.credentials import Credentials, usual_places, workspaces
from shadowsh.text.quoting import quote


def present(paths: tuple[str, ...]) -> list[str]:
    """The paths that exist and are not links, without any that lies in another."""
    real = [path for path in paths if os.path.exists(path) and not os.path.islink(path)]
    return [path for path in real if not within_any(os.path.dirname(path), real)]


@cache
def homes() -> set[str]:
    """As `places.homes`, but cached."""
    return places.homes()


@cache
def _usual_credentials() -> set[str]:
    named = usual_places(homes())
    return named | set(map(os.path.realpath, named))


@cache
def credentials() -> set[str]:
    """The paths of the person's credentials, as they were at the first call."""
    return Credentials(Survey(), homes(), os.environ).paths


@cache
def state_directories() -> set[str]:
    """The real paths of shadowsh's state: the directory in use, and the default ones."""
    usual = (os.path.join(home, ".local/state/shadowsh") for home in homes())
    return set(map(os.path.realpath, [places.state_directory(), *usual]))


def _workspace_of(project: str) -> str | None:
    """The directory for an agent's projects, such as ~/.codex/worktrees, that a project is in."""
    above = os.path.dirname(project)
    return next((each for each in workspaces(homes(), os.environ) if is_within(above, each)), None)


def _beside(workspace: str, profile: str) -> Iterator[str]:
    """All that is in an agent's profile, but for the way to its projects."""
    while workspace != profile:
        workspace, way = os.path.split(workspace)
        with suppress(OSError):  # what we cannot list, the jail cannot be shown either
            yield from (f"{workspace}/{name}" for name in os.listdir(workspace) if name != way)


def credentials_outside(project: str) -> set[str]:
    """As `credentials`, without those that hold the project.

    If that is an agent's profile, its other contents take its place.
    """
    around = {path for path in credentials() if is_within(project, path)}
    paths = credentials() - around
    if around and (workspace := _workspace_of(project)):
        for profile in around:
            if is_within(workspace, profile):
                paths.update(_beside(workspace, profile))
    return paths


def _is_hidden(project: str) -> bool:
    around = [path for path in _usual_credentials() if is_within(project, path)]
    if around and (workspace := _workspace_of(project)):
        around = [path for path in around if not is_within(workspace, path)]
    return bool(around) or within_any(project, state_directories())


def why_no_root(directory: str) -> str | None:
    """Why a directory can never be staged, if so."""
    if directory in ("/", "/dev", "/run", "/var", *SYSTEM) or within_any(directory, KERNEL):
        return "it is a system directory"
    if _is_hidden(directory):
        return "it is hidden from the jail"
    return None


def check_project(project: str) -> None:
    """Raise ShadowError if a system directory or a hidden one is given as the project."""
    if why := why_no_root(project):
        hint = "cd to the project first"
        raise ShadowError(f"{quote(project)} cannot be a project: {why}", hint)


def is_never_shown(real: str) -> bool:
    """Whether no option can expose a path: our state, and the kernel's file systems."""
    return within_any(real, [*state_directories(), *KERNEL, "/dev"])


def exposed_paths(project: str, named: Iterable[str]) -> list[str]:
    """The entries of `expose` as absolute paths."""
    return [os.path.normpath(os.path.join(project, places.expand_home(path))) for path in named]


def hidden_paths(project: str, config: Config) -> set[str]:
    """The host paths to hide: credentials and `mask` entries unless exposed, and our state."""
    exposed = set(map(os.path.realpath, exposed_paths(project, config.expose)))
    stores = credentials_outside(project)
    return (stores | paths_beside(project, config.mask)) - exposed | state_directories()


def hidden_in_project(project: str, config: Config) -> tuple[str, ...]:
    """The project's paths to cover with something empty, whether or not they exist.

    Other credentials in the project are masked file by file: git would take a cover over a tracked
    file for a change.
    """
    usual = usual_places(homes()) | state_directories()
    inside = (path for path in hidden_paths(project, config) if is_within(path, project))
    wanted = [path for path in inside if path in usual or os.path.isdir(path)]
    there = [path for path in present(tuple(wanted)) if path not in state_directories()]
    listed = b""
    if there:
        listed = ask_git(project, "--literal-pathspecs", "ls-files", "-z", "--", *there)
    tracked = [f"{project}/{os.fsdecode(name)}" for name in listed.split(b"\0") if name]
    return tuple(sorted(p for p in wanted if not any(is_within(each, p) for each in tracked)))
