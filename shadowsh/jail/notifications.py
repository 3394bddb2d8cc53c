"""Answering the system calls, other than connect(), that a cell's filter holds up for us."""

import errno
from collections.abc import Callable

from shadowsh.blocks import Block
from shadowsh.jail import renames
from shadowsh.linux import seccomp
from shadowsh.linux.libc import by_architecture

BeforeRename = Callable[[bytes], None]  # given a directory's path in the jail

_CONNECT = by_architecture(x86_64=42, aarch64=203)
_NESTED_SANDBOX = Block(
    "sandbox",
    "a sandbox inside the jail",
    "user namespaces cannot nest here",
    "switch the tool's own sandbox off (Chromium: --no-sandbox; Codex: --sandbox "
    "danger-full-access; Claude Code: sandbox.enabled=false; Gemini CLI: GEMINI_SANDBOX=false)",
)


def answer_for(
    before_rename: BeforeRename, report: Callable[[Block, int], None], call: seccomp.Notification
) -> int | None:
    """The error number, 0 to let it go on, or None for a connect()."""
    if call.number == _CONNECT:
        return None
    if call.number in renames.CALLS:
        for path in renames.renamed_directories(call):
            before_rename(path)
        return 0
    report(_NESTED_SANDBOX, call.pid)
    return errno.EPERM
