"""Which environment variables hold a secret, and command lines without their secrets."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator

from shadowsh.secrets.names import looks_secret
from shadowsh.secrets.redaction import replace_spans
from shadowsh.secrets.values import find_secrets

SHORTEST_SECRET = 8  # a shorter value would be found inside innocent ones

_MOST_REMEMBERED = 256
_NEVER_SECRET = (b"PATH", b"HOME", b"PWD", b"OLDPWD", b"LS_COLORS", b"EZA_COLORS", b"EXA_COLORS")
_SWITCH = re.compile(rb"(?i)|[01]|true|false")
# A token needs 16 characters in a row; any other secret needs one of these signs.
_MAY_HOLD_ONE = re.compile(rb"[=:@]| -| set |[\w-]{16}|PRIVATE KEY")
_PATHS = re.compile(rb"/[^=@\s]*")


def is_secret(name: bytes, value: bytes) -> bool:
    """Whether an environment variable holds a secret, by its name or by its value."""
    if name in _NEVER_SECRET or _SWITCH.fullmatch(value):
        return False
    if looks_secret(name):
        return True
    return bool(_MAY_HOLD_ONE.search(value) and not _PATHS.fullmatch(value) and find_secrets(value))


class SecretValues:
    """The latest values of secret variables, to know them again in a command line. Thread-safe."""

    def __init__(self) -> None:
        self._values: deque[bytes] = deque(maxlen=_MOST_REMEMBERED)

    def note(self, name: bytes, value: bytes) -> None:
        """Remember a variable's value if it is a secret, and not a path that exists."""
        if len(value) >= SHORTEST_SECRET and is_secret(name, value):
            is_a_path = value.startswith(b"/") and os.path.exists(value)
            if not is_a_path:
                self._values.append(value)

    def add(self, value: bytes) -> None:
        """Remember a value that is known to be a secret."""
        if len(value) >= SHORTEST_SECRET and value not in self._values.copy():
            self._values.append(value)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._values.copy())


def redact_line(line: bytes, known: Iterable[bytes] = ()) -> bytes:
    """A command line as we may record it. `known` are values that are secret wherever they are."""
    spans = find_secrets(line) if _MAY_HOLD_ONE.search(line) else []
    for value in known:
        if line.find(value) >= 0:
            spans += (match.span() for match in re.finditer(re.escape(value), line))
    return replace_spans(line, spans) if spans else line


def redact_setting(value: object) -> object:
    """A value of the configuration as we may print it."""
    if isinstance(value, dict):
        assigned = {key: f"{key}={each}" for key, each in value.items() if isinstance(each, str)}
        return {key: redact_setting(each) for key, each in value.items()} | {
            key: str(redact_setting(text))[len(key) + 1 :] for key, text in assigned.items()
        }
    if isinstance(value, list):
        return [redact_setting(each) for each in value]
    if not isinstance(value, str):
        return value
    text = os.fsencode(value)
    name, _, assigned_value = text.partition(b"=")
    if re.fullmatch(rb"[\w.-]+", name) and assigned_value and looks_secret(name):
        return os.fsdecode(replace_spans(text, [(len(name) + 1, len(text))]))
    return os.fsdecode(redact_line(text))
