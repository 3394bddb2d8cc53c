"""The project as the jail may know it: each secret file reads as a redacted copy.

Repairs, merges and diffs all read the project through this, so they work on the redacted text and
cannot carry a secret into the view. Only apply and rollback see the real files.
"""

import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from shadowsh.linux.tree import Tree, as_named, has_graft_name, is_under
from shadowsh.secrets.dotenv import matches_any, secret_values
from shadowsh.secrets.filenames import Kind
from shadowsh.secrets.files import LARGEST, redact_file
from shadowsh.secrets.redaction import MARK, Piece, Redacted
from shadowsh.secrets.variables import SHORTEST_SECRET
from shadowsh.store import content
from shadowsh.store.entry import Entry
from shadowsh.store.files import Files
from shadowsh.store.roots import Roots
from shadowsh.view.masking.secretfiles import SecretFiles, fingerprint
from shadowsh.view.masking.tracked import TrackedFiles

_MANY_PATHS = 200  # for more, asking git what it tracks is quicker than reading them all


class MaskRules(NamedTuple):
    """The settings that say what to mask, and what to leave as it is."""

    patterns: tuple[str, ...] = ()  # further files to mask, as in a .gitignore
    exposed: tuple[bytes, ...] = ()  # nothing at or below is masked; absolute outside the project
    unmasked: tuple[str, ...] = ()  # patterns of variables that keep their values
    stand_ins: Mapping[bytes, bytes] = {}  # the values that credentials' variables show


class Mask(NamedTuple):
    """The redacted copy of one secret file."""

    stamp: tuple[int, ...]  # of the real file
    kind: Kind
    redacted: Redacted
    digest: bytes
    blob_id: bytes | None  # if git tracks the file, and so only its newer lines are masked
    values: tuple[bytes, ...]  # those that must not be logged

    @property
    def entry(self) -> Entry:
        """The file as the jail may know it."""
        mode, _, mtime, ctime, inode = self.stamp
        # Shift the ctime, so that the stamp differs from the real file's and other masks'.
        ctime -= 1 + int.from_bytes(self.digest[:2])
        return Entry(mode, len(self.redacted.text), mtime, ctime, inode, self.digest, False)


def _is_exposed_by(path: bytes, exposed: bytes) -> bool:
    return has_graft_name(path) == exposed.startswith(b"/") and is_under(as_named(path), exposed)


def _redacted_lines(text: bytes) -> set[bytes]:
    return {line for line in text.splitlines() if MARK in line}


def _real_lines(redacted: Redacted) -> list[bytes]:
    return [piece.real for piece in redacted.pieces if piece.real]


def _blank_lines_at_end(text: bytes) -> int:
    return text.count(b"\n", len(text.rstrip()))


