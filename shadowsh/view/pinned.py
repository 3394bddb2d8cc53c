"""The project as an attempt knows it: without what other sessions have applied since it began.

As with masks, the view then differs from that project, and an ordinary repair writes the old files.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from shadowsh.linux.tree import Tree
from shadowsh.secrets.filenames import Kind
from shadowsh.secrets.redaction import MARK
from shadowsh.store import content
from shadowsh.store.contents import Contents
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.pins import PinFiles, Pinned
from shadowsh.store.roots import Roots
from shadowsh.view.masking.masks import MaskedFiles, MaskRules


class PinnedFiles(MaskedFiles):
    """The masked project, where each pinned path has its earlier entry, or its earlier mask."""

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

    @property
    def has_pins(self) -> bool:
        """As of the last look at the project."""
        return bool(self._pins)

    def drop_pins(self) -> list[bytes]:
        """Returns the paths that were pinned."""
        paths, self._pins = list(self.pins()), {}
        self._files.remove_read()
        return paths

    def _is_pinned(self, path: bytes) -> bool:
        """A mask outranks a pin that was not redacted as this session would do it."""
        if path not in self._pins:
            return False
        if (pin := self._pins[path]) is None or not is_file(pin):
            return True
        if pin.redacted_as:
            return self.secrets.kind_by_path(path) in (None, pin.redacted_as)
        return path not in self.masks and not self.secrets.is_asked_for(path)

    def secret_kind(self, path: bytes) -> Kind | None:
        """The kind of secret that the file is, even with nothing to hide. Ask for `entry` first."""
        if self._is_pinned(path):
            pin = self._pins[path]
            return Kind(pin.redacted_as) if pin and pin.redacted_as else None
        if mask := self.masks.get(path):
            return mask.kind
        status = self.tree.status(path)
        kind = self.secrets.kind_of(path, status) if status else None
        return None if kind is Kind.OWN else kind

    def shows_a_mask(self, path: bytes) -> bool:
        """Whether the path reads as a redacted copy, even of a file that has since gone."""
        if not self._is_pinned(path):
            return self.mask_at(path) is not None
        pin = self._pins[path]
        return bool(pin and pin.redacted_as and MARK in self._contents.read(pin))

    def entries(self, paths: Sequence[bytes]) -> list[Entry | None]:
        found = super().entries(paths)
        if not (pins := self.pins()):
            return found
        for number, path in enumerate(paths):
            if self._is_pinned(path):
                found[number] = pin.as_entry() if (pin := pins[path]) else None
        return found

    def stand_in(self, path: bytes) -> bytes | None:
        entry = self._pins[path] if self._is_pinned(path) else None
        return self._contents.read(entry) if entry and is_file(entry) else super().stand_in(path)

    def read(self, path: bytes, limit: int) -> bytes | None:
        is_absent = self._is_pinned(path) and not is_file(self._pins[path])
        return None if is_absent else super().read(path, limit)

    def data(self, path: bytes, entry: Entry) -> AbstractContextManager[content.Data]:
        source = self._contents.data if self._is_pinned(path) else super().data
        return source(path, entry)
