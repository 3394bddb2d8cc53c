"""A cell's /sys: the machine's hardware, with the cell's own network interfaces."""

import os
from contextlib import ExitStack

from shadowsh.linux import accesstimes, mounts
from shadowsh.linux.tree import Tree, closing
from shadowsh.policy.system import INTERFACES

_FLAGS = mounts.HARMLESS | mounts.NO_EXEC | mounts.READ_ONLY


def _mount(target: str) -> bool:
    """Mount a new sysfs. The kernel refuses where part of the host's is covered, as in Docker."""
    try:
        mounts.mount("sysfs", target, _FLAGS | accesstimes.flags_like("/sys"))
    except OSError:  # the cell still gets those parts of the host's that are in its mount table
        return False
    return True


def mount_sysfs(root_path: str, root: Tree) -> None:
    """Mount /sys below a cell's root, from inside its network namespace and before other mounts.

    Root gets only the interfaces: uid 0 owns the private files of /sys, even in a cell.
    """
    target = f"{root_path}/sys"
    if os.geteuid() != 0:
        _mount(target)
        return
    with ExitStack() as stack:

        def open_interfaces() -> list[int]:
            opened = (root.open(os.fsencode(path[1:]), os.O_PATH) for path in INTERFACES)
            return [stack.enter_context(closing(each)) for each in opened]

        points = open_interfaces()
        if _mount(target):
            for source, point in zip(open_interfaces(), points, strict=True):
                mounts.bind(source, point, _FLAGS)
            mounts.unmount(target)
