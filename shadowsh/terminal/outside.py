"""Work that lies outside every root, in words."""

import os
import shlex

from shadowsh import places
from shadowsh.protocol.shapes import Outside
from shadowsh.text.quoting import counted, printable, quote

_LARGEST_UNFOLDED = 5
_MOST_LINES = 20


def _from_home(path: str) -> str:
    home = os.path.realpath(places.home())
    return "~" + path[len(home) :] if places.is_within(path, home) else path


def names_of(files: list[Outside]) -> list[str]:
    """A name for each file, or one for a group of many."""
    groups: dict[str, list[str]] = {}
    for file in files:
        groups.setdefault(file["group"], []).append(file["path"])
    names = []
    for paths in groups.values():
        if len(paths) <= _LARGEST_UNFOLDED:
            names += [quote(_from_home(path)) for path in paths]
        else:
            top = _from_home(os.path.commonpath(paths))
            names.append(f"{quote(top + '/')} with {counted(len(paths), 'file')}")
    return names


def count(files: list[Outside]) -> str:
    return f"{counted(len(files), 'file')} outside the project"


def lines(files: list[Outside]) -> str:
    names = names_of(files)
    if len(names) > _MOST_LINES:
        more = f"and {len(names) - _MOST_LINES:,} more; shadow status --json has all"
        names[_MOST_LINES:] = [more]
    return "".join(f"  outside   {name}\n" for name in names)


def _directory_to_stage(files: list[Outside]) -> str:
    """The argument of --also that would have staged them, if one directory of the host does."""
    groups = {file["group"] for file in files}
    if len(groups) > 1 or not os.path.isdir(group := groups.pop()):
        return "DIR"
    start, slash, rest = _from_home(group).partition("/")
    return printable(os.fsencode(start + slash + (rest and shlex.quote(rest))))


def report(files: list[Outside]) -> str:
    """The files with the ways out, or nothing if there is none."""
    if not files:
        return ""
    return (
        f"{count(files)}, never applied\n{lines(files)}"
        "hint: to keep: shadow export DIR; to drop: shadow discard --outside; "
        f"to stage it: shadow run --also {_directory_to_stage(files)}\n"
    )
