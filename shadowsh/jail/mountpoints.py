"""The directories, links and files that a cell's mounts stand on.

Some of them lie in the session's home and /tmp, where the jail may have left a symlink for us
to follow. So all of it is done by descriptor, and whatever is in the way is removed.
"""

import os
import stat
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress

from shadowsh.jail.mounttable import MountTable, Storage
from shadowsh.linux import mounts
from shadowsh.linux.tree import ROOT, Tree, ancestors, is_under, split
from shadowsh.logs import logged
from shadowsh.policy.hostpaths import links_along
from shadowsh.policy.system import INTERFACES

_KERNEL_MOUNT_POINTS = ("/proc", "/dev/pts", *INTERFACES)

Place = tuple[Tree, bytes]


def _relative(path: str | bytes) -> bytes:
    return os.fsencode(path).strip(b"/") or ROOT


def make_point(tree: Tree, path: bytes, *, is_directory: bool) -> list[bytes]:
    """Create a mount point. Returns the paths that had to be made, innermost first."""
    if is_directory:
        return tree.clear_way(path)
    if (status := tree.status(path)) and stat.S_ISREG(status.st_mode):
        return []
    made = tree.clear_way(split(path)[0])
    tree.remove_all(path)
    with tree.parent(path) as (directory, name):
        os.mknod(name, 0o644, dir_fd=directory)
    return [path, *made]


