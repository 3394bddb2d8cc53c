"""A dotenv file with only those values that cannot be secrets, so that an app still starts."""

import fnmatch
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from shadowsh.secrets.names import looks_secret
from shadowsh.secrets.redaction import LINE, MARK, Piece, Redacted, assemble, numbered_mark
from shadowsh.secrets.values import find_secrets
from shadowsh.text.encodings import as_utf8

IsUnmasked = Callable[[bytes], bool]  # given a variable's name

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
_BEFORE_COMMENT = re.compile(
    rb"""(?xs) ( "(?:\\.|[^"\\])*+" | '[^']*+' | (?!["'`]) \S*+ (?>(?:[ \t]+[^\s#]\S*)*) )
    (?:[ \t]+\#[^\r\n]*)? \s*"""
)
_MARKED_LINE = re.compile(rb"(?m)^([^=\n]+=)%b(?:-[0-9a-f]+)?$" % MARK)
_COMPUTED = re.compile(rb"\$\{[A-Za-z_].*\}|\$\(.*\)|\A\$[A-Z][A-Z_]*\d?\Z")
_DOLLAR_NAME = re.compile(rb"(?<!\\)\$([A-Za-z_]\w*)")
_MODES = b"""
    true false yes no on off y n enabled disabled null none nil auto default always never
    dev develop development local localhost test testing ci qa uat stage staging preview sandbox
    demo prod production release live trace debug info notice warn warning error critical fatal
    verbose silent quiet json text pretty console stdout stderr stack single daily file memory
    array sync log database cookie redis memcached sqlite sqlite3 mysql mariadb pgsql postgres
    postgresql mongodb smtp http https tls ssl require prefer disable lax strict cpu cuda
    utf-8 utf8 utf8mb4 utc en en_us en-us en_gb c.utf-8 en_us.utf-8 hs256 rs256
""".split()
_NUMBER = rb"(?:[0-9]{1,5}|\$\{?\w+\}?)"
_LOOPBACK = rb"(?:(?:[a-z-]{1,24}\.)?localhost|127\.[0-9.]{5,11}|0\.0\.0\.0|\[::1?\]|::1?)"
_SHORT_WORD = rb"(?:[A-Z]?[a-z]{1,16}[0-9]{0,2}|[0-9]{1,5})"
_PLAIN_PATH = rb"(?>(?:[/._-]++%b)*)[/.]*" % _SHORT_WORD
_LOCAL_ADDRESS = rb"""(?:
      (?:[a-z][a-z0-9+:]{0,30}://)? %b (?::%b)? (?=[/?,]|\Z) %b
    | (?:sqlite[a-z0-9+]*|file): (?:%b)? %b
    ) (?>(?:[?&][a-zA-Z_]{1,24}=%b)*)""" % (
    *(_LOOPBACK, _NUMBER, _PLAIN_PATH),
    *(_SHORT_WORD, _PLAIN_PATH, _SHORT_WORD),
)
_HARMLESS = re.compile(
    rb"""(?x) | -?[0-9]{1,5}(?:\.[0-9]{1,3})? (?i:ms|[smhd]|[kmg]i?b?)? | \$\{\w+\}
    | %b (?:,[ ]?%b)*"""
    % (_LOCAL_ADDRESS, _LOCAL_ADDRESS)
)


def assignments(text: bytes) -> Iterator[tuple[re.Match[bytes] | None, bytes]]:
    """Each entry of a .env file: the start of the assignment, if it is one, and all its lines."""
    at = 0
    while at < len(text):
        name = _NAME.match(text, at)
        if name or text.startswith(b"-----BEGIN", at):
            whole = _VALUE.match(text, name.end() if name else at)
        else:
            whole = LINE.match(text, at)
        assert whole
        value = text[name.end() : whole.end()].strip(b"=\r\n") if name else b""
        # A stray line of base64 also looks like a name with no value.
        is_real = name and (value or _PLAIN_NAME.fullmatch(name[2]))
        yield name if is_real else None, text[at : whole.end()]
        at = whole.end()


