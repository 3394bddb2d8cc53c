"""The one error type, and the exit codes."""

import errno
import os
import sys

from shadowsh.text.quoting import quote

EXIT_FAILED = 1
EXIT_USAGE = 2
EXIT_HELD = 3
EXIT_TIMED_OUT = 124
EXIT_SANDBOX = 125

FREE_SPACE = "free some space and try again; staged changes are kept"
_HINTS = {
    errno.ENOSPC: FREE_SPACE,
    errno.EDQUOT: FREE_SPACE,
    errno.EACCES: "check the owner and permissions",
    errno.EROFS: "use a writable file system",
    errno.EMFILE: "raise the limit on open files (ulimit -n), then run: shadow stop",
}


class ShadowError(Exception):
    """A failure that a person can act on: a one-line cause and a hint."""

    def __init__(self, message: str, hint: str = "", exit_code: int = EXIT_FAILED) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.exit_code = exit_code

    def __str__(self) -> str:
        return f"{self.message}\nhint: {self.hint}" if self.hint else self.message


def unsupported_system() -> ShadowError | None:
    """Why shadowsh cannot run here at all, if it cannot."""
    if sys.platform != "linux":
        hint = "use WSL 2 on Windows, or a Linux virtual machine on macOS"
        return ShadowError("shadowsh runs on Linux only", hint)
    if (machine := os.uname().machine) not in ("x86_64", "aarch64"):
        hint = "it knows the system calls of no other architecture; use one of those"
        return ShadowError(f"shadowsh runs on x86-64 and arm64 only, and this is {machine}", hint)
    if sys.maxsize < 1 << 32:
        return ShadowError(f"this is a 32-bit Python on {machine}", "install with a 64-bit one")
    return None


def explain(doing: str, error: OSError) -> ShadowError:
    """Turn a failed system call into "cannot DOING: why"."""
    named = isinstance(error.filename, (str, bytes))
    where = f"{quote(os.fsencode(error.filename))}: " if named else ""
    hint = _HINTS.get(error.errno or 0, "shadow doctor")
    return ShadowError(f"cannot {doing}: {where}{error.strerror or error}", hint)


def not_live() -> ShadowError:
    """The error for a request that needs a running session, when there is none."""
    hint = "run a command first; or use --allow-host, or allow_host in the config"
    return ShadowError("the session is not running", hint)


def nothing_to_publish() -> ShadowError:
    """As `not_live`, for a port."""
    hint = "start the server first; or use --publish, or publish in the config"
    return ShadowError("the session is not running", hint)
