"""Following what the host runs by itself, through links and scripts, to paths in the project."""

import glob
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from shadowsh.guards import names, settings
from shadowsh.guards.scriptpaths import ScriptReader
from shadowsh.linux.survey import Survey
from shadowsh.places import is_within, within_any

Tops = tuple[str, ...]  # the project, and each root that the person has added

_LARGEST_SCRIPT = 256 << 10
_MOST_FILES = 500  # that are read, from one starting point
_DEPTH, _MOST_ENTRIES = 3, 1000  # of the search for links in one directory
_SYSTEM_DIRECTORIES = ("/usr", "/nix", "/opt", "/snap", "/dev", "/proc")


@dataclass
class Findings:
    """The sensitive paths that a trace found, by real, absolute path.

    `files`, `trees` and `patterns` give why a change there is sensitive.
    """

    files: dict[str, str] = field(default_factory=dict)
    trees: dict[str, str] = field(default_factory=dict)  # with all that lies below
    patterns: dict[str, str] = field(default_factory=dict)  # as for a shell
    aliases: dict[str, str] = field(default_factory=dict)  # the path by which a tool finds it
    hook_directories: list[str] = field(default_factory=list)  # relative, for any repository


class Tracer:
    """Follows links and scripts, and collects the sensitive paths in `found`.

    `cwd` is where the host starts the scripts that it finds.
    """

    def __init__(self, survey: Survey, tops: Tops, cwd: str) -> None:
        self.survey, self.found = survey, Findings()
        self._tops, self._cwd = tops, cwd
        self.reader = ScriptReader(cwd, {name: [value] for name, value in os.environ.items()})
        self._seen: set[str] = set()

    def resolve(self, path: str, reason: str) -> str:
        """The real path. Each link on the way is guarded, since it could be pointed elsewhere."""
        below = next((top for top in self._tops if is_within(path, top)), self._cwd)
        real, links = self.survey.resolve(path, below)
        self.found.files |= dict.fromkeys(links, reason)
        return real

    def is_staged(self, real: str) -> bool:
        """Whether a path lies strictly inside a root.

        The root itself does not count: a person whose project is their settings knows that.
        """
        return real not in self._tops and within_any(real, self._tops)

    def guard(self, path: str, reason: str, *, is_run: bool = False) -> None:
        """Guard a file or a directory, and what its links lead to.

        With `is_run` its files are scripts, or settings that name commands, and what those run is
        guarded too.
        """
        real = self.resolve(path, reason)
        if self.is_staged(real):
            self.found.trees.setdefault(real, reason)
        if real in self._seen or is_within(self._tops[0], real):
            return
        self._seen.add(real)
        for entry in self.survey.walk(real, _DEPTH, _MOST_ENTRIES):
            if entry.is_symlink():
                self.guard(entry.path, reason, is_run=is_run)
            elif is_run and entry.is_file() and not entry.name.endswith(".sample"):
                self._follow(entry.path, entry.path, reason)
        if is_run:
            self._follow(path, real, reason)

    def guard_settings_in(self, directory: str, alias: str) -> None:
        """Guard the sensitive names in a directory of settings, such as .claude."""
        real = self.resolve(directory, "is a link in the place of a directory of settings")
        if real in self._seen:
            return
        self._seen.add(real)
        self.found.aliases[real] = alias
        for entry in self.survey.entries(real):
            self.guard_by_name(entry.path, f"{alias}/{entry.name}")

    def guard_by_name(self, path: str, alias: str) -> None:
        """Guard a path if `alias`, the path by which a tool finds it, is a sensitive name."""
        if reason := names.reason_by_name(os.fsencode(alias)):
            # Most of an editor's commands wait for the person to start them.
            self.guard(path, reason, is_run=reason != names.CONFIGURES_AN_EDITOR)
            if alias.endswith((".vscode/tasks.json", ".code-workspace")):
                text = self.survey.read(self.resolve(path, reason), _LARGEST_SCRIPT) or b""
                self._guard_each(settings.automatic_tasks(text), names.RUNS_ON_OPENING)
        elif names.holds_settings(os.fsencode(alias)):
            self.guard_settings_in(path, alias)

    def _follow(self, path: str, real: str, reason: str) -> None:
        """Read a script or a file of settings, and guard what it runs."""
        if len(self._seen) > _MOST_FILES or any(
            is_within(real, top) for top in _SYSTEM_DIRECTORIES
        ):
            return
        text = self.survey.read(real, _LARGEST_SCRIPT) or b""
        reason = names.WHEN_RUN_BY.get(reason, reason)
        if path.endswith((".json", ".jsonc", ".yml", ".yaml", ".toml")):
            self._guard_each(settings.commands(text), reason)
            if reason == names.RUN_BY_HOOKS:
                self._guard_extensions(text, reason)
        elif b"\0" not in text and not re.search(r"\.(md|py|[cm]?[jt]s|rb|pl)\Z", path):
            first_line = text.partition(b"\n")[0]
            if not first_line.startswith(b"#!") or re.search(rb"sh\b", first_line):
                self.guard_commands(text, [path, real], reason)

    def _guard_extensions(self, text: bytes, reason: str) -> None:
        """Guard the further settings and scripts that lefthook's settings name."""
        for name in (*settings.extended_files(text), *settings.script_directories(text)):
            if b"\0" in name:
                continue
            path = os.path.join(self._cwd, os.fsdecode(name))
            if glob.has_magic(os.fsdecode(name)):
                self._guard_matches(path, reason)
            else:
                self.guard(path, reason, is_run=True)

    def _guard_each(self, found: Iterable[settings.Commands], reason: str) -> None:
        for script, directories in found:
            self.guard_commands(script, [], reason, map(os.fsdecode, directories))

    def guard_commands(
        self, script: bytes, spellings: list[str], reason: str, starts: Iterable[str] = ()
    ) -> None:
        """Guard the files that a script sources or runs.

        `spellings` are its own paths, and `starts` further directories in which it may be started.
        """
        for path, may_be_pattern in dict.fromkeys(
            self.reader.files_used(script, spellings, starts)
        ):
            if may_be_pattern and glob.has_magic(path):
                self._guard_matches(path, reason)
            elif not os.path.isdir(real := self.resolve(path, reason)):
                self.found.files[real] = reason
                if real not in self._seen:
                    self._seen.add(real)
                    self._follow(path, real, reason)

    def _guard_matches(self, pattern: str, reason: str) -> None:
        fixed = os.path.dirname(re.split(r"[*?[]", pattern)[0])
        real = self.resolve(fixed, reason)
        self.found.patterns[glob.escape(real) + pattern[len(fixed) :]] = reason
        self.survey.entries(real)  # notes the directory, so that a new match is noticed
        for path in glob.glob(pattern)[:_MOST_FILES]:
            if not os.path.isdir(path):
                self.guard(path, reason, is_run=True)
