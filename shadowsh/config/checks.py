"""Checks of single values of options. Each raises ValueError with a message for a person."""

import re
from collections.abc import Callable
from itertools import islice

from shadowsh.text.quoting import quote

_MOST_EXPANSIONS = 1000


def size_of(size: int | str) -> int:
    """A size such as 512M, in bytes."""
    match = re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) ?(?:([KMGT])I?)?B?", str(size).upper())
    count = int(float(match[1]) * 1024 ** " KMGT".index(match[2] or " ")) if match else None
    if count is None or count >= 1 << 62:
        raise ValueError(f"{quote(str(size))} is not a size, such as 512M or 4G")
    return count


def memory(size: int | str) -> None:
    """Check a memory limit, which must be at least 1M."""
    if size_of(size) < 1 << 20:
        raise ValueError(f"{size} is less than 1M; add a unit, as in 512M")


def whole_number(typed: str) -> int:
    """Parse a number that is written with digits only."""
    if typed.isascii() and typed.isdigit() and len(typed) < 18:
        return int(typed)
    raise ValueError(f"{typed!r} is not a whole number")


def published_port(typed: str) -> int:
    """Parse the port of `--publish`, which is the same on both sides."""
    if re.fullmatch(r"[0-9]+:[0-9]+", typed):
        raise ValueError(
            f"it takes one port; for a different one on the host: shadow publish {typed}"
        )
    return whole_number(typed)


def between(least: float, most: float) -> Callable[[float], None]:
    """A check that a number is from `least` to `most`, inclusive."""

    def check(number: float) -> None:
        if not least <= number <= most:
            raise ValueError(f"{number} is not from {least:g} to {most:,.0f}")

    return check


def text(value: str) -> None:
    """Check that a value is not empty and holds no NUL."""
    if not value or "\0" in value:
        raise ValueError("it is empty, or holds a NUL")


def command(value: str) -> None:
    """Check a shell command. A blank one would always succeed."""
    text(value.strip())


def host(value: str) -> None:
    """Check an entry of allow_host or deny_host."""
    from shadowsh.config.hosts import parse_rules

    parse_rules(value)


def credential(entry: str) -> None:
    """Check a VARIABLE@HOST[:PORT]."""
    from shadowsh.config.credentials import check_entry

    check_entry(entry)


def variable(entry: str) -> None:
    """Check a NAME or a NAME=VALUE."""
    text(entry)
    if not re.match(r"[A-Za-z_][\w.-]*(=|\Z)", entry):
        raise ValueError(f"{quote(entry.partition('=')[0]) or 'nothing'} is not a variable's name")


def variable_pattern(value: str) -> None:
    """Check a variable's name, which may have wildcards."""
    if not re.fullmatch(r"[\w*?\[][\w*?\[\]!.-]*", value):
        raise ValueError(f"{quote(value)} is not a variable's name; for a file, use expose")


def pattern(value: str) -> None:
    """Check a pattern in the syntax of .gitignore."""
    from pathspec import GitIgnoreSpec

    from shadowsh.text.shellwords import with_braces_expanded

    text(value)
    if next(islice(with_braces_expanded(value), _MOST_EXPANSIONS, None), None) is not None:
        raise ValueError(f"its braces stand for more than {_MOST_EXPANSIONS} patterns")
    GitIgnoreSpec.from_lines([value])
