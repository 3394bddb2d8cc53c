"""A root's view as a plain copy, for where an overlay cannot serve.

It is an upper layer that hides the whole root, so the repairs that keep an overlay fresh also
fill it and keep it fresh.
"""

import os

from shadowsh.linux import mounts
from shadowsh.linux.tree import Tree


class Copy:
    """The backend whose upper layer is the whole view."""

    shows_host = False

    def __init__(self, directory: str, suffix: str) -> None:
        self._point, self._upper = f"{directory}/view{suffix}", f"{directory}/upper{suffix}"

    def mount(self, _host: int, upper: int, _holes: list[bytes]) -> str:
        """Returns the directory that has the view. Hidden paths are never copied into it."""
        os.makedirs(self._point, 0o700, exist_ok=True)
        with Tree(self._point) as point:
            mounts.bind(upper, point.root, mounts.HARMLESS)
        return self._upper

    def forget_lookups(self) -> None:
        """A copy looks nothing up."""

    def holds_copies(self, _upper: Tree, _directory: bytes) -> bool:
        return False

    def is_opaque(self, _upper: Tree, _directory: bytes) -> bool:
        return True
