"""The registry lines of an .npmrc, read as npm's `ini` package reads them."""

import base64
import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

from shadowsh.config.hosts import LOCALHOST
from shadowsh.policy.registries.authorities import Placer, nowhere
from shadowsh.policy.registries.logins import MARK, Logins, endpoint
from shadowsh.policy.registries.use import is_public

_REGISTRY = re.compile(r"(@[^\s:]+:)?registry")
_OF_A_REGISTRY = re.compile(r"(?P<place>//\S+):(?P<name>_authToken|_auth|_password|username)")
_UNSCOPED = ("_authToken", "_auth", "_password", "username")
# Without `prefix`, a global install would go to /usr.
_PLAIN = ("prefix", "always-auth", "replace-registry-host")
_VARIABLE = re.compile(r"(?<!\\)\$\{([^${}?]+?)(\?|:?-([^${}]*))?\}")  # pnpm takes a default
_PUBLIC = "https://registry.npmjs.org/"


def _unquoted(text: str) -> str:
    text = text.strip()
    if text[:1] in ("'", '"') and text.endswith(text[0]):
        text = text[1:-1] if text[0] == "'" else text
        with suppress(ValueError, RecursionError):  # npm then takes it as it is
            return value if isinstance(value := json.loads(text), str) else text
        return text
    uncommented = re.split(r"(?<!\\)[;#]", text, maxsplit=1)[0]
    return re.sub(r"\\([\\;#])", r"\1", uncommented).strip()


def _line(key: str, value: str) -> str:
    def quoted(text: str) -> str:
        return text if re.fullmatch(r"[^\s;#\\'\"]*", text) else json.dumps(text)

    return f"{quoted(key)}={quoted(value)}\n"


def _expanded(text: str, environment: Mapping[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        return environment.get(match[1], (match[3] or "") if match[2] else match[0])

    return _VARIABLE.sub(value, text)


def settings_in(text: str) -> dict[str, str]:
    """The settings in an .npmrc. A login that names no registry is given the default one."""
    settings = {}
    for line in re.split(r"[\r\n]+", text):
        if re.fullmatch(r"\[[^]]*]\s*", line):  # what is in a section means nothing to npm
            break
        key, has_value, value = line.partition("=")
        if has_value and not line.lstrip().startswith((";", "#")):
            settings[_unquoted(key)] = _unquoted(value)
    default = "//" + re.sub(r"\A\w+://(?:[^/]*@)?", "", settings.get("registry", _PUBLIC))
    for name in filter(settings.__contains__, _UNSCOPED):
        settings.setdefault(f"{default.rstrip('/')}/:{name}", settings.pop(name))
    return settings


def login_key(key: str) -> tuple[str, str] | None:
    """The registry's URL and the setting's name, for a key such as //HOST/:_authToken."""
    if not (match := _OF_A_REGISTRY.fullmatch(key)):
        return None
    place = endpoint(f"https:{match['place']}")
    is_local = place and place[0] == LOCALHOST
    return f"{'http' if is_local else 'https'}:{match['place']}", match["name"]


def _decoded(text: str) -> str:
    """Base64 as Node decodes it: in either alphabet, and with or without padding."""
    digits = re.sub(r"[^\w+/-]", "", text.partition("=")[0], flags=re.ASCII)
    digits = digits[:-1] if len(digits) % 4 == 1 else digits
    return base64.b64decode(digits + "==", altchars=b"-_").decode(errors="replace")


def _encoded(text: str) -> str:
    return base64.b64encode(text.encode(errors="replace")).decode()


def login_value(logins: Logins, source: str, url: str, name: str, value: str) -> str:
    """What the jail gets for the value of `_authToken`, `_auth`, `_password` or `username`."""
    if name == "username":
        return logins.add_user(source, url, value, MARK)[0]
    if name == "_password":
        return _encoded(logins.add(source, url, _decoded(value)))
    user, colon, password = _decoded(value).partition(":")
    if name == "_auth" and colon and f"{user}{password}".isprintable():
        return _encoded(":".join(logins.add_user(source, url, user, password)))
    return logins.add(source, url, value)


def copy(
    logins: Logins,
    source: str,
    text: str,
    environment: Mapping[str, str],
    given: Collection[str],
    authority: Placer = nowhere,
) -> str:
    """The jail's copy of the person's .npmrc. `given` are the variables that the jail gets."""
    lines = []
    for spelled, raw in settings_in(text).items():
        key, value = _expanded(spelled, environment), _expanded(raw, environment)
        if key in _PLAIN:
            lines.append(_line(key, raw))
        elif key == "cafile" and (certificates := authority(value)):
            lines.append(_line(key, certificates))
        elif _REGISTRY.fullmatch(key):
            lines.append(_line(key, logins.in_urls(source, value)))
        elif (login := login_key(key)) and value:
            key = logins.in_urls(source, f"https:{key.rpartition(':')[0]}")[6:] + f":{login[1]}"
            if (variable := _VARIABLE.fullmatch(raw)) and variable[1] in given:
                lines.append(_line(key, f"${{{variable[1]}}}"))
            elif is_public(login[0]):
                continue  # it may refuse a token that it does not know, even for public packages
            elif variable and value == raw:  # unset so far
                lines.append(_line(key, raw))
            else:
                lines.append(_line(key, login_value(logins, source, *login, value)))
    return "".join(lines)


def note_masked(logins: Logins, source: str, text: str) -> None:
    """Note the logins of an .npmrc that the jail sees with the mark in their places.

    Variables are not expanded: a project's file must not choose which of them goes to a host.
    """
    for key, value in settings_in(text).items():
        if _VARIABLE.search(value):
            continue
        if _REGISTRY.fullmatch(key):
            logins.in_urls(source, value)
        elif (login := login_key(key)) and login[1] == "_password":
            logins.note(source, login[0], _decoded(value), _decoded(MARK))
        elif login and login[1] != "username":
            logins.note(source, login[0], value, MARK)


def token_variables(text: str) -> Iterator[tuple[str, str]]:
    """Each variable that an .npmrc takes a token from, with the registry's URL."""
    for key, value in settings_in(text).items():
        login, variable = login_key(key), _VARIABLE.fullmatch(value)
        if login and variable and login[1] == "_authToken":
            yield variable[1], login[0]


def setting(text: str, key: str, environment: Mapping[str, str]) -> str:
    """The value of one setting in an .npmrc. Empty if it has none."""
    return _expanded(settings_in(text).get(key, ""), environment)
