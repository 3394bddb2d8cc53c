"""Showing on stderr how attempts are getting on."""

import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from shadowsh.client.comparing import Standing
from shadowsh.display import style
from shadowsh.linux.waiting import write_all
from shadowsh.terminal.comparison import colour_of, duration
from shadowsh.text.quoting import counted, printable

_SEQUENCES = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)")


class Watched(Protocol):
    """What is shown of an attempt."""

    stage: str
    started: float
    recent_output: bytes
    standing: Standing


def plain_line(line: bytes) -> str:
    """A line of a command's output as text, without its colours and cursor movements."""
    return printable(_SEQUENCES.sub(b"", line))


def _write(text: str) -> None:
    with suppress(OSError):  # the terminal may have hung up, and the attempts matter more
        write_all(2, text.encode())


class PlainProgress:
    """A line whenever an attempt reaches another stage."""

    def __init__(self) -> None:
        self._told: dict[str, str] = {}

    def show(self, attempts: Sequence[Watched]) -> None:
        for attempt in attempts:
            state = attempt.standing.verdict if attempt.stage == "ended" else attempt.stage
            if self._told.get(name := attempt.standing.row["session"]) != state:
                self._told[name] = state
                _write(f"shadow: {name}: {state}\n")

    def close(self) -> None:
        """The lines stay."""


class LiveProgress:
    """A line for each attempt, with the last thing that it printed, redrawn in place."""

    def __init__(self) -> None:
        self._style = style.Style(2)
        self._drawn: list[str] = []

    def _line(self, attempt: Watched, name_width: int, columns: int) -> str:
        row, verdict = attempt.standing
        if attempt.stage == "ended":
            state, colour, seconds, said = verdict, colour_of(verdict), row["seconds"] or 0, ""
        else:
            state, colour = attempt.stage, style.CYAN
            seconds = int(time.monotonic() - attempt.started)
            lines = (plain_line(line).strip() for line in attempt.recent_output.splitlines()[::-1])
            said = next(filter(None, lines), "").expandtabs(1)
        whole = f"{row['session']:{name_width}}  {state:12} {duration(seconds):>7}  {said}"
        return style.shortened(whole, columns - 1).replace(state, self._style(state, colour), 1)

    def show(self, attempts: Sequence[Watched]) -> None:
        try:
            columns, rows = style.size(2)
        except OSError:  # the terminal has hung up
            return
        room, width = max(1, rows - 2), len(attempts[-1].standing.row["session"])
        if len(attempts) > room:  # a line that has scrolled away cannot be redrawn
            attempts = sorted(attempts, key=lambda each: each.stage == "ended")
        lines = [self._line(each, width, columns) for each in attempts[:room]]
        if len(attempts) > room:
            lines.append(f"and {counted(len(attempts) - room, 'more attempt')}"[: columns - 1])
        self._draw(lines)

    def _draw(self, lines: list[str]) -> None:
        """Draw over the last lines. The cursor rests at their end."""
        if lines != self._drawn:
            up = f"\x1b[{len(self._drawn) - 1}A" if len(self._drawn) > 1 else ""
            _write(f"\r{up}" + "\x1b[K\n".join(lines) + "\x1b[J")
            self._drawn = lines

    def close(self) -> None:
        """Erase the lines."""
        self._draw([])


def progress_for_stderr() -> LiveProgress | PlainProgress:
    return LiveProgress() if style.is_capable(2) else PlainProgress()
