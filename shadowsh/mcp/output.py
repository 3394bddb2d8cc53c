"""Output that is small enough, and plain enough, to give to a model."""

import re

from shadowsh.display.style import Style
from shadowsh.text.quoting import printable

MOST_BYTES = 32_000  # of one result; well under the limit that Claude Code sets
PLAIN = Style(-1)  # for no terminal: without colour, and of any width

_HALF = MOST_BYTES // 2
_CONTROLS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]")


def truncation_note(rest: str) -> str:
    return f"[truncated: output is capped at {MOST_BYTES:,} bytes. {rest}]"


def _without_controls(data: bytes) -> bytes:
    """Valid UTF-8, in which each control that could act on a terminal is spelled out."""
    text = data.decode(errors="backslashreplace")
    return _CONTROLS.sub(lambda found: printable(found[0].encode()), text).encode()


class CappedOutput:
    """The start and the end of a stream of any length. `advice` says how to see the middle."""

    def __init__(self, advice: str) -> None:
        self._advice = advice
        self._start = self._end = b""
        self._size = 0

    def add(self, data: bytes) -> None:
        self._start += data[: MOST_BYTES - len(self._start)]
        self._end = (self._end + data[-_HALF:])[-_HALF:]
        self._size += len(data)

    def text(self) -> str:
        start = _without_controls(self._start)
        if max(self._size, len(start)) <= MOST_BYTES:
            return start.decode()
        note = truncation_note(f"This is the start and end of {self._size:,}. {self._advice}")
        parts = start[:_HALF], note.encode(), _without_controls(self._end)[-_HALF:]
        return b"\n".join(parts).decode(errors="ignore")  # a cut may fall within a character


def capped(text: str, advice: str = "") -> str:
    output = CappedOutput(advice)
    output.add(text.encode(errors="backslashreplace"))
    return output.text()
