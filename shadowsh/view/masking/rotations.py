"""Telling whether a staged change would destroy a secret that the person has saved since its base.

A mask reads the same whatever it hides, so no comparison of contents shows a new key. Instead the
ledger keeps salted digests of the hidden lines, for each masked file that the jail has changed.
"""

import hashlib
import os
import re
from collections.abc import Iterator

import msgspec

from shadowsh.secrets.filenames import is_reflog
from shadowsh.secrets.files import LARGEST
from shadowsh.secrets.redaction import MARK
from shadowsh.store.entry import CLOCK_TICK_NS, Entry, is_file
from shadowsh.store.files import Files
from shadowsh.store.session import SessionStore
from shadowsh.view.masking.masks import Mask, MaskedFiles

VERSION = 1

_FACT = "hidden_lines"
_MOST_FOR_A_PATH = 16  # a checkpoint can bring an earlier base back
_STAND_IN = re.compile(rb"%b-[0-9a-f]{32}" % MARK)


class _Base(msgspec.Struct, array_like=True):
    """What the mask with this inode and ctime hid."""

    key: tuple[int, int]
    digests: set[bytes]


class _Stored(msgspec.Struct):
    version: int
    salt: bytes
    bases: dict[bytes, list[_Base]]  # oldest first


class _Versioned(msgspec.Struct):
    version: int


def _lines(text: bytes) -> list[bytes]:
    """A line that gains or loses a stand-in is still the same line."""
    return _STAND_IN.sub(MARK, text).splitlines()


def _hidden(mask: Mask) -> Iterator[tuple[bytes, bytes]]:
    """Each line of a mask that hides something, and what that is."""
    if not mask.redacted.pieces:  # too large to hold, so any write counts
        yield _lines(mask.redacted.text)[0], repr(mask.stamp).encode()
    for shown, real in mask.redacted.pieces:
        if shown.split() != real.split():
            yield from ((line, real.strip()) for line in _lines(shown))


class Rotations:
    """Remembers what the bases of staged secrets hid, and compares that with the project."""

    def __init__(self, store: SessionStore, project: MaskedFiles, upper: Files) -> None:
        self._store, self._project, self._upper = store, project, upper
        stored, decode = store.ledger.fact(_FACT), msgspec.msgpack.decode
        if stored and decode(stored, type=_Versioned).version == VERSION:
            self._stored = decode(stored, type=_Stored)
        else:
            self._stored = _Stored(VERSION, os.urandom(32), {})

    def _digest(self, line: bytes, real: bytes) -> bytes:
        return hashlib.blake2b(line + b"\n" + real, key=self._stored.salt, digest_size=16).digest()

    def _digests_at(self, path: bytes, base: Entry) -> set[bytes] | None:
        known = self._stored.bases.get(path, ())
        return next((each.digests for each in known if each.key == (base.inode, base.ctime)), None)

    def note(self, path: bytes, base: Entry) -> None:
        """Add to the open transaction that `base` stands for the values that the path has now."""
        mask = self._project.masks.get(path)
        if mask and not is_reflog(path) and self._digests_at(path, base) is None:
            new = _Base((base.inode, base.ctime), {self._digest(*each) for each in _hidden(mask)})
            bases = self._stored.bases
            bases[path] = [*bases.get(path, ()), new][-_MOST_FOR_A_PATH:]
            self._store.transaction.set_fact(_FACT, msgspec.msgpack.encode(self._stored))

    def save(self) -> None:
        """Note the base of each staged secret, while the project still has it."""
        ledger, masks = self._store.ledger, self._project.masks
        for path in masks.keys() & ledger.changed:
            if (base := ledger.rows[path].base) and base.stamp == masks[path].entry.stamp:
                self.note(path, base)

    def _kept_lines(self, path: bytes, base: Entry, staged: Entry | None) -> list[bytes]:
        """The staged lines that will get the path's own values back."""
        if not (staged and is_file(staged)) or staged.size > LARGEST:
            return []
        contents = self._store.contents
        text = contents.read(staged) if contents.has(staged) else self._upper.read(path, LARGEST)
        others = (
            m for p, m in self._project.masks.items() if p != path and m.digest != base.content
        )
        is_another_secret = any(mask.redacted.text == text for mask in others)
        return [] if is_another_secret else _lines(text or b"")

    def clashes_since(self, path: bytes, seconds: float, staged: Entry | None) -> bool:
        """As `clashes`, for a change that comes back from the log entry of that time."""
        mask = None if is_reflog(path) else self._project.mask_at(path)
        if mask is None or mask.entry.ctime < seconds * 1e9 - CLOCK_TICK_NS:
            return False
        earlier = [each for each in self._stored.bases.get(path, ()) if each.key[1] < seconds * 1e9]
        if not earlier:  # it was no secret then, as when an apply has since moved one there
            return False
        then = earlier[-1].digests
        renewed = {each[0] for each in _hidden(mask) if self._digest(*each) not in then}
        return bool(renewed.difference(self._kept_lines(path, mask.entry, staged)))

    def clashes(self, path: bytes, base: Entry | None, staged: Entry | None) -> bool:
        """Whether the change drops a redacted line whose real value is no longer that of `base`.

        If what `base` hid is not known, any later write of the file counts as a new value.
        """
        if path not in self._project.masks or is_reflog(path) or not (base and is_file(base)):
            return False
        mask = self._project.mask_at(path)
        if mask is None or base.stamp == mask.entry.stamp:
            return False
        then, contents = self._digests_at(path, base), self._store.contents
        if then is None and (base.inode, base.mtime) == (mask.entry.inode, mask.entry.mtime):
            return False
        renewed = {each[0] for each in _hidden(mask) if self._digest(*each) not in (then or ())}
        if renewed and contents.has(base):  # a line that the person has added merges as any other
            renewed.intersection_update(_lines(contents.read(base)))
        return bool(renewed and renewed.difference(self._kept_lines(path, base, staged)))
