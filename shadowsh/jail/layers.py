"""The steps that turn a process into a cell. Each fails with its own diagnosis."""

import errno
import importlib
import os
import resource
from contextlib import ExitStack, suppress
from typing import NamedTuple

from shadowsh.errors import ShadowError
from shadowsh.jail import nesting, syscalls
from shadowsh.jail.diagnosis import Layer, missing_libseccomp, setting_up
from shadowsh.jail.mounts import Access, CellSpec
from shadowsh.jail.sysfs import mount_sysfs
from shadowsh.linux import accesstimes, landlock, mounts, namespaces, seccomp
from shadowsh.linux.tree import Tree, closing
from shadowsh.policy.hostpaths import is_private
from shadowsh.text.quoting import quote

ATTRIBUTES = {
    Access.READ: mounts.HARMLESS | mounts.READ_ONLY,
    Access.COVER: mounts.HARMLESS | mounts.READ_ONLY,
    Access.SOCKETS: mounts.HARMLESS | mounts.READ_ONLY,
    Access.WRITE: mounts.HARMLESS,
    Access.PLAIN_FILES: mounts.HARMLESS,
    Access.DEVICE: mounts.NO_SETUID | mounts.READ_ONLY,  # stops chmod, not reading and writing
}

_READ = landlock.READ_FILE | landlock.READ_DIRECTORY | landlock.EXECUTE
_USE = _READ | landlock.WRITE_FILE | landlock.TRUNCATE | landlock.IOCTL_DEVICE
_RIGHTS = {
    Access.READ: _READ,
    Access.COVER: _READ,
    Access.SOCKETS: _READ | landlock.CONNECT,
    Access.DEVICE: _USE,
    Access.PLAIN_FILES: _USE | landlock.MAKE_PLAIN | landlock.REMOVE,
    Access.WRITE: _USE | landlock.MAKE | landlock.REMOVE | landlock.REFER,
}
OLDEST_LANDLOCK = 2  # the first that lets a file move between directories

_KEYRING_FILES = ("keys", "key-users")  # the person's keyrings belong to no namespace


def enter_namespaces(most_processes: int | None = None) -> None:
    """Enter a cell's new namespaces. The caller's next child is process 1."""
    # A user namespace keeps its creator's process limit, which `ulimit` can neither show nor raise.
    _, hard = resource.getrlimit(resource.RLIMIT_NPROC)
    if most_processes and not 0 <= hard < most_processes:
        resource.setrlimit(resource.RLIMIT_NPROC, (most_processes, hard))
    with setting_up(Layer.NAMESPACES):
        namespaces.enter_new(
            namespaces.MOUNT | namespaces.PID | namespaces.NETWORK | namespaces.IPC | namespaces.UTS
        )
        mounts.stop_propagation()
    resource.setrlimit(resource.RLIMIT_NPROC, (hard, hard))


def _bind(source: str | bytes, root: Tree, target: bytes, access: Access) -> None:
    try:
        with (
            closing(os.open(source, os.O_PATH)) as opened,
            closing(root.open(target.lstrip(b"/"), os.O_PATH)) as point,
        ):
            mounts.bind(opened, point, ATTRIBUTES[access])
    except OSError as error:
        # Something that left the host since the session began need not be shown, or covered.
        if error.errno != errno.ENOENT or access not in (Access.READ, Access.COVER):
            error.filename = target
            raise


def mount_proc(target: str) -> None:
    with setting_up(Layer.PROC):
        times = accesstimes.flags_like("/proc")
        mounts.mount("proc", target, mounts.HARMLESS | mounts.NO_EXEC | times)


def _protect_proc(root_path: str, root: Tree) -> None:
    """Make the system-wide entries of /proc read-only, and hide the private ones.

    uid 0 owns the host's settings there, even in a cell.
    """
    for entry in os.scandir(f"{root_path}/proc"):
        if entry.name.isdigit() or entry.is_symlink():
            continue
        hidden = entry.is_file() and (is_private(entry.stat()) or entry.name in _KEYRING_FILES)
        source = "/dev/null" if hidden else entry.path
        _bind(source, root, os.fsencode(f"proc/{entry.name}"), Access.READ)


def _start_pids_high(root_path: str) -> None:
    """Start the cell's pids in the upper half of the range, if the kernel lets us."""
    settings = f"{root_path}/proc/sys/kernel"
    with (
        suppress(OSError),
        open(f"{settings}/pid_max") as most,
        open(f"{settings}/ns_last_pid", "w") as last,
    ):
        # At random, since agents keep pids in their files, to tell which of their runs are live.
        quarter = int(most.read()) // 4
        last.write(str(2 * quarter + int.from_bytes(os.urandom(4)) % quarter))


