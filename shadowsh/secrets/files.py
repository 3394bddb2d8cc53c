"""The redacted copy of each kind of secret file."""

from collections.abc import Mapping

from shadowsh.secrets import redaction, values
from shadowsh.secrets.contents import holds_a_key
from shadowsh.secrets.dotenv import IsUnmasked, redact_dotenv
from shadowsh.secrets.filenames import Kind, is_reflog
from shadowsh.secrets.names import is_surely_secret, looks_secret
from shadowsh.secrets.redaction import Redacted, Span
from shadowsh.secrets.scripts import script_secrets
from shadowsh.text.encodings import as_utf8

LARGEST = 1 << 20  # a larger secret is masked whole, and can only be replaced whole

_BY_LINES = (Kind.DOTENV, Kind.SETTINGS, Kind.KEY_BLOCKS, Kind.SCRIPT, Kind.GIT)


def _is_secret_in_git(name: bytes) -> bool:
    return is_surely_secret(name) or name.lower().endswith((b"extraheader", b"pass"))


def _spans(kind: Kind, path: bytes, text: bytes, is_unmasked: IsUnmasked) -> list[Span]:
    if kind is Kind.KEY_BLOCKS:
        return list(values.private_keys(text))
    if kind is Kind.SCRIPT:
        return script_secrets(text, is_fish=path.endswith(b".fish"), is_unmasked=is_unmasked)
    if is_reflog(path):
        return list(values.logins(text))
    is_secret = _is_secret_in_git if kind is Kind.GIT else looks_secret
    return [*values.find_secrets(text), *values.settings(text, is_secret)]


def redact_file(
    kind: Kind,
    path: bytes,
    data: bytes,
    is_unmasked: IsUnmasked = lambda _name: False,
    public: bytes | None = None,
    stand_ins: Mapping[bytes, bytes] = {},
) -> Redacted | None:
    """The redacted copy of a file, or None if there is nothing to hide.

    `public` is a version that the jail can read anyway. `stand_ins` are for a dotenv file.
    """
    if kind is Kind.OWN or (kind is Kind.KEY and not holds_a_key(data)):
        return None
    if len(data) > LARGEST and kind is not Kind.GIT:
        return redaction.redact_whole(path, None)
    if is_reflog(path) and data.find(b"://") < 0:
        return None
    text, encoding = as_utf8(data)
    if text.find(b"\0") >= 0 or (kind not in _BY_LINES and public is None):
        return redaction.redact_whole(path, data)
    if kind is Kind.DOTENV:
        redacted = redact_dotenv(data, is_unmasked, stand_ins)
    elif kind in _BY_LINES:
        redacted = redaction.redact_spans(text, _spans(kind, path, text, is_unmasked), encoding)
    else:
        redacted = redaction.redact_lines(data)
    if public is not None:
        redacted = redaction.sparing(redacted, public)
    return redacted if redaction.hides_something(redacted) else None
