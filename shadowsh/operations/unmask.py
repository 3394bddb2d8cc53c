"""Turning steps between redacted copies into steps between the real files.

The jail edits, copies and moves masks. Each redacted line must get back the value that it stands
for, and no real value may be lost for a placeholder. Where that is not certain, nothing is applied.
"""

import os
import stat

from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.linux.tree import join, split
from shadowsh.operations.lostsecrets import rollback_for
from shadowsh.secrets.contents import kind_by_content
from shadowsh.secrets.filenames import Kind, original_names
from shadowsh.secrets.files import LARGEST, redact_file
from shadowsh.secrets.origins import possible_origins
from shadowsh.secrets.redaction import MARK, restore, stood_for
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.history import Step
from shadowsh.text.quoting import printable, quote
from shadowsh.view.staging import Staging

_MOST_NAMED = 3


def _refusal(path: bytes, why: str, hint: str = "") -> ShadowError:
    hint = hint or f"make that change yourself, and then: shadow discard {quote(path)}"
    return ShadowError(f"cannot apply {quote(path)}: {why}", hint, EXIT_HELD)


def _stray_line(staging: Staging, path: bytes, text: bytes, line: bytes) -> ShadowError:
    """The refusal for a redacted line that has no real value to get back."""
    why, hint = "a redacted value would take the place of a real one", ""
    if text.splitlines().count(line) > 1:
        why = "a redacted line is repeated"
    elif rollback := rollback_for(staging, path):
        hint = f"shadow discard {quote(path)}; then, to get back what an apply removed: {rollback}"
    shown = line[max(0, line.find(MARK) - 60) :][:100].strip()
    return _refusal(path, f"{why}, in: {printable(shown)}", hint)


