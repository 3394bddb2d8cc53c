"""Asking the person at the terminal."""

import os
import sys
import termios


def has_person() -> bool:
    return os.isatty(0) and os.isatty(2)


def confirm(question: str) -> bool:
    termios.tcflush(0, termios.TCIFLUSH)  # what was typed before the question is no answer to it
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return os.read(0, 1024).strip().lower() in (b"y", b"yes")
