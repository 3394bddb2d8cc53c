"""Which files are open for writing, and by whom."""

import ctypes
import fcntl
import os
import signal
import stat
from contextlib import suppress

from shadowsh.linux import processes
from shadowsh.linux.libc import call
from shadowsh.linux.tree import ROOT, Tree

_LENDING_FILE_SYSTEMS = (0x6969, 0xFF534D42, 0xFE534D42)  # NFS, CIFS, SMB 2


def has_writer(opened: int) -> bool:
    """Whether any process has this file open for writing, or mapped so that it can write.

    If none has, any that opens it for writing waits until `opened` is closed, since this takes a
    read lease. Where there are no leases, as on another user's file, only a lock gives one away.
    """
    try:
        fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)  # harmless, should it be broken
        fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        if _grants_every_lease(opened):
            return True
    except OSError:
        pass
    else:
        return False
    return bool(lock_holders(os.fstat(opened)))


def _grants_every_lease(opened: int) -> bool:
    """False on NFS and SMB, which refuse a lease unless the server has lent them the file."""
    found = ctypes.create_string_buffer(256)
    call("fstatfs", opened, found)
    return int.from_bytes(found.raw[:4], "little") not in _LENDING_FILE_SYSTEMS


def lock_holders(file: os.stat_result) -> set[int]:
    """The pids that hold a lock on a file. One that /proc does not name is 0 or -1."""
    place = b"%02x:%02x:%d" % (os.major(file.st_dev), os.minor(file.st_dev), file.st_ino)
    with suppress(OSError), open("/proc/locks", "rb") as table:  # a container may hide it
        rows = (line.split() for line in table)
        return {int(row[4]) for row in rows if row[5:6] == [place] and row[1] != b"LEASE"}
    return set()


def find_writers(paths: set[bytes]) -> dict[bytes, tuple[int, bytes]]:
    """For each of these real paths, the pid and the name of a process that has it open to write.

    Processes of other users, and of an outer user namespace, are found only by their locks.
    """
    files = {}
    for path in paths:
        with suppress(OSError):  # it has gone
            files[path] = os.stat(path)
    by_inode = {(status.st_dev, status.st_ino): path for path, status in files.items()}
    names = {os.path.basename(path) for path in files}
    found = {path: pid for path, file in files.items() for pid in lock_holders(file) if pid > 0}
    with Tree("/proc") as proc:
        for pid in map(int, filter(bytes.isdigit, proc.names(ROOT))):
            for number, target in processes.descriptors(proc, pid):
                link = b"/proc/%d/fd/%b" % (pid, number)
                # By name first, since a look at another file can hang on a dead server.
                with suppress(OSError):  # closed meanwhile
                    if os.path.basename(target) in names and os.lstat(link).st_mode & stat.S_IWUSR:
                        status = os.stat(link)
                        if (status.st_dev, status.st_ino) in by_inode:
                            found.setdefault(by_inode[status.st_dev, status.st_ino], pid)
        return {path: (pid, processes.name_of(proc, pid)) for path, pid in found.items()}