class MountPoints:
    """Creates and removes the mount points, files and links of a jail's file system.

    It adds to `in_home` each point that it borrows in the jail's home.
    """

    def __init__(self, table: MountTable, storage: Storage, in_home: set[bytes]) -> None:
        self._table, self._storage = table, storage
        mounts.mount("tmpfs", storage.memory, mounts.HARMLESS, "mode=700")
        for directory in (storage.root, storage.shm, storage.empty(directory=True)):
            os.mkdir(directory, 0o755)
        os.mknod(storage.empty(directory=False), 0o444)
        for directory in (storage.shm, storage.tmp, storage.var_tmp):
            os.chmod(directory, 0o1777)

        self._in_home = in_home
        self._lock = threading.Lock()
        self._borrowed: Counter[Place] = Counter()
        self._points: list[Place] = []
        # What backs each mount point, if it is ours to write. The view never is.
        self._backing: dict[bytes, Tree | None] = {ROOT: Tree(storage.root)}
        self._backing |= dict.fromkeys(map(_relative, _KERNEL_MOUNT_POINTS))
        ours = (storage.home, storage.tmp, storage.var_tmp, storage.shm)
        for mount in table.mounts:
            source = os.fsdecode(mount.source)
            self._backing[_relative(mount.target)] = Tree(source) if source in ours else None
        homes = (m.target for m in table.mounts if os.fsdecode(m.source) == storage.home)
        self._home = next((self._backing[_relative(target)] for target in homes), None)
        self._overlays = {_relative(to): Tree(source) for to, source in table.overlays.items()}
        # The views of added roots, which lie over all the rest, each with a test for its holes.
        self._added: dict[bytes, tuple[Tree, Callable[[str], bool]]] = {}
        self._trees: dict[str, Tree] = {}
        self._writable = set(map(_relative, table.writable))
        for path, content in table.files.items():
            self.put(path, content)
        for path, target in table.links.items():
            self.link(path, target)

    def close(self) -> None:
        for tree in filter(
            None, [*self._backing.values(), *self._overlays.values(), *self._trees.values()]
        ):
            tree.close()
        mounts.unmount(self._storage.memory)

    def cover(self, points: Mapping[str, str], is_hole: Callable[[str], bool]) -> None:
        """Note the views of added roots. What the jail needs in a hole of one is made in there."""
        for point in set(points.values()) - self._trees.keys():
            self._trees[point] = Tree(point)
        self._added = {_relative(top): (self._trees[at], is_hole) for top, at in points.items()}
        for path, content in self._table.files.items():
            if (place := self._in_hole(path)) and not place[0].status(place[1]):
                place[0].write(place[1], content, 0o644)

    def _in_hole(self, path: str | bytes) -> Place | None:
        relative = _relative(path)
        for top, (tree, is_hole) in self._added.items():
            if is_under(relative, top) and is_hole(os.fsdecode(path)):
                return tree, relative[len(top) + 1 :]
        return None

    def is_in_hole(self, path: str) -> bool:
        return self._in_hole(path) is not None

    def _holder(self, relative: bytes) -> bytes | None:
        """The nearest mount point above a path."""
        return next((above for above in ancestors(relative) if above in self._backing), None)

    def _locate(self, path: str | bytes, *, in_overlays: bool = False) -> Place | None:
        """Where an entry of the jail's file system is stored."""
        relative = _relative(path)
        if (holder := self._holder(relative)) is None:
            return None
        tree = self._backing[holder] or (self._overlays.get(holder) if in_overlays else None)
        if tree is None:
            return None
        return tree, relative if holder == ROOT else relative[len(holder) + 1 :]

    def is_stored(self, path: str) -> bool:
        """Whether a path lies in a directory of ours, rather than in a mount of the host's."""
        return self._locate(path) is not None

    def put(self, path: str, content: bytes) -> None:
        """Write a file into the jail, unless its path is a mount point or is not ours."""
        if (place := self._locate(path)) and _relative(path) not in self._backing:
            usual = 0o755 if content.startswith(b"#!") else 0o644
            place[0].write(place[1], content, self._table.modes.get(path, usual))

    def make_mount_points(self) -> None:
        for point in _KERNEL_MOUNT_POINTS:
            if place := self._locate(point):
                make_point(*place, is_directory=True)
        for mount in self._table.mounts:
            if place := self._locate(mount.target):
                made = make_point(*place, is_directory=os.path.isdir(mount.source))
                self._points += [(place[0], each) for each in made]

    def remove_mount_points(self) -> None:
        """Remove what `make_mount_points` made, once every cell has ended.

        Under other settings, leftover mount points would look like empty files.
        """
        self.give_back(self._points)
        for path, content in self._table.files.items():  # so that the next start writes them anew
            with suppress(OSError):  # the jail has removed it, or the root has gone
                if (place := self._in_hole(path)) and place[0].read(place[1], 1 << 20) == content:
                    place[0].remove(place[1])

    def borrow_point(self, path: str, *, is_directory: bool) -> list[Place]:
        """Create a mount point for one cell.

        Other cells see it too, so pass what is returned to `give_back` afterwards.
        """
        # Overlays count too, since a toolchain's hidden credential file may be exposed.
        if (place := self._in_hole(path) or self._locate(path, in_overlays=True)) is None:
            return []
        tree, relative = place
        if tree is self._home:
            self._in_home.add(relative)
        with self._lock:
            made = make_point(tree, relative, is_directory=is_directory)
            along = ((tree, each) for each in (relative, *ancestors(relative)))
            borrowed = [each for each in along if each[1] in made or each in self._borrowed]
            self._borrowed.update(borrowed)
        return borrowed

    def give_back(self, borrowed: list[Place]) -> None:
        """Remove borrowed mount points that are empty, and that no other cell has borrowed."""
        with self._lock:
            self._borrowed -= Counter(borrowed)
            for tree, path in sorted(borrowed, key=lambda place: place[1], reverse=True):
                with suppress(OSError):  # a directory that has been put to use
                    status = None if (tree, path) in self._borrowed else tree.status(path)
                    if status and (stat.S_ISDIR(status.st_mode) or not status.st_size):
                        tree.remove(path)

    def link(self, path: str, target: str) -> None:
        """Make a symlink in the jail, unless its path is a mount point or is not ours."""
        place = self._in_hole(path) or self._locate(path)
        if place is None or _relative(path) in self._backing:
            return
        tree, relative = place
        with suppress(OSError):  # no link is there yet
            if tree.link_target(relative) == os.fsencode(target):
                return
        tree.clear_way(split(relative)[0])
        # If the jail has put a directory with contents there, it stays.
        with suppress(OSError), tree.parent(relative) as (directory, name):
            tree.remove(relative)
            os.symlink(target, name, dir_fd=directory)

    def mirror_links(self, path: str) -> None:
        """Make a path that leads through symlinks on the host lead the same way in the jail."""
        for link, target in links_along(path).items():
            self.link(link, target)

    def is_writable(self, path: str) -> bool:
        """Whether the jail can create any kind of file there. A relative path always passes."""
        if not path.startswith("/"):
            return True
        inside = _relative(os.path.join(os.path.realpath(path), "entry"))
        is_exchange = is_under(inside, _relative(self._storage.exchange))
        is_added = any(is_under(inside, top) for top in self._added)
        return not is_exchange and (is_added or self._holder(inside) in self._writable)

    def make_temporary_directory(self, path: str) -> None:
        """Create a caller's TMPDIR in the jail, since programs expect it to exist."""
        place = self._locate(os.path.realpath(path))
        if place and path.startswith("/") and self.is_writable(path):
            with logged("make TMPDIR in the jail"):
                self.mirror_links(path)
                place[0].make_directories(place[1])
