"""The entries of `mask`, which people write as patterns, and as paths in any spelling."""

import glob
import os
import re
from collections.abc import Iterable, Iterator

from shadowsh import places
from shadowsh.places import is_within
from shadowsh.text.shellwords import with_braces_expanded

_WINDOWS_SEPARATOR = re.compile(r"\\(?=[\w.])")


def _as_path(project: str, entry: str) -> str:
    spelled = places.expand_home(_WINDOWS_SEPARATOR.sub("/", entry))
    return os.path.normpath(os.path.join(project, spelled))


def _spellings(project: str, entry: str) -> Iterator[str]:
    """The entry as typed, and anchored patterns for what it names if read as a path."""
    yield entry
    path = _as_path(project, entry)
    if entry.startswith(("/", "~", "..")) and not is_within(os.path.realpath(path), project):
        yield "/" + os.path.relpath(os.path.realpath(path), project)  # for an added root
    if entry.startswith("/") and not is_within(os.path.realpath(path), project):
        path = os.path.normpath(project + entry)  # as in a .gitignore
    directory, name = os.path.split(path)
    for real in (os.path.join(os.path.realpath(directory), name), os.path.realpath(path)):
        if is_within(real, project):
            anchored = real[len(project) :] or "/*"
            yield anchored
            yield anchored.replace("[", "\\[")  # a name such as app/[id]


def patterns_in(project: str, entries: Iterable[str]) -> tuple[str, ...]:
    """The entries of `mask` as lines of a .gitignore at the project's top."""
    patterns = []
    for entry in (each for typed in entries for each in with_braces_expanded(typed.strip())):
        sign = "!" if entry.startswith("!") else ""
        patterns += [sign + each for each in dict.fromkeys(_spellings(project, entry[len(sign) :]))]
    return tuple(patterns)


def paths_beside(project: str, entries: Iterable[str]) -> set[str]:
    """The real paths that `mask` names in home, outside the project.

    They must be hidden, since a toolchain's mount could show them.
    """
    expanded = (each for entry in entries for each in with_braces_expanded(entry.strip()))
    paths = (_as_path(project, entry) for entry in expanded if not entry.startswith("!"))
    in_home = (path for path in paths if is_within(path, places.home()))
    outside = (path for path in in_home if not is_within(os.path.realpath(path), project))
    real = (os.path.realpath(match) for path in outside for match in glob.glob(path))
    return {path for path in real if not is_within(project, path)}
