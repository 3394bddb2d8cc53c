"""Which git directory a path lies in. A bare repository is recognised by its contents."""

from shadowsh.linux.tree import GRAFT, ROOT, is_under, join, split, top_of
from shadowsh.store.files import Files
from shadowsh.store.ledger import Ledger


def inner_path(path: bytes, directory: bytes) -> bytes:
    """`path` relative to `directory`, which must be above it."""
    return path if directory == ROOT else path[len(directory) + 1 :]


def may_be_gits(path: bytes) -> bool:
    """A quick test that passes every path in a git directory with a usual name."""
    return path.find(b".git/") >= 0 or path.startswith(GRAFT + b"/")


def is_in_usual_git_directory(path: bytes) -> bool:
    """Whether it lies in a .git, or in a root that is a git directory."""
    return b"/.git/" in b"/" + path or is_under(path, GRAFT) or top_of(path).endswith(b"\0.git")


class GitPlaces:
    """Finds git directories. It caches its answers, so make a new one for each pass."""

    def __init__(self, host: Files, ledger: Ledger) -> None:
        self._host, self._ledger = host, ledger
        self._known: dict[bytes, tuple[bytes, ...]] = {}

    def around(self, directory: bytes) -> tuple[bytes, ...]:
        """The git directories at or above `directory`, outermost first.

        There can be several, since a submodule's or a worktree's lies inside another.
        """
        if directory in self._known:
            return self._known[directory]
        unknown = []
        while directory not in self._known:
            unknown.append(directory)
            if directory == top_of(directory):
                break
            directory = split(directory)[0]
        found = self._known.get(directory, ())
        for each in reversed(unknown):
            if each == GRAFT or split(each)[1].lower() == b".git" or self._looks_like_git(each):
                found = (*found, each)
            self._known[each] = found
        return found

    def common_around(self, directory: bytes) -> bytes | None:
        """The innermost git directory at or above `directory` that is not a worktree's."""
        around = self.around(directory)
        is_worktree = len(around) > 1 and split(around[-1])[0] == join(around[-2], b"worktrees")
        return around[-2 if is_worktree else -1] if around else None

    def _looks_like_git(self, directory: bytes) -> bool:
        # Look in the ledger and the project, since a partial apply can combine parts of both.
        def holds(name: bytes) -> bool:
            path = join(directory, name)
            return path in self._ledger.rows or self._host.entry(path) is not None

        return holds(b"HEAD") and (holds(b"commondir") or (holds(b"objects") and holds(b"refs")))
