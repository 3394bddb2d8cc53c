"""Colour where it is wanted, and text that fits the terminal."""

import os

RED, GREEN, YELLOW, BLUE, MAGENTA, CYAN = "31", "32", "33", "34", "35", "36"
BOLD, DIM, ITALIC, REVERSE, PLAIN = "1", "2", "3", "7", ""


def is_capable(descriptor: int) -> bool:
    """Whether the descriptor is a terminal that understands escape sequences."""
    return os.isatty(descriptor) and os.environ.get("TERM", "dumb") != "dumb"


class Style:
    """Colours text for one descriptor, if that is a terminal and NO_COLOR is not set."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.has_colour = is_capable(descriptor) and not os.environ.get("NO_COLOR")

    def __call__(self, text: str, colour: str) -> str:
        return f"\x1b[{colour}m{text}\x1b[m" if self.has_colour and colour and text else text

    @property
    def width(self) -> int | None:
        """The terminal's number of columns. None if it is not a terminal."""
        return size(self._descriptor).columns if os.isatty(self._descriptor) else None


class CallersStyle(Style):
    """The style for another process's terminal. No columns mean that it has none."""

    def __init__(self, columns: int, term: str, no_color: str) -> None:
        self._columns = columns
        self._is_capable = bool(columns) and term not in ("", "dumb")
        self.has_colour = self._is_capable and not no_color

    @property
    def fresh_line(self) -> str:
        """What takes the cursor to an empty line. The spaces wrap only after unfinished text."""
        return " " * self._columns + "\r\x1b[K" if self._is_capable else ""

    @property
    def width(self) -> int | None:
        return self._columns or None


def size(descriptor: int) -> os.terminal_size:
    """A terminal's size, or 80 by 24 if it reports none."""
    columns, lines = os.get_terminal_size(descriptor)
    return os.terminal_size((columns or 80, lines or 24))


def cells(text: str) -> int:
    """How many columns printable text takes."""
    if text.isascii():
        return len(text)
    from wcwidth import wcswidth

    return max(0, int(wcswidth(text)))


def shortened(text: str, width: int) -> str:
    """Fit text into `width` columns. It cuts the middle, since a path's ends say the most."""
    if cells(text) <= width:
        return text
    kept = max(0, width - 3)
    while kept and cells(text[: kept // 3] + text[kept // 3 - kept :]) > width - 3:
        kept -= 1
    return text[: kept // 3] + "..." + text[kept // 3 - kept :] if kept else "..."[:width]
