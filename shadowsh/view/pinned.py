"""The project as an attempt knows it: without what other sessions have applied since it began.

As with masks, the view then differs from that project, and an ordinary repair writes the old files.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from shadowsh.linux.tree import Tree
from shadowsh.store import content
from shadowsh.store.contents import Contents
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.pins import PinFiles, Pinned
from shadowsh.store.roots import Roots
from shadowsh.view.masking.masks import MaskedFiles, MaskRules


class PinnedFiles(MaskedFiles):
    """The masked project, where each pinned path has its earlier entry. A mask outranks a pin."""

    def __init__(
        self, tree: Tree, roots: Roots, rules: MaskRules, session: str, contents: Contents
    ) -> None:
        super().__init__(tree, roots, rules)
        self._roots, self._contents, self._files = roots, contents, PinFiles(session)
        self._pins: Pinned = {}

    def pins(self) -> Pinned:
        """Ask after reading the project, since a pin is left before the project is written."""
        for pinned in self._files.unread() if self._files.is_pinned else ():
            for path, entry in pinned.items():
                if self._roots.holding(path) and self._contents.has(entry):
                    self._pins.setdefault(path, entry)
        return self._pins

    def drop_pins(self) -> list[bytes]:
        """Returns the paths that were pinned."""
        paths, self._pins = list(self.pins()), {}
        self._files.remove_read()
        return paths

    def _is_pinned(self, path: bytes) -> bool:
        return path in self._pins and path not in self.masks and not self.secrets.is_asked_for(path)

    def entries(self, paths: Sequence[bytes]) -> list[Entry | None]:
        found = super().entries(paths)
        if not (pins := self.pins()):
            return found
        return [pins[p] if self._is_pinned(p) else e for p, e in zip(paths, found, strict=True)]

    def stand_in(self, path: bytes) -> bytes | None:
        entry = self._pins[path] if self._is_pinned(path) else None
        return self._contents.read(entry) if entry and is_file(entry) else super().stand_in(path)

    def read(self, path: bytes, limit: int) -> bytes | None:
        is_absent = self._is_pinned(path) and not is_file(self._pins[path])
        return None if is_absent else super().read(path, limit)

    def data(self, path: bytes, entry: Entry) -> AbstractContextManager[content.Data]:
        source = self._contents.data if self._is_pinned(path) else super().data
        return source(path, entry)
