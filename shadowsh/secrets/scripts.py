"""A shell script without its secrets, which still parses and keeps its other lines."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator

from shadowsh.secrets.dotenv import IsUnmasked
from shadowsh.secrets.names import is_surely_secret, looks_secret
from shadowsh.secrets.redaction import MARK, Span, replace_spans
from shadowsh.secrets.values import find_secrets, is_literal
from shadowsh.text import shellwords
from shadowsh.text.shellwords import Word

_ASSIGNMENT = re.compile(rb"([A-Za-z_]\w*)\+?=")
# As in $(gh auth token), which holds no secret itself.
_ASKS_A_PROGRAM = re.compile(rb"""(?s)"?(?:\$?\(|`)(?!.*(?:echo|printf|<<<)).*[)`]"?""")
_SETS_A_VARIABLE = (b"set", b"setenv")  # in fish and csh, with no equals sign
_KEYWORDS = (b"if", b"then", b"else", b"elif", b"do", b"while", b"until", b"{", b"and", b"or")
_CHECK_SECONDS = 5
_CHECK_OPTIONS = {"bash": ["-O", "extglob"], "zsh": ["-f"], "fish": ["--no-config"]}


def _without_keywords(words: list[Word]) -> list[Word]:
    start = next((at for at, word in enumerate(words) if word.text not in _KEYWORDS), len(words))
    return words[start:]


def assignments(words: list[Word]) -> Iterator[tuple[bytes, Span]]:
    """Each variable that a command sets, and where its value is."""
    plain = [word for word in _without_keywords(words) if not word.text.startswith(b"-")]
    if len(plain) > 2 and plain[0].text in _SETS_A_VARIABLE:
        yield plain[1].text, (plain[2].start, plain[-1].end)
    elif not (plain and plain[0].text == b"alias"):
        for word in words:
            if assignment := _ASSIGNMENT.match(word.text):
                yield assignment[1], (word.start + assignment.end(), word.end)


def _is_secret(name: bytes, value: bytes, *, is_fish: bool) -> bool:
    """Whether an assignment spells out a secret.

    A lower-case name is judged more leniently: it is a function's own variable, which may well
    compute a `token`.
    """
    is_verbatim = value.startswith(b"'")
    if not is_literal(value.strip(b"\"'").removeprefix(b"$" if is_verbatim else b"")):
        return False
    is_array = value.startswith(b"(") and not is_fish
    if _ASKS_A_PROGRAM.fullmatch(value) and not is_array:
        return False
    is_computed = re.search(rb"[$`(]", value) and not is_verbatim
    return looks_secret(name) if name.isupper() else is_surely_secret(name) and not is_computed


def script_secrets(
    script: bytes, *, is_fish: bool = False, is_unmasked: IsUnmasked = lambda _name: False
) -> list[Span]:
    """Where the secrets in a shell script are. The spans may overlap."""
    spans, spared = [], []
    for words in shellwords.commands(script, is_fish=is_fish):
        if words[0].text == b"alias" and (named := _ASSIGNMENT.match(words[-1].text)):
            # `alias token=…` sets no variable, so spare what starts right after its quote.
            after_quote = words[-1].start + named.end() + 1
            spared.append((after_quote, after_quote))
        for name, (start, end) in assignments(words):
            if is_unmasked(name):
                spared.append((start, end))
            elif _is_secret(name, script[start:end], is_fish=is_fish):
                spans.append((start, end))
    found = find_secrets(script)
    return spans + [span for span in found if not any(a <= span[0] <= b for a, b in spared)]


def _parses(shell: str, script: bytes) -> bool:
    """Whether the shell's own syntax check accepts a script. True if it is not installed."""
    program = shutil.which(shell, path=f"{os.defpath}:/usr/local/bin")
    if program is None:
        return True
    try:
        checked = subprocess.run(
            [program, *_CHECK_OPTIONS[shell], "-n"],
            input=script,
            capture_output=True,
            env={},
            timeout=_CHECK_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return checked.returncode == 0


def _without_commands(script: bytes, spans: list[Span], *, is_fish: bool) -> bytes:
    """Replace each command that holds a secret with one that does nothing."""
    extents = [
        (words[0].start, words[-1].end)
        for words in map(_without_keywords, shellwords.commands(script, is_fish=is_fish))
        if words and any(start < words[-1].end and words[0].start < end for start, end in spans)
    ]
    return replace_spans(script, [*spans, *extents], b"true " + MARK)


def redact_script(script: bytes, shell: str = "bash") -> bytes:
    """A script without its secrets, which still parses if it did. `shell` is bash, zsh or fish."""
    spans = script_secrets(script, is_fish=shell == "fish")
    redacted = replace_spans(script, spans)
    if not spans or _parses(shell, redacted) or not _parses(shell, script):
        return redacted
    redacted = _without_commands(script, spans, is_fish=shell == "fish")
    if _parses(shell, redacted):
        return redacted
    return b"echo 'shadowsh: a start-up file is left out: it does not parse once redacted' >&2\n"


def shell_of(path: str, script: bytes) -> str | None:
    """The shell that reads a file, by its name or its first line. None if it is no script."""
    name, first_line = os.path.basename(path), script.partition(b"\n")[0]
    interpreter = os.fsdecode(first_line) if first_line.startswith(b"#!") else ""
    if name.endswith(".fish") or interpreter.endswith("fish"):
        return "fish"
    if name.startswith(".z") or "zsh" in name or "zsh" in interpreter:
        return "zsh"
    if re.search(
        r"bash|profile|activate|\.sh\Z", f"{os.path.basename(os.path.dirname(path))}/{name}"
    ):
        return "bash"
    return "bash" if re.search(r"sh\b", interpreter) else None
