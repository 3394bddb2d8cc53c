"""The views of the roots that a person has added, which are mounted over the rest of a jail.

Each outermost one is first put together, with all that must show inside it. One mount then adds it
to a cell, so a job that is running never sees half of it.
"""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from shadowsh.jail.layers import ATTRIBUTES
from shadowsh.jail.mountpoints import make_point
from shadowsh.jail.mounts import Access, Mount
from shadowsh.jail.mounttable import MountTable
from shadowsh.linux import mounts
from shadowsh.linux.tree import ROOT, Tree, closing
from shadowsh.places import is_within, within_any


class View(NamedTuple):
    """Where the supervisor has a staged directory."""

    point: str
    inner: bytes = ROOT  # below `point`, where the jail may have left a link on the way


def _bind(source: int, tree: Tree, path: bytes, access: Access) -> None:
    with closing(tree.open(path, os.O_PATH)) as point:
        mounts.bind(source, point, ATTRIBUTES[access])


class AddedViews:
    def __init__(self, table: MountTable, scratch: str) -> None:
        self._table, self._scratch = table, scratch
        self._made: dict[tuple[tuple[str, View], ...], str] = {}
        self.points: dict[str, str] = {}  # each outermost directory, and where it is put together

    @property
    def mounts(self) -> tuple[Mount, ...]:
        pairs = (map(os.fsencode, (point, top)) for top, point in self.points.items())
        return tuple(Mount(source, target, Access.WRITE) for source, target in pairs)

    def holder(self, path: str) -> str | None:
        return next((top for top in self.points if is_within(path, top)), None)

    def update(self, views: Mapping[str, View], stays: Callable[[str], bool]) -> None:
        """Put together these views. `stays` picks the table's mounts that must show inside them."""
        points = {}
        for top in (each for each in views if not within_any(os.path.dirname(each), views)):
            parts = tuple(sorted(item for item in views.items() if is_within(item[0], top)))
            if parts not in self._made:
                self._made[parts] = self._put_together(parts, stays)
            points[top] = self._made[parts]
        self.points = points

    def _put_together(
        self, parts: tuple[tuple[str, View], ...], stays: Callable[[str], bool]
    ) -> str:
        top, point = parts[0][0], f"{self._scratch}/added-{os.urandom(4).hex()}"
        os.mkdir(point, 0o700)
        inner: list[tuple[str, View | Mount]] = [*parts]
        for mount in self._table.mounts:
            target = os.fsdecode(mount.target)
            is_stand_in = mount.access is Access.READ and mount.source != mount.target
            is_stand_in = is_stand_in and target not in self._table.overlays
            if target != top and is_within(target, top) and (is_stand_in or stays(target)):
                inner.append((target, mount))
        for target, what in sorted(inner, key=lambda pair: pair[0].split("/")):
            path = os.fsencode(target[len(top) + 1 :]) or ROOT
            if isinstance(what, View):
                with Tree(what.point) as view:
                    source, access = view.open(what.inner, os.O_PATH), Access.WRITE
            elif os.path.exists(what.source):
                source, access = os.open(what.source, os.O_PATH), what.access
            else:  # it has left the host
                continue
            with closing(source), Tree(point) as tree:
                if path != ROOT and (isinstance(what, View) or not tree.status(path)):
                    make_point(tree, path, is_directory=os.path.isdir(source))
                _bind(source, tree, path, access)
        return point
