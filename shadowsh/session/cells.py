"""The cells of a session, and the policy that they share."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.errors import ShadowError
from shadowsh.jail.cell import Cell
from shadowsh.jail.config import Config
from shadowsh.jail.diagnosis import Layer, setting_up
from shadowsh.jail.environment import EnvironmentFilter, as_mapping, lookup
from shadowsh.jail.mounts import CellSpec
from shadowsh.jail.notifications import BeforeRename
from shadowsh.jail.policy import Storage, build_policy
from shadowsh.jail.skeleton import Skeleton
from shadowsh.session.layout import Layout
from shadowsh.session.locate import Location
from shadowsh.view.backend import LINKED_SUFFIX


class _Jail:
    """What every cell is built from. It is decided at the session's first command."""

    def __init__(
        self, location: Location, config: Config, layout: Layout, environment: bytes
    ) -> None:
        names = ("view", "home", "tmp", "var-tmp", "shells", "memory")
        paths = [f"{os.path.realpath(location.directory)}/{name}" for name in names]
        for path in paths:
            os.makedirs(path, 0o700, exist_ok=True)
        view, home, tmp, var_tmp, shells, memory = paths
        linked = (layout.linked, view + LINKED_SUFFIX) if layout.linked else None
        self._storage = Storage(view, home, tmp, var_tmp, shells, memory, linked)
        self._renames = config.directory_renames and layout.backend == "overlay"
        self._policy = build_policy(
            location.project, self._storage, config, as_mapping(environment)
        )
        with setting_up(Layer.MOUNTS):
            self.skeleton = Skeleton(self._policy, self._storage)
        self.filter = EnvironmentFilter(config.env, self.skeleton.is_writable)

    def new_cell(self, before_rename: BeforeRename, *, network: bool) -> Cell:
        self.skeleton.make_mount_points()
        root = os.fsencode(self._storage.root)
        return Cell(CellSpec(root, self._policy.mounts, network, self._renames), before_rename)


class Cells:
    def __init__(
        self, location: Location, config: Config, layout: Layout, before_rename: BeforeRename
    ) -> None:
        self._layout, self._before_rename = layout, before_rename
        self._location, self._config = location, config
        self._lock = threading.Lock()
        self._jail: _Jail | None = None
        self._sealed: Cell | None = None
        self._widened: set[Cell] = set()
        self._prepared: set[tuple[str, str]] = set()
        self._is_closed = False

    @property
    def has_started(self) -> bool:
        return self._jail is not None

    def _ready_jail(self, environment: bytes = b"") -> _Jail:
        if self._is_closed:
            raise ShadowError("the session was stopped", "run the command again")
        self._jail = self._jail or _Jail(self._location, self._config, self._layout, environment)
        return self._jail

    def prepare(self, environment: bytes) -> bytes:
        """A caller's environment as its command gets it, with the places that it names made."""
        places = lookup(environment, b"PWD"), lookup(environment, b"TMPDIR")
        with self._lock:
            jail = self._ready_jail(environment)
            if places not in self._prepared:
                self._prepared.add(places)
                if places[0].startswith("/"):
                    jail.skeleton.mirror_links(places[0])
                jail.skeleton.make_temporary_directory(places[1])
            return jail.filter(environment)

    @contextmanager
    def cell(self, *, network: bool) -> Iterator[Cell]:
        """The sealed cell; or, for a run that may do more, one that ends with it."""
        with self._lock:
            jail = self._ready_jail()
            if network:
                cell = jail.new_cell(self._before_rename, network=True)
                self._widened.add(cell)
            else:
                if self._sealed and not self._sealed.is_alive():
                    self._sealed.close()
                    self._sealed = None
                cell = self._sealed = self._sealed or jail.new_cell(
                    self._before_rename, network=False
                )
        try:
            yield cell
        finally:
            if network:
                cell.end_processes(gently=True)
                cell.close()
                self._widened.discard(cell)

    def _all(self) -> list[Cell]:
        return [cell for cell in (self._sealed, *self._widened.copy()) if cell]

    def has_processes(self) -> bool:
        return any(cell.has_processes() for cell in self._all())

    def has_file_watchers(self) -> bool:
        return any(cell.has_file_watchers() for cell in self._all())

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        for cell in self._all():
            cell.end_processes(gently=True)
            cell.close()