class _Unmasker:
    def __init__(self, staging: Staging) -> None:
        self._staging, self._project = staging, staging.masked_project
        current = ((path, self._project.mask_at(path)) for path in list(self._project.masks))
        self.masks = {path: mask for path, mask in current if mask}
        self._movable = {p: m.redacted for p, m in self.masks.items() if m.kind is not Kind.GIT}
        self._sizes = {len(redacted.text) for redacted in self._movable.values()}
        # The secrets that the jail has removed or changed, whose values may have gone elsewhere.
        self._leaving = self._movable.keys() & staging.ledger.changed
        self._links = {
            path: target
            for path in staging.ledger.changed
            if (target := self._link_target(path)) in self._movable
        }

    def _link_target(self, path: bytes) -> bytes | None:
        """Where the project's symlink leads, if the jail has put a file in its place."""
        row = self._staging.ledger.rows[path]
        if not (row.base and stat.S_ISLNK(row.base.mode) and is_file(row.staged)):
            return None
        roots = self._staging.roots
        return roots.locate(os.path.realpath(roots.real(path)))

    def _replaced(self, path: bytes) -> bytes | None:
        """The secret that the project has at a path, itself or through a symlink."""
        return path if path in self.masks else self._links.get(path)

    def _is_named(self, path: bytes) -> bool:
        return self._project.secrets.kind_by_path(path) not in (None, Kind.GIT)

    def _may_hold_a_mask(self, path: bytes, entry: Entry) -> bool:
        is_suspect = self._replaced(path) or self._is_named(path) or entry.size in self._sizes
        return entry.size <= 16 * LARGEST and bool(is_suspect)

    def _has_left(self, path: bytes) -> bool:
        """Whether a secret's mask is gone from its place, and not merely edited there."""
        if path not in self._leaving:
            return False
        staged = self._staging.ledger.rows[path].staged
        if not (staged and is_file(staged)):
            return True
        text = self._staging.upper.read(path, LARGEST) or b""
        others = (mask.text for each, mask in self._movable.items() if each != path)
        return MARK not in text or text in others

    def _origins(self, path: bytes, text: bytes) -> list[bytes]:
        """The secrets that a staged file's redacted lines may come from. One, if it is certain."""
        replaced = self._replaced(path)
        if MARK not in text or (replaced and replaced not in self._movable):
            return [path] if path in self.masks else []
        # Of secrets with the same values the first is taken, so those that are leaving go first.
        order = sorted(self._movable, key=lambda each: (each not in self._leaving, each))
        same = (each for each in order if self._movable[each].text == text)
        order = list(filter(self._has_left, same)) or order  # a plain move
        directory, name = split(path)
        backed_up = (join(directory, each) for each in original_names(name))
        expected = replaced or next((each for each in backed_up if each in self._movable), None)
        masks = {each: self._movable[each] for each in order}
        return possible_origins(text, masks, expected, is_replaced=replaced is not None)

    def _would_be_masked(self, path: bytes, origin: bytes, text: bytes) -> bool:
        """Whether a staged file would hide the values of `origin` once they are put back."""
        mask = self.masks[origin]
        real = restore(mask.redacted, text) or b""
        kind = self._project.secrets.kind_by_path(path) or kind_by_content(path, real)
        if not kind or self._project.tracked.blob_id(path):
            return False
        if not (redacted := redact_file(kind, path, real)):
            return not real
        hidden = {line for _, line in stood_for(mask.redacted, text) if line and MARK not in line}
        return hidden.isdisjoint(shown.rstrip(b"\r\n") for shown, _ in redacted.pieces)

    def _origin(self, path: bytes, text: bytes) -> bytes | None:
        """The secret whose values a staged file gets. None if it keeps its placeholders."""
        origins, replaced = self._origins(path, text), self._replaced(path)
        if not origins:
            is_secret = replaced or (
                self._is_named(path) and not self._project.tracked.blob_id(path)
            )
            if is_secret and MARK in text:
                raise self._without_origin(path, text)
            return None
        if origins == [path]:
            return path
        is_masked = any(self._would_be_masked(path, each, text) for each in origins)
        if not (is_masked or replaced or self._leaving.intersection(origins)):
            return None
        if len(origins) > 1:
            named = " or ".join(map(quote, origins[:_MOST_NAMED]))
            raise _refusal(path, f"its redacted values could be those of {named}")
        if not is_masked:
            raise _refusal(path, f"under that name, {quote(origins[0])} would not be masked")
        return origins[0]

    def _without_origin(self, path: bytes, text: bytes) -> ShadowError:
        """The refusal for a file that no secret explains. It names a line that the best lacks."""
        replaced = self._replaced(path)
        masks = [self.masks[replaced].redacted] if replaced else self._movable.values()
        strays = ([line for line, real in stood_for(m, text) if real is None] for m in masks)
        marked = [line for line in text.splitlines() if MARK in line]
        return _stray_line(
            self._staging, path, text, (min(strays, key=len, default=None) or marked)[0]
        )

    def real_bytes(self, path: bytes, after: Entry) -> bytes | None:
        """What to write for a staged file. None if the staged bytes are the real ones."""
        if self._replaced(path) and after.size > 16 * LARGEST:
            raise _refusal(path, "it is too large to be checked for redacted values")
        if not self._may_hold_a_mask(path, after):
            return None
        text = self._staging.contents.read(after)
        if (origin := self._origin(path, text)) is None:
            return None
        if (real := restore(self.masks[origin].redacted, text)) is None:
            raise self._without_origin(path, text)
        return real

    def check_left_behind(self, applied: set[bytes]) -> None:
        """Refuse to remove a secret while the file that it was moved to stays staged."""
        ledger = self._staging.ledger
        for path in sorted(ledger.changed - applied) if self._leaving & applied else ():
            staged = ledger.rows[path].staged
            if staged and is_file(staged) and self._may_hold_a_mask(path, staged):
                text = self._staging.upper.read(path, staged.size) or b""
                for origin in applied.intersection(self._origins(path, text)):
                    both = f"shadow apply --include-sensitive {quote(origin)} {quote(path)}"
                    raise _refusal(origin, f"{quote(path)} still needs its values", both)


def unmask(staging: Staging, steps: list[Step]) -> list[Step]:
    """The steps with real bytes on both sides. Raises a ShadowError where those are not certain."""
    unmasker, project = _Unmasker(staging), staging.project
    unmasker.check_left_behind({step.path for step in steps})
    result = []
    for step in steps:
        path, before, after, shown = step.path, step.before, step.after, None
        if before and (mask := unmasker.masks.get(path)):
            is_same = before.content == mask.digest
            is_same = is_same and not staging.rotations.clashes(path, before, after)
            before = staging.contents.capture(project, path, project.entry(path))
            if not (before and before.stamp == mask.stamp and is_same):
                raise ShadowError(f"{quote(path)} changed meanwhile", "try again", EXIT_HELD)
        real = unmasker.real_bytes(path, after) if after and is_file(after) else None
        if after and real is not None:
            digest = staging.contents.put(real)
            shown, after = after, Entry(after.mode, len(real), after.mtime, 0, 0, digest)
        result.append(Step(path, before, after, step.conflict, shown))
    return result
