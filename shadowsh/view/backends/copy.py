"""The view as a plain copy of the project, for where an overlay cannot serve.

It is an upper layer that hides the whole project, so the repairs that keep an overlay fresh also
fill it and keep it fresh.
"""

import os

from shadowsh.linux import mounts
from shadowsh.linux.tree import Tree
from shadowsh.store.roots import Roots
from shadowsh.view.backends.base import Backend


class Copy(Backend):
    """The backend whose upper layer is the whole view."""

    name = "copy"
    shows_host = False

    def __init__(self, roots: Roots, directory: str) -> None:
        super().__init__(roots, directory)
        self.upper = self.view = self._own_tree("upper")

    def mount(self) -> None:
        for top, suffix in self._parts.items():
            os.makedirs(f"{self._directory}/view{suffix}", 0o700, exist_ok=True)
            with Tree(f"{self._directory}/view{suffix}") as point:
                mounts.bind(self.upper.top(top), point.root, mounts.HARMLESS)

    def forget_lookups(self) -> None:
        """A copy looks nothing up."""

    def holds_copies(self, directory: bytes) -> bool:
        return False

    def is_opaque(self, directory: bytes) -> bool:
        return True
