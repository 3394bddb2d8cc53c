"""Reading a shell's own arguments, to tell its options from what it is asked to run.

Each shell has a grammar of its own. Only fish's is getopt's.
"""

import os
from collections import deque

# Bash takes these with one dash too, but only in front of its single letters.
_BASH_WORDS_WITH_A_VALUE = {"init-file", "rcfile"}
_BASH_WORDS = _BASH_WORDS_WITH_A_VALUE | {
    "debug", "debugger", "dump-po-strings", "dump-strings", "help", "login", "noediting",
    "noprofile", "norc", "posix", "pretty-print", "restricted", "verbose", "version",
}  # fmt: skip
_FISH_LETTERS = "hPilNnvc:C:p:d:f:D:o:"
_FISH_WORDS = (
    "command=", "debug=", "debug-output=", "debug-stack-frames=", "features=", "help",
    "init-command=", "interactive", "login", "no-config", "no-execute", "print-debug-categories",
    "print-rusage-self", "private", "profile=", "profile-startup=", "version",
)  # fmt: skip


class ShellCall:
    """What a shell is asked to do. It is no NamedTuple, since `typing` is slow to import."""

    def __init__(self, command: str | None, has_operands: bool) -> None:
        self.command = command  # the script of its `-c`
        self.has_operands = has_operands  # whether anything follows its options


def _read_as_fish(arguments: list[str]) -> ShellCall:
    import getopt  # it loads gettext, which no other command needs

    try:
        options, operands = getopt.getopt(arguments, _FISH_LETTERS, _FISH_WORDS)
    except getopt.GetoptError:
        return ShellCall(None, has_operands=True)
    commands = [value for name, value in options if name in ("-c", "--command")]
    return ShellCall("; ".join(commands) if commands else None, bool(operands))


def _skip(words: deque[str], count: int) -> None:
    for _ in range(min(count, len(words))):
        words.popleft()


def _read_as_sh(arguments: list[str], *, is_zsh: bool) -> ShellCall:
    """Here `-c` takes no value. It makes a script of the first word after all the options."""
    words, has_command = deque(arguments), False
    while not is_zsh and words and words[0].startswith("-"):
        if (name := words[0][1:].removeprefix("-")) not in _BASH_WORDS:
            break
        _skip(words, 2 if name in _BASH_WORDS_WITH_A_VALUE else 1)
    while words and words[0].startswith(("-", "+")):
        letters = words.popleft()[1:]
        if letters in ("", "-"):
            break
        if letters.startswith("-"):
            _skip(words, 1 if letters == "-emulate" else 0)
            continue
        if is_zsh:  # its -O is a plain flag, and the value of -o may be in the same word
            letters, option, value = letters.partition("o")
            _skip(words, 1 if option and not value else 0)
        else:
            _skip(words, letters.count("o") + letters.count("O"))
        has_command |= "c" in letters
    return ShellCall(words[0] if has_command and words else None, bool(words))


def read_call(program: str, arguments: list[str]) -> ShellCall:
    """Read the arguments as that shell does. One that we do not know is taken to be like bash."""
    name = os.path.basename(program)
    if name.startswith("fish"):
        return _read_as_fish(arguments)
    return _read_as_sh(arguments, is_zsh=name.startswith("zsh"))
