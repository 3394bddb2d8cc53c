"""Listing and signalling the processes of one PID namespace, through its own /proc."""

import fcntl
import os
import signal
from collections import defaultdict
from contextlib import suppress

from shadowsh.linux.libc import by_architecture, prctl, syscall
from shadowsh.linux.tree import ROOT, Tree, closing

_PR_SET_CHILD_SUBREAPER = 36
_KCMP_FILE = 0


def adopt_orphans() -> None:
    prctl(_PR_SET_CHILD_SUBREAPER, 1)


def descendants(proc: Tree, ancestor: int) -> list[int]:
    """Each process comes before its children."""
    children = defaultdict(list)
    for name in proc.names(ROOT):
        line = proc.read(name + b"/stat", 1024) if name.isdigit() else None
        if line:
            # The name in parentheses is the process's own choice, so look past the last one.
            children[int(line.rpartition(b")")[2].split()[1])].append(int(name))
    found = children.pop(ancestor, [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def send_signal(proc: Tree, pid: int, number: int) -> None:
    with suppress(OSError), closing(proc.open(b"%d" % pid, os.O_DIRECTORY)) as process:
        signal.pidfd_send_signal(process, number)


def share_open_file(one: int, other: int) -> bool:
    """Whether two of our descriptors are duplicates, with one offset between them."""
    pid = os.getpid()
    try:
        return (
            syscall(by_architecture(x86_64=312, aarch64=272), pid, pid, _KCMP_FILE, one, other) == 0
        )
    except OSError:  # no kcmp; the caller knows that it is one file
        return fcntl.fcntl(one, fcntl.F_GETFL) == fcntl.fcntl(other, fcntl.F_GETFL)


def watches_files(proc: Tree, pid: int) -> bool:
    with suppress(OSError):
        for name in proc.names(b"%d/fd" % pid):
            with suppress(OSError):
                if proc.link_target(b"%d/fd/%b" % (pid, name)) == b"anon_inode:inotify":
                    return True
    return False
