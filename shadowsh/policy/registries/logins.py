"""The logins of package registries, and the stand-ins that the jail holds for them."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from shadowsh.config.hosts import LOCALHOST
from shadowsh.secrets import redaction, values
from shadowsh.secrets.registryurls import tokens_in_path
from shadowsh.secrets.standins import stand_in_for

MARK = redaction.MARK.decode()

_MOST_LOGINS = 512
_SHORTEST_TOKEN = 10
# People leave an @ in a password unescaped, so the last one counts.
_URL = re.compile(r"(?i)(?P<scheme>https?://)(?:(?P<login>[^\s/]*)@)?(?P<rest>\S*)")
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_SLASH_IN_PASSWORD = re.compile(r"(?!localhost:)[^./]*:\d*/.*[^/]@")
_NO_PASSWORDS = ("", "x-oauth-basic")


class Login(NamedTuple):
    """A secret for one host and port. `source` is the file or the variable that it came from."""

    source: str
    host: str
    port: int
    path: str
    stand_in: str
    secret: str

    def __repr__(self) -> str:
        return f"Login({self.source!r}, {self.host!r})"  # so that no log has the secret


def endpoint(url: str) -> tuple[str, int, str] | None:
    """The host, port and path of an HTTP URL, which may have a prefix such as `sparse+`."""
    if not (match := _URL.search(url)):
        return None
    try:
        parts = urlsplit(match["scheme"] + match["rest"])
        host, port = (parts.hostname or "").removesuffix("."), parts.port
    except ValueError:
        return None
    port = port or (443 if parts.scheme == "https" else 80)
    return (LOCALHOST if _LOOPBACK.fullmatch(host) else host, port, parts.path) if host else None


def redacted(text: str) -> str:
    """A setting's value, with the mark in the place of whatever looks like a secret."""
    data = os.fsencode(text)
    return os.fsdecode(redaction.replace_spans(data, values.find_secrets(data)))


def _is_token(user: str) -> bool:
    return bool(re.fullmatch(r"(?=.*\d)[\w=+/-]{20,}", user)) or redacted(user) != user


class Logins:
    """Collects logins, and gives out their stand-ins."""

    def __init__(self) -> None:
        self.urls: dict[str, None] = {}  # all that were met, with a login or without
        self.found: dict[tuple[str, int, str], Login] = {}  # by host, port and stand-in
        self._ordinals: dict[tuple[str, str], list[str]] = {}

    def note(self, source: str, url: str, secret: str, shown: str) -> None:
        """Note that the jail sends `shown` to a registry for `secret`. The first note counts."""
        is_sendable = secret.isprintable() and secret not in ("", shown) and MARK not in secret
        if is_sendable and (place := endpoint(url)) and len(self.found) < _MOST_LOGINS:
            self.found.setdefault((*place[:2], shown), Login(source, *place, shown, secret))

    def add(self, source: str, url: str, secret: str) -> str:
        """Note a secret for a registry, and return its stand-in.

        That depends on where the secret was found, so a renewed token keeps its stand-in.
        """
        if MARK in secret:  # an agent passes on the variables that it was given
            return secret
        host = str((endpoint(url) or ("",))[:2])
        earlier = self._ordinals.setdefault((source, host), [])
        if secret not in earlier and len(earlier) < _MOST_LOGINS:
            earlier.append(secret)
        ordinal = earlier.index(secret) if secret in earlier else len(earlier)
        stand_in = stand_in_for(f"{source} {host} {ordinal}")
        self.note(source, url, secret, stand_in)
        return stand_in

    def add_user(self, source: str, url: str, user: str, password: str) -> tuple[str, str]:
        """The user name and password that the jail gets. Some registries take a token as user."""
        if password not in _NO_PASSWORDS:
            password = self.add(source, url, password)
        if user and (password in _NO_PASSWORDS or _is_token(user)):
            user = self.add(source, url, user)
        return user, password

    def in_urls(self, source: str, text: str) -> str:
        """A setting's value, with stand-ins in each URL's login, and without any other secret."""

        def rewritten(word: re.Match[str]) -> str:
            if not (url := _URL.search(word[0])):
                return redacted(word[0])
            before, scheme, rest = word[0][: url.start()], url["scheme"], url["rest"]
            if not endpoint(url[0]) or _SLASH_IN_PASSWORD.match(rest):
                return f"{before}{scheme}{MARK}@{rest.rpartition('@')[2] if '@' in rest else ''}"
            self.urls[scheme + rest] = None
            login = self._in_login(source, url[0], url["login"]) if url["login"] else ""
            place = os.fsencode(rest)
            rest = os.fsdecode(redaction.replace_spans(place, tokens_in_path(place)))
            return before + scheme + login + redacted(scheme + rest)[len(scheme) :]

        return re.sub(r"\S+", rewritten, text)

    def _in_login(self, source: str, url: str, login: str) -> str:
        spelled, colon, password = login.partition(":")
        user = unquote(spelled)
        if not colon and (len(user) < _SHORTEST_TOKEN or "@" in user):
            return f"{login}@"  # the password is elsewhere, as in ~/.netrc
        shown, password = self.add_user(source, url, user, unquote(password))
        return f"{spelled if shown == user else shown}{colon}{password}@"


def with_marks(logins: Iterable[Login]) -> list[Login]:
    """The logins, and each host's first one again with the mark as its stand-in.

    A masked file or a start-up file in the jail has the mark where the host's has the secret.
    """
    found: dict[tuple[str, int, str], Login] = {}
    for each in logins:
        found.setdefault((each.host, each.port, each.stand_in), each)
        found.setdefault((each.host, each.port, MARK), each._replace(stand_in=MARK))
    return sorted(found.values(), key=lambda each: each.stand_in == MARK)
