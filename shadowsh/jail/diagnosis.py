"""Why a layer could not be set up, and the fix. `doctor` and a failed start share it."""

import enum
import errno
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.errors import ShadowError, explain


class Layer(enum.Enum):
    NAMESPACES = "namespaces"
    OVERLAY = "overlay"
    MOUNTS = "mounts"
    PROC = "proc"
    LOOPBACK = "loopback"
    LANDLOCK = "landlock"
    SECCOMP = "seccomp"


_APPARMOR = "kernel.apparmor_restrict_unprivileged_userns"
_DOING = {
    Layer.NAMESPACES: "create unprivileged namespaces",
    Layer.OVERLAY: "mount an overlay",
    Layer.MOUNTS: "build the jail's file system",
    Layer.PROC: "mount a fresh /proc",
    Layer.LOOPBACK: "bring up the jail's loopback",
    Layer.LANDLOCK: "enable Landlock",
    Layer.SECCOMP: "load the seccomp filter",
}
_FIXES = {
    Layer.NAMESPACES: "in a container, run it with --security-opt seccomp=unconfined; "
    "otherwise use a kernel with CONFIG_USER_NS",
    Layer.OVERLAY: "set XDG_STATE_HOME to a directory on ext4, XFS, Btrfs or tmpfs, "
    "and check that the kernel has overlayfs",
    Layer.MOUNTS: "use Linux 5.19 or later",
    Layer.PROC: "part of /proc is masked; run the container with "
    "--security-opt systempaths=unconfined",
    Layer.LOOPBACK: "use a kernel with network namespaces and netlink",
    Layer.LANDLOCK: "use Linux 5.19 or later, with landlock in the lsm= boot parameter",
    Layer.SECCOMP: "use Linux 5.19 or later, with CONFIG_SECCOMP_FILTER",
}
_LIBSECCOMP = {
    "debian": "sudo apt install libseccomp2",
    "fedora": "sudo dnf install libseccomp",
    "arch": "sudo pacman -S libseccomp",
    "suse": "sudo zypper install libseccomp2",
    "alpine": "sudo apk add libseccomp",
}


def _sysctl(name: str) -> str | None:
    try:
        with open("/proc/sys/" + name.replace(".", "/")) as file:
            return file.read().strip()
    except OSError:
        return None


def _fix(layer: Layer, error: OSError) -> str:
    if layer is Layer.NAMESPACES and error.errno == errno.ENOSPC:
        kinds = (f"user.max_{kind}_namespaces" for kind in ("mnt", "pid", "net", "ipc", "uts"))
        quota = next((name for name in kinds if _sysctl(name) == "0"), "user.max_user_namespaces")
        return f"sudo sysctl -w {quota}=16384"
    if error.errno in (errno.EPERM, errno.EACCES):
        if _sysctl("kernel.unprivileged_userns_clone") == "0":
            return "sudo sysctl -w kernel.unprivileged_userns_clone=1"
        if _sysctl(_APPARMOR) == "1":
            return f"sudo sysctl -w {_APPARMOR}=0"
    return _FIXES[layer]


def missing_libseccomp() -> ShadowError:
    import platform

    try:
        release = platform.freedesktop_os_release()
    except OSError:
        release = {}
    names = f"{release.get('ID', '')} {release.get('ID_LIKE', '')}".split()
    fix = next((_LIBSECCOMP[name] for name in names if name in _LIBSECCOMP), "install libseccomp")
    return ShadowError("cannot compile the seccomp filter: libseccomp is not installed", fix)


@contextmanager
def setting_up(layer: Layer) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        failure = explain(_DOING[layer], error)
        if layer is Layer.NAMESPACES and error.errno == errno.ENOSPC:
            failure.message = f"cannot {_DOING[layer]}: the kernel's quota of them is used up"
        elif error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise failure from None
        raise ShadowError(failure.message, _fix(layer, error)) from None
