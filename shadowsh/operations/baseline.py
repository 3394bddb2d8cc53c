"""Telling whether the project has changed under a check.

Files count unless git ignores them or an editor keeps them for itself. Of a git directory only
what is checked out counts, by value, since a mere `git status` rewrites the index.
"""

import hashlib
import re
import stat
from contextlib import suppress

from shadowsh.git.ignore import IgnoreRules
from shadowsh.gitrepo.run import GitFailed, host_git
from shadowsh.linux.tree import GRAFT, join, split, top_of, tree_order
from shadowsh.store.entry import Entry, is_untouched
from shadowsh.view.staging import Staging

_EDITORS_OWN = re.compile(
    rb"""(?xs) \..*\.sw[a-px] | 4913 | .*~ | \.\#.* | \#.*\# | .*\.kate-swp | \.goutputstream-.*
    | .*___jb_\w+___ | \.~lock\..*\# | \.DS_Store"""
)


def _checked_out(staging: Staging, top: bytes) -> bytes:
    """A digest of a checkout's branch, its commit and the entries of its index."""
    real, digest = staging.roots.real(top), hashlib.sha256()
    git = host_git(staging.roots.project, f"{real}/.git").with_variables(GIT_WORK_TREE=real)
    with suppress(GitFailed):  # it is no repository, or there is no git
        digest.update(git.line("symbolic-ref", "--quiet", "HEAD"))
        digest.update(git.line("rev-parse", "--quiet", "--verify", "HEAD"))
        digest.update(git.run("ls-files", "-z", "--stage"))
    return digest.digest()


def _survey(staging: Staging) -> tuple[dict[bytes, Entry], dict[bytes, bytes]]:
    """The files and links outside ignored directories, and each checkout by its `.git`."""
    rules, files, checkouts = IgnoreRules(staging), {}, {}
    directory = Entry(stat.S_IFDIR, 0, 0, 0, 0)

    def enter(path: bytes, _opened: int) -> bool:
        if path == GRAFT or split(path)[1] == b".git" or path in staging.hidden:
            return False
        return path == top_of(path) or not rules.ignores(path, directory, is_new=False)

    for path, status in staging.project.tree.scan(enter):
        if path.endswith(b".git") and path == join(top := split(path)[0], b".git"):
            checkouts[path] = _checked_out(staging, top)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            files[path] = Entry.of(status)
    return files, checkouts


class Baseline:
    """Every root as it is at one moment. Call `Staging.sync` before each use."""

    def __init__(self, staging: Staging, written: list[bytes]) -> None:
        """`written` are the paths that the apply writes. They count even if git ignores them."""
        self._staging = staging
        self._written = dict(zip(written, staging.project.entries(written), strict=True))
        self._files, self._checkouts = _survey(staging)

    def _counts(self, path: bytes, entry: Entry, rules: IgnoreRules) -> bool:
        project = self._staging.masked_project
        if _EDITORS_OWN.fullmatch(split(path)[1]) and not project.tracked.blob_id(path):
            return False
        is_ignored = rules.ignores(path, entry, is_new=False)
        return path not in self._staging.hidden and not is_ignored

    def changed(self) -> list[bytes]:
        """The paths that have changed since, and that count."""
        staging, then = self._staging, self._files
        now, checkouts = _survey(staging)
        files = {
            path: entry
            for path, entry in (then | now).items()
            if not is_untouched(then.get(path), now.get(path))
        }
        rules = IgnoreRules(staging)
        rules.learn(files.items())
        paths = {path for path, entry in files.items() if self._counts(path, entry, rules)}
        paths.update(path for path, _ in checkouts.items() ^ self._checkouts.items())
        written = zip(self._written.items(), staging.project.entries([*self._written]), strict=True)
        paths.update(path for (path, old), new in written if not is_untouched(old, new))
        return sorted(paths, key=tree_order)
