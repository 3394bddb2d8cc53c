"""Colour, where it is wanted."""

import os

RED, GREEN, YELLOW, MAGENTA, CYAN, BOLD, DIM, PLAIN = "31", "32", "33", "35", "36", "1", "2", ""


def is_capable(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.environ.get("TERM", "dumb") != "dumb"


class Style:
    """For one descriptor."""

    def __init__(self, descriptor: int) -> None:
        self.has_colour = is_capable(descriptor) and not os.environ.get("NO_COLOR")

    def __call__(self, text: str, colour: str) -> str:
        return f"\x1b[{colour}m{text}\x1b[m" if self.has_colour and colour and text else text
