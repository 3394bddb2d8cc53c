"""Tokens that are a part of a registry's URL, as Gemfury, Cloudsmith and others take them."""

import re
from collections.abc import Iterator

from shadowsh.secrets.redaction import Span

_TOKEN = re.compile(
    rb"""(?x) (?<=/) (?=\w*\d\w*\d) (?=\w*[a-z]) (?=\w*[A-Z]) (?P<random>[A-Za-z0-9]{16,}) (?=/|\Z)
    | (?<=/auth/) (?P<named>[\w-]{16,})
    | \A (?:dl\.cloudsmith|[\w-]+\.fury)\.io/ (?P<first>[\w-]{16,}) (?=/[^/])"""
)
# An .npmrc names a registry without its scheme, in front of a login.
_URL = re.compile(rb"""//(?:[^\s/'"]{0,1024}@)?(?P<place>[\w.:\[\]-]{1,260}/[^\s'",;<>]*)""")
_LOOKS_LIKE_ONE = re.compile(
    rb"/(?:simple|npm|cargo|pypi)(?:/|\Z)|:(?:_auth|_password|username)|\.(?:fury|cloudsmith)\.io/"
)
_NAMES_ONE = re.compile(
    rb"(?i)registr|index(?!\.)|find[-_]links|goproxy|sparse\+|\bsource[\].]|(?<!\S)-[if]\s*\S*\Z"
)
# What stands before a URL whose setting is named on an earlier line.
_CONTINUES = re.compile(rb"""[\s{-]*(?:["']?url["']?\s*[=:]\s*)?["']?[\w+]*:?""")
_START_OF_A_TABLE = re.compile(rb"(?m)^\[|^\s*$")
_FARTHEST = 400


def tokens_in_path(place: bytes) -> Iterator[Span]:
    """The spans of the tokens in a registry's URL, given from its host on."""
    return (match.span(match.lastgroup or 0) for match in _TOKEN.finditer(place))


def _is_a_registry(text: bytes, url: re.Match[bytes]) -> bool:
    """Going by the URL or by its setting. Many another URL has a random part that is no secret."""
    before = text[max(0, url.start() - _FARTHEST) : url.start()]
    start = before.rfind(b"\n") + 1
    if _CONTINUES.fullmatch(before, start):
        start = max((each.start() for each in _START_OF_A_TABLE.finditer(before)), default=0)
    return bool(_LOOKS_LIKE_ONE.search(url["place"]) or _NAMES_ONE.search(before, start))


def registry_tokens(text: bytes) -> Iterator[Span]:
    """The spans of the tokens in the paths of the registries that any text names."""
    for url in _URL.finditer(text):
        spans, at = list(tokens_in_path(url["place"])), url.start("place")
        if spans and _is_a_registry(text, url):
            yield from ((at + start, at + end) for start, end in spans)
