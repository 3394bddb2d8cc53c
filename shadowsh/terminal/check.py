"""Showing a check as it runs. Its output is the jail's, so it stays text."""

import codecs
import os
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shadowsh.client.check import Check
from shadowsh.errors import ShadowError
from shadowsh.text.quoting import printable

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_LINE_END = re.compile(r"\r*\n|\r")


def as_text(output: str) -> str:
    """Output without its colours, and with every other control spelled out."""
    lines = _LINE_END.split(_COLOUR.sub("", output))
    return "\n".join(printable(line.encode(errors="surrogateescape")) for line in lines)


def _is_stdout_elsewhere() -> bool:
    with suppress(OSError):  # one of the two is closed
        return not os.path.sameopenfile(1, 2)
    return False


class ShownCheck(Check):
    """A check whose output goes to our own stdout and stderr, or all of it to stderr."""

    def __init__(self, command: str, *, may_use_stdout: bool = True) -> None:
        super().__init__(command)
        self.keeps_streams_apart = may_use_stdout and _is_stdout_elsewhere()
        decoder = codecs.getincrementaldecoder("utf-8")
        self._decoders = {stream: decoder("surrogateescape") for stream in (1, 2)}
        self._unfinished: set[int] = set()  # the streams that are in the middle of a line

    def _show(self, stream: int, output: str) -> None:
        if text := as_text(output):
            print(text, end="", file=sys.stdout if stream == 1 else sys.stderr, flush=True)
            (self._unfinished.discard if text.endswith("\n") else self._unfinished.add)(stream)

    def take(self, stream: int, data: bytes) -> None:
        super().take(stream, data)
        self._show(stream, self._decoders[stream].decode(data))

    @contextmanager
    def running(self) -> Iterator[None]:
        """Say what runs, and let Ctrl-C end it, even where the interactive shell catches that."""
        print(f"checking: {printable(os.fsencode(self.command))}", file=sys.stderr, flush=True)
        handler = signal.getsignal(signal.SIGINT)
        if callable(handler):
            signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            yield
        except KeyboardInterrupt:
            cause = "the check was interrupted, so nothing was applied"
            raise ShadowError(cause, "the changes stay staged", 128 + signal.SIGINT) from None
        finally:
            signal.signal(signal.SIGINT, handler)
            for stream, decoder in self._decoders.items():
                self._show(stream, decoder.decode(b"", final=True))
                if stream in self._unfinished:
                    self._show(stream, "\n")
