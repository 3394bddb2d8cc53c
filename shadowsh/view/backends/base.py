"""What a view is made of, whichever way each of its roots is made."""

import os
import stat
from collections.abc import Container, Iterable
from contextlib import suppress

from shadowsh.linux.tree import ROOT, Tree, closing, top_of
from shadowsh.store.roots import Root, Roots
from shadowsh.view.backends.copy import Copy
from shadowsh.view.backends.overlay import Overlay
from shadowsh.view.hidden import HiddenPaths

BACKENDS: dict[str, type[Overlay] | type[Copy]] = {"overlay": Overlay, "copy": Copy}


class Backend:
    """The view of all roots, as three trees: `host`, `upper` and, once it is mounted, `view`.

    `upper` holds what the jail has written. Each root but the project is grafted onto each tree,
    and has directories of its own in the session.
    """

    host: Tree
    upper: Tree
    view: Tree

    def __init__(
        self, roots: Roots, directory: str, hidden: HiddenPaths, gone: Container[bytes]
    ) -> None:
        self.name = roots.all[0].backend
        self._directory, self._hidden = directory, hidden
        self._parts: dict[bytes, Overlay | Copy] = {}
        for root in roots.all:
            self.add(root, is_gone=root.name in gone)

    def add(self, root: Root, *, is_gone: bool = False) -> None:
        """Open a root. One that has gone from the host counts as empty, so its changes are kept."""
        source = root.directory
        if is_gone:
            os.makedirs(source := f"{self._directory}/gone{root.suffix}", 0o755, exist_ok=True)
        upper = f"{self._directory}/upper{root.suffix}"
        if not os.path.exists(upper):
            os.makedirs(f"{upper}.new", 0o700, exist_ok=True)
            os.chmod(f"{upper}.new", stat.S_IMODE(os.stat(source).st_mode))
            os.rename(f"{upper}.new", upper)
        if root.name == ROOT:
            self.host, self.upper = Tree(source), Tree(upper)
        else:
            self.host.graft(root.name, source, is_walked=root.kind != "home")
            self.upper.graft(root.name, upper)
        self._parts[root.name] = BACKENDS[root.backend](self._directory, root.suffix)

    def remove(self, root: Root) -> None:
        """Undo `add`, for a root that could not be mounted."""
        del self._parts[root.name]
        self.host.prune(root.name)
        self.upper.prune(root.name)

    def mount(self, roots: Iterable[Root]) -> None:
        """Make each root's view appear at `view` in the session's directory, with its suffix."""
        for root in roots:
            host, upper = self.host.top(root.name), self.upper.top(root.name)
            holes = self._hidden.holes_in(root.name)
            shown = self._parts[root.name].mount(host, upper, holes)
            if root.name == ROOT:
                self.view = Tree(shown)
            else:
                self.view.graft(root.name, shown, is_walked=root.kind != "home")

    def empty_upper(self) -> None:
        """Remove all that the jail has written.

        Call it only before `mount`: the kernel loses writes if this is done under an overlay.
        """
        for top in self._parts:
            self.upper.empty(top)
            self.upper.set_mode(top, stat.S_IMODE(os.fstat(self.host.top(top)).st_mode))

    @property
    def tops(self) -> list[bytes]:
        return list(self._parts)

    @property
    def has_a_copy(self) -> bool:
        return not all(map(self.shows_host, self._parts))

    def shows_host(self, path: bytes) -> bool:
        """Whether the view passes through what `upper` lacks, in the root of this path."""
        return self._parts[top_of(path)].shows_host

    def forget_lookups(self, tops: Iterable[bytes] | None = None) -> None:
        """Make the view look at the host again, where it can: in these roots, or in all."""
        for top in self._parts if tops is None else tops:
            self._parts[top].forget_lookups()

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

    def holds_copies(self, directory: bytes) -> bool:
        """Whether a directory of `upper` may hold entries that were copied up from the host."""
        return self._parts[top_of(directory)].holds_copies(self.upper, directory)

    def is_opaque(self, directory: bytes) -> bool:
        """Whether a directory of `upper` hides the host's directory of that name."""
        return self._parts[top_of(directory)].is_opaque(self.upper, directory)
