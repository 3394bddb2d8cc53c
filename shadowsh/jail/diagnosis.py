"""Why a layer could not be set up, and the narrowest fix. `doctor` and a failed start share it."""

import enum
import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.errors import ShadowError, explain
from shadowsh.linux import namespaces


class Layer(enum.Enum):
    """A step in setting up a jail. Its value completes "cannot ..." in an error message."""

    NAMESPACES = "create unprivileged namespaces"
    OVERLAY = "mount an overlay"
    MOUNTS = "build the jail's file system"
    PROC = "mount a fresh /proc"
    LOOPBACK = "bring up the jail's loopback"
    LANDLOCK = "enable Landlock"
    SECCOMP = "load the seccomp filter"


Diagnosis = tuple[str, str]  # the cause, and the fix

_NEWER = "use Linux 5.19 or later"
_WITHOUT_LANDLOCK = 'or go without that layer: allow_missing = ["landlock"] in the config'
_FIXES = {
    Layer.NAMESPACES: "use a kernel with CONFIG_USER_NS, and not from within a chroot",
    Layer.OVERLAY: "set XDG_STATE_HOME to a directory on ext4, XFS, Btrfs or tmpfs",
    Layer.MOUNTS: _NEWER,
    Layer.PROC: _NEWER,
    Layer.LOOPBACK: "use a kernel with network namespaces and netlink",
    Layer.LANDLOCK: f"{_NEWER}; {_WITHOUT_LANDLOCK}",
    Layer.SECCOMP: f"{_NEWER}, with CONFIG_SECCOMP_FILTER",
}
_LIBSECCOMP = {
    "debian": "sudo apt install libseccomp2",
    "fedora": "sudo dnf install libseccomp",
    "arch": "sudo pacman -S libseccomp",
    "suse": "sudo zypper install libseccomp2",
    "alpine": "sudo apk add libseccomp",
}
_APPARMOR_FIX = (
    "shadow doctor --apparmor | sudo tee /etc/apparmor.d/shadowsh "
    "&& sudo apparmor_parser -r /etc/apparmor.d/shadowsh"
)


def _read(path: str) -> str:
    try:
        with open(path, errors="replace") as file:
            return file.read().strip()
    except OSError:
        return ""


def _sysctl(name: str) -> str:
    return _read("/proc/sys/" + name.replace(".", "/"))


def _sysctl_command(setting: str) -> str:
    """The shell command that sets a sysctl, now and after each reboot."""
    return f"echo {setting} | sudo tee /etc/sysctl.d/60-shadowsh.conf && sudo sysctl --system"


def _has_seccomp_filter() -> bool:
    return "\nSeccomp:\t2" in _read("/proc/self/status")


def wsl_version() -> int | None:
    """1 or 2 under the Windows Subsystem for Linux; otherwise None."""
    release = _sysctl("kernel.osrelease")
    if release.endswith("Microsoft"):
        return 1
    return 2 if "microsoft" in release else None


def _quota() -> Diagnosis:
    """Find which namespace quota is used up.

    It tries each kind, since the quotas of outer namespaces cannot be read from within.
    """
    refused = (kind for kind, flag in namespaces.KINDS.items() if not namespaces.can_create(flag))
    name = f"user.max_{next(refused, 'user')}_namespaces"
    return f"the quota {name} is zero or used up", _sysctl_command(f"{name}=16384")


def _denial(layer: Layer) -> Diagnosis | None:
    """Find which security setting refused a layer with EPERM or EACCES."""
    if layer is Layer.NAMESPACES and _sysctl("kernel.unprivileged_userns_clone") == "0":
        setting = "kernel.unprivileged_userns_clone"
        return f"Debian's {setting} is off", _sysctl_command(f"{setting}=1")
    label = _read("/proc/self/attr/apparmor/current")
    is_limited = _sysctl("kernel.apparmor_restrict_unprivileged_userns") == "1"
    is_confined = label.endswith("(enforce)")
    has_namespace = _read("/proc/self/uid_map") == ""  # a new one has no mapping yet
    if layer is Layer.NAMESPACES and not has_namespace and _has_seccomp_filter():
        return "a seccomp profile, such as Docker's, forbids it", _in_container("seccomp")
    if label.startswith(("docker-", "containers-", "cri-")):
        return "the container's AppArmor profile forbids it", _in_container("apparmor")
    if layer is Layer.PROC:
        return "part of /proc is masked, as in Docker", _in_container("systempaths")
    if is_confined or (is_limited and not label.startswith("shadowsh")):
        return "AppArmor limits user namespaces, as on Ubuntu 24.04", _APPARMOR_FIX
    return None


def _in_container(option: str) -> str:
    return f"run the container with --security-opt {option}=unconfined"


def _landlock(code: int | None) -> Diagnosis | None:
    if wsl_version() == 2:
        return "this WSL 2 kernel is too old", f"in Windows: wsl --update; {_WITHOUT_LANDLOCK}"
    if code == errno.EOPNOTSUPP:
        active = _read("/sys/kernel/security/lsm") or "<the modules that are active now>"
        fix = f"add lsm=landlock,{active} to the kernel's command line, and reboot"
        return "the kernel has it, but it is not enabled", f"{fix}; {_WITHOUT_LANDLOCK}"
    if code == errno.ENOSYS:
        fix = f"{_NEWER}, with CONFIG_SECURITY_LANDLOCK"
        if _has_seccomp_filter():
            fix += ", and a seccomp profile that allows landlock_*"
        return "the kernel does not offer it", f"{fix}; {_WITHOUT_LANDLOCK}"
    return None


def _diagnose(layer: Layer, code: int | None) -> Diagnosis | None:
    if wsl_version() == 1:
        name = os.environ.get("WSL_DISTRO_NAME", "DISTRIBUTION")
        return "WSL 1 has no Linux kernel", f"in Windows: wsl --set-version {name} 2"
    if layer is Layer.NAMESPACES and code == errno.ENOSPC:
        return _quota()
    if layer is Layer.LANDLOCK:
        return _landlock(code)
    return _denial(layer) if code in (errno.EPERM, errno.EACCES) else None


def listener_is_taken() -> Diagnosis:
    """Why the jail's filter cannot notify the supervisor."""
    cause = "a parent process already has the one seccomp listener"
    if wsl_version() == 2:
        fix = "set networkingMode=nat in .wslconfig, and in Windows run: wsl --shutdown"
        return f"{cause}, for WSL's mirrored networking", fix
    fix = "start shadowsh outside that parent; on WSL 2, set networkingMode=nat in .wslconfig"
    return f"{cause}, as under WSL 2 with mirrored networking or in some containers", fix


def missing_libseccomp() -> ShadowError:
    """The error for a missing libseccomp, with this distribution's install command."""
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
    """Turn an OSError in the block into a ShadowError with the likely cause and its fix."""
    try:
        yield
    except OSError as error:
        failure = explain(layer.value, error)
        if found := _diagnose(layer, error.errno):
            raise ShadowError(f"cannot {layer.value}: {found[0]}", found[1]) from None
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise failure from None
        raise ShadowError(failure.message, _FIXES[layer]) from None
