"""Calls into the C library that raise OSError."""

import ctypes
import errno
import os

_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.restype = ctypes.c_long

_OPENAT2 = ctypes.c_long(437)
_MACHINE = os.uname().machine

Argument = int | bytes | ctypes.Array[ctypes.c_char] | None


def call(function: str, *arguments: Argument) -> int:
    """Call a libc function by name. Raises OSError if it returns -1."""
    widened = [ctypes.c_long(a) if isinstance(a, int) else a for a in arguments]
    result: int = getattr(_libc, function)(*widened)
    if result == -1:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def syscall(number: int, *arguments: Argument) -> int:
    return call("syscall", number, *arguments)


def openat2(directory: int, path: bytes, how: bytes) -> int:
    """Call openat2. It bypasses `syscall` for speed, since it is called for every file."""
    opened: int = _libc.syscall(_OPENAT2, directory, path, how, ctypes.c_long(len(how)))
    if opened < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code), path)
    return opened


def by_architecture(*, x86_64: int, aarch64: int) -> int:
    """The number of a system call that is older than the table all architectures share."""
    if _MACHINE not in ("x86_64", "aarch64"):  # where either number would be some other call
        raise OSError(errno.ENOSYS, f"the system calls of {_MACHINE} are not known")
    return x86_64 if _MACHINE == "x86_64" else aarch64


def prctl(option: int, value: int = 0) -> int:
    return call("prctl", option, value, 0, 0, 0)
