"""What a cell needs before its commands may make namespaces and mounts of their own."""

import os
from contextlib import ExitStack, suppress

from shadowsh.linux import mounts
from shadowsh.linux.tree import closing


def owns_the_kernels_files() -> bool:
    """Whether we are the host's root, under whatever number."""
    return os.stat("/proc/sys/kernel").st_uid == os.geteuid()


def could_change_own_cgroup() -> bool:
    """Whether a cgroup namespace would let a command mount its control group, and write to it.

    It could then lift its limits, or kill the host's processes in that group. Call this while the
    host's mounts are there. Where they do not tell, the answer is yes.
    """
    with open("/proc/self/mountinfo", errors="replace") as file:
        rows = [(row[3], row[4], row[-3], row[-1].split(",")) for row in map(str.split, file)]
    with open("/proc/self/cgroup", errors="replace") as file:
        groups = [line.rstrip("\n").split(":", 2)[1:] for line in file]

    def is_guarded(controllers: str, group: str) -> bool:
        kind = "cgroup" if controllers else "cgroup2"
        wanted = set(controllers.split(",")) - {""}
        for top, point, its_kind, options in rows:
            if its_kind != kind or not wanted.issubset(options):
                continue
            if "nsdelegate" in options:  # the kernel refuses such writes; systemd mounts it so
                return True
            with suppress(OSError):  # this mount shows another part of the tree
                members = f"{point}/{group.removeprefix(top)}/cgroup.procs"
                return os.stat(members).st_uid != os.geteuid()
        return False

    return not all(is_guarded(*each) for each in groups)


def forbid_cgroup_namespaces(proc: str) -> None:
    """Set their quota to zero, for the caller's user namespace and all below it."""
    with open(f"{proc}/sys/user/max_cgroup_namespaces", "w") as file:
        file.write("0")


def keep_writes_inside(directory: str) -> None:
    """Cover a directory with a copy-on-write one, so that nothing written there reaches the host.

    It is for a directory that a program outside reads, where only Landlock forbids symlinks.
    """
    with ExitStack() as stack:

        def opened(path: str) -> int:
            return stack.enter_context(closing(os.open(path, os.O_PATH)))

        lower = opened(directory)
        mounts.mount("tmpfs", directory, mounts.HARMLESS, "mode=700")
        layers = [f"{directory}/.{name}" for name in ("upper", "work")]
        for layer in layers:
            os.mkdir(layer, 0o700)
        with suppress(OSError):  # no overlay here, so the directory starts empty
            mounts.mount_overlay(directory, [lower], *map(opened, layers))
