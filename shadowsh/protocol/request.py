"""A request to run a command. launcher/wire.h is the other half."""

import os
import struct
from array import array

from shadowsh import __version__
from shadowsh.text.shelloptions import ShellCall, read_call

IS_SHELL = 1
IS_RUN = 2  # by `shadow run`, which starts in the project even if the caller is elsewhere
LOGS_ITSELF = 4  # an interactive shell, whose client tells us of each command line
IS_BARE = 8  # `shadowsh` under its own name, with no arguments
DEFERS_TERMINAL = 16  # the client is the launcher, which relays no terminal until TAKE_OVER
WANTS_SUMMARY = 32  # by `shadow run` without --quiet, through the launcher

_LENGTH = struct.Struct("I")
_OPTIONS = struct.Struct("IiQ")  # flags, terminal, timeout_ms
_FIELD_COUNT = 10
_INHERITED_SIZE = 424  # of the struct in launcher/inherit.h
_MOST_WORDS_SHOWN = 4096


def join_strings(strings: list[bytes]) -> bytes:
    """End each string with a NUL and join them, as in /proc/PID/cmdline."""
    return b"".join(string + b"\0" for string in strings)


def split_strings(joined: bytes) -> list[bytes]:
    """The reverse of `join_strings`."""
    return joined.split(b"\0")[:-1]


def variables_of(environment: bytes) -> dict[bytes, bytes]:
    """Parse a joined environment. Entries that are not NAME=VALUE are left out."""
    entries = (entry.partition(b"=") for entry in split_strings(environment))
    return {name: value for name, sign, value in entries if name and sign}


def version_of(payload: bytes) -> str:
    """The version of shadowsh that sent a request or a call. Every version puts it first."""
    size = int.from_bytes(payload[: _LENGTH.size], "little")
    return payload[_LENGTH.size : _LENGTH.size + min(size, 64)].decode("ascii", "replace")


def versioned(payload: bytes) -> bytes:
    """Put our version in front of a payload, for `version_of` to read."""
    return _LENGTH.pack(len(__version__)) + __version__.encode() + payload


class RunRequest:
    """A command, with all that it would inherit from its caller.

    On the wire each field follows its length. The descriptors travel beside it, in the frame.
    """

    def __init__(self) -> None:
        self.version = __version__.encode()
        self.flags = 0
        self.terminal = -1
        self.timeout_ms = 0
        self.inherited = b""
        self.numbers: list[int] = []  # of the descriptors, in the command
        self.project = self.cwd = self.program = self.argv = self.environment = b""
        self.settings = b""  # JSON, with the keys of the configuration

    @classmethod
    def decode(cls, payload: bytes) -> "RunRequest":
        """Parse a frame's payload. Raises ValueError if it is not a request."""
        fields, at = [], 0
        try:
            for _ in range(_FIELD_COUNT):
                (size,) = _LENGTH.unpack_from(payload, at)
                at += _LENGTH.size + size
                fields.append(payload[at - size : at])
            options = _OPTIONS.unpack(fields[1])
        except struct.error as error:
            raise ValueError(error) from None
        if at != len(payload) or len(fields[2]) != _INHERITED_SIZE:
            raise ValueError("its fields do not add up")
        self = cls()
        self.version, _, self.inherited, numbers, self.project, self.cwd = fields[:6]
        self.program, self.argv, self.environment, self.settings = fields[6:]
        self.flags, self.terminal, self.timeout_ms = options
        self.numbers = array("i", numbers).tolist()
        return self

    def encode(self) -> bytes:
        fields = (
            self.version,
            _OPTIONS.pack(self.flags, self.terminal, self.timeout_ms),
            self.inherited,
            array("i", self.numbers).tobytes(),
            *(self.project, self.cwd, self.program, self.argv, self.environment, self.settings),
        )
        return b"".join([_LENGTH.pack(len(field)) + field for field in fields])

    @property
    def starts_in_project(self) -> bool:
        return (self.cwd + b"/").startswith(self.project + b"/")

    @property
    def has_only_options(self) -> bool:
        """Whether every argument is an option, as for a shell that reads commands from stdin."""
        if self.flags & IS_SHELL:
            call = self._shell_call()
            return call.command is None and not call.has_operands
        return all(word.startswith(b"-") for word in split_strings(self.argv)[1:])

    def command_line(self) -> bytes:
        """The command as a person would recognise it: a shell's `-c` script, or the quoted argv."""
        if self.flags & IS_SHELL and (command := self._shell_call().command) is not None:
            return os.fsencode(command)
        import shlex

        return os.fsencode(shlex.join(self._first_words()))

    def _first_words(self) -> list[str]:
        return [*map(os.fsdecode, split_strings(self.argv)[:_MOST_WORDS_SHOWN])]

    def _shell_call(self) -> ShellCall:
        return read_call(os.fsdecode(self.program), self._first_words()[1:])
