"""The view as one overlay mount: the project below, and the session's writes above."""

import os
import stat
from contextlib import ExitStack, suppress

from shadowsh.errors import ShadowError
from shadowsh.jail.diagnosis import Layer, setting_up
from shadowsh.linux import mounts
from shadowsh.linux.tree import ROOT, Tree, closing
from shadowsh.places import is_within
from shadowsh.quoting import quote

_FLAGS = mounts.NO_SETUID | mounts.NO_DEVICES
_OPAQUE = "user.overlay.opaque"


def is_whiteout(mode: int) -> bool:
    return stat.S_ISCHR(mode)  # the jail can make no other device


def _refuse_submounts(project: str) -> None:
    for point in mounts.mount_points():
        if point != project and is_within(point, project):
            raise ShadowError(
                f"cannot mount an overlay: {quote(point)} is a mount point inside the project",
                "unmount it, or choose a project that does not hold it with --project",
            )


class Overlay:
    """Keeps `upper`, `work` and the mount point `view` in the session's directory."""

    view: Tree

    def __init__(self, project: str, directory: str) -> None:
        _refuse_submounts(project)
        self._directory = directory
        self._point = f"{directory}/view"
        self.host = Tree(project)
        for name in ("view", "work"):
            os.makedirs(f"{directory}/{name}", 0o700, exist_ok=True)
        if not os.path.exists(f"{directory}/upper"):
            os.makedirs(f"{directory}/upper.new", 0o700, exist_ok=True)
            os.chmod(f"{directory}/upper.new", self._host_mode())
            os.rename(f"{directory}/upper.new", f"{directory}/upper")
        self.upper = Tree(f"{directory}/upper")

    def _host_mode(self) -> int:
        return stat.S_IMODE(os.fstat(self.host.root).st_mode)

    def empty_upper(self) -> None:
        """Only before `mount`: the kernel loses writes if this is done under it."""
        for name in self.upper.names(ROOT):
            self.upper.remove_all(name)
        self.upper.set_mode(ROOT, self._host_mode())

    def mount(self) -> None:
        with setting_up(Layer.OVERLAY), ExitStack() as stack:
            # Every layer is named by descriptor, so no path needs escaping in the options.
            work = stack.enter_context(Tree(f"{self._directory}/work"))
            layers = {"lower": self.host, "upper": self.upper, "work": work}
            options = [f"{name}dir=/proc/self/fd/{tree.root}" for name, tree in layers.items()]
            # Without xino, file watchers in the jail go deaf in new directories after a remount.
            mounts.mount("overlay", self._point, _FLAGS, ",".join([*options, "userxattr,xino=on"]))
        # The kernel makes it with mode 0, which would stop the person's `rm -r`.
        with suppress(FileNotFoundError):
            os.chmod(f"{self._directory}/work/work", 0o700)
        self.view = Tree(self._point)

    def unmount(self) -> None:
        self.view.close()
        mounts.unmount(self._point)

    def forget_lookups(self) -> None:
        """Make the kernel look at the host again, for every path that no process holds."""
        mounts.mount("overlay", self._point, _FLAGS | mounts.REMOUNT)

    def is_opaque(self, directory: bytes) -> bool:
        """Whether a directory of the upper layer hides the host's directory of that name."""
        with suppress(OSError), closing(self.upper.open(directory, os.O_DIRECTORY)) as opened:
            return os.getxattr(opened, _OPAQUE) == b"y"
        return False
