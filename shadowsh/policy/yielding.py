"""Making a start-up file leave alone the variables that a credential needs.

People export their keys and their company's certificates there. In the jail, that would replace
the stand-in with a redacted value, and the bundle with one that lacks the proxy's certificates.
"""

from collections.abc import Iterator

from shadowsh.policy.bundle import BUNDLE_VARIABLE, TRUSTING_VARIABLES
from shadowsh.secrets.redaction import MARK
from shadowsh.secrets.scripts import assignments
from shadowsh.text import shellwords

_TRUSTING = frozenset(name.encode() for name in TRUSTING_VARIABLES)


def _preferred(name: bytes, value: bytes) -> bytes | None:
    """The variable whose value, if the jail was given one, outranks an assignment's."""
    if name in _TRUSTING:
        return BUNDLE_VARIABLE.encode()
    return name if value.strip(b"\"'") == MARK else None


def _edits(script: bytes, *, is_fish: bool) -> Iterator[tuple[int, int, bytes]]:
    for words in shellwords.commands(script, is_fish=is_fish):
        for name, (start, end) in assignments(words):
            value, is_plain = script[start:end], script[start - 1 : start] == b"="
            if not (preferred := _preferred(name, value)) or is_plain == is_fish:
                continue
            if is_fish:
                yield (
                    start,
                    end,
                    b"(set -q %b; and echo $%b; or echo %b)" % (*[preferred] * 2, value),
                )
            elif value.count(b"}") == value.count(b"${") and not value.startswith(b"("):
                yield start, end, b"${%b:-%b}" % (preferred, value)


def yielding_to_credentials(script: bytes, shell: str) -> bytes:
    """A redacted script whose assignments to those variables count only without a credential."""
    parts: list[bytes] = []
    at = 0
    for start, end, value in sorted(_edits(script, is_fish=shell == "fish")):
        if start >= at:  # else it is inside the value before
            parts += script[at:start], value
            at = end
    return b"".join([*parts, script[at:]])
