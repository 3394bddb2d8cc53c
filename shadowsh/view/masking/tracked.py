"""Which files of the real project git tracks, and its version of each."""

import hashlib

from shadowsh.hostgit import ask_git
from shadowsh.linux.tree import (
    ROOT,
    Tree,
    above_in_root,
    as_named,
    has_graft_name,
    join,
)


def _is_blob(id_: bytes, data: bytes) -> bool:
    """Whether `id_` is git's object id for these bytes."""
    algorithm = "sha1" if len(id_) == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(data), data)).hexdigest().encode() == id_


class TrackedFiles:
    """Asks git about the real project. Each index is cached until `forget`."""

    def __init__(self, tree: Tree, project: str) -> None:
        self._tree, self._project = tree, project
        self._listings: dict[bytes, bytes] = {}  # of each repository's index

    def forget(self) -> None:
        self._listings.clear()

    def _listing(self, top: bytes) -> bytes:
        if top not in self._listings:
            self._listings[top] = self._ask(top, "ls-files", "--stage", "-z")
        return self._listings[top]

    def _ask(self, top: bytes, *arguments: str | bytes) -> bytes:
        return ask_git(self._project, "-C", as_named(top), *arguments)

    def _locate(self, path: bytes) -> tuple[bytes, bytes]:
        """The repository that holds a path, and the path within it."""
        *inner, root = above_in_root(path)
        top = next((a for a in inner if self._tree.status(join(a, b".git"))), root)
        return top, path if top == ROOT else path[len(top) + 1 :]

    def in_top_repositories(self) -> set[bytes]:
        """The paths that each root's own repository tracks, without those of nested ones."""
        return {
            join(top, entry.partition(b"\t")[2])
            for top in (ROOT, *filter(has_graft_name, self._tree.walked_grafts))
            for entry in self._listing(top).split(b"\0")
        }

    def blob_id(self, path: bytes) -> bytes | None:
        """The file's object id in the index, in hex. None if the file is not tracked."""
        top, inner = self._locate(path)
        listing = self._listing(top)
        if (at := listing.find(b"\t%b\0" % inner)) < 0:
            return None
        return listing[listing.rfind(b"\0", 0, at) + 1 : at].split()[1]

    def other_version(self, path: bytes, blob_id: bytes, data: bytes) -> bytes | None:
        """Git's version of a tracked file, if it is not `data`. None too where a filter, such as
        that of LFS or git-crypt, makes the two differ without any change."""
        if _is_blob(blob_id, data):
            return None
        top, inner = self._locate(path)
        attribute = self._ask(top, "check-attr", "-z", "filter", "--", inner)
        if not attribute.endswith((b"\0unspecified\0", b"\0unset\0")):
            return None
        return self._ask(top, "cat-file", "blob", blob_id)
