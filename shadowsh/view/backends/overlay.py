"""The view as an overlay mount: the project below, and the session's writes above."""

import os
import stat
from contextlib import suppress

from shadowsh.jail.diagnosis import Layer, setting_up
from shadowsh.linux import mounts
from shadowsh.linux.tree import Tree, closing
from shadowsh.store.roots import Roots
from shadowsh.view.backends.base import Backend

INODE_BITS = 2**48 - 1  # above them, the overlay numbers its layers

_OPAQUE, _IMPURE = "user.overlay.opaque", "user.overlay.impure"


def is_whiteout(mode: int) -> bool:
    """Whether an entry of the upper layer is the overlay's mark for a deleted path."""
    return stat.S_ISCHR(mode)  # the jail can make no other device


class Overlay(Backend):
    """The backend that mounts an overlay on each root. Nothing is copied until it is written."""

    name = "overlay"
    shows_host = True

    def __init__(self, roots: Roots, directory: str) -> None:
        super().__init__(roots, directory)
        self.upper = self._own_tree("upper")
        self._points = [f"{directory}/view{suffix}" for suffix in self._parts.values()]

    def mount(self) -> None:
        with setting_up(Layer.OVERLAY), self._own_tree("work") as work:
            for top, point in zip(self._parts, self._points, strict=True):
                os.makedirs(point, 0o700, exist_ok=True)
                mounts.mount_overlay(
                    point, [self.host.top(top)], self.upper.top(top), work.top(top)
                )
        self.view = Tree(*self._points)

    def unmount(self) -> None:
        self.view.close()
        for point in self._points:
            mounts.unmount(point)

    def forget_lookups(self) -> None:
        for point in self._points:
            mounts.forget_lookups(point)

    def holds_copies(self, directory: bytes) -> bool:
        return self._is_marked(directory, _IMPURE)

    def is_opaque(self, directory: bytes) -> bool:
        return self._is_marked(directory, _OPAQUE)

    def _is_marked(self, directory: bytes, attribute: str) -> bool:
        # Usually the upper layer has no such directory, or the directory has no such attribute.
        with suppress(OSError), closing(self.upper.open(directory, os.O_DIRECTORY)) as opened:
            return os.getxattr(opened, attribute) == b"y"
        return False
