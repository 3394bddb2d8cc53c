"""A policy made real: the file system on which any number of cells can be built."""

import errno
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping

from shadowsh.errors import ShadowError, explain
from shadowsh.jail.addedviews import AddedViews, View
from shadowsh.jail.cell import Cell
from shadowsh.jail.diagnosis import Layer, setting_up
from shadowsh.jail.exposure import Exposure
from shadowsh.jail.mountpoints import MountPoints, Place
from shadowsh.jail.mounts import Access
from shadowsh.jail.mounttable import MountTable, Storage
from shadowsh.linux.tree import closing
from shadowsh.places import EXCHANGE, home, is_within, within_any
from shadowsh.policy import generated
from shadowsh.policy.environment import as_mapping
from shadowsh.policy.hidden import is_never_shown
from shadowsh.policy.toolchainsecrets import credential_files
from shadowsh.text.quoting import quote

_PATH_VARIABLES = re.compile(
    rb"\0(?:PWD|TMPDIR|GOTMPDIR|%b)=[^\0]*" % "|".join(generated.CERTIFICATE_VARIABLES).encode()
)


def _scaffolds(table: MountTable) -> Iterator[str]:
    """The directories around home and the project, if all that they hold is writable anyway."""
    writable = table.writable
    others = [os.fsdecode(mount.target) for mount in table.mounts]
    others = [path for path in others if not within_any(path, writable)]
    for above in {os.path.dirname(path) for path in (os.path.realpath(home()), table.project)}:
        if not any(is_within(path, above) or is_within(above, path) for path in others):
            yield above


class JailRoot:
    """The file system that cells are built on, and the mounts added to each while it runs."""

    def __init__(self, table: MountTable, storage: Storage, in_home: set[bytes]) -> None:
        self.table, self.storage = table, storage
        with setting_up(Layer.MOUNTS):
            self.mount_points = MountPoints(table, storage, in_home)
        self.added = AddedViews(table, storage.memory)
        self.scaffolds = [*_scaffolds(table)]
        self._borrowed: dict[Cell, list[Place]] = {}
        self._prepared: object = None

    def prepare(self, environment: bytes) -> None:
        """Make the places that a caller's variables name."""
        mount_points, exchange = self.mount_points, self.storage.exchange
        uses_exchange = environment.find(os.fsencode(exchange)) > 0
        named = (*_PATH_VARIABLES.findall(b"\0" + environment), uses_exchange)
        if named == self._prepared:
            return
        self._prepared, variables = named, as_mapping(environment)
        if variables.get("PWD", "").startswith("/"):
            mount_points.mirror_links(variables["PWD"])
        for name in ("TMPDIR", "GOTMPDIR"):
            mount_points.make_temporary_directory(variables.get(name, ""))
        if uses_exchange:  # a link: below home or /tmp, Landlock would allow any kind of file
            mount_points.link(exchange, EXCHANGE)
        for path in {variables.get(name, "") for name in generated.CERTIFICATE_VARIABLES}:
            if path.startswith("/"):
                mount_points.mirror_links(path)
                real = os.path.realpath(path)
                if mount_points.is_stored(real) and (
                    certificates := generated.certificates_in(real)
                ):
                    mount_points.put(real, certificates)

    def attach(self, cell: Cell, source: int, target: str, access: Access = Access.READ) -> None:
        """Mount an open path in a running cell."""
        status = os.fstat(source)
        if (present := cell.status(os.fsencode(target))) and os.path.samestat(status, present):
            return
        if present and not present.st_nlink:  # nothing mounts over what has been deleted
            cell.detach(os.fsencode(target))
        self.lend_point(cell, target, is_directory=stat.S_ISDIR(status.st_mode))
        cell.attach(source, os.fsencode(target), access)

    def lend_point(self, cell: Cell, path: str, *, is_directory: bool) -> None:
        """Make a mount point that lasts as long as the cell."""
        borrowed = self.mount_points.borrow_point(path, is_directory=is_directory)
        self._borrowed.setdefault(cell, []).extend(borrowed)

    def show_installs(self, cell: Cell, paths: list[str]) -> None:
        """Show installed programs in a running cell, without their credential files."""
        held = (file for path in paths for file in credential_files(os.path.realpath(path)))
        if paths:
            self.show(cell, paths, filter(os.path.isfile, held))

    def show(self, cell: Cell, paths: Iterable[str], holes: Iterable[str] = ()) -> None:
        """Show host paths read-only in a running cell.

        Hidden paths below them are left out, and so is anything in the project.
        """
        exposure = Exposure([*self.table.holes, *holes])
        for path in paths:
            if is_never_shown(real := os.path.realpath(path)):
                raise ShadowError(f"{quote(path)} cannot be shown to the jail", "name another path")
            self.mount_points.mirror_links(path)
            if not is_within(real, self.table.project):
                exposure.add(real)
        writable = self.table.writable
        for real in exposure.binds():
            is_ours = self.mount_points.is_stored(real) or self.is_staged(real)
            is_ours = is_ours and real not in writable
            if is_ours or not cell.status(os.fsencode(real)):
                self.show_as_on_host(cell, real)
        for link, target in exposure.links.items():
            self.mount_points.link(link, target)

    def show_as_on_host(self, cell: Cell, path: str) -> None:
        """Mount a host path read-only at the same path, with nothing left out."""
        try:
            with closing(os.open(path, os.O_PATH)) as source:
                self.attach(cell, source, path)
        except OSError as error:
            failure = explain(f"show {quote(path)} to the jail", OSError(*error.args))
            if error.errno == errno.ENOENT:
                failure.hint = (
                    "check the path; for a hidden one, list it under expose in the config"
                )
            raise failure from None

    def can_write_later(self, directory: str) -> bool:
        """Whether a running cell may write what is mounted there. Its Landlock rules are fixed."""
        above = os.path.dirname(directory)
        return within_any(above, self.scaffolds) or self.mount_points.is_writable(above)

    def show_added(
        self, views: Mapping[str, View], own: list[str], is_hole: Callable[[str], bool]
    ) -> None:
        """Put the views of added roots together. `own` are the roots that the table has."""
        self.added.update(views, lambda path: is_hole(path) or within_any(path, own))
        for top in self.added.points:
            self.mount_points.borrow_point(top, is_directory=True)
        self.mount_points.cover(self.added.points, is_hole)

    def is_staged(self, real: str) -> bool:
        """Whether the view of an added root shows a path."""
        return bool(self.added.holder(real)) and not self.mount_points.is_in_hole(real)

    def release_all(self) -> None:
        for cell in list(self._borrowed):
            self.release(cell)

    def release(self, cell: Cell) -> None:
        """Remove the mount points that a cell borrowed, once it has ended."""
        self.mount_points.give_back(self._borrowed.pop(cell, []))
