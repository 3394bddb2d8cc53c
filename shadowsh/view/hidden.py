"""The paths of the roots that are never read or staged."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress

from shadowsh.linux.tree import Tree, is_under, join
from shadowsh.logs import logged
from shadowsh.places import within_any
from shadowsh.store import holes
from shadowsh.store.roots import Root
from shadowsh.view.write import TEMPORARY_PREFIX


def settle_holes(session: str, root: Root, hidden: set[str]) -> set[str]:
    """`hidden`, with each former hole of the root in which the jail has put something.

    Shown again, such a directory would read as the removal of all that the host has there.
    """
    file, settled = f"{session}/{holes.PREFIX}{root.suffix}", set(hidden)
    before = holes.read_holes(file)
    former = before.paths if before and before.directory == root.directory else []
    with suppress(FileNotFoundError), Tree(f"{session}/upper{root.suffix}") as upper:
        for real in (path for path in former if not within_any(path, hidden)):
            if upper.names(hole := os.fsencode(os.path.relpath(real, root.directory))):
                settled.add(real)
            elif (found := upper.status(hole)) and stat.S_ISDIR(found.st_mode):
                upper.remove(hole)
    with logged("store a root's hidden paths"):  # a full disk must not lock the person out
        holes.write_holes(file, root.directory, settled)
    return settled


class HiddenPaths:
    """The paths given to `add`, and our own temporary files."""

    def __init__(self) -> None:
        self._paths: set[bytes] = set()
        self._starts: tuple[bytes, ...] = ()
        self._holes: dict[bytes, list[bytes]] = {}

    def add(self, root: Root, real_paths: Iterable[str]) -> None:
        """Hide paths of a root. The view of an added root lacks them. Mounts cover the others."""
        inner = [os.fsencode(os.path.relpath(path, root.directory)) for path in real_paths]
        self._paths = self._paths | {join(root.name, path) for path in inner}
        self._starts = tuple(path + b"/" for path in self._paths)
        self._holes[root.name] = inner if root.is_added else []

    def add_whole(self, top: bytes) -> None:
        self._paths, self._starts = self._paths | {top}, (*self._starts, top + b"/")
        self._holes[top] = []

    def holes_in(self, top: bytes) -> list[bytes]:
        """What a root's view must leave out, relative to the root."""
        return self._holes.get(top, [])

    def __contains__(self, path: bytes) -> bool:
        if path.find(TEMPORARY_PREFIX) >= 0:  # faster than `in`, which first tries it as an int
            return True
        return bool(self._paths) and (path in self._paths or path.startswith(self._starts))

    def are_in(self, directory: bytes) -> bool:
        """Whether the directory is hidden, or holds something that is."""
        return directory in self or any(is_under(path, directory) for path in self._paths)
