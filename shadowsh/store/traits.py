"""What a manifest records of its project, so that the project can be recognised later.

The identity proves that a directory is the same one. The commits and the marks only suggest that
another directory, such as a new clone, holds the same project.
"""

import hashlib
import os
from typing import Any

from shadowsh.hostgit import ask_git
from shadowsh.linux.identity import lasting_identity

_COMMITS_SAMPLED = 256
_COMMITS_SEARCHED = 10_000
_MOST_MARKS = 32
_MARKED_BYTES = 4096


def _commits(project: str, most: int) -> list[str]:
    if not os.path.lexists(f"{project}/.git"):
        return []
    listed = ask_git(project, "rev-list", "--first-parent", f"--max-count={most}", "HEAD", "--")
    return listed.decode("ascii", "replace").split()


def _mark(entry: os.DirEntry[bytes]) -> str:
    """A short digest of a name, with the start of its file or the first names in its directory."""
    inside = b""
    try:
        if entry.is_file(follow_symlinks=False):
            flags = os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW
            with open(os.open(entry.path, flags), "rb", buffering=0) as file:
                inside = file.read(_MARKED_BYTES) or b""
        elif entry.is_dir(follow_symlinks=False):
            inside = b"/".join(sorted(os.listdir(entry.path))[:_MOST_MARKS])
    except OSError:  # it has gone or is not ours to read, so the name alone counts
        pass
    return hashlib.sha256(entry.name + b"/" + inside).hexdigest()[:8]


def _marks(project: str) -> list[str]:
    """Of the first entries at the top. Dot files say little, and are where secrets are kept."""
    try:
        with os.scandir(os.fsencode(project)) as listing:
            entries = [entry for entry in listing if not entry.name.startswith(b".")]
    except OSError:
        return []
    return [*map(_mark, sorted(entries, key=lambda entry: entry.name)[:_MOST_MARKS])]


def traits_of(project: str) -> dict[str, Any]:
    """The keys to store in a manifest."""
    commits = _commits(project, _COMMITS_SAMPLED)
    return {
        "identity": lasting_identity(project),
        "commits": commits[::32] + commits[-1:],  # the newest may never have been pushed
        "marks": _marks(project),
    }


def resembles(manifest: dict[str, Any], directory: str) -> bool:
    """Whether a directory shares history with the manifest's project, or most of its top level."""
    commits, marks = set(manifest.get("commits", ())), set(manifest.get("marks", ()))
    if commits and not commits.isdisjoint(_commits(directory, _COMMITS_SEARCHED)):
        return True
    return 2 * len(marks.intersection(_marks(directory))) > len(marks)
