"""Answering the system calls, other than connect(), that a cell's filter holds up for us."""

import errno
from collections.abc import Callable
from typing import NamedTuple

from shadowsh.blocks import Block
from shadowsh.jail import renames
from shadowsh.linux import seccomp
from shadowsh.linux.libc import by_architecture

_CONNECT = by_architecture(x86_64=42, aarch64=203)
_FALLOCATE = by_architecture(x86_64=285, aarch64=47)
_NESTED_SANDBOX = Block(
    "sandbox",
    "a sandbox inside the jail",
    "user namespaces cannot nest here",
    "switch the tool's own sandbox off (Chromium: --no-sandbox; Codex: --sandbox "
    "danger-full-access; Claude Code: sandbox.enabled=false; Gemini CLI: GEMINI_SANDBOX=false)",
)


class Hooks(NamedTuple):
    before_rename: Callable[[bytes], None]  # given a directory's path in the jail
    refuse_allocation: Callable[[str, int, int], Block | None]  # given a file, offset and size


def answer_for(
    hooks: Hooks, report: Callable[[Block, int], None], call: seccomp.Notification
) -> int | None:
    """The error number, 0 to let it go on, or None for a connect()."""
    if call.number == _CONNECT:
        return None
    if call.number in renames.CALLS:
        for path in renames.renamed_directories(call):
            hooks.before_rename(path)
        return 0
    if call.number == _FALLOCATE:
        descriptor, _mode, offset, size, *_ = call.arguments
        file = f"/proc/{call.pid}/fd/{descriptor & 0xFFFFFFFF}"
        if block := hooks.refuse_allocation(file, offset, size):
            report(block, call.pid)
        return errno.ENOSPC if block else 0
    report(_NESTED_SANDBOX, call.pid)
    return errno.EPERM
