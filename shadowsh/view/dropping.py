"""Taking a large new directory out of the view at once, and deleting its files later."""

import os
import threading
from contextlib import suppress

from shadowsh.linux.tree import Tree, join, remove_tree, split
from shadowsh.logs import logged
from shadowsh.view import write
from shadowsh.view.backends.base import Backend


class DroppedTrees:
    """The session's directory `dropped`. What a crash leaves there goes at the next `sweep`."""

    def __init__(self, backend: Backend, session_directory: str) -> None:
        self._backend, self._directory = backend, f"{session_directory}/dropped"
        self._sweepers: list[threading.Thread] = []

    def drop(self, path: bytes) -> bool:
        """Remove a directory that only the upper layer has. No process may be using the view.

        The overlay does the rename that it must know of. Only the temporary name, which nothing
        looks up again, is taken from behind its back. False if nothing was done.
        """
        backend, name = self._backend, os.urandom(6).hex().encode()
        aside = join(split(path)[0], write.TEMPORARY_PREFIX + name)
        try:
            os.makedirs(self._directory, 0o700, exist_ok=True)
            write.move(backend.view, path, aside)
        except OSError:  # its files are then removed one by one
            return False
        try:
            with Tree(self._directory) as dropped, backend.upper.parent(aside) as (parent, old):
                os.rename(old, name, src_dir_fd=parent, dst_dir_fd=dropped.root)
        except OSError:
            backend.view.remove_all(aside)
        backend.forget_lookups()
        return True

    def sweep(self) -> None:
        """Start to delete what has been dropped."""
        self._sweepers = [each for each in self._sweepers if each.is_alive()]
        # There is no such directory; or no thread is left, and a later sweep does it.
        with suppress(FileNotFoundError, RuntimeError):
            if names := os.listdir(self._directory):
                sweeper = threading.Thread(target=self._delete, args=(names, [*self._sweepers]))
                sweeper.start()
                self._sweepers.append(sweeper)

    def _delete(self, names: list[str], earlier: list[threading.Thread]) -> None:
        for each in earlier:
            each.join()
        for name in names:
            with logged("delete discarded files"):
                remove_tree(f"{self._directory}/{name}")

    def wait(self) -> None:
        """Wait until the space is free."""
        for each in self._sweepers:
            each.join()
