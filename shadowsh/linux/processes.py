"""Listing and signalling the processes of one PID namespace, through its own /proc."""

import ctypes
import fcntl
import os
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from shadowsh.linux.handles import signal_process
from shadowsh.linux.libc import by_architecture, call, prctl, syscall
from shadowsh.linux.tree import ROOT, Tree, closing

_PR_SET_CHILD_SUBREAPER = 36
_KCMP_FILE = 0
_LONGEST_ARGUMENTS = 1 << 14


class Process(NamedTuple):
    outer_pid: int
    pid: int  # as its own PID namespace numbers it
    parent: int | None  # likewise; None if that is not listed
    words: list[bytes]  # which it may have rewritten
    sockets: set[int]  # by inode


def adopt_orphans() -> None:
    """Become the parent of any descendant whose own parent exits."""
    prctl(_PR_SET_CHILD_SUBREAPER, 1)


def _children(proc: Tree) -> dict[int, list[int]]:
    children = defaultdict(list)
    for name in proc.names(ROOT):
        line = proc.read(name + b"/stat", 1024) if name.isdigit() else None
        if line:
            # The name in parentheses is the process's own choice, so look past the last one.
            children[int(line.rpartition(b")")[2].split()[1])].append(int(name))
    return children


def _below(children: dict[int, list[int]], ancestor: int) -> list[int]:
    found = children.pop(ancestor, [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def descendants(proc: Tree, ancestor: int) -> list[int]:
    """The pids below `ancestor`, each before its children."""
    return _below(_children(proc), ancestor)


def families(proc: Tree, parent: int) -> dict[int, list[int]]:
    """Each child of `parent`, with itself and its descendants."""
    children = _children(proc)
    return {child: [child, *_below(children, child)] for child in children.pop(parent, [])}


def field(proc: Tree, pid: int, file: bytes, name: bytes) -> int:
    """The last number of a line in a process's `status` or `io`; 0 if it has gone."""
    text = proc.read(b"%d/%b" % (pid, file), 1 << 14) or b""
    line = text.partition(b"\n%b:" % name)[2].partition(b"\n")[0]
    return int(line.split()[-1]) if line else 0


def scheduling(proc: Tree, pid: int) -> bytes | None:
    """A text that differs whenever a sleeping process has run. None if it is not asleep."""
    text = proc.read(b"%d/status" % pid, 1 << 14) or b""
    switches = text.partition(b"\nvoluntary_ctxt_switches:")[2]
    return switches if switches and b"\nState:\tS" in text else None


def lineage(proc: Tree, pid: int, below: int) -> list[int]:
    """The process and its ancestors, up to a child of `below`. Empty if it is not below that."""
    found: list[int] = []
    while pid > 1 and pid != below and pid not in found:
        found.append(pid)
        pid = field(proc, pid, b"status", b"PPid")
    return found if pid == below else []


def read_memory(pid: int, address: int, size: int) -> bytes:
    """Read another process's memory, as much of `size` as can be read.

    Unlike /proc/PID/mem, this works if the process forbids dumps.
    """
    buffer = ctypes.create_string_buffer(size)
    local, remote = (
        struct.pack("PN", start, size) for start in (ctypes.addressof(buffer), address)
    )
    with suppress(OSError):  # it has exited, or the address is bad
        count = call("process_vm_readv", pid, local, 1, remote, 1, 0)
        return buffer.raw[:count]
    return b""


def send_signal(proc: Tree, pid: int, number: int) -> None:
    """Signal a process by its pid in `proc`. Errors are ignored, as it may have exited."""
    with suppress(OSError), closing(proc.open(b"%d" % pid, os.O_DIRECTORY)) as process:
        signal_process(process, number)


def share_open_file(one: int, other: int) -> bool:
    """Whether two of our descriptors are duplicates, with one offset between them."""
    pid = os.getpid()
    try:
        return (
            syscall(by_architecture(x86_64=312, aarch64=272), pid, pid, _KCMP_FILE, one, other) == 0
        )
    except OSError:  # no kcmp: the caller knows that both are one file, so guess by the flags
        return fcntl.fcntl(one, fcntl.F_GETFL) == fcntl.fcntl(other, fcntl.F_GETFL)


def name_of(proc: Tree, pid: int) -> bytes:
    return (proc.read(b"%d/comm" % pid, 64) or b"").removesuffix(b"\n")


def descriptors(proc: Tree, pid: int) -> Iterator[tuple[bytes, bytes]]:
    """Each number that a process has open, with the file's path as that process would name it."""
    with suppress(OSError):  # it has exited, or forbids a look
        for number in proc.names(b"%d/fd" % pid):
            with suppress(OSError):  # closed meanwhile
                yield number, proc.link_target(b"%d/fd/%b" % (pid, number))


def open_files(proc: Tree, pid: int) -> Iterator[bytes]:
    """A process's working directory, and what it has open."""
    with suppress(OSError):  # it has exited, or forbids a look
        yield proc.link_target(b"%d/cwd" % pid)
    yield from (path for _, path in descriptors(proc, pid))


def _words(proc: Tree, pid: int) -> list[bytes]:
    """A process's arguments; none if it has exited. A word that the limit cuts is left out."""
    text = proc.read(b"%d/cmdline" % pid, _LONGEST_ARGUMENTS) or b""
    if len(text) == _LONGEST_ARGUMENTS:
        return [*text.split(b"\0")[:-1], b"..."]
    return text.rstrip(b"\0").split(b"\0") if text else []


def _pids(proc: Tree, pid: int) -> list[int]:
    """A process's number in each PID namespace, from that of `proc` inwards."""
    text = proc.read(b"%d/status" % pid, 1 << 20) or b""
    return [*map(int, text.partition(b"\nNSpid:")[2].partition(b"\n")[0].split())]


def grandchildren_and_below(proc: Tree, init: int) -> list[Process]:
    """The live processes below the children of a PID namespace's first process."""
    depth = len(_pids(proc, init))
    found: dict[int, Process] = {}
    for family in families(proc, init).values() if depth else ():
        for pid in family[1:]:
            pids, words = _pids(proc, pid), _words(proc, pid)
            if len(pids) >= depth and words:
                parent = found.get(field(proc, pid, b"status", b"PPid"))
                paths = (path for _, path in descriptors(proc, pid))
                sockets = {int(path[8:-1]) for path in paths if path.startswith(b"socket:[")}
                parent_pid = parent.pid if parent else None
                found[pid] = Process(pid, pids[depth - 1], parent_pid, words, sockets)
    return list(found.values())
