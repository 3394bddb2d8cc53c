"""A secret file with its values taken out, and the way to put them back."""

import codecs
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from shadowsh.quoting import quote

MARK = b"shadowsh-redacted"

_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_NAME = re.compile(rb"[ \t]*(export[ \t]+)?([A-Za-z_\x80-\xff][\w.\x80-\xff-]{0,127})[ \t]*=[ \t]*")
_PLAIN_NAME = re.compile(rb"[A-Z][A-Z0-9]{0,15}(_[A-Z0-9]*)*|[a-z][a-z0-9_]*")
# To the end of the line on which the value ends. What is never closed runs to the end of the file.
_VALUE = re.compile(
    rb"""
    (?: "(?:\\.|[^"\\])*+"? | '(?:\\'(?![ \t]*[\r\n])|[^'])*+'? | `[^`]*+`?
      | -----BEGIN.*?(?:-----END|\Z) )?
    (?: \\\r?\n | [^\r\n] )*+ (?: \r\n? | \n )?
    """,
    re.VERBOSE | re.DOTALL,
)
_IN_GIT_CONFIG = re.compile(
    rb"""(?xi)
      (?<=://) (?: [^\s/:@"]{20,} (?::[^\s/"]*)? | (?P<user>[^\s/:"]*:) [^\s/"]+ ) (?=@)
    | ^(?P<key> \s*(?:extraheader|\w*pass(?:word)?|\w*token)\s*=\s* ) \S[^\r\n]*
    """
)


class Redacted(NamedTuple):
    text: bytes
    # Each line that holds the mark, without its ending, and what it stands for, with its own.
    hidden: list[tuple[bytes, bytes]]
    encoding: str = "utf-8"
    newline: bytes = b"\n"


def _assemble(pieces: list[tuple[bytes, bytes]], encoding: str, newline: bytes) -> Redacted:
    hidden = [(shown.rstrip(b"\r\n"), real) for shown, real in pieces if MARK in shown]
    return Redacted(b"".join(shown for shown, _ in pieces), hidden, encoding, newline)


def as_utf8(data: bytes) -> tuple[bytes, str]:
    """Without a byte order mark; and the encoding that gives the file back."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").encode(), "utf-16"
    is_marked = data.startswith(codecs.BOM_UTF8)
    return data.removeprefix(codecs.BOM_UTF8), "utf-8-sig" if is_marked else "utf-8"


def assignments(text: bytes) -> Iterator[tuple[re.Match[bytes] | None, bytes]]:
    """Each entry of a .env file: the start of the assignment, if it is one, and all its lines."""
    at = 0
    while at < len(text):
        name = _NAME.match(text, at)
        if name or text.startswith(b"-----BEGIN", at):
            whole = _VALUE.match(text, name.end() if name else at)
        else:
            whole = _LINE.match(text, at)
        assert whole
        value = text[name.end() : whole.end()].strip(b"=\r\n") if name else b""
        # A stray line of base64 also looks like a name with no value.
        is_real = name and (value or _PLAIN_NAME.fullmatch(name[2]))
        yield name if is_real else None, text[at : whole.end()]
        at = whole.end()


def redact_dotenv(_path: bytes, data: bytes) -> Redacted:
    """Only the names stay. A comment goes too, since it often holds an old key."""
    text, encoding = as_utf8(data)
    pieces, others = [], 0
    for name, real in assignments(text):
        if name:
            has_value = real[len(name[0]) :].strip()
            shown = b"%b%b=%b\n" % (b"export " * bool(name[1]), name[2], MARK * bool(has_value))
        elif real.strip():
            others += 1
            shown = b"# %b %d\n" % (MARK, others)
        else:
            shown = b"\n"
        pieces.append((shown, real))
    return _assemble(pieces, encoding, b"\r\n" if b"\r\n" in text else b"\n")


def redact_whole(path: bytes, data: bytes) -> Redacted:
    shown = b"%b: %b is a secret, and masked in the jail\n" % (MARK, quote(path).encode())
    return _assemble([(shown, data)], "utf-8", b"\n")


def redact_git_config(_path: bytes, data: bytes) -> Redacted:
    def mark(match: re.Match[bytes]) -> bytes:
        return (match["user"] or match["key"] or b"") + MARK

    lines = _LINE.findall(data)
    return _assemble([(_IN_GIT_CONFIG.sub(mark, line), line) for line in lines], "utf-8", b"\n")


def restore(redacted: Redacted, edited: bytes) -> bytes | None:
    """An edited copy, with what each untouched line stands for. None if the mark is anywhere
    else: then it would take the place of a secret, or carry one to another setting."""
    if MARK not in edited:
        return edited
    waiting = defaultdict(list)
    for shown, real in redacted.hidden:
        waiting[shown].append(real)
    lines = []
    for line in _LINE.findall(edited):
        if MARK not in line:
            lines.append(re.sub(rb"\r?\n", redacted.newline, line))
        elif reals := waiting.get(line.rstrip(b"\r\n")):
            lines.append(reals.pop(0))
        else:
            return None
    ended = [ln if ln.endswith((b"\n", b"\r")) else ln + redacted.newline for ln in lines[:-1]]
    text = b"".join(ended + lines[-1:])
    if redacted.encoding == "utf-16":
        return text.decode("utf-8", "replace").encode("utf-16")
    return codecs.BOM_UTF8 * (redacted.encoding == "utf-8-sig") + text
