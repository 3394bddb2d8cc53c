"""What a checkpoint may be called. Both the client and the supervisor check it."""

import re

from shadowsh.errors import EXIT_USAGE, ShadowError
from shadowsh.text.quoting import quote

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