class MaskedFiles(Files):
    """The project's files, where each secret has the size and bytes of its mask."""

    def __init__(self, tree: Tree, roots: Roots, rules: MaskRules) -> None:
        super().__init__(tree)
        self.rules = rules
        self.secrets, self.tracked = SecretFiles(tree, roots), TrackedFiles(tree, roots.project)
        self.secrets.add_patterns(rules.patterns)
        self.masks: dict[bytes, Mask] = {}
        self.unmaskable: set[bytes] = set()  # asked for, but git has the same bytes
        # For each file of a secret kind: its stamp and kind when last judged, and its mask.
        self._judged: dict[bytes, tuple[object, Mask | None]] = {}

    def tighten(self, rules: MaskRules) -> bool:
        """Add what newer rules mask, and unmask nothing. Returns whether the rules changed."""
        before = self.rules
        is_new = not set(rules.patterns) <= set(self.secrets.patterns)
        self.secrets.add_patterns(rules.patterns if is_new else ())
        self.rules = MaskRules(
            self.secrets.patterns,
            tuple(path for path in before.exposed if path in rules.exposed),
            tuple(name for name in before.unmasked if name in rules.unmasked),
            {**before.stand_ins, **rules.stand_ins},
        )
        return self.rules != before

    def change_rules(self, rules: MaskRules) -> bool:
        """Mask by these rules alone. Returns whether they differ from those in force."""
        before, self.rules = self.rules, rules
        if rules.patterns != before.patterns:
            self.secrets.replace_patterns(rules.patterns)
        return rules != before

    def _entry(self, path: bytes, status: os.stat_result) -> Entry | None:
        entry = super()._entry(path, status)
        kind = self.secrets.kind_of(path, status)
        if entry and kind and stat.S_ISREG(entry.mode) and (mask := self._mask(path, entry, kind)):
            self.secrets.known[fingerprint(status)] = kind
            self.masks[path] = mask
            return mask.entry
        if self.masks:
            self.masks.pop(path, None)
        return entry

    def _mask(self, path: bytes, entry: Entry, kind: Kind) -> Mask | None:
        """The file's mask, made again only if the file or its kind has changed."""
        judged_as, mask = self._judged.get(path, (None, None))
        if judged_as != (entry.stamp, kind):
            mask = self._make_mask(path, entry, kind)
            self._judged[path] = (entry.stamp, kind), mask
        return mask

    def _is_unmasked(self, name: bytes) -> bool:
        return matches_any(os.fsdecode(name), self.rules.unmasked)

    def _redact(
        self, kind: Kind, path: bytes, data: bytes, public: bytes | None = None
    ) -> Redacted | None:
        return redact_file(kind, path, data, self._is_unmasked, public, self.rules.stand_ins)

    def is_exposed(self, path: bytes) -> bool:
        return any(_is_exposed_by(path, each) for each in self.rules.exposed)

    def redact(self, path: bytes, kind: Kind, data: bytes) -> Redacted | None:
        """Redact some version of a file as its mask would be. None if that hides nothing."""
        redacted = self._redact(kind, path, data) if data else None
        if redacted and len(data) <= LARGEST and (blob_id := self.tracked.blob_id(path)):
            public = self.tracked.other_version(path, blob_id, data)
            return None if public is None else self._redact(kind, path, data, public)
        return redacted

    def _make_mask(self, path: bytes, entry: Entry, kind: Kind) -> Mask | None:
        """Redact a file. None if it is exposed, or if a mask would hide nothing."""
        if not entry.size or self.is_exposed(path):
            return None
        data = self.tree.read(path, LARGEST + 1)
        redacted = data and self._redact(kind, path, data)
        if not data or not redacted:
            return None
        blob_id = None if kind is Kind.GIT else self.tracked.blob_id(path)
        if blob_id:  # a mask over what git has would hide nothing, and would show as a change
            if self.secrets.is_asked_for(path):
                self.unmaskable.add(path)
            public = self.tracked.other_version(path, blob_id, data)
            if public is None or len(data) > LARGEST:
                return None
            if not (redacted := self._redact(kind, path, data, public)):
                return None
        redacted = self._made_distinct(path, redacted)
        digest = content.digest(redacted.text, len(redacted.text))
        values = secret_values(data) if kind in (Kind.DOTENV, Kind.SCRIPT) else ()
        hidden = (v for v in values if len(v) >= SHORTEST_SECRET and v not in redacted.text)
        return Mask(entry.stamp, kind, redacted, digest, blob_id, tuple(hidden))

    def _made_distinct(self, path: bytes, redacted: Redacted) -> Redacted:
        """Add blank lines to a mask until it ends unlike those with the same redacted lines.

        If two files with different secrets read the same, moving one over the other would be no
        change. If an edit made one read as the other, it would pass for a move.
        """
        lines, reals = _redacted_lines(redacted.text), _real_lines(redacted)
        first = min(lines, default=b"")
        taken = {
            _blank_lines_at_end(other.text)
            for other in (mask.redacted for each, mask in self.masks.items() if each != path)
            if first in other.text
            and _redacted_lines(other.text) == lines
            and _real_lines(other) != reals
            and (lines or other.text.rstrip() == redacted.text.rstrip())
        }
        while _blank_lines_at_end(redacted.text) in taken:
            padded = [*redacted.pieces, Piece(b"\n", b"")]
            redacted = redacted._replace(text=redacted.text + b"\n", pieces=padded)
        return redacted

    def mask_at(self, path: bytes) -> Mask | None:
        """The path's mask, if it has one. A masked file is first checked for changes."""
        if path in self.masks and self.entry(path) is None:
            self.masks.pop(path, None)
        return self.masks.get(path)

    def stand_in(self, path: bytes) -> bytes | None:
        mask = self.masks.get(path)
        return mask.redacted.text if mask else None

    def affected_by(self, changed: list[bytes], *, is_all: bool = False) -> set[bytes]:
        """The paths that may need a mask, or lose one, after the project changed at these."""
        self.tracked.forget()
        skipped = self.tracked.in_top_repositories() if len(changed) > _MANY_PATHS else set()
        affected = self.secrets.update(changed, skipped, is_all=is_all)
        if is_all or any(path.endswith((b"/index", b".git")) for path in changed):
            affected.update(self._judged)
        for path in affected:
            self._judged.pop(path, None)
        self.unmaskable -= affected
        return affected
