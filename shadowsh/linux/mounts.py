"""Mounts."""

import errno
import os
import struct
from collections.abc import Sequence
from contextlib import suppress

from shadowsh.linux.libc import by_architecture, call, syscall

NO_SETUID = 0x2
NO_DEVICES = 0x4
NO_EXEC = 0x8
HARMLESS = NO_SETUID | NO_DEVICES
_REMOUNT = 0x20
_RECURSIVE = 0x4000
_PRIVATE = 0x40000
_DETACH = 0x2
_NO_FOLLOW = 0x8
_OWN_ROOT_AND_CWD = 0x200

READ_ONLY = 0x1  # as a mount attribute, which shares the three NO_* values

_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_OPEN_TREE_CLONE = 0x1
_AT_EMPTY_PATH = 0x1000
_AT_RECURSIVE = 0x8000
_MOVE_BY_DESCRIPTORS = 0x4 | 0x40


def mount(kind: str, target: str, flags: int = 0, options: str = "") -> None:
    """Mount a file system of type `kind` that needs no device, such as tmpfs or proc."""
    call("mount", kind.encode(), os.fsencode(target), kind.encode(), flags, options.encode())


def mount_overlay(target: str, lowers: Sequence[int], upper: int, work: int) -> None:
    """Mount an overlay, with the topmost of `lowers` first.

    Every layer is an open directory, so no path needs escaping in the options.
    """
    layers = {"lower": lowers, "upper": [upper], "work": [work]}
    options = [
        f"{name}dir=" + ":".join(f"/proc/self/fd/{each}" for each in directories)
        for name, directories in layers.items()
    ]
    # Without xino, file watchers go deaf in new directories after a remount.
    mount("overlay", target, HARMLESS, ",".join([*options, "userxattr", "xino=on"]))
    with suppress(FileNotFoundError):  # the kernel makes it with mode 0, which stops `rm -r`
        os.chmod("work", 0o700, dir_fd=work)


def forget_lookups(overlay: str) -> None:
    """Make an overlay look at its lower layers again, for each path that no process holds."""
    mount("overlay", overlay, HARMLESS | _REMOUNT)


def unmount(target: str) -> None:
    """Detach a mount lazily, even if it is in use."""
    call("umount2", os.fsencode(target), _DETACH)


def stop_propagation() -> None:
    """Make every mount private, so that no mount or unmount crosses this namespace."""
    call("mount", None, b"/", None, _RECURSIVE | _PRIVATE, None)


def _move_thread_to(namespace: int) -> None:
    call("unshare", _OWN_ROOT_AND_CWD)
    call("setns", namespace, 0)


def unmount_in(namespace: int, directory: int, name: bytes) -> None:
    """Unmount `name` in another mount namespace. The calling thread moves there for good."""
    _move_thread_to(namespace)
    os.fchdir(directory)
    call("umount2", name, _DETACH | _NO_FOLLOW)


def unmount_held(namespace: int, held: int) -> None:
    """Unmount an open mount in another namespace, with any that are stacked on it. It may have
    been moved, covered or unmounted. The calling thread moves there for good."""
    descriptors = os.open("/proc/self/fd", os.O_PATH)
    try:
        _move_thread_to(namespace)
        os.fchdir(descriptors)
        while True:
            call("umount2", b"%d" % held, _DETACH)
    except OSError as error:
        if error.errno != errno.EINVAL:  # which says that it is mounted no more
            raise
    finally:
        os.close(descriptors)


def bind(source: int, target: int, attributes: int, namespace: int | None = None) -> None:
    """Bind one open path, with the mounts under it, onto another. If the target lies in another
    `namespace`, the calling thread moves there for good."""
    os.close(bind_and_hold(source, target, attributes, namespace))


def bind_and_hold(source: int, target: int, attributes: int, namespace: int | None) -> int:
    """As `bind`, and return a descriptor of the new mount."""
    whole = _AT_EMPTY_PATH | _AT_RECURSIVE
    tree = syscall(_OPEN_TREE, source, b"", whole | _OPEN_TREE_CLONE | os.O_CLOEXEC)
    try:
        change = struct.pack("4Q", attributes, 0, 0, 0)
        syscall(_MOUNT_SETATTR, tree, b"", whole, change, len(change))
        if namespace is not None:
            _move_thread_to(namespace)
        syscall(_MOVE_MOUNT, tree, b"", target, b"", _MOVE_BY_DESCRIPTORS)
        return os.dup(tree)
    finally:
        os.close(tree)


def pivot_into(new_root: str) -> None:
    """Make a mount the root, and let go of the old one."""
    os.chdir(new_root)
    syscall(by_architecture(x86_64=155, aarch64=41), b".", b".")
    unmount(".")
    os.chdir("/")


def mount_points() -> dict[str, str]:
    """Each mount point of this process, with the type of its file system."""
    with open("/proc/self/mountinfo", "rb") as file:
        rows = [(line.split(b" ")[4], line.partition(b" - ")[2].split(b" ")[0]) for line in file]
    return {
        os.fsdecode(point.decode("unicode_escape").encode("latin-1")): os.fsdecode(kind)
        for point, kind in rows
    }


def file_system_of(real: str) -> str:
    """The type of the file system that holds a real path."""
    points = mount_points()
    while real not in points and real != "/":
        real = os.path.dirname(real)
    return points.get(real, "an unknown file system")
