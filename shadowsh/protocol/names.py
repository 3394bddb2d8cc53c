"""What checkpoints and attempts are called, which both the client and the supervisor must know."""

import re

from shadowsh.errors import EXIT_USAGE, ShadowError
from shadowsh.text.quoting import quote

# How the names start that `attempt` uses for a while: of a checkpoint, and of a session.
BEFORE_CHECK, BASE_OF_ATTEMPTS = "before-check-", "attempt-base-"

_ATTEMPT = re.compile(r"attempt-([0-9]{1,9})\.[0-9]+")
_LONGEST = 64
_NAME = re.compile(r"\w[\w .:/@+-]*(?<! )")


def shown_name(name: str) -> str:
    """A name that has not been checked, for a message."""
    return quote(name[: 2 * _LONGEST]) or "an empty name"


def is_entry_id(name: str) -> bool:
    return name.isascii() and name.isdigit() and len(name) <= _LONGEST


def check_checkpoint_name(name: str) -> None:
    if len(name) > _LONGEST or not _NAME.fullmatch(name) or name.isdigit():
        raise ShadowError(
            f"{shown_name(name)} cannot name a checkpoint",
            f"use up to {_LONGEST} letters, digits, spaces and ._-:/@+; start with a letter "
            "or a digit; a number alone means an entry of the log",
            EXIT_USAGE,
        )


def round_of(session: str) -> int | None:
    """The number of an attempt's round, as 2 for attempt-2.1. None for any other name."""
    return int(found[1]) if (found := _ATTEMPT.fullmatch(session)) else None


def round_name(number: int) -> str:
    return f"attempt-{number}"
