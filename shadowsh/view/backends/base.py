"""What a view is made of, whichever way it is made."""

import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Iterable
from contextlib import suppress

from shadowsh.linux.tree import Tree, closing
from shadowsh.store.roots import Roots


class Backend(ABC):
    """A way to make the view, with its three trees: `host`, `upper` and `view`.

    `upper` holds what the jail has written. A linked git directory is grafted onto each tree, and
    each of the session's directories has a twin for it.
    """

    name: str
    shows_host: bool  # whether the view passes through what `upper` lacks
    upper: Tree
    view: Tree

    def __init__(self, roots: Roots, directory: str) -> None:
        self.host = Tree(roots.project, roots.linked)
        self._directory = directory
        self._parts = {root.name: root.suffix for root in roots.all}

    def _host_mode(self, top: bytes) -> int:
        status = self.host.status(top)
        return stat.S_IMODE(status.st_mode) if status else 0o700

    def _own_tree(self, name: str) -> Tree:
        """Open a tree in the session's directory, making it with the host's mode if need be."""
        paths = [f"{self._directory}/{name}{suffix}" for suffix in self._parts.values()]
        for top, path in zip(self._parts, paths, strict=True):
            if not os.path.exists(path):
                os.makedirs(f"{path}.new", 0o700, exist_ok=True)
                os.chmod(f"{path}.new", self._host_mode(top))
                os.rename(f"{path}.new", path)
        return Tree(*paths)

    def empty_upper(self) -> None:
        """Remove all that the jail has written.

        Call it only before `mount`: the kernel loses writes if this is done under an overlay.
        """
        for top in self._parts:
            self.upper.empty(top)
            self.upper.set_mode(top, self._host_mode(top))

    @abstractmethod
    def mount(self) -> None:
        """Make the view appear at `view` in the session's directory."""

    @abstractmethod
    def forget_lookups(self) -> None:
        """Make the view look at the host again, where it can."""

    def await_calls(self, directories: Iterable[bytes]) -> None:
        """Wait for each system call that is adding a name to these directories of the view."""
        for directory in directories:
            # Reading a directory takes the lock that such a call holds. It may have gone.
            with (
                suppress(OSError),
                closing(self.view.open(directory, os.O_DIRECTORY)) as opened,
                os.scandir(opened) as entries,
            ):
                next(entries, None)

    @abstractmethod
    def holds_copies(self, directory: bytes) -> bool:
        """Whether a directory of `upper` may hold entries that were copied up from the host."""

    @abstractmethod
    def is_opaque(self, directory: bytes) -> bool:
        """Whether a directory of `upper` hides the host's directory of that name."""
