"""Reading and writing one file from inside the jail, so that it takes the jail's rights.

The jail runs fileaccess.bash as a function that has the tool's name. So the log shows the command
`write_file src/a.py`, and content travels only through pipes. It needs just bash and coreutils,
since the jail may not show the Python that we run on.
"""

import os
import shlex
import socket
import subprocess
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib.resources import files
from typing import BinaryIO

from shadowsh.api.process import Process
from shadowsh.api.results import RunOptions
from shadowsh.errors import ShadowError
from shadowsh.mcp.jail import Jail, outside_the_view, path_for_jail
from shadowsh.places import within_any
from shadowsh.protocol.request import IS_SHELL
from shadowsh.text.quoting import printable, quote

_SECONDS = 120
_LONGEST_FIELD = 1 << 16
_CHANGES_BASH = ("BASH", "SHELLOPTS", "POSIXLY_CORRECT")  # as the start of a variable's name
_NOT_FILES = {
    b"directory": ("is a directory", "list it with the run tool"),
    b"symbolic link": ("is a loop of symlinks", "remove it with the run tool"),
}


class JailedFile:
    """A regular file in the view, or a place for one. Call `read` once, then perhaps `write`."""

    def __init__(self, path: str, roots: list[str], source: BinaryIO, sink: BinaryIO) -> None:
        self._source, self._sink = source, sink
        real, kind, size = (self._field() for _ in range(3))
        self.real = os.fsdecode(real)
        if not within_any(self.real, roots):
            raise outside_the_view(path, self.real, roots)
        if path.endswith("/") or (kind and not kind.startswith(b"regular")):
            special = f"is a {printable(kind)}, not a regular file", "use the run tool"
            cause, hint = _NOT_FILES.get(b"directory" if path.endswith("/") else kind, special)
            raise ShadowError(f"{quote(path)} {cause}", hint)
        self.exists, self.size = bool(kind), int(size) if size.isdigit() else 0
        self.content = b""  # as much as has been read
        self.new_content: bytes | None = None

    def _field(self) -> bytes:
        field = bytearray()
        while (byte := self._source.read(1)) != b"\0":
            if not byte or len(field) > _LONGEST_FIELD:
                raise EOFError
            field += byte
        return bytes(field)

    def read(self, count: int, first_line: int = 1) -> bytes:
        """Up to `count` bytes, from the start of a line."""
        self._sink.write(b"%d %d\n" % (first_line, count))
        self._sink.flush()
        self.content = self._source.read(count)
        return self.content

    def write(self, content: bytes) -> None:
        """Have the content replaced once the tool has returned."""
        self.new_content = content


class FileAccess(Process):
    """One use of a file tool. `use` is given the file, and returns the tool's answer."""

    def __init__(self, jail: Jail, tool: str, path: str, use: Callable[[JailedFile], str]) -> None:
        self._roots, self._use = jail.roots(), use
        self._path, self._tool = path_for_jail(path, self._roots), tool
        self._answer: str | ShadowError | None = None
        self.file: JailedFile | None = None
        self._complaints: list[bytes] = []
        script = files(__package__).joinpath("fileaccess.bash").read_text()
        variables = {k: v for k, v in os.environ.items() if not k.startswith(_CHANGES_BASH)}
        options: RunOptions = {
            "env": variables | {f"BASH_FUNC_{tool}%%": f"() {{\n{script}}}"},
            "also": jail.options.get("also", ()),
            "expose": jail.options.get("expose", ()),
            "timeout": _SECONDS,
        }
        title = shlex.join([tool, self._path.removeprefix(f"{jail.location.project}/") or "."])
        super().__init__(jail.location, ["bash", "--norc", "-c", title], options)
        self._request.flags = IS_SHELL

    def answer(self) -> str:
        """Run it. Raises ShadowError if the tool or the jail refuses."""
        try:
            code, reason = self.run().returncode, b"".join(self._complaints).strip()
        except subprocess.TimeoutExpired:
            code, reason = 1, b"it took too long"
        if isinstance(self._answer, ShadowError) and not reason:
            raise self._answer
        if code or not isinstance(self._answer, str):
            # Each program ends its message with the system's own words for the error.
            cause = printable(reason.rpartition(b": ")[2][:200]) or f"exit code {code}"
            hint = "look at the file with the run tool"
            raise ShadowError(f"{self._tool} failed on {quote(self._path)}: {cause}", hint)
        return self._answer

    def _connect_streams(self, ours: ExitStack, theirs: ExitStack) -> list[int]:
        (stdin, sink), (source, stdout), (complaints, stderr) = os.pipe(), os.pipe(), os.pipe()
        for descriptor in (stdin, stdout, stderr):
            theirs.callback(os.close, descriptor)
        for descriptor in (source, complaints):
            ours.callback(os.close, descriptor)
        self._from_jail, self._to_jail = source, ours.enter_context(open(sink, "wb"))  # noqa: SIM115
        self._sinks[complaints] = self._complaints.append
        return [stdin, stdout, stderr]

    def _wait(self, connection: socket.socket) -> int | None:
        with (
            suppress(EOFError, BrokenPipeError),  # the script has failed, and will say why
            open(self._from_jail, "rb", closefd=False) as source,
            self._to_jail as sink,
        ):
            try:
                file = self.file = JailedFile(self._path, self._roots, source, sink)
                self._answer = self._use(file)
            except ShadowError as refusal:
                self._answer = refusal
            else:
                content = file.new_content
                sink.write(b"done\n" if content is None else b"write\n" + content)
        return super()._wait(connection)
