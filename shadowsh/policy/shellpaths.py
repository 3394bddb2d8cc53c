"""The paths that the person's start-up files source, and that their wrapper scripts start."""

import glob
import os
import re
from collections.abc import Iterator, Mapping

from shadowsh.guards.scriptpaths import ScriptReader
from shadowsh.text import shellwords

# A relative path depends on where the script is started, so it must lead nowhere.
_NOWHERE = "/dev/null"
_SOURCES = (".", "\\.", "source")
_KEYWORDS = ("if", "then", "else", "elif", "do", "!", "{", "and", "or", "builtin", "command")
_SCRIPT = re.compile(r".*\.(?:py|pyz|[cm]?[jt]s|rb|pl|php|phar|jar|dll)")
_MOST_MATCHES = 200


class ShellPaths(ScriptReader):
    """Reads scripts in turn. Their variables start as those of `environment`."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        variables = {name: [value] for name, value in environment.items() if value}
        super().__init__(_NOWHERE, variables)

    def _commands(self, script: bytes, spellings: list[str]) -> Iterator[list[str]]:
        """Each command's words, once the variables that it assigns are known."""
        directories = [os.path.dirname(path) for path in spellings]
        for command in shellwords.commands(script, is_fish=spellings[0].endswith(".fish")):
            words = [os.fsdecode(word.text) for word in command]
            list(self._command(list(words), directories, [_NOWHERE]))
            yield [word for word in words if word not in _KEYWORDS]

    def _paths(self, word: str, spellings: list[str]) -> list[str]:
        paths = self._expand(word, [os.path.dirname(path) for path in spellings])
        return [path for path in paths if path.startswith("/")]

    def sourced(self, script: bytes, spellings: list[str]) -> Iterator[str]:
        """The files that a script sources. `spellings` are the paths by which it knows itself."""
        for words in self._commands(script, spellings):
            if words[1:] and words[0] in _SOURCES:
                for path in self._paths(words[2 if words[1:-1] == ["--"] else 1], spellings):
                    yield from sorted(glob.glob(path))[:_MOST_MATCHES] or [path]

    def started(self, script: bytes, spellings: list[str]) -> Iterator[str]:
        """The programs and scripts to which a wrapper hands its arguments."""
        for words in self._commands(script, spellings):
            if "exec" in words or any(re.search(r"\$\{?[@*]", word) for word in words):
                paths = (path for word in words for path in self._paths(word, spellings))
                for path in filter(os.path.isfile, paths):
                    if _SCRIPT.fullmatch(path) or path.endswith(".sh") or os.access(path, os.X_OK):
                        yield path
