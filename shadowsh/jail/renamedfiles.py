"""Which file a process is about to move over which, as a seccomp notification hints."""

import os

from shadowsh.linux.libc import by_architecture
from shadowsh.linux.processes import read_memory
from shadowsh.linux.seccomp import Notification
from shadowsh.linux.tree import closing

_RENAME = by_architecture(x86_64=82, aarch64=-1)
_RENAMEAT2 = by_architecture(x86_64=316, aarch64=276)
_AT_CWD = -100 & 0xFFFFFFFF
_PATH_MAX = 4096


def _path(pid: int, start: int, pointer: int) -> bytes:
    path = read_memory(pid, pointer, _PATH_MAX).partition(b"\0")[0]
    start &= 0xFFFFFFFF
    base = b"root" if path.startswith(b"/") else b"cwd" if start == _AT_CWD else b"fd/%d" % start
    directory, name = os.path.split(b"/proc/%d/%b/%b" % (pid, base, path))
    with closing(os.open(directory, os.O_PATH | os.O_DIRECTORY)) as found:
        return os.path.join(os.readlink(b"/proc/self/fd/%d" % found), name)


def replacement(call: Notification) -> tuple[bytes, bytes] | None:
    """The jail's paths of the source and the target of a rename that may replace its target.

    The process can still change its arguments, so they are only a hint.
    """
    first, second, third, fourth, flags, _ = call.arguments
    if call.number == _RENAMEAT2 and flags & 0xFFFFFFFF:
        return None
    try:
        if call.number == _RENAME:
            return _path(call.pid, _AT_CWD, first), _path(call.pid, _AT_CWD, second)
        return _path(call.pid, first, second), _path(call.pid, third, fourth)
    except OSError:  # the call will fail too, or the process has gone
        return None
