"""Turning a plan into the list of mounts that each cell makes."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shadowsh import places
from shadowsh.jail.exposure import Exposure
from shadowsh.jail.mounts import Access, Mount
from shadowsh.jail.overlays import CacheOverlays
from shadowsh.places import EXCHANGE, INIT, OWN_SESSION, SHELLS
from shadowsh.policy.facts import Facts
from shadowsh.policy.plan import Plan, Writable, make_plan

DEVICES = ("null", "zero", "full", "random", "urandom", "tty")


class Storage(NamedTuple):
    """Host directories that back the jail."""

    view: str
    home: str
    tmp: str
    var_tmp: str
    shells: str  # a FIFO for each interactive shell
    exchange: str  # for an agent outside, which reads back what its commands write
    memory: str  # a tmpfs, for the root directory and /dev/shm
    linked_view: str  # of a git directory outside the project, if there is one
    calls: str  # holds the socket on which the jail calls its session

    @property
    def root(self) -> str:
        return f"{self.memory}/root"

    @property
    def shm(self) -> str:
        return f"{self.memory}/shm"

    def empty(self, *, directory: bool) -> str:
        """The empty directory or file that is mounted over hidden paths."""
        return f"{self.memory}/empty-{'directory' if directory else 'file'}"


class MountTable(NamedTuple):
    """A plan with the source of every mount filled in."""

    project: str
    mounts: tuple[Mount, ...]
    links: Mapping[str, str]
    files: Mapping[str, bytes]
    modes: Mapping[str, int]  # of some of the files
    holes: frozenset[str]  # host paths that no mount of a directory above them may show
    overlays: Mapping[str, str]  # the source of each toolchain and cache that is one

    @property
    def writable(self) -> set[str]:
        return {os.fsdecode(each.target) for each in self.mounts if each.access is Access.WRITE}

    def with_mounts(self, table: Iterable[tuple[str, str, Access]]) -> "MountTable":
        """A copy with these (source, target, access) mounts added, parents first."""
        added = (Mount(os.fsencode(source), os.fsencode(to), how) for source, to, how in table)
        ordered = sorted([*self.mounts, *added], key=lambda mount: mount.target.split(b"/"))
        return self._replace(mounts=tuple(ordered))


def _mount_overlays(
    facts: Facts, overlays: CacheOverlays, *, has_writable_toolchains: bool
) -> tuple[Plan, dict[str, str]]:
    """Make the plan and mount its overlays.

    Returns the plan and each overlay's mount point. If an overlay fails to mount, the plan is made
    again without it.
    """
    failed: set[str] = set()
    while True:
        plan = make_plan(facts, has_writable_toolchains=has_writable_toolchains, no_overlay=failed)
        points = {real: overlays.mount(real, *overlay) for real, overlay in plan.overlays.items()}
        if all(points.values()):
            return plan, {real: point for real, point in points.items() if point}
        failed.update(real for real, point in points.items() if not point)


def build_mount_table(
    facts: Facts, storage: Storage, overlays: CacheOverlays, *, has_writable_toolchains: bool = True
) -> MountTable:
    """Plan the jail, mount its overlays, and list the mounts that each cell makes."""
    plan, points = _mount_overlays(facts, overlays, has_writable_toolchains=has_writable_toolchains)
    sources = {
        Writable.VIEW: storage.view,
        Writable.LINKED_VIEW: storage.linked_view,
        Writable.HOME: storage.home,
        Writable.TMP: storage.tmp,
        Writable.VAR_TMP: storage.var_tmp,
        Writable.SHM: storage.shm,
    }
    writable = {place: sources[kind] for place, kind in plan.writable.items()} | points
    exposure = Exposure(plan.holes)
    for real in plan.read_only:
        exposure.add(real)
    init = os.path.join(places.package_directory(), "launcher", "shadowsh-init")
    links = {**exposure.links, **plan.links}
    table = MountTable(plan.project, (), links, plan.files, plan.modes, plan.holes, points)
    return table.with_mounts(
        [
            (init, INIT, Access.READ),
            (storage.shells, SHELLS, Access.READ),
            (storage.calls, OWN_SESSION, Access.SOCKETS),
            (storage.exchange, EXCHANGE, Access.PLAIN_FILES),
            *((path, path, Access.READ) for path in exposure.binds() if path not in writable),
            *((f"/dev/{name}", f"/dev/{name}", Access.DEVICE) for name in DEVICES),
            *(
                (source, place, Access.READ if place in plan.read_only_overlays else Access.WRITE)
                for place, source in writable.items()
            ),
            *(
                (storage.empty(directory=is_directory), path, Access.COVER)
                for path, is_directory in plan.covers.items()
            ),
        ]
    )