def enter_root(spec: CellSpec) -> None:
    """Make the cell's mounts, and pivot into its root directory."""
    root_path = os.fsdecode(spec.root)
    with setting_up(Layer.MOUNTS):
        with Tree(root_path) as skeleton:
            mounts.bind(skeleton.root, skeleton.root, ATTRIBUTES[Access.READ])
        with Tree(root_path) as root:
            mount_sysfs(root_path, root)
            for mount in spec.mounts:
                if mount.access is Access.SOCKETS and not root.status(mount.target.lstrip(b"/")):
                    raise ShadowError(
                        f"cannot pass {quote(mount.target)} to the jail: that path is hidden "
                        "there, or a staged change removes it",
                        "move the socket; or see: shadow status",
                    )
                _bind(mount.source, root, mount.target, mount.access)
                if spec.is_nested and mount.access is Access.PLAIN_FILES:
                    nesting.keep_writes_inside(root_path + os.fsdecode(mount.target))
            terminals = "newinstance,ptmxmode=0666,mode=0620"
            mounts.mount("devpts", f"{root_path}/dev/pts", mounts.NO_SETUID, terminals)
            mount_proc(f"{root_path}/proc")
            if spec.has_high_pids:
                _start_pids_high(root_path)
            if spec.is_nested and nesting.could_change_own_cgroup():
                nesting.forbid_cgroup_namespaces(f"{root_path}/proc")
            # The kernel lets a sandbox mount its own /proc only if no part of ours is covered.
            if not spec.is_nested or nesting.owns_the_kernels_files():
                _protect_proc(root_path, root)
        mounts.pivot_into(root_path)


def check_landlock() -> int:
    """Return the Landlock ABI version. Raises ShadowError if it is missing or too old."""
    with setting_up(Layer.LANDLOCK):
        version = landlock.abi()
        if version < OLDEST_LANDLOCK:
            raise OSError(errno.EINVAL, f"its ABI is {version}, and {OLDEST_LANDLOCK} is needed")
    return version


def missing(allowed: tuple[str, ...]) -> list[str]:
    """Those layers that the person lets us go without, and that this kernel lacks."""
    with suppress(OSError):  # the kernel has no Landlock
        if not allowed or landlock.abi() >= OLDEST_LANDLOCK:
            return []
    return ["landlock"]


def enforce_landlock(spec: CellSpec) -> None:
    """Repeat the mount table as Landlock rules, for any file that is reached another way."""
    if spec.is_nested:
        with setting_up(Layer.LANDLOCK):
            namespaces.forbid_new_privileges()
            landlock.restrict_scopes()
        return
    table = [(mount.target.lstrip(b"/"), _RIGHTS[mount.access]) for mount in spec.mounts]
    table += [(path.lstrip(b"/"), _RIGHTS[Access.WRITE]) for path in spec.scaffolds]
    table += [(b".", _READ), (b"proc", _USE), (b"dev/pts", _USE)]
    with setting_up(Layer.LANDLOCK), Tree("/") as root, ExitStack() as stack:
        opened = ((root.try_open(path, os.O_PATH), rights) for path, rights in table)
        namespaces.forbid_new_privileges()
        landlock.restrict(
            (stack.enter_context(closing(path)), rights) for path, rights in opened if path
        )


class Filters(NamedTuple):
    """A cell's compiled seccomp filters."""

    allowlist: bytes
    exceptions: bytes
    is_nested: bool


def compile_seccomp(*, renames: bool, is_nested: bool = False) -> Filters:
    """Compile a cell's two filters. With `renames`, each rename notifies the supervisor."""
    try:
        importlib.import_module("pyseccomp")
    except (RuntimeError, OSError):  # the library is not found, or does not load
        raise missing_libseccomp() from None
    with setting_up(Layer.SECCOMP):
        return Filters(
            syscalls.compile_allowlist(is_nested=is_nested),
            syscalls.compile_exceptions(is_nested=is_nested, notify=True, notify_renames=renames),
            is_nested,
        )


def enforce_seccomp(filters: Filters) -> int | None:
    """Load both filters. Returns the descriptor that receives their notifications.

    A process can have one listener. If an ancestor has it, the result is None.
    """
    with setting_up(Layer.SECCOMP):
        namespaces.forbid_new_privileges()
        seccomp.load(filters.allowlist, listen=False)
        try:
            return seccomp.load(filters.exceptions, listen=True)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
        silent = syscalls.compile_exceptions(is_nested=filters.is_nested, notify=False)
        seccomp.load(silent, listen=False)
        return None
