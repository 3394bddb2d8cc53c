"""Reading an answer that only a person who means it can give: one letter, and Enter.

A letter alone is never an answer, since it may be the start of a command line.
"""

import os
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from shadowsh.display.escapes import REPLIES
from shadowsh.text.quoting import printable

# Waits up to so many seconds, or for ever, and says whether there are keys on stdin.
Wait = Callable[[float | None], bool]

PAUSE_SECONDS = 0.4  # someone who has typed nothing for this long is not in the middle of a word
_SEQUENCE_SECONDS = 0.05
ENTER = (b"\r", b"\n")
ERASE = (b"\x7f", b"\b")
_CANCEL = (b"\x03", b"\x04", b"\x1b")


class Reply(NamedTuple):
    """What the person typed at a question."""

    answer: str  # empty for "leave it"
    typed: bytes  # the keys that were read, unless they only dismissed the question


def _read(wait: Wait) -> bytes:
    """Read the waiting keys, and the rest of an escape sequence. Raises InterruptedError at EOF."""
    keys = os.read(0, 1 << 16)
    if not keys:
        raise InterruptedError
    while b"\x1b" in keys and wait(_SEQUENCE_SECONDS) and (more := os.read(0, 1 << 16)):
        keys += more
    return keys


def collect_typeahead(wait: Wait, keep: Callable[[bytes], None], last_key_time: float) -> None:
    """Give `keep` whatever is being typed, until the keyboard is quiet."""
    while wait(max(0, last_key_time + PAUSE_SECONDS - time.monotonic())):
        keep(_read(wait))
        last_key_time = time.monotonic()


def read_answer(wait: Wait, show: Callable[[str], None], choices: Iterable[str]) -> Reply:
    """Read until Enter, or until the keys can no longer become one of `choices`."""
    answers, line = [choice.encode() for choice in choices], b""
    while True:
        keys = REPLIES.sub(b"", _read(wait))
        if keys in _CANCEL:
            return Reply("", b"")
        for at in range(len(keys)):
            key = keys[at : at + 1]
            if key in ERASE:
                show("\b \b" if line else "")
                line = line[:-1]
            elif key in ENTER and not line:
                return Reply("", keys[at:].lstrip(b"\r\n"))
            elif key in ENTER and line in answers and not keys[at:].strip(b"\r\n"):
                return Reply(line.decode(), line + key)
            elif any(answer.startswith(line + key) for answer in answers):
                line += key
                show(key.decode())
            else:
                show("\b \b" * len(line))
                return Reply("", line + keys[at:])


def swallow_line(wait: Wait, show: Callable[[str], None], typed: bytes) -> None:
    """Read the rest of a line that was no answer. The next shell would run it without its start."""
    while typed and not typed.endswith((*ENTER, *_CANCEL)):
        show(printable(typed))
        typed = _read(wait)
