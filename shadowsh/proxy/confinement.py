"""What the proxy's process gives up before it reads a byte from the jail."""

import errno
import os
import sys
from contextlib import suppress

import pyseccomp

from shadowsh import places
from shadowsh.linux import landlock, namespaces
from shadowsh.linux.libc import prctl

_PR_SET_DUMPABLE = 4
# It can make no socket, start no program, and change nothing about a file.
_ALLOWED = """
    brk clock_gettime clock_nanosleep clone close exit exit_group fcntl fstat futex getcwd
    getdents64 getpeername getpid getrandom getsockname getsockopt gettid gettimeofday lseek lstat
    madvise membarrier memfd_create mmap mprotect mremap munmap newfstatat poll ppoll pread64 read
    readv recvfrom recvmsg restart_syscall rseq rt_sigaction rt_sigprocmask rt_sigreturn
    sched_getaffinity sched_yield sendmsg sendto set_robust_list setsockopt shutdown sigaltstack
    stat statx sysinfo uname write writev getegid geteuid getgid getuid
"""
_FLAGS_ARGUMENT = {"open": 1, "openat": 2}
_FIONBIO = 0x5421


def hide_memory() -> None:
    """Keep our memory out of core files, and from the user's other processes."""
    prctl(_PR_SET_DUMPABLE, 0)


def confine() -> None:
    """Leave this process able to read Python's modules, and to use the sockets that it is given."""
    namespaces.forbid_new_privileges()
    with suppress(PermissionError):  # only root has any
        namespaces.drop_capabilities()
    modules = [each for each in sys.path if each.startswith((sys.prefix, sys.base_prefix))]
    readable = filter(os.path.isdir, [*modules, places.package_directory()])
    opened = [os.open(path, os.O_PATH) for path in readable]
    landlock.restrict((each, landlock.READ_FILE | landlock.READ_DIRECTORY) for each in opened)
    for each in opened:
        os.close(each)
    _filter_system_calls()


def _filter_system_calls() -> None:
    lib = pyseccomp
    allowlist = lib.SyscallFilter(lib.ERRNO(errno.ENOSYS))
    only_to_read = {  # an early Landlock does not stop O_TRUNC
        name: [lib.Arg(index, lib.MASKED_EQ, os.O_ACCMODE | os.O_TRUNC | os.O_CREAT, 0)]
        for name, index in _FLAGS_ARGUMENT.items()
    }
    rules = dict.fromkeys(_ALLOWED.split(), ()) | only_to_read
    rules |= {"ioctl": [lib.Arg(1, lib.EQ, _FIONBIO)]}
    for name, arguments in rules.items():
        if (number := lib.resolve_syscall(lib.Arch.NATIVE, name)) >= 0:
            allowlist.add_rule(lib.ALLOW, number, *arguments)
    allowlist.load()
