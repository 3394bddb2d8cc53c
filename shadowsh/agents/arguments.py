"""Reading an agent's command line: the directories that it adds, and its own sandbox."""

import os
import re
from collections.abc import Collection, Iterator
from itertools import takewhile

from shadowsh import places
from shadowsh.config.profile import Profile


def _before_separator(arguments: list[str]) -> list[str]:
    return list(takewhile(lambda word: word != "--", arguments))


def given(
    flags: Collection[str], arguments: list[str], *, takes_several: bool = False
) -> Iterator[tuple[str, str]]:
    """Each use of one of the flags, with the value that is attached to it or follows it.

    With `takes_several`, all words up to the next flag are values, unless the first is attached.
    """
    words = _before_separator(arguments)
    for at, word in enumerate(words):
        name, has_value, value = word.partition("=")
        if word in flags:
            yield word, "".join(words[at + 1 : at + 2])
            if takes_several:
                more = takewhile(lambda each: not each.startswith("-"), words[at + 2 :])
                yield from ((word, each) for each in more)
        elif has_value and name in flags:
            yield name, value
        elif word[:2] in flags:
            yield word[:2], word[2:]


def added_directories(profile: Profile, arguments: list[str], cwd: str) -> list[str]:
    """The absolute paths of the directories that the arguments add to the agent's workspace.

    `arguments` are without the program's name. What is not a directory is left out: the agents
    ignore it too.
    """
    syntax = profile.add_directory
    if syntax is None:
        return []
    named = [each for _, each in given(syntax.flags, arguments, takes_several=syntax.takes_several)]
    if syntax.separator:
        named = [part.strip() for each in named for part in each.split(syntax.separator)]
    base = os.path.join(cwd, *[each for _, each in given(syntax.relative_to, arguments)][-1:])
    paths = (os.path.normpath(os.path.join(base, places.expand_home(n))) for n in named if n)
    return [path for path in dict.fromkeys(paths) if os.path.isdir(path)]


def with_sandbox_off(profile: Profile, arguments: list[str]) -> list[str]:
    """The arguments, changed to turn off the agent's own sandbox, unless they ask for it."""
    options = _before_separator(arguments)
    rewritten = [*(profile.rewrite.get(word, word) for word in options), *arguments[len(options) :]]
    return rewritten if any(given(profile.unless, arguments)) else [*profile.arguments, *rewritten]


def is_sandbox_off(profile: Profile, arguments: list[str]) -> bool:
    """Whether the agent's own sandbox is known to be off when it gets these arguments."""
    if not profile.arguments:  # a variable in `set` switches it off
        return True
    usual = list(profile.arguments)
    uses = list(given(profile.unless, arguments))
    if not uses or uses == list(given(profile.unless, usual)):
        return arguments[: len(usual)] == usual or bool(uses)
    last = " ".join(uses[-1])
    return any(re.fullmatch(pattern, last, re.DOTALL) for pattern in profile.sandbox_off)
