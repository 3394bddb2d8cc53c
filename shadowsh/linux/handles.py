"""Memory files and process descriptors. A Python built against an old libc, as conda's is, lacks
its own functions for them."""

import fcntl

from shadowsh.linux.libc import by_architecture, syscall

WAIT_BY_DESCRIPTOR = 3  # P_PIDFD

_CLOSE_ON_EXEC_AND_SEALABLE = 0b11
_ADD_SEALS, _EVERY_SEAL = 1033, 0b1111
_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434


def memory_file(name: bytes) -> int:
    return syscall(by_architecture(x86_64=319, aarch64=279), name, _CLOSE_ON_EXEC_AND_SEALABLE)


def seal(file: int) -> None:
    fcntl.fcntl(file, _ADD_SEALS, _EVERY_SEAL)


def open_process(pid: int) -> int:
    return syscall(_PIDFD_OPEN, pid, 0)


def signal_process(process: int, number: int) -> None:
    syscall(_PIDFD_SEND_SIGNAL, process, number, None, 0)
