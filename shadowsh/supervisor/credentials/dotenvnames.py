"""The variables whose lines in a session's masked dotenv files hold a stand-in."""

import os
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from shadowsh.config.credentials import combined
from shadowsh.config.schema import Config
from shadowsh.linux.durable import write_file
from shadowsh.logs import logged
from shadowsh.secrets.dotenv import matches_any
from shadowsh.secrets.standins import stand_in_for

VERSION = 1


class _Stored(msgspec.Struct):
    version: int
    variables: list[str]


class DotenvNames:
    """The variables that have been credentials in a session.

    All cells share one view, so a line keeps its stand-in after the run that needed it, and after
    a restart. The stand-in is of no use to a cell that lacks the credential.
    """

    def __init__(self, session_directory: str) -> None:
        self._path = f"{session_directory}/stand-ins.json"
        self._earlier: frozenset[str] = frozenset()
        self.used: frozenset[str] = frozenset()  # since the session started
        # Without the file, a line is merely redacted until its credential is next used.
        with suppress(OSError, msgspec.DecodeError), open(self._path, "rb") as file:
            stored = msgspec.json.decode(file.read(), type=_Stored)
            self._earlier = frozenset(stored.variables if stored.version == VERSION else ())

    def add(self, variables: Iterable[str]) -> None:
        """The caller holds the turn."""
        self.used = self.used.union(variables)
        if not self.used <= self._earlier:
            self._earlier |= self.used
            with logged("record the variables of credentials"):
                stored = _Stored(VERSION, sorted(self._earlier))
                write_file(self._path, msgspec.json.encode(stored))

    def stand_ins(self, config: Config) -> dict[bytes, bytes]:
        """Each variable's stand-in. `unmask` counts only for one that is no longer in use."""
        earlier = (name for name in self._earlier if not matches_any(name, config.unmask))
        names = {*earlier, *self.used, *combined(config.credentials, config.credential)}
        return {os.fsencode(name): stand_in_for(name).encode() for name in names}
