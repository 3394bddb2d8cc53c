"""Deciding what a jail sees. This reads nothing: facts go in, and a plan comes out."""

import enum
from collections.abc import Collection, Mapping
from typing import NamedTuple

from shadowsh.places import is_within, within_any
from shadowsh.policy.facts import Facts, Found
from shadowsh.policy.system import KERNEL, LINKS, SYSTEM


class Writable(enum.Enum):
    """A directory of the session that stands in for a place of the host."""

    VIEW = enum.auto()
    LINKED_VIEW = enum.auto()
    HOME = enum.auto()
    TMP = enum.auto()
    VAR_TMP = enum.auto()
    SHM = enum.auto()


class Overlay(NamedTuple):
    """A toolchain or a cache that the jail can write, though never back to the host."""

    holes: tuple[str, ...]  # left out, innermost first
    copies: Mapping[str, bytes]  # shown with these bytes


class Plan(NamedTuple):
    """What a jail sees at each path, before anything is mounted."""

    project: str
    writable: Mapping[str, Writable]
    overlays: Mapping[str, Overlay]
    read_only: tuple[str, ...]  # shown as on the host, but for the holes below them
    holes: frozenset[str]
    files: Mapping[str, bytes]
    modes: Mapping[str, int]  # of some of the files
    links: Mapping[str, str]
    covers: Mapping[str, bool]  # hidden paths in the project, and whether each is a directory
    # Overlays that only hide things. Writing to another checkout must fail, and not vanish.
    read_only_overlays: frozenset[str] = frozenset()


def _writable(facts: Facts) -> dict[str, Writable]:
    own = {"/tmp": Writable.TMP, "/var/tmp": Writable.VAR_TMP, "/dev/shm": Writable.SHM}
    if facts.home != "/" and facts.home not in SYSTEM and facts.home not in own:
        own[facts.home] = Writable.HOME
    writable = {place: kind for place, kind in own.items() if not is_within(place, facts.project)}
    writable[facts.project] = Writable.VIEW
    if facts.linked:
        writable[facts.linked] = Writable.LINKED_VIEW
    return writable


def _overlays(
    wanted: set[str], absent: set[str], copies: Mapping[str, bytes], taken: list[str]
) -> dict[str, Overlay]:
    """The outermost of the wanted directories that hold nothing `taken`."""
    overlays: dict[str, Overlay] = {}
    for real in sorted(wanted):
        if not within_any(real, overlays) and not any(is_within(path, real) for path in taken):
            holes = sorted((path for path in absent if is_within(path, real)), reverse=True)
            inside = {path: text for path, text in copies.items() if is_within(path, real)}
            overlays[real] = Overlay(tuple(holes), inside)
    return overlays


def make_plan(
    facts: Facts, *, has_writable_toolchains: bool = True, no_overlay: Collection[str] = ()
) -> Plan:
    """Decide what the jail sees. `no_overlay` are directories where an overlay failed to mount."""
    project, writable = facts.project, _writable(facts)
    exposed = {found.real for found in facts.exposed}
    secrets = facts.toolchain_secrets.keys() - exposed
    hidden = {*facts.hidden, *(path for path in secrets if facts.toolchain_secrets[path])}
    copies = {p: facts.redacted[p] for p in facts.redacted.keys() - secrets - exposed}

    unwanted = [*facts.hidden, *KERNEL, "/dev"]
    toolchains = [found for found in facts.toolchains if not within_any(found.real, unwanted)]
    stores = [found for found in facts.git_stores if not within_any(found.real, unwanted)]
    packages = [found for found in facts.packages if not within_any(found.real, unwanted)]
    in_home = [t for t in toolchains if has_writable_toolchains and is_within(t.real, facts.home)]
    wanted = {
        found.real
        for found in (*in_home, *facts.caches, *packages)
        if found.can_be_overlay and not within_any(found.real, [*unwanted, project])
    }
    taken = [*facts.generated, *writable, *facts.homes, *facts.state]
    copies |= facts.registry_files
    absent = (hidden | secrets | facts.omitted) - exposed - facts.registry_files.keys()
    overlays = _overlays(wanted.difference(no_overlay), absent, copies, taken)
    hidden.update(p for p in facts.omitted if not within_any(p, overlays))
    files = {p: text for p, text in copies.items() if not within_any(p, [*overlays, *hidden])}
    files |= {**facts.registry_files, **facts.generated}

    caches = (found for found in facts.caches if within_any(found.real, overlays))
    shown: list[Found] = [*toolchains, *caches, *packages, *stores, *facts.system, *facts.exposed]
    shown = [found for found in shown if not within_any(found.real, facts.state)]
    is_there = {f.real: f.real in files or within_any(f.real, overlays) for f in shown}
    read_only = {
        real
        for real in is_there
        if not is_within(real, project) and (real in exposed or not is_there[real])
    }
    links = {link: target for found in shown for link, target in found.links.items()}
    links |= facts.own_links
    return Plan(
        project,
        writable,
        overlays,
        tuple(sorted(read_only)),
        frozenset({*hidden, *files, *writable, *facts.homes, "/proc", "/dev", "/run"}),
        files,
        facts.modes,
        {**facts.start_up_links, **facts.links_to_home, **facts.git_links, **links, **LINKS},
        facts.covers,
        frozenset(overlays.keys() & {found.real for found in packages}),
    )
