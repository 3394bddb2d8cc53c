"""Telling the pointers that the person made from those of the jail or of a clone.

A pointer is a link, or a file that names a path. Only the host's files are read, so one that is
only staged is never seen.
"""

import hashlib
import os
import subprocess
from collections.abc import Iterator

from shadowsh import places
from shadowsh.hostgit import git_environment
from shadowsh.places import is_within, within_any
from shadowsh.policy.facts import LeftOut
from shadowsh.policy.hostpaths import links_along, read_small, resolved_within
from shadowsh.policy.system import SYSTEM
from shadowsh.store.marks import is_coarse, is_marked

FOREIGN = "leads there, but may have come from the jail or a clone"

_OTHER_CHECKOUTS = (".hg", ".svn", ".jj")
_GIT_SECONDS = 10
# A partial clone would ask its remote for each object that it lacks.
_OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}


def _directories_above(path: str) -> Iterator[str]:
    while path != "/":
        yield (path := os.path.dirname(path))


def _blob_names(content: bytes) -> bytes:
    """The names that git may have for a content, one on each line."""
    forms = {content, content.replace(b"\r\n", b"\n")}
    blobs = [b"blob %d\0%b" % (len(form), form) for form in forms]
    names = (hashlib.new(kind, blob).hexdigest() for blob in blobs for kind in ("sha1", "sha256"))
    return "".join(f"{name}\n" for name in names).encode()


class Provenance:
    """Judges pointers, and collects in `left_out` the paths that they lead to in vain."""

    def __init__(self, project: str) -> None:
        self._project, self._homes = project, places.homes()
        self._checkouts = [project]
        self._verdicts: dict[str, bool] = {}
        self.left_out: dict[str, LeftOut] = {}

    def add_checkout(self, real: str) -> None:
        """Judge the pointers in another directory as strictly as the project's."""
        self._checkouts.append(real)

    def leave_out(self, path: str, pointer: str, why: str) -> None:
        """Note that `pointer`, a path or a $VARIABLE, leads to a path that is not shown."""
        path = resolved_within(path, self._project)
        self.left_out.setdefault(path, LeftOut(path, pointer, why))

    def allows(self, path: str, *named_by: str) -> bool:
        """Whether the person made each link on the way to a path, and each file that names it."""
        steps = [
            step
            for each in (*named_by, path)
            for step in (*links_along(each), os.path.realpath(each))
        ]
        while steps and self._shows_anyway(steps[-1]):
            steps.pop()
        for pointer in steps[:-1] if steps and not os.path.islink(steps[-1]) else steps:
            if pointer not in self._verdicts:
                self._verdicts[pointer] = self._is_persons(pointer)
            if not self._verdicts[pointer]:
                self.leave_out(path, pointer, FOREIGN)
                return False
        return True

    def _shows_anyway(self, path: str) -> bool:
        is_systems = within_any(path, SYSTEM) and not within_any(path, self._homes)
        return is_systems or is_within(path, self._project)

    def _is_persons(self, pointer: str) -> bool:
        try:
            mtime = os.lstat(pointer).st_mtime_ns
            if not within_any(pointer, self._checkouts):
                return not is_marked(mtime)
            return not (is_marked(mtime) or is_coarse(mtime) or self._is_versioned(pointer))
        except (OSError, subprocess.SubprocessError):  # what cannot be checked does not count
            return False

    def _is_versioned(self, pointer: str) -> bool:
        """Whether any repository around a pointer has it.

        Git does not search for the repository, since a clone can hold a folder that looks like one.
        """
        for top in _directories_above(pointer):
            if os.path.isfile(f"{top}/.git") or os.path.lexists(f"{top}/.git/HEAD"):
                if self._is_in_git(top, pointer):
                    return True
            elif any(os.path.isdir(f"{top}/{name}") for name in _OTHER_CHECKOUTS):
                return True
        return False

    def _is_in_git(self, top: str, pointer: str) -> bool:
        """Whether git tracks a pointer, or has its content.

        The jail can take a path out of the index and the history, but it cannot remove an object.
        """
        if self._ask(top, "ls-files", "-z", "--", f":(literal){os.path.relpath(pointer, top)}"):
            return True
        if not os.path.islink(pointer):
            content = read_small(pointer) or b""
        elif b"/" not in (content := os.fsencode(os.readlink(pointer))) and content != b"..":
            return False  # such as `python3`, which leads nowhere and which any blob may hold
        return b" blob " in self._ask(top, "cat-file", "--batch-check", lines=_blob_names(content))

    def _ask(self, top: str, *arguments: str, lines: bytes = b"") -> bytes:
        inherited = git_environment(self._project).items()
        options = ("-c", "core.fsmonitor=false", f"--git-dir={top}/.git", f"--work-tree={top}")
        return subprocess.run(
            ["git", *options, *arguments],
            cwd=top,
            env={name: value for name, value in inherited if not name.startswith("GIT_")}
            | _OFFLINE,
            input=lines,
            capture_output=True,
            timeout=_GIT_SECONDS,
            check=True,
        ).stdout


def applied_link(path: str, project: str) -> str | None:
    """A link that an apply wrote, by which a path leads out of the project."""
    if is_within(os.path.realpath(path), project):
        return None
    return next((link for link in links_along(path) if is_marked(os.lstat(link).st_mtime_ns)), None)
