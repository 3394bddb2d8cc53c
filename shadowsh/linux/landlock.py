"""Landlock rulesets for files."""

import os
import stat
import struct
from collections.abc import Iterable

from shadowsh.linux.libc import syscall

EXECUTE = 1 << 0
WRITE_FILE = 1 << 1
READ_FILE = 1 << 2
READ_DIRECTORY = 1 << 3
REMOVE = 1 << 4 | 1 << 5
MAKE_PLAIN = 1 << 7 | 1 << 8  # directories and regular files
MAKE = MAKE_PLAIN | 1 << 9 | 1 << 10 | 1 << 12  # all but character and block devices
REFER = 1 << 13
TRUNCATE = 1 << 14
IOCTL_DEVICE = 1 << 15
CONNECT = 1 << 16  # to a Unix socket that was bound outside the ruleset's domain

_FOR_FILES = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE | IOCTL_DEVICE | CONNECT
# How many file rights there are from each ABI on.
_RIGHTS_SINCE = {1: 13, 2: 14, 3: 15, 5: 16, 9: 17}
_SCOPES_SINCE = 6
_SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS = 0b11

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = 1
_PATH_BENEATH = 1


def abi() -> int:
    """The kernel's Landlock ABI version. Raises OSError if Landlock is unavailable."""
    return syscall(_CREATE_RULESET, None, 0, _ASK_VERSION)


def restrict(rules: Iterable[tuple[int, int]]) -> None:
    """Deny every file access but these: each is an open path and the rights beneath it."""
    version = abi()
    _enforce((1 << max(n for since, n in _RIGHTS_SINCE.items() if since <= version)) - 1, rules)


def restrict_scopes() -> None:
    """Deny only signals and abstract sockets that lead outside, if the kernel can.

    A ruleset that handles any right to files would also forbid every mount.
    """
    if abi() >= _SCOPES_SINCE:
        _enforce(0, ())


def _enforce(handled: int, rules: Iterable[tuple[int, int]]) -> None:
    scopes = _SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS if abi() >= _SCOPES_SINCE else 0
    attributes = struct.pack("3Q", handled, 0, scopes)
    ruleset = syscall(_CREATE_RULESET, attributes, len(attributes), 0)
    try:
        for path, rights in rules:
            possible = handled if stat.S_ISDIR(os.fstat(path).st_mode) else handled & _FOR_FILES
            rule = struct.pack("=Qi", rights & possible, path)
            syscall(_ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        syscall(_RESTRICT_SELF, ruleset, 0)
    finally:
        os.close(ruleset)
