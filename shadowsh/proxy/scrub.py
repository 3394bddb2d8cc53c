"""Removing real values from what a host sends back.

Each is replaced by as many bytes of its stand-in, so that lengths stay as the host stated them.
"""

import base64
import binascii
import ctypes
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote_from_bytes

from shadowsh.proxy.messages import Credential

_SHORTEST_DERIVED = 8  # a shorter form would be found where it is not
_WORD = bytes(range(0x21, 0x7F))

# Three times as fast as `in`, and every byte of every reply is searched once for each form.
_memmem = ctypes.PyDLL(None).memmem
_memmem.argtypes = [ctypes.c_char_p, ctypes.c_size_t] * 2
_memmem.restype = ctypes.c_void_p


def as_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def fitted(stand_in: bytes, size: int) -> bytes:
    return stand_in[:size].ljust(size, b"x")


def _in_base64(text: bytes) -> Iterator[bytes]:
    """The characters that `text` alone decides, at each of its three offsets in a longer text."""
    for offset in range(3):
        whole = base64.b64encode(bytes(offset) + text)
        yield whole[(offset * 8 + 5) // 6 : (offset + len(text)) * 8 // 6]


def _escaped(text: bytes) -> Iterator[bytes]:
    """How URLs and JSON may spell a text."""
    yield quote_from_bytes(text, safe="").encode()
    yield quote_from_bytes(text).encode()
    yield (in_json := json.dumps(text.decode(errors="replace"))[1:-1].encode())
    yield in_json.replace(b"/", b"\\/")


def _secrets_in(value: bytes) -> Iterator[bytes]:
    yield value
    with suppress(binascii.Error):  # else it is a Basic login already, as npm's `_auth` is
        login = base64.b64decode(value, validate=True)
        password = login.partition(b":")[2]
        if login.isascii() and len(password) >= _SHORTEST_DERIVED:
            yield password


def forms_of(credentials: Iterable[Credential]) -> dict[bytes, bytes]:
    """Each way in which a reply may spell a value, and what replaces it."""
    forms = {}
    for credential in credentials:
        for secret in filter(None, _secrets_in(as_bytes(credential.value).strip())):
            stand_in = forms[secret] = fitted(as_bytes(credential.stand_in), len(secret))
            for form in _escaped(secret):
                forms.setdefault(form, fitted(stand_in, len(form)))
            for form, other in zip(_in_base64(secret), _in_base64(stand_in), strict=True):
                if len(form) >= _SHORTEST_DERIVED:
                    for each in (form, form.translate(bytes.maketrans(b"+/", b"-_"))):
                        forms[each] = other
                    for each in _escaped(form):
                        forms.setdefault(each, fitted(other, len(each)))
    return forms


class Scrubber:
    """Replaces the forms in whole texts, and in one stream at a time.

    The end of a stream's part may be the start of a form, so the last word of each part is held
    back. To hold it only if it did start a form would tell the jail when a guess was right.
    """

    def __init__(self, forms: Mapping[bytes, bytes]) -> None:
        self._forms = sorted(forms.items(), key=lambda each: -len(each[0]))
        self._sought = [a for a in forms if not any(b in a for b in forms if b != a)]
        self.longest = max(map(len, forms), default=1)
        self._word = bytes(set(_WORD).union(*forms))
        self._held = b""

    @property
    def is_holding(self) -> bool:
        return bool(self._held)

    def whole(self, text: bytes) -> bytes:
        if any(_memmem(text, len(text), form, len(form)) for form in self._sought):
            for form, replacement in self._forms:
                text = text.replace(form, replacement)
        return text

    def feed(self, part: bytes) -> bytes:
        """Take the stream's next part. Returns what may be passed on."""
        text = self.whole(self._held + part)
        tail = text[max(0, len(text) - self.longest + 1) :]
        return self._hold(text, len(text) - len(tail) + len(tail.rstrip(self._word)))

    def pause(self) -> bytes:
        """The host has paused. Returns all that cannot be the start of a form."""
        text = self._held
        for at in range(len(text)):
            rest = text[at:]
            if any(form.startswith(rest) for form, _ in self._forms):
                return self._hold(text, at)
        return self.end()

    def end(self) -> bytes:
        """The stream has ended. Returns the rest."""
        return self._hold(self._held, len(self._held))

    def _hold(self, text: bytes, start: int) -> bytes:
        self._held = text[start:]
        return text[:start]
