"""What an attempt leaves in its session's directory: how it ended, and what it printed."""

import os
from typing import IO, Self

import msgspec

from shadowsh.errors import ShadowError, explain
from shadowsh.linux.durable import write_file
from shadowsh.store.location import Location
from shadowsh.text.quoting import quote

VERSION = 1
LARGEST_OUTPUT = 8 << 20
KEPT_START, KEPT_END = 1 << 20, 4 << 20  # of an output that outgrows that

_LARGEST_RESULT = 4096


class _Versioned(msgspec.Struct):
    version: int


class Result(msgspec.Struct):
    """How an attempt ended. Each field is None until it has."""

    exit_code: int | None = None
    check: int | None = None  # the check's exit code; None too if there was no check
    seconds: float | None = None  # of the command alone
    was_stopped: bool = False


def _result_path(location: Location) -> str:
    return f"{location.directory}/attempt.json"


def output_path(location: Location, *, of_check: bool) -> str:
    return f"{location.directory}/{'check' if of_check else 'attempt'}.log"


def write_result(location: Location, result: Result) -> None:
    fields = {"version": VERSION, **msgspec.structs.asdict(result)}
    write_file(_result_path(location), msgspec.json.encode(fields))


def read_result(location: Location) -> Result | None:
    """None for a session that was no attempt. Raises ShadowError if the file cannot be read."""
    path = _result_path(location)
    try:
        with open(path, "rb") as file:
            stored = file.read(_LARGEST_RESULT)
        if (version := msgspec.json.decode(stored, type=_Versioned).version) != VERSION:
            raise ShadowError(
                f"{quote(path)} has version {version}, and this shadowsh reads version {VERSION}",
                "upgrade shadowsh",
            )
        return msgspec.json.decode(stored, type=Result)
    except FileNotFoundError:
        return None
    except (ValueError, RecursionError):
        hint = "delete that file; it holds none of the session's changes"
        raise ShadowError(f"cannot read {quote(path)}: it is damaged", hint) from None


def open_output(location: Location, *, of_check: bool) -> IO[bytes]:
    """Open what an attempt's command or check has printed so far."""
    try:
        return open(output_path(location, of_check=of_check), "rb")
    except FileNotFoundError:
        which = f"the session {location.name}"
        if not location.exists():
            cause = f"there is no session {location.name}"
        elif read_result(location) is None:
            cause = f"{which} is no attempt, so its output was not kept"
        else:
            cause = f"{which} has not run its {'check' if of_check else 'command'}"
        raise ShadowError(cause, "to list the attempts: shadow compare") from None


class KeptOutput:
    """A file that keeps a command's output. Of a long one it keeps the start and the end."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._file = open(path, "w+b")  # noqa: SIM115
        self._left_out = 0
        self._gap = b""  # the line that stands for what is left out
        self.failure: ShadowError | None = None  # why the rest was not kept

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._file.close()
        except OSError as error:
            self.failure = explain("keep the output", error)

    def write(self, data: bytes) -> None:
        """Add to the file. A full disk is noted in `failure`, and does not stop the command."""
        if self.failure:
            return
        try:
            self._file.write(data)
            self._file.flush()
            if self._file.tell() > LARGEST_OUTPUT:
                self._drop_the_middle()
        except OSError as error:
            self.failure = explain("keep the output", error)

    def _drop_the_middle(self) -> None:
        """Write a shorter file, and rename it, so that a reader never sees it half done."""
        size, old = self._file.tell(), self._file
        self._left_out += size - KEPT_START - len(self._gap) - KEPT_END
        self._gap = f"\n[shadow: {self._left_out:,} bytes are left out here]\n".encode()
        with old:
            self._file = open(f"{self._path}.new", "w+b")  # noqa: SIM115
            self._file.write(os.pread(old.fileno(), KEPT_START, 0) + self._gap)
            for offset in range(size - KEPT_END, size, KEPT_START):
                self._file.write(os.pread(old.fileno(), KEPT_START, offset))
            self._file.flush()
        os.rename(f"{self._path}.new", self._path)
