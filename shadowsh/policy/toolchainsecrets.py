"""The secrets inside the toolchains that the jail sees: what to leave out, and what to redact."""

import glob
import os
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from shadowsh.linux.survey import Survey
from shadowsh.policy.hostpaths import entries_of
from shadowsh.policy.toolchains import is_whole_install
from shadowsh.secrets.contents import LARGEST_EXAMINED, kind_by_content
from shadowsh.secrets.filenames import Kind, kind_by_name
from shadowsh.secrets.files import redact_file
from shadowsh.secrets.scripts import redact_script, shell_of

# Relative to an install. They are left out, even if they appear only later.
_CREDENTIALS = (
    "credentials", "credentials.toml", ".npmrc", "etc/npmrc", ".condarc", "condarc", "pip.conf",
    ".netrc", "settings.xml", "conf/settings.xml", ".mambarc", ".env", ".rbenv-vars", "vars",
)  # fmt: skip
# Relative to an install. They are shown without their secrets.
_SETTINGS = (
    "*", ".*", "etc/*", "conf/*", "init.d/*", "condarc.d/*", "etc/conda/*.d/*", "etc/profile.d/*",
    "bin/*activate*", "conda-meta/state", "conda-meta/history", "lib/R/etc/Renviron*",
)  # fmt: skip
_WRITTEN_LATER = ("conda-meta/state",)  # by `conda env config vars set`
# Where a version manager keeps its installs.
_INSTALLS = (
    "envs/*", "versions/*", "versions/*/envs/*", "versions/node/*", "installs/*/*",
    "candidates/*/*", "node-versions/*/installation", "tools/image/*/*",
)  # fmt: skip
_HOLDS_INSTALLS = ("envs", "python")
_DEPTH, _MOST_ENTRIES = 4, 3000  # of the search in a directory of the person's own
_SOURCE_DEPTH, _MOST_SOURCES = 12, 10_000  # of the search in a linked package
_PACKAGES = ("node_modules", "site-packages", ".git", "man", "doc", "include", "test", "tests")


class Withheld(NamedTuple):
    """The secrets of a toolchain: paths to leave out, and redacted copies by path."""

    hidden: set[str]  # they need not exist
    copies: dict[str, bytes]


def _installs(real: str) -> list[str]:
    patterns = ("*",) if os.path.basename(real) in _HOLDS_INSTALLS else _INSTALLS
    below = (name for each in patterns for name in glob.glob(f"{each}/", root_dir=real))
    return [real, *{os.path.realpath(f"{real}/{name}") for name in below}]


def _holds_packages(name: str) -> bool:
    return name in _PACKAGES or name.startswith("python3")


def _candidates(real: str) -> Iterator[str]:
    """The files to examine for secrets.

    An install is too large to search at each start, and keeps its settings in known places.
    """
    if not os.path.isdir(real):
        yield real
    elif is_whole_install(real) or os.path.basename(real) in _HOLDS_INSTALLS:
        for install in _installs(real):
            for pattern in _SETTINGS:
                yield from (f"{install}/{name}" for name in glob.glob(pattern, root_dir=install))
    else:
        entries = Survey().walk(real, _DEPTH, _MOST_ENTRIES, _holds_packages)
        yield from (entry.path for entry in entries)


def _read(path: str) -> bytes:
    """The content of a small regular file. Empty for anything else, or if it is unreadable."""
    with suppress(OSError):
        status = os.lstat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_EXAMINED:
            with open(path, "rb") as file:
                return file.read()
    return b""


def _redacted(path: str, data: bytes) -> bytes | None:
    """A file's content without its secrets. None if it holds none."""
    name = os.fsencode(path)
    kind = kind_by_name(name) or kind_by_content(name, data)
    shell = shell_of(path, data)
    is_program = data.startswith(b"#!") and "activate" not in path
    if shell and (kind is Kind.SCRIPT or not (kind or is_program)):
        return text if (text := redact_script(data, shell)) != data else None
    if not kind and path.endswith((".toml", "conda-meta/state", "rc")):
        kind = Kind.SETTINGS
    redacted = redact_file(kind, name, data) if kind else None
    return redacted.text if redacted else None


def credential_files(install: str) -> list[str]:
    """The paths at which an install may keep credentials. They need not exist."""
    return [f"{install}/{name}" for name in _CREDENTIALS]


def secrets_in(real: str) -> Withheld:
    """Find the secrets in an install, a directory of programs or libraries, or one file."""
    installs = _installs(real) if os.path.isdir(real) else []
    named = {path for install in installs for path in credential_files(install)}
    hidden = {path for path in named if not (os.path.isdir(path) or _read(path).startswith(b"#!"))}
    later = (f"{install}/{name}" for install in installs for name in _WRITTEN_LATER)
    hidden.update(path for path in later if not os.path.lexists(path))
    return _examined(_candidates(real), hidden)


def secrets_in_source(real: str, omitted: Collection[str]) -> Withheld:
    """Find the secrets in a folder of source code, apart from its `omitted` parts."""
    later = (f"{real}/{name}" for name in (".git", ".env", ".env.local", ".envrc", ".npmrc"))
    hidden = {path for path in later if not os.path.lexists(path)}
    names = [entry.path for entry in entries_of(real) if entry.path not in omitted]
    is_skipped = ("node_modules", ".git", "__pycache__").__contains__
    for top in list(names):
        if not (is_skipped(os.path.basename(top)) or os.path.islink(top)):
            below = Survey().walk(top, _SOURCE_DEPTH, _MOST_SOURCES, is_skipped)
            names += (entry.path for entry in below)
    hidden.update(path for path in names if path.endswith("/.git"))
    return _examined(names, hidden)


def _examined(candidates: Iterable[str], hidden: set[str]) -> Withheld:
    copies = {}
    for path in set(candidates) - hidden:
        if data := _read(path):
            if (text := _redacted(path, data)) is not None:
                copies[path] = text
        elif kind_by_name(os.fsencode(path)) in (Kind.WHOLE, Kind.DOTENV) and _is_large(path):
            hidden.add(path)
    return Withheld(hidden, copies)


def _is_large(path: str) -> bool:
    return os.path.isfile(path) and os.lstat(path).st_size > LARGEST_EXAMINED
