"""Mounts that are added to a running cell, and taken away again."""

import os
import stat
from typing import NamedTuple

from shadowsh.errors import ShadowError
from shadowsh.jail.cell import Cell
from shadowsh.jail.mountpoints import Place
from shadowsh.jail.mounts import Access
from shadowsh.jail.mounttable import MountTable
from shadowsh.jail.root import JailRoot
from shadowsh.linux.tree import closing
from shadowsh.places import within_any
from shadowsh.text.quoting import quote


class _Mounted(NamedTuple):
    handle: int
    access: Access
    borrowed: list[Place]


class Wanted(NamedTuple):
    """What one cell needs on top of its root's mount table."""

    shown: list[str]
    covered: list[str]
    links: dict[str, str]


def shown_of_host(table: MountTable) -> list[str]:
    """Where a table shows the host's own files, read-only or as an overlay."""
    return [*table.overlays, *(os.fsdecode(m.target) for m in table.mounts if m.source == m.target)]


def agent_of(root: JailRoot) -> str:
    """The agent whose home a root has, in agents/NAME/home. Empty for the jail's own."""
    owner = os.path.dirname(root.storage.home)
    return "" if owner == os.path.dirname(root.storage.tmp) else os.path.basename(owner)


class CellMounts:
    """The mounts that the settings have added to one cell."""

    def __init__(self, root: JailRoot, cell: Cell) -> None:
        self.root, self._cell = root, cell
        self._mounted: dict[str, _Mounted] = {}
        self._covered: list[str] = []
        self._detached: set[str] = set()  # of the table's mounts, to make way for a cover
        self.granted: set[str] = set()  # by the --expose of the cell's run
        self.failures: dict[str, str] = {}  # why each path is not shown

    def change_to(self, wanted: Wanted) -> None:
        """Raises ShadowError if something cannot be hidden."""
        shown = [*wanted.shown, *(p for p in self._detached if not within_any(p, wanted.covered))]
        for path, mounted in sorted(self._mounted.items(), reverse=True):
            if mounted.access is Access.COVER:
                is_kept = path in wanted.covered
            else:
                is_kept = path in shown and not within_any(path, wanted.covered)
            if not is_kept:
                self._unmount(path)
        self._covered, self.failures = wanted.covered, {}
        self.renew_covers()
        for link, target in wanted.links.items():
            self.root.mount_points.link(link, target)
        for path in shown:
            try:
                if path not in self._mounted:
                    self._mount(path, path, Access.READ)
            except OSError as error:
                if os.path.exists(path):
                    self.failures[path] = error.strerror or str(error)

    def renew_covers(self) -> None:
        """Cover each masked path that the cell shows.

        This is repeated, since the kernel drops a mount when the host replaces the file under it.
        """
        for path in self._covered:
            try:
                self._cover(path)
            except OSError:
                raise _still_shown(path) from None

    def _cover(self, path: str) -> None:
        if (present := self._cell.status(os.fsencode(path))) is None:
            return
        in_table = shown_of_host(self.root.table)
        if not present.st_nlink and path in in_table:  # nothing mounts over what has been deleted
            self._cell.detach(os.fsencode(path))
            self._detached.add(path)
        is_hosts = os.path.exists(path) and os.path.samestat(present, os.stat(path))
        if is_hosts or within_any(path, in_table):
            empty = self.root.storage.empty(directory=stat.S_ISDIR(present.st_mode))
            self._mount(empty, path, Access.COVER)

    def _mount(self, source: str, path: str, access: Access) -> None:
        cell, points, target = self._cell, self.root.mount_points, os.fsencode(path)
        with closing(os.open(source, os.O_PATH)) as opened:
            if (present := cell.status(target)) and os.path.samestat(present, os.fstat(opened)):
                return
            if path in self._mounted:
                self._unmount(path)
            borrowed = points.borrow_point(path, is_directory=os.path.isdir(source))
            try:
                self._mounted[path] = _Mounted(cell.hold(opened, target, access), access, borrowed)
            except OSError:
                points.give_back(borrowed)
                raise

    def _unmount(self, path: str) -> None:
        """By its descriptor, since a job can move a mount by renaming a directory above it."""
        try:
            self._cell.detach_held(self._mounted[path].handle)
        except OSError:
            raise _still_shown(path) from None
        mounted = self._mounted.pop(path)
        os.close(mounted.handle)
        self.root.mount_points.give_back(mounted.borrowed)

    def close(self) -> None:
        for mounted in self._mounted.values():
            os.close(mounted.handle)
            if not agent_of(self.root):  # or the mounts of its other runs would go too
                self.root.mount_points.give_back(mounted.borrowed)


def _still_shown(path: str) -> ShadowError:
    return ShadowError(
        f"cannot hide {quote(path)} from the running jail", "end its jobs with: shadow stop"
    )
