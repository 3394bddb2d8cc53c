"""Taking our login out of what a company's proxy answers, since its pages may quote the request."""

import re
from urllib.parse import quote

from shadowsh.net.answers import Answers
from shadowsh.net.proxy import Proxy

_SHORTEST_PASSWORD = 6  # a shorter one would be found where it is not
_LONGEST_ECHO = 1 << 14
_BETWEEN_CHUNKS = rb"\r\n[0-9a-fA-F]{1,16}\r\n"
_FRAMING_OR_BYTE = re.compile(rb"(%b)|." % _BETWEEN_CHUNKS, re.DOTALL)
_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"}
_NO_SPACE = bytes(range(0x21, 0x100))


def _spellings(character: str) -> bytes:
    """A pattern for one character, as a page, a link in it or JSON may spell it."""
    plain = re.escape(character.encode(errors="surrogateescape"))
    if character.isascii() and character.isalnum():
        return plain
    escaped = (
        quote(character, safe="", errors="surrogateescape"),
        _ENTITIES.get(character, character),
    )
    forms = {*escaped, f"\\{character}", f"&#{ord(character)};", f"&#x{ord(character):x};"}
    others = (re.escape(form.encode(errors="surrogateescape")) for form in forms)
    return b"(?i:%b)" % b"|".join([*sorted(others, key=len, reverse=True), plain])


def _blanked(echo: re.Match[bytes]) -> bytes:
    """It has as many bytes, so that the answer's lengths hold."""
    return _FRAMING_OR_BYTE.sub(lambda part: part[1] or b"x", echo[0])


class LoginScrubber:
    """Filters the answers on one connection to a proxy that forwards plain HTTP.

    An error page is searched more closely: for the password too, and across its chunks. In any
    other answer, a common password could be a part of the file that was asked for.
    """

    def __init__(self, proxy: Proxy, answers: Answers) -> None:
        secrets = [proxy.login.split()[-1].decode().rstrip("=")]
        self._anywhere = re.compile(b"".join(map(_spellings, secrets[0])))
        secrets += [proxy.password] if len(proxy.password) >= _SHORTEST_PASSWORD else []
        gap = b"(?:%b)?" % _BETWEEN_CHUNKS
        self._in_errors = re.compile(b"|".join(gap.join(map(_spellings, s)) for s in secrets))
        self._answers, self._held, self._was_error = answers, b"", False

    def __call__(self, data: bytes | memoryview) -> bytes:
        """Take what `answers` was just fed, and return what may go on. No bytes mean the end.

        How much is held back never depends on the login, or the jail could guess it byte by byte.
        """
        answers = self._answers
        is_error = answers.latest >= 400
        pattern = self._in_errors if is_error or self._was_error else self._anywhere
        self._was_error = is_error
        text = pattern.sub(_blanked, self._held + data)
        if not data or answers.is_idle or answers.has_left_http:
            passed = len(text)
        else:
            passed = max(0, len(text) - _LONGEST_ECHO)
            passed += 0 if is_error else len(text[passed:].rstrip(_NO_SPACE))
        self._held = text[passed:]
        return text[:passed]
