"""Gathering the facts about this machine from which a jail is planned."""

import glob
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress

from shadowsh import places
from shadowsh.config.schema import Config
from shadowsh.places import is_within, within_any
from shadowsh.policy import generated
from shadowsh.policy.accounts import account_files
from shadowsh.policy.caches import find_caches, find_tool_homes
from shadowsh.policy.dependencies import Dependencies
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
from shadowsh.policy.hostpaths import all_but, links_along, private_paths
from shadowsh.policy.ownprogram import program_files, program_links
from shadowsh.policy.pnpm import pnpm_needs
from shadowsh.policy.provenance import FOREIGN, Provenance, applied_link
from shadowsh.policy.registries.files import RegistryFiles
from shadowsh.policy.registries.placing import placed
from shadowsh.policy.searchpaths import directories_in, searched
from shadowsh.policy.startup import StartUpFiles
from shadowsh.policy.system import DISTRIBUTION, SEARCHED_FOR_PRIVATE, SYSTEM
from shadowsh.policy.systemdata import system_data
from shadowsh.policy.toolchains import Finder
from shadowsh.policy.toolchainsecrets import secrets_in, secrets_in_source

_HOME_CONTAINERS = (".local", ".local/share", ".local/state", ".config", ".cache")
_SITE = "lib/python*/site-packages"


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


def _toolchains(finder: Finder, home: str, environment: Mapping[str, str]) -> Iterator[str]:
    yield from finder.known(home, environment)
    yield from searched(environment, finder)
    shell = os.path.dirname(environment.get("SHADOWSH_SHELL", ""))
    entries = [*environment.get("PATH", "").split(":"), shell, places.scripts_directory()]
    for entry in dict.fromkeys(entries):
        if entry.startswith("/"):
            yield from finder.on_path(entry, environment)


def _dependencies(
    project: str, finder: Finder, environment: Mapping[str, str], shown: set[str]
) -> Dependencies:
    """Follow the project's pointers, and those in the toolchains and caches that are `shown`."""
    dependencies = Dependencies(project, finder, [*SYSTEM, *shown])
    dependencies.search_project()
    for real in sorted(shown):
        if os.path.isfile(f"{real}/pyvenv.cfg"):
            dependencies.add_virtualenv(real)
        elif not within_any(real, DISTRIBUTION):  # a Python's own, or the person's in ~/.local
            for packages in glob.glob(f"{glob.escape(real.removesuffix('/lib'))}/{_SITE}"):
                dependencies.add_editable_installs(packages)
    for package in finder.node_packages:
        dependencies.add_node_package(package)
    for directory in directories_in(environment.get("PYTHONPATH", "")):
        dependencies.add_python_path(directory, "$PYTHONPATH")
    return dependencies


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


def _exposed(project: str, config: Config, provenance: Provenance) -> Iterator[str]:
    """The entries of `expose`, but for one that the jail has since turned into a link."""
    for path in exposed_paths(project, config.expose):
        if link := applied_link(path, project):
            provenance.leave_out(path, link, FOREIGN)
        else:
            yield path


def discover(
    project: str,
    linked: str | None,
    config: Config,
    environment: Mapping[str, str],
    *,
    nested: Iterable[str] = (),
    added: Collection[str] = (),
) -> Facts:
    """Gather the facts from which a jail is planned.

    `environment` is that of the session's first command, or of an agent. `nested` are the
    repositories besides the project's, and `added` the roots that the person has added.
    """
    home = os.path.realpath(places.home())
    hidden = frozenset({*hidden_paths(project, config), *_private(project)})
    roots = [project, *filter(None, [linked]), *added]
    finder = make_finder(project)
    provenance = finder.provenance
    for root in added:
        provenance.add_checkout(root)
    git = git_needs(roots, nested, home, hidden, make_finder(project))

    def allowed(paths: Iterable[str]) -> tuple[Found, ...]:
        return _found(filter(provenance.allows, dict.fromkeys(paths)))

    toolchains = allowed([*_toolchains(finder, home, environment), *git.programs])
    named = find_caches(home, environment)
    caches = allowed(path for path in named if not finder.is_shared(os.path.realpath(path)))
    # In home, the directory around a cache can be written anyway.
    tool_homes = [
        found
        for found in allowed(find_tool_homes(environment))
        if not is_within(found.real, home) and not finder.is_shared(found.real)
    ]
    exposed = _found(_exposed(project, config, provenance))
    shown = {found.real for found in (*toolchains, *caches, *exposed)}
    dependencies = _dependencies(project, finder, environment, shown)
    toolchains += allowed(dependencies.installs)
    packages = _found(dependencies.packages)
    shown.update(found.real for found in toolchains)
    needed = {*shown, *(path for paths in dependencies.packages.values() for path in paths)}
    omitted = {path for found in (*packages, *tool_homes) for path in all_but(found.real, needed)}
    start_up = StartUpFiles(
        project, environment, provenance, hidden, {*shown, *(each.real for each in packages)}
    )

    skipped = [project, *DISTRIBUTION, *hidden]
    installs = {found.real for found in toolchains}
    withheld = [secrets_in(real) for real in installs if not within_any(real, skipped)]
    withheld += (secrets_in_source(real, omitted) for real in {found.real for found in packages})
    secret_files = {path for each in withheld for path in each.hidden}
    pnpm = pnpm_needs(project, home, environment)
    copies = RegistryFiles(project, environment, config).copies
    registries = placed(copies, [found.real for found in (*toolchains, *caches, *tool_homes)])
    ours = generated.system_files() | generated.home_files(home, registries)
    ours |= account_files() | pnpm.files
    return Facts(
        project=project,
        linked=linked,
        home=home,
        homes=frozenset(homes()),
        state=frozenset(state_directories()),
        links_to_home=links_along(places.home()),
        hidden=hidden,
        covers={path: os.path.isdir(path) for path in present(hidden_in_project(project, config))},
        system=_found([*SYSTEM, *system_data([*hidden, *homes(), *roots, *config.mask])]),
        toolchains=toolchains,
        caches=(*caches, *tool_homes, *_found(git.shared), *allowed(pnpm.caches)),
        packages=packages,
        omitted=frozenset(omitted),
        left_out=tuple(provenance.left_out.values()),
        exposed=exposed,
        toolchain_secrets={path: os.path.exists(path) for path in secret_files},
        redacted={path: text for each in withheld for path, text in each.copies.items()},
        generated=start_up.files | ours | git.files | program_files(),
        registry_files=registries,
        own_links=program_links(),
        start_up_links=start_up.links,
        modes=git.modes,
        git_links=git.links,
        git_stores=_found([*git.borrowed, *git.shared]),
    )
