"""A root's view as an overlay mount: the host's directory below, and the session's writes above."""

import os
import stat
from contextlib import ExitStack, suppress

from shadowsh.jail.diagnosis import Layer, setting_up
from shadowsh.linux import mounts
from shadowsh.linux.tree import ROOT, Tree, all_above, ancestors, closing

INODE_BITS = 2**48 - 1  # above them, the overlay numbers its layers

_OPAQUE, _IMPURE = "user.overlay.opaque", "user.overlay.impure"


def is_whiteout(mode: int) -> bool:
    """Whether an entry of the upper layer is the overlay's mark for a deleted path."""
    return stat.S_ISCHR(mode)  # the jail can make no other device


def _is_marked(upper: Tree, directory: bytes, attribute: str) -> bool:
    # Usually the upper layer has no such directory, or the directory has no such attribute.
    with suppress(OSError), closing(upper.open(directory, os.O_DIRECTORY)) as opened:
        return os.getxattr(opened, attribute) == b"y"
    return False


def _make_holes(layer: Tree, host: Tree, holes: list[bytes]) -> None:
    """Put whiteouts in a layer that the jail cannot write. They hide what appears later too."""
    holes = [hole for hole in holes if set(ancestors(hole)).isdisjoint(holes)]
    above = sorted(all_above(holes) - {ROOT})
    for directory in above:
        layer.make_directories(directory)
    for hole in holes:
        with layer.parent(hole) as (opened, name):
            os.mknod(name, stat.S_IFCHR, 0, dir_fd=opened)
    for directory, status in zip(above, host.statuses(above), strict=True):
        layer.set_mode(directory, stat.S_IMODE(status.st_mode) if status else 0o700)


class Overlay:
    """The backend that mounts an overlay. Nothing is copied until it is written."""

    shows_host = True

    def __init__(self, directory: str, suffix: str) -> None:
        self._point, self._work, self._holes = (
            f"{directory}/{name}{suffix}" for name in ("view", "work", "holes")
        )

    def mount(self, host: int, upper: int, holes: list[bytes]) -> str:
        """Returns the directory that has the view, which lacks the host's paths in `holes`."""
        with setting_up(Layer.OVERLAY), ExitStack() as stack:

            def own(directory: str) -> Tree:
                os.makedirs(directory, 0o700, exist_ok=True)
                return stack.enter_context(Tree(directory))

            lowers = [host]
            if holes:
                # In memory, since one lower layer may not lie in another, and our state is in home.
                os.makedirs(self._holes, 0o700, exist_ok=True)
                mounts.mount("tmpfs", self._holes, mounts.HARMLESS, "mode=700")
                layer = own(self._holes)
                _make_holes(layer, own(f"/proc/self/fd/{host}"), holes)
                lowers.insert(0, layer.root)
            os.makedirs(self._point, 0o700, exist_ok=True)
            mounts.mount_overlay(self._point, lowers, upper, own(self._work).root)
        return self._point

    def forget_lookups(self) -> None:
        mounts.forget_lookups(self._point)

    def holds_copies(self, upper: Tree, directory: bytes) -> bool:
        return _is_marked(upper, directory, _IMPURE)

    def is_opaque(self, upper: Tree, directory: bytes) -> bool:
        return _is_marked(upper, directory, _OPAQUE)