def _without_comment(rest: bytes) -> bytes:
    value = _BEFORE_COMMENT.fullmatch(rest)
    return value[1] if value else rest.strip()


def _unquoted(value: bytes) -> bytes:
    is_quoted = len(value) > 1 and value[:1] == value[-1:] and value[:1] in b"\"'"
    return value[1:-1] if is_quoted else value


def _can_stay(name: bytes, value: bytes) -> bool:
    is_harmless = value.lower() in _MODES or _HARMLESS.fullmatch(value)
    return not value or bool(is_harmless and not looks_secret(name) and not find_secrets(value))


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Whether a variable's name fits one of the patterns of `unmask`."""
    return any(fnmatch.fnmatchcase(name.upper(), each.upper()) for each in patterns)


def value_of(assignment: bytes) -> bytes:
    """The value that an entry assigns, without its quotes and its comment."""
    name = _NAME.match(assignment)
    return _unquoted(_without_comment(assignment[name.end() :])) if name else b""


def is_computed(assignment: bytes, text: bytes) -> bool:
    """Whether a loader may make an entry's value from a variable or a command.

    `text` is its file. A key may well hold a dollar sign, so `a$b` counts only if that sets b.
    """
    name, value = _NAME.match(assignment), value_of(assignment)
    if not name or assignment.startswith(b"'", name.end()):
        return False
    names = {each[2] for each, _ in assignments(text) if each}
    return bool(_COMPUTED.search(value) or names.intersection(_DOLLAR_NAME.findall(value)))


def redact_dotenv(
    data: bytes,
    is_unmasked: IsUnmasked = lambda _name: False,
    stand_ins: Mapping[bytes, bytes] = {},
) -> Redacted:
    """Redact each value that may be a secret. Comments go too: they often hold an old key.

    A variable of `stand_ins` gets that text, in its last line, which is the one that counts.
    """
    text, encoding = as_utf8(data)
    pieces, comments, others = [], [], 0
    seen: Counter[bytes] = Counter()
    entries = list(assignments(text))
    last = {name[2]: name for name, _ in entries if name}
    for name, real in entries:
        if name:
            value = _without_comment(rest := real[len(name[0]) :])
            start = b"%b%b=" % (b"export " if name[1] else b"", name[2])
            if (comment := rest[len(value) :].rstrip()).lstrip().startswith(b"#"):
                comments.append((start, comment))
            stand_in = stand_ins.get(name[2]) if _unquoted(value) else None
            if stand_in and last[name[2]] is name:
                value = stand_in
            elif stand_in or not (is_unmasked(name[2]) or _can_stay(name[2], _unquoted(value))):
                seen[name[2]] += 1
                value = numbered_mark(seen[name[2]])
            shown = start + value + b"\n"
        elif real.strip():
            others += 1
            shown = b"# %b %d\n" % (MARK, others)
        else:
            shown = b"\n"
        pieces.append(Piece(real if len(shown.splitlines()) > 1 else shown, real))
    return assemble(pieces, encoding)._replace(comments=tuple(comments))


def _marked_lines(text: bytes) -> dict[tuple[bytes, int], bytes]:
    """Each redacted line of a mask, by how it starts and how many before it start the same."""
    seen: Counter[bytes] = Counter()
    lines = {}
    for line in _MARKED_LINE.finditer(text):
        seen[line[1]] += 1
        lines[line[1], seen[line[1]]] = line[0]
    return lines


def with_newer_marks(text: bytes, old_mask: bytes, new_mask: bytes) -> bytes:
    """A version of `old_mask`, where each line that has since gained or lost a stand-in has too."""
    old, new = _marked_lines(old_mask), _marked_lines(new_mask)
    renewed = {old[key]: new[key] for key in old.keys() & new.keys()}
    return _MARKED_LINE.sub(lambda line: renewed.get(line[0], line[0]), text)


def secret_values(text: bytes) -> Iterator[bytes]:
    """The values whose names look secret."""
    for name, real in assignments(text):
        if name and looks_secret(name[2]):
            yield value_of(real)
