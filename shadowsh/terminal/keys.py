"""Reading a one-key answer, which only a person's fresh key press can give."""

import os
import re
import time
from collections.abc import Callable

# Waits up to so many seconds, or for ever, and says whether there are keys on stdin.
Wait = Callable[[float | None], bool]

PAUSE_SECONDS = 0.4  # someone who has typed nothing for this long is not in the middle of a word
_SEQUENCE_SECONDS = 0.05
# A terminal's replies to the jail's questions, which may hold letters.
_REPLIES = re.compile(rb"(\x1b\[[0-?]*[ -/]*[cntuyIOR]|\x1b[\]P_][^\x07\x1b]*(\x07|\x1b\\))+")


def _read(wait: Wait) -> bytes:
    keys = os.read(0, 1 << 16)
    if not keys:
        raise InterruptedError
    while b"\x1b" in keys and wait(_SEQUENCE_SECONDS) and (more := os.read(0, 1 << 16)):
        keys += more
    return keys


def collect_typeahead(wait: Wait, keep: Callable[[bytes], None], last_key_time: float) -> None:
    """Returns once the keyboard is quiet."""
    while wait(max(0, last_key_time + PAUSE_SECONDS - time.monotonic())):
        keep(_read(wait))
        last_key_time = time.monotonic()


def read_answer(wait: Wait, keep: Callable[[bytes], None], choices: str) -> str:
    """One of `choices`, or nothing for "leave it". Keys that are no answer go to `keep`."""
    while _REPLIES.fullmatch(keys := _read(wait)):
        pass
    key = keys.rstrip(b"\r\n").decode("latin-1")
    if len(key) == 1 and key in choices:
        return key
    if key not in ("", "\x03", "\x04", "\x1b"):
        keep(keys)
    return ""
