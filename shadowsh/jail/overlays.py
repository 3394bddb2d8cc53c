"""Toolchains and caches in home, as overlays: warm, writable, and never written back."""

import hashlib
import os
import stat
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, suppress
from functools import partial

from shadowsh.linux import mounts
from shadowsh.linux.rebuild import rebuild_directory
from shadowsh.linux.tree import Tree, ancestors, closing, remove_tree, split
from shadowsh.logs import logged


class _Mounted:
    """One overlay, for renaming its directories."""

    def __init__(self, lower: str, upper: str, point: str) -> None:
        self._lower, self._upper, self._point = lower, upper, point
        self._lock = threading.Lock()

    def locate(self, in_jail: bytes, directory: os.stat_result) -> bytes | None:
        """A directory's path in the overlay. An agent's cell mounts it at another place."""
        names = in_jail.split(b"/")
        endings = (b"/".join(names[start:]) for start in range(1, len(names)))
        with Tree(self._point) as view:
            for path in endings:
                if (status := view.status(path)) and os.path.samestat(status, directory):
                    return path
        return None

    def is_from_host(self, path: bytes) -> bool:
        """Whether the host's directory shows at a path."""
        with Tree(self._lower) as lower, Tree(self._upper) as upper:
            for each in (path, *ancestors(path)):
                # Usually the upper layer has no such directory, or that has no such attribute.
                with suppress(OSError), closing(upper.open(each, os.O_DIRECTORY)) as opened:
                    if os.getxattr(opened, "user.overlay.opaque") == b"y":
                        return False
            return lower.status(path) is not None

    def make_renamable(self, path: bytes) -> None:
        """If this fails, the jail's rename does, as one between file systems would."""
        with self._lock, logged("copy up a directory"), Tree(self._point) as view:
            if self.is_from_host(path):
                rebuild_directory(view, path)


_mounted: dict[int, _Mounted] = {}  # all in this process's mount namespace, by device number


def work_before_rename(
    in_jail: bytes, look_up: Callable[[bytes], os.stat_result | None]
) -> Callable[[], None] | None:
    """The slow work that lets a toolchain's or a cache's directory be renamed, if it needs any.

    `look_up` gives the status of a path in the cell.
    """
    with logged("look at a directory that is being renamed"):
        directory = look_up(in_jail) if _mounted else None
        if directory and (overlay := _mounted.get(directory.st_dev)):
            path = overlay.locate(in_jail, directory)
            if path and overlay.is_from_host(path):
                return partial(overlay.make_renamable, path)
    return None


class CacheOverlays:
    """A session's overlays of toolchains and caches. The jail's writes go to `directory`."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._points: dict[str, str] = {}

    def mount(
        self, real: str, holes: Iterable[str] = (), copies: Mapping[str, bytes] | None = None
    ) -> str | None:
        """Mount an overlay of `real` once, and return its mount point, or None if it cannot be.

        The paths in `holes` are left out, and those in `copies` get the given bytes.
        """
        with logged(f"mount an overlay on {real}"):
            status = os.stat(real)
            is_own = (status.st_uid, status.st_gid) == (os.geteuid(), os.getegid())
            if real not in self._points and is_own and stat.S_ISDIR(status.st_mode):
                mode = stat.S_IMODE(status.st_mode)
                self._points[real] = self._mount(real, mode, holes, copies or {})
        return self._points.get(real)

    def _mount(
        self, real: str, mode: int, holes: Iterable[str], copies: Mapping[str, bytes]
    ) -> str:
        own = f"{self._directory}/{hashlib.sha256(os.fsencode(real)).hexdigest()[:16]}"
        remove_tree(f"{own}/holes")
        parts = [f"{own}/{name}" for name in ("holes", "upper", "work", "view")]
        for part in parts:
            os.makedirs(part, 0o700, exist_ok=True)
        os.chmod(parts[1], mode)
        with ExitStack() as stack:
            host, top, upper, work = [stack.enter_context(Tree(p)) for p in (real, *parts[:3])]
            for copied, text in copies.items():
                path = os.fsencode(os.path.relpath(copied, real))
                top.write(path, text, stat.S_IMODE(os.stat(copied).st_mode))
            # Whiteouts in a layer that the jail cannot write also hide what appears later.
            for hole in holes:
                path = os.fsencode(os.path.relpath(hole, real))
                above = host.status(split(path)[0])
                if above and stat.S_ISDIR(above.st_mode):
                    top.clear_way(split(path)[0])
                    top.remove_all(path)
                    with top.parent(path) as (directory, name):
                        os.mknod(name, stat.S_IFCHR, 0, dir_fd=directory)
            mounts.mount_overlay(parts[3], [top.root, host.root], upper.root, work.root)
        _mounted[os.stat(parts[3]).st_dev] = _Mounted(real, parts[1], parts[3])
        return parts[3]

    def forget_lookups(self) -> None:
        """Refresh each overlay, so that what the person has installed meanwhile shows."""
        for point in list(self._points.values()):
            with logged("refresh an overlay"):
                mounts.forget_lookups(point)

    def unmount(self) -> None:
        while self._points:
            point = self._points.popitem()[1]
            _mounted.pop(os.stat(point).st_dev, None)
            mounts.unmount(point)
