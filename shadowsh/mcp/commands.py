"""The `run` tool: one shell command in the jail, and the report of it."""

import json
import os
import socket
import subprocess
from contextlib import ExitStack

from shadowsh.api.process import Process
from shadowsh.display.summary import after_command
from shadowsh.errors import EXIT_TIMED_OUT, ShadowError
from shadowsh.linux import frames
from shadowsh.mcp.jail import Jail
from shadowsh.mcp.output import PLAIN, CappedOutput, capped
from shadowsh.protocol.wire import Kind

USUAL_SECONDS = 120

_LONGEST_COMMAND = 128 * 1024 - 1  # the kernel's limit on one argument


class ShellCommand(Process):
    """A command with no input, whose stdout and stderr are kept together, and capped."""

    def __init__(self, jail: Jail, command: str, seconds: float | None) -> None:
        if "\0" in command or len(command.encode()) > _LONGEST_COMMAND:
            raise ShadowError(
                "a command must be shorter than 128 KiB, and have no NUL",
                "put it in a script with write_file, and run that",
            )
        limit = jail.time_limit()
        self._seconds = seconds or limit or USUAL_SECONDS
        self._advice = "pass a longer timeout, or start it in the background"
        if limit and self._seconds >= limit:
            self._seconds, self._advice = limit, "the user has set that limit"
        options = jail.options | {"shell": True, "timeout": self._seconds}
        super().__init__(jail.location, command, options)
        self._printed = CappedOutput("To see all of it, redirect it to a file in /tmp.")
        self._remarks: list[bytes] = []

    def report(self) -> tuple[str, int]:
        """Run the command. Returns what to tell the agent, and the exit code."""
        try:
            code = self.run().returncode
            code = 128 - code if code < 0 else code
            ending = f"exit code: {code}"
        except subprocess.TimeoutExpired:
            code = EXIT_TIMED_OUT
            ending = f"timed out after {self._seconds:g} s; {self._advice}\nexit code: {code}"
        printed = self._printed.text()
        if printed and not printed.endswith("\n"):
            printed += "\n"
        return printed + capped(os.fsdecode(b"".join(self._remarks))) + ending, code

    def _connect_streams(self, ours: ExitStack, theirs: ExitStack) -> list[int]:
        null = os.open(os.devnull, os.O_RDONLY)
        theirs.callback(os.close, null)
        reader, writer = os.pipe()
        ours.callback(os.close, reader)
        theirs.callback(os.close, writer)
        self._sinks[reader], self._stderr = self._printed.add, self._remarks.append
        return [null, writer, writer]

    def _wait(self, connection: socket.socket) -> int | None:
        """Also fetch the summary, which alone names the blocks of a command that succeeded."""
        status = super()._wait(connection)
        frames.send(connection, Kind.CALL)
        frame = frames.receive_long(connection)
        if frame and frame.kind == Kind.REPLY and frame.payload:
            self._remarks.append(os.fsencode(after_command(json.loads(frame.payload), PLAIN)))
        return status
