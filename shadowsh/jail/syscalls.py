"""The seccomp filters of a cell."""

import errno
import socket
import termios
from typing import Any

from shadowsh.jail import links, owners, renames
from shadowsh.linux import namespaces, seccomp
from shadowsh.linux.handles import memory_file

# Any other call gets ENOSYS, on which libraries fall back to an older one. Names that this
# architecture or the host's libseccomp lacks are skipped, and so stay denied.
ALLOWED = {
    "files": """
        access chdir chmod chown close close_range copy_file_range creat dup dup2 dup3 faccessat
        faccessat2 fadvise64 fallocate fchdir fchmod fchmodat fchmodat2 fchown fchownat fcntl
        fdatasync flock fstat fstatfs fsync ftruncate futimesat getcwd getdents getdents64 ioctl
        lchown link linkat lseek lstat mkdir mkdirat mknod mknodat newfstatat open openat openat2
        pipe pipe2 pread64 preadv preadv2 pwrite64 pwritev pwritev2 read readahead readlink
        readlinkat readv rename renameat renameat2 rmdir sendfile splice stat statfs statx symlink
        symlinkat sync sync_file_range syncfs tee truncate umask unlink unlinkat utime utimensat
        utimes vmsplice write writev""",
    "extended attributes": """
        fgetxattr flistxattr fremovexattr fsetxattr getxattr lgetxattr listxattr llistxattr
        lremovexattr lsetxattr removexattr setxattr""",
    "waiting": """
        epoll_create epoll_create1 epoll_ctl epoll_pwait epoll_pwait2 epoll_wait eventfd eventfd2
        futex futex_requeue futex_wait futex_waitv futex_wake inotify_add_watch inotify_init
        inotify_init1 inotify_rm_watch io_cancel io_destroy io_getevents io_pgetevents io_setup
        io_submit poll ppoll pselect6 select""",
    "memory": """
        brk get_mempolicy madvise map_shadow_stack mbind membarrier memfd_create mincore mlock
        mlock2 mlockall mmap mprotect mremap mseal msync munlock munlockall munmap pkey_alloc
        pkey_free pkey_mprotect set_mempolicy""",
    "processes": """
        arch_prctl clone execve execveat exit exit_group fork get_robust_list getpgid getpgrp
        getpid getppid getsid gettid personality pidfd_open prctl restart_syscall rseq
        set_robust_list set_tid_address setpgid setsid unshare vfork wait4 waitid""",
    "debuggers": "kcmp pidfd_getfd process_vm_readv process_vm_writev ptrace",
    "identity": """
        capget capset getegid geteuid getgid getgroups getresgid getresuid getuid setfsgid setfsuid
        setgid setgroups setregid setresgid setresuid setreuid setuid""",
    "scheduling and limits": """
        getcpu getpriority getrlimit getrusage ioprio_get ioprio_set prlimit64
        sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr
        sched_getparam sched_getscheduler sched_rr_get_interval sched_setaffinity sched_setattr
        sched_setparam sched_setscheduler sched_yield setpriority setrlimit""",
    "signals": """
        kill pause pidfd_send_signal rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo
        rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_tgsigqueueinfo sigaltstack signalfd signalfd4
        tgkill tkill""",
    "time": """
        alarm clock_getres clock_gettime clock_nanosleep getitimer gettimeofday nanosleep setitimer
        time timer_create timer_delete timer_getoverrun timer_gettime timer_settime timerfd_create
        timerfd_gettime timerfd_settime times""",
    "sockets": """
        accept accept4 bind connect getpeername getsockname getsockopt listen recvfrom recvmmsg
        recvmsg sendmmsg sendmsg sendto setsockopt shutdown""",
    "IPC, within the cell's namespace": """
        mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedsend mq_unlink msgctl msgget msgrcv
        msgsnd semctl semget semop semtimedop shmat shmctl shmdt shmget""",
    "the system": "getrandom sysinfo uname",
    "tightening further": """
        landlock_add_rule landlock_create_ruleset landlock_restrict_self seccomp""",
}
# For a nested cell. Each needs a capability, which a command has only in namespaces of its own.
FOR_SANDBOXES = """
    chroot fsconfig fsmount fsopen fspick mount mount_setattr move_mount open_tree pivot_root
    setdomainname sethostname setns umount2"""
SOCKET_FAMILIES = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
TERMINAL_INJECTION = (termios.TIOCSTI, termios.TIOCLINUX)

_LOW_32_BITS = 0xFFFFFFFF  # the kernel ignores the rest of an ioctl number, so we must too
_BINARY_TREE = 2
_UNIX_ADDRESS_SIZE = 110
_FREES_SPACE = 0x2 | 0x8  # the modes of fallocate that punch a hole, or collapse a range


def _export(rules: Any) -> bytes:
    with open(memory_file(b"filter"), "w+b", buffering=0) as file:
        rules.export_bpf(file)
        file.seek(0)
        return file.read()


def compile_allowlist(*, is_nested: bool) -> bytes:
    """Compile the BPF program that allows system calls by their number."""
    import pyseccomp as lib

    allowlist = lib.SyscallFilter(lib.ERRNO(errno.ENOSYS))
    allowlist.set_attr(lib.Attr.ACT_BADARCH, lib.KILL_PROCESS)
    allowlist.set_attr(lib.Attr.CTL_OPTIMIZE, _BINARY_TREE)
    for name in " ".join([*ALLOWED.values(), FOR_SANDBOXES if is_nested else ""]).split():
        if (number := lib.resolve_syscall(lib.Arch.NATIVE, name)) >= 0:
            allowlist.add_rule(lib.ALLOW, number)
    for name in ("socket", "socketpair"):
        for family in SOCKET_FAMILIES:
            allowlist.add_rule(lib.ALLOW, name, lib.Arg(0, lib.EQ, family))
    return _export(allowlist)


def compile_exceptions(*, is_nested: bool, notify: bool, notify_renames: bool = False) -> bytes:
    """Compile the exceptions to the allow list, since libseccomp cannot say "all but" in one
    filter. Without `notify` it denies just the same, but tells the supervisor nothing."""
    import pyseccomp as lib

    exceptions = lib.SyscallFilter(lib.ALLOW)
    denied = lib.ERRNO(errno.EPERM)
    for request in TERMINAL_INJECTION:
        exceptions.add_rule(denied, "ioctl", lib.Arg(1, lib.MASKED_EQ, _LOW_32_BITS, request))
    for name in () if is_nested else ("clone", "unshare"):
        new_user = lib.Arg(0, lib.MASKED_EQ, namespaces.USER, namespaces.USER)
        # The supervisor refuses it too, and explains.
        exceptions.add_rule(lib.NOTIFY if notify else denied, name, new_user)
    probe = lib.Arg(0, lib.EQ, seccomp.PROBE_OPTION)
    exceptions.add_rule(lib.ERRNO(seccomp.PROBE_ANSWER), "prctl", probe)
    if notify or not is_nested:  # a sandbox of the command's own has other ids
        owners.add_rules(exceptions, notify=notify)
    if not notify:
        return _export(exceptions)
    # Not for an address of a Unix socket's size: each shell tries nscd's as it starts.
    exceptions.add_rule(lib.NOTIFY, "connect", lib.Arg(2, lib.NE, _UNIX_ADDRESS_SIZE))
    exceptions.add_rule(lib.NOTIFY, "fallocate", lib.Arg(1, lib.MASKED_EQ, _FREES_SPACE, 0))
    for number in (*renames.CALLS, links.CALL) if notify_renames else ():
        if number >= 0:
            exceptions.add_rule(lib.NOTIFY, number)
    return _export(exceptions)
