"""Rules by method and path for a credential, such as "POST /repos/me/app/pulls".

A rule is matched against the normalised path, but the host is sent the path as the client wrote
it. Servers disagree on what some paths mean, so those match only a rule for every path.
"""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple
from urllib.parse import quote as percent_encode
from urllib.parse import unquote_to_bytes

from shadowsh.text.quoting import quote

Verdict = Literal["allow", "ask", "refuse"]

_RULE = re.compile(r"(\*|[A-Za-z][A-Za-z-]*)\s+(\*|/[^\s?#]*)")
_EVERY_PATH = ("*", "/*")
_LONGEST = 1000
_AFTER_SCOPE = re.compile(r"(?i)(/(?:@|%40)[\w.~-]+)%2f")
# A host, a dot segment, a backslash, a parameter, a fragment, a control, or a second escape.
_UNCLEAR = re.compile(rb"\A//|/[. ]*\.[. ]*(?:/|\Z)|[\\;#?\x00-\x1f\x7f]|%[0-9A-Fa-fu]")


class Rule(NamedTuple):
    """A method and a path. "*" is any method, and in a path it is any text, slashes included."""

    method: str
    path: str

    def __str__(self) -> str:
        return f"{self.method} {self.path}"

    def covers(self, method: str, path: str) -> bool:
        return self.method in ("*", method) and _fits(self.path, path)


def _fits(pattern: str, text: str) -> bool:
    first, *rest = pattern.split("*")
    if not rest:
        return text == pattern
    at = len(first)
    for part in rest[:-1]:
        if (found := text.find(part, at)) < 0:
            return False
        at = found + len(part)
    return text.startswith(first) and text[at:].endswith(rest[-1])


def parse_rule(text: str) -> Rule:
    """Parse "METHOD PATH". Raises ValueError, with a message for the person."""
    found = _RULE.fullmatch(text.strip()) if len(text) <= _LONGEST else None
    if not found or not is_clear(found[2]):
        raise ValueError(
            f"{quote(text[:_LONGEST]) or 'an empty text'} is not a rule; write a method and a "
            'path with no query, as in "GET *" or "POST /repos/me/app/*"'
        )
    return Rule(found[1].upper(), normalise(found[2]))


def _decoded(path: str) -> bytes:
    return unquote_to_bytes(path.encode(errors="surrogateescape"))


def normalise(path: str) -> str:
    """One spelling for a path: no needless escapes, dot segments or doubled slashes.

    "%2F" stays within its segment, except after an npm scope, as in "/@scope%2Fname".
    """
    if path == "*":
        return path
    segments: list[bytes] = []
    written = [_decoded(each) for each in _AFTER_SCOPE.sub(r"\1/", path).split("/")]
    for segment in written:
        if segment == b"..":
            del segments[-1:]
        elif segment not in (b"", b"."):
            segments.append(segment)
    if written[-1] in (b"", b".", b".."):
        segments.append(b"")
    return "/" + "/".join(percent_encode(each, safe="@:!$&'()*+,=") for each in segments)


def is_clear(path: str) -> bool:
    """Whether servers agree on what a path names."""
    decoded = _decoded(path)
    try:
        text = decoded.decode()
    except UnicodeDecodeError:  # as for an overlong form of a dot
        return False
    if not text.isascii():
        import unicodedata

        folded = unicodedata.normalize("NFKC", text)  # which makes "." of a full-width dot
        if any(folded.count(mark) != text.count(mark) for mark in "./\\;%"):
            return False
    return not _UNCLEAR.search(decoded)


def _loosely(path: str) -> str:
    return normalise(path.replace("%2F", "/")).lower().rstrip("/")


def _fits_loosely(pattern: str, path: str) -> bool:
    pattern, path = _loosely(pattern), _loosely(path)
    return _fits(pattern, path) or _fits(pattern, f"{path}/")


def judge(allow: Sequence[str] | None, ask: Sequence[str], method: str, path: str) -> Verdict:
    """What a credential's rules say of a request. `path` is as the client wrote it, less the query.

    An `ask` rule comes first, and is matched loosely, since many servers ignore case and a last
    slash. `allow` is None where every request is allowed.
    """
    if allow is None and not ask:
        return "allow"
    normal, clear = normalise(path), is_clear(path)
    asking = [rule for rule in map(parse_rule, ask) if rule.method in ("*", method.upper())]
    if any(_fits_loosely(rule.path, normal) for rule in asking):
        return "ask"
    if allow is None or any(
        rule.covers(method, normal) and (clear or rule.path in _EVERY_PATH)
        for rule in map(parse_rule, allow)
    ):
        return "ask" if asking and not clear else "allow"
    return "refuse"


def rule_for(method: str, path: str) -> Rule:
    """The narrowest rule that would allow a request."""
    return Rule(method, normalise(path) if is_clear(path) else "*")


def shown_path(path: str) -> str:
    """A path for the person to judge. An unclear one stays as written, or it could mislead."""
    return normalise(path) if is_clear(path) else path
