"""Which views of added roots each cell has, and changing that while it runs."""

import os
import threading
from contextlib import suppress
from typing import NamedTuple

from shadowsh.git.transports import ROOTS_FILE
from shadowsh.jail.addedviews import View
from shadowsh.jail.cell import Cell
from shadowsh.jail.diagnosis import Layer, setting_up
from shadowsh.jail.mounts import Access
from shadowsh.jail.root import JailRoot
from shadowsh.linux.tree import ROOT, closing, has_graft_name
from shadowsh.places import within_any
from shadowsh.policy.gitoverrides import override_files
from shadowsh.store.roots import holds_home
from shadowsh.view.staging import Staging


class _Shown(NamedTuple):
    root: JailRoot
    is_agents: bool
    points: dict[str, str]  # as in AddedViews
    built_with: set[str]
    handles: list[tuple[str, int]]  # of the mounts that were added while it ran


class AddedMounts:
    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._lock = threading.Lock()
        self._views: dict[str, View] = {}
        self._cells: dict[Cell, _Shown] = {}

    def _is_hole(self, path: str) -> bool:
        """Whether an added root leaves a path out, and no other root has it."""
        located = self._staging.roots.locate(path)
        return located is not None and has_graft_name(located) and located in self._staging.hidden

    def prepare(self, root: JailRoot, *, is_agents: bool) -> None:
        """Put the views together for a root's next cell, and tell git in the jail of them."""
        if is_agents:  # it must run nothing that is staged in home
            views = {top: view for top, view in self._views.items() if not holds_home(top)}
        else:
            views = {top: view for top, view in self._views.items() if view.inner == ROOT}
        staged = [each.directory for each in self._staging.roots.all]
        own = [each.directory for each in self._staging.roots.all if not each.is_added]
        with setting_up(Layer.MOUNTS):
            root.show_added(views, own, self._is_hole)
        files = override_files(staged, is_copy=self._staging.backend.has_a_copy)
        if (tops := root.table.files.get(ROOTS_FILE)) is not None:
            files[ROOTS_FILE] = tops + b"".join(os.fsencode(top) + b"\0" for top in views)
        for path, text in files.items():
            root.mount_points.put(path, text)

    def note(self, cell: Cell, root: JailRoot, *, is_agents: bool) -> None:
        """Take up a cell that was just built on a prepared root."""
        with self._lock:
            points = root.added.points
            self._cells[cell] = _Shown(root, is_agents, dict(points), set(points), [])

    def forget(self, cell: Cell) -> None:
        with self._lock:
            for _, handle in self._cells.pop(cell).handles:
                os.close(handle)

    def change_to(self, views: dict[str, View]) -> list[Cell]:
        """Give each cell these views, and no others. Returns the cells that cannot take one."""
        with self._lock:
            self._views = views
            running = [(cell, shown) for cell, shown in self._cells.items() if cell.is_alive()]
            return [cell for cell, shown in running if not self._update(cell, shown)]

    def _update(self, cell: Cell, shown: _Shown) -> bool:
        root = shown.root
        self.prepare(root, is_agents=shown.is_agents)
        wanted, is_whole = root.added.points, True
        for top in reversed(list(shown.points)):  # a later one may cover an earlier one
            if not within_any(top, wanted):
                _unmount(cell, shown, top)
        for top, point in wanted.items():
            if shown.points.get(top) == point:
                continue
            if not root.can_write_later(top):
                is_whole = False
                continue
            with closing(os.open(point, os.O_PATH)) as source:
                shown.handles.append((top, cell.hold(source, os.fsencode(top), Access.WRITE)))
            shown.points.pop(top, None)
            shown.points[top] = point
        return is_whole


def _unmount(cell: Cell, shown: _Shown, top: str) -> None:
    del shown.points[top]
    held = [pair for pair in shown.handles if pair[0] == top]
    for pair in reversed(held):
        shown.handles.remove(pair)
        with closing(pair[1]) as handle:
            cell.detach_held(handle)
    if top in shown.built_with:
        shown.built_with.remove(top)
        with suppress(FileNotFoundError):  # a job has renamed a directory above it
            cell.detach(os.fsencode(top))
