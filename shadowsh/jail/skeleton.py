"""The directories, links and files that a cell's mounts stand on.

Some of them lie in the session's home and /tmp, where the jail may have left a symlink for us
to follow. So all of it is done by descriptor, and whatever is in the way is removed.
"""

import os
import stat
from collections.abc import Callable
from contextlib import suppress

from shadowsh.jail.exposure import links_along
from shadowsh.jail.mounts import Access
from shadowsh.jail.policy import Policy, Storage
from shadowsh.linux import mounts
from shadowsh.linux.tree import ROOT, Tree, ancestors, is_under

_KERNEL_MOUNT_POINTS = ("/proc", "/dev/pts")


def _relative(path: str | bytes) -> bytes:
    return os.fsencode(path).strip(b"/") or ROOT


def _clear_unless(tree: Tree, path: bytes, fits: Callable[[int], bool]) -> bool:
    """Returns whether what is there can stay."""
    status = tree.status(path)
    if status and not fits(status.st_mode):
        tree.remove_all(path)
        return False
    return status is not None


def _make_directory(tree: Tree, path: bytes) -> None:
    if not _clear_unless(tree, path, stat.S_ISDIR):
        for above in ancestors(path):
            if _clear_unless(tree, above, stat.S_ISDIR):
                break
        tree.make_directories(path)


def _make_file(tree: Tree, path: bytes, content: bytes | None) -> None:
    """With no content, any regular file will do."""
    _make_directory(tree, next(ancestors(path)))
    if not _clear_unless(tree, path, lambda mode: content is None and stat.S_ISREG(mode)):
        with tree.parent(path) as (directory, name):
            descriptor = os.open(
                name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=directory
            )
        with open(descriptor, "wb") as file:
            file.write(content or b"")


class Skeleton:
    def __init__(self, policy: Policy, storage: Storage) -> None:
        self._policy = policy
        mounts.mount("tmpfs", storage.memory, mounts.NO_SETUID | mounts.NO_DEVICES, "mode=700")
        for directory in (storage.root, storage.shm, storage.empty(directory=True)):
            os.mkdir(directory, 0o755)
        os.mknod(storage.empty(directory=False), 0o444)
        for directory in (storage.shm, storage.tmp, storage.var_tmp):
            os.chmod(directory, 0o1777)

        # What backs each mount point, if it is ours to write. The view never is.
        self._backing: dict[bytes, Tree | None] = {ROOT: Tree(storage.root)}
        self._backing |= dict.fromkeys(map(_relative, _KERNEL_MOUNT_POINTS))
        for mount in policy.mounts:
            source = os.fsdecode(mount.source)
            is_ours = mount.access is Access.WRITE and source not in (
                storage.view,
                *(storage.linked or ()),
            )
            self._backing[_relative(mount.target)] = Tree(source) if is_ours else None

        for path, content in policy.files.items():
            if place := self._locate(path):
                _make_file(*place, content)
        for path, target in policy.links.items():
            self._link(path, target)

    def _locate(self, path: str | bytes) -> tuple[Tree, bytes] | None:
        """Where an entry of the jail's file system is stored."""
        relative = _relative(path)
        holder = next((above for above in ancestors(relative) if above in self._backing), None)
        tree = self._backing[holder] if holder else None
        if tree is None or holder is None:
            return None
        return tree, relative if holder == ROOT else relative[len(holder) + 1 :]

    def make_mount_points(self) -> None:
        for point in _KERNEL_MOUNT_POINTS:
            if place := self._locate(point):
                _make_directory(*place)
        for mount in self._policy.mounts:
            if place := self._locate(mount.target):
                if os.path.isdir(mount.source):
                    _make_directory(*place)
                else:
                    _make_file(*place, None)

    def _link(self, path: str, target: str) -> None:
        place = self._locate(path)
        if place is None or _relative(path) in self._backing:
            return
        tree, relative = place
        with suppress(OSError):
            if tree.link_target(relative) == os.fsencode(target):
                return
        _make_directory(tree, next(ancestors(relative)))
        with suppress(OSError), tree.parent(relative) as (directory, name):
            tree.remove(relative)
            os.symlink(target, name, dir_fd=directory)

    def mirror_links(self, path: str) -> None:
        """Make a path that leads through symlinks on the host lead the same way in the jail."""
        for link, target in links_along(path).items():
            self._link(link, target)

    def is_writable(self, path: str) -> bool:
        if not path.startswith("/"):
            return True
        inside = os.path.join(os.path.realpath(path), "entry")
        if is_under(_relative(inside), _relative(self._policy.project)):
            return True
        place = self._locate(inside)
        return place is not None and place[0] is not self._backing[ROOT]

    def make_temporary_directory(self, path: str) -> None:
        """A caller's TMPDIR is there on the host, so programs expect it in the jail too."""
        place = self._locate(os.path.realpath(path))
        if place and path.startswith("/") and self.is_writable(path):
            with suppress(OSError):
                self.mirror_links(path)
                place[0].make_directories(place[1])
