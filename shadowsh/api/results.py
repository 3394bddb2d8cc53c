"""What a session's methods take and give. The tables are those of the `--json` output."""

from collections.abc import Mapping, Sequence
from typing import IO, Any, TypedDict

from shadowsh.api.policy import Path, Policy
from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.protocol.shapes import Blocked, Change, Comparison, LogEntry

__all__ = [
    "Applied",
    "Arguments",
    "AttemptOptions",
    "Blocked",
    "Change",
    "Comparison",
    "ConflictError",
    "LogEntry",
    "Path",
    "Policy",
    "RunOptions",
    "Stream",
]

Arguments = Path | Sequence[Path | bytes]
Stream = int | IO[Any] | None


class Applied(TypedDict):
    applied: list[Change]
    held: list[Change]  # sensitive, and still staged
    conflicts: list[Change]


class RunOptions(Policy, total=False):
    """With those of `subprocess.run`."""

    input: str | bytes | None
    stdin: Stream
    stdout: Stream
    stderr: Stream
    capture_output: bool
    shell: bool
    cwd: Path | None
    env: Mapping[str, str] | None
    timeout: float | None
    check: bool
    text: bool | None
    encoding: str | None
    errors: str | None


class AttemptOptions(Policy, total=False):
    """Those of `RunOptions` that make sense for several commands at once, and two more."""

    check: str | bool | None  # as for an apply
    base: str | None
    input: str | bytes | None
    stdin: Stream
    shell: bool
    cwd: Path | None
    env: Mapping[str, str] | None
    timeout: float | None


class ConflictError(ShadowError):
    """Nothing was applied, since both sides changed the paths in `conflicts`."""

    def __init__(self, message: str, hint: str, conflicts: list[Change]) -> None:
        super().__init__(message, hint, EXIT_HELD)
        self.conflicts = conflicts
