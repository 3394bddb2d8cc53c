"""Untrusted names and text, made safe to print."""

import os
from collections.abc import Sequence

_ESCAPES = {
    "\a": "\\a", "\b": "\\b", "\t": "\\t", "\n": "\\n", "\v": "\\v", "\f": "\\f", "\r": "\\r",
    '"': '\\"', "\\": "\\\\",
}  # fmt: skip


def _escape(character: str) -> str:
    raw = character.encode("utf-8", "surrogateescape")
    return _ESCAPES.get(character) or "".join(f"\\{byte:03o}" for byte in raw)


def quote(name: bytes | str) -> str:
    """A name as git quotes it: plain if it is harmless, else in quotes with C escapes."""
    is_ascii_text = isinstance(name, str) and name.isascii()
    text = str(name) if is_ascii_text else os.fsencode(name).decode("utf-8", "surrogateescape")
    text = text.replace("\0", "/") if text[:1] == "\0" else text  # see linux.tree.graft_name
    if text.isprintable() and '"' not in text and "\\" not in text and text == text.strip(" "):
        return text
    escaped = (c if c.isprintable() and c not in '"\\' else _escape(c) for c in text)
    return f'"{"".join(escaped)}"'


def printable(line: bytes) -> str:
    """One line of content, with controls, direction marks and stray bytes spelled out."""
    text = line.decode("utf-8", "surrogateescape")
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c == "\t" else _escape(c) for c in text)


def counted(number: int, noun: str) -> str:
    """A number with its noun, such as "1 file" or "2 pushes"."""
    plural = "es" if noun.endswith("sh") else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def name_some(paths: Sequence[str | bytes], most: int = 5) -> str:
    """A few paths for a one-line message."""
    named = ", ".join(quote(path) for path in paths[:most])
    return named if len(paths) <= most else f"{named} and {len(paths) - most:,} more"
