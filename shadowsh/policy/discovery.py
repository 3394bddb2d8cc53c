"""Gathering the facts about this machine from which a jail is planned."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from shadowsh import places
from shadowsh.config.schema import Config
from shadowsh.places import is_within, within_any
from shadowsh.policy import generated
from shadowsh.policy.caches import find_caches
from shadowsh.policy.facts import Facts, Found
from shadowsh.policy.gitfacts import git_needs
from shadowsh.policy.hidden import (
    exposed_paths,
    hidden_in_project,
    hidden_paths,
    homes,
    present,
    state_directories,
)
from shadowsh.policy.hostpaths import links_along, private_paths
from shadowsh.policy.system import DISTRIBUTION, SEARCHED_FOR_PRIVATE, SYSTEM
from shadowsh.policy.toolchains import Finder
from shadowsh.policy.toolchainsecrets import secrets_in

_HOME_CONTAINERS = (".local", ".local/share", ".local/state", ".config", ".cache")


def make_finder(project: str) -> Finder:
    """A toolchain finder that never takes home, the project or our state for an install."""
    home = os.path.realpath(places.home())
    personal = [*homes(), project, *state_directories()]
    containers = {os.path.join(home, part) for part in _HOME_CONTAINERS}

    def is_shared(directory: str) -> bool:
        return (
            directory in containers
            or directory == "/var/tmp"
            or directory.count("/") == 1
            or any(is_within(path, directory) for path in personal)
        )

    return Finder(project, SYSTEM, is_shared)


def _toolchains(project: str, home: str, environment: Mapping[str, str]) -> Iterator[str]:
    finder = make_finder(project)
    yield from finder.known(home, environment)
    shell = os.path.dirname(environment.get("SHADOWSH_SHELL", ""))
    entries = [*environment.get("PATH", "").split(":"), shell, places.scripts_directory()]
    for entry in dict.fromkeys(entries):
        if entry.startswith("/"):
            yield from finder.on_path(entry)


def _is_own_directory(real: str) -> bool:
    """Whether it is a directory that we own, which an unprivileged overlay needs for copy-up."""
    with suppress(OSError):  # it has just gone
        status = os.stat(real)
        is_own = (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
        return is_own and stat.S_ISDIR(status.st_mode)
    return False


def _found(paths: Iterable[str]) -> tuple[Found, ...]:
    real = {path: os.path.realpath(path) for path in paths}
    return tuple(
        Found(real[path], links_along(path), _is_own_directory(real[path]))
        for path in real
        if os.path.exists(real[path])
    )


def _private(project: str) -> Iterator[str]:
    for directory, depth in SEARCHED_FOR_PRIVATE.items():
        # Everything in home is private. What shows of it is decided by the other rules.
        private = private_paths(os.path.realpath(directory), depth)
        yield from (path for path in private if not within_any(path, [*homes(), project]))


def discover(
    project: str,
    linked: str | None,
    config: Config,
    environment: Mapping[str, str],
    *,
    nested: Iterable[str] = (),
    added: Iterable[str] = (),
) -> Facts:
    """Gather the facts from which a jail is planned.

    `environment` is that of the session's first command, or of an agent. `nested` are the
    repositories besides the project's, and `added` the roots that the person has added.
    """
    home = os.path.realpath(places.home())
    hidden = frozenset({*hidden_paths(project, config), *_private(project)})
    roots = [project, *filter(None, [linked]), *added]
    git = git_needs(roots, nested, home, hidden, make_finder(project))
    toolchains = _found([*_toolchains(project, home, environment), *git.programs])
    skipped = [project, *DISTRIBUTION, *hidden]
    withheld = [
        secrets_in(real) for real in {t.real for t in toolchains} if not within_any(real, skipped)
    ]
    secret_files = {path for each in withheld for path in each.hidden}
    return Facts(
        project=project,
        linked=linked,
        home=home,
        homes=frozenset(homes()),
        state=frozenset(state_directories()),
        links_to_home=links_along(places.home()),
        hidden=hidden,
        covers={path: os.path.isdir(path) for path in present(hidden_in_project(project, config))},
        system=_found(SYSTEM),
        toolchains=toolchains,
        caches=_found([*find_caches(home, environment), *git.shared]),
        exposed=_found(exposed_paths(project, config.expose)),
        toolchain_secrets={path: os.path.isfile(path) for path in secret_files},
        redacted={path: text for each in withheld for path, text in each.copies.items()},
        generated=generated.system_files() | generated.home_files(home) | git.files,
        modes=git.modes,
        git_links=git.links,
        git_stores=_found([*git.borrowed, *git.shared]),
    )
