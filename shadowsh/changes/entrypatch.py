"""What one entry of the log changed, as a patch."""

import tempfile
from collections.abc import Iterator
from functools import partial

from shadowsh.changes import patch, patchformat
from shadowsh.changes.change import StagedChange
from shadowsh.changes.gitdescribe import logged_changes
from shadowsh.changes.gitfiles import GitFiles
from shadowsh.changes.listing import pair_renames
from shadowsh.changes.pastsecrets import PastSecrets
from shadowsh.changes.patchformat import LARGEST, FileChange, Format, if_patchable
from shadowsh.git.ignore import IgnoreRules
from shadowsh.gitrepo import refs
from shadowsh.gitrepo.parts import Part
from shadowsh.linux.tree import split
from shadowsh.protocol.verbs import Caller, Ignored
from shadowsh.store import content
from shadowsh.store.entry import Entry, is_file, is_untouched
from shadowsh.store.files import Files
from shadowsh.store.history import Operation
from shadowsh.text.quoting import quote
from shadowsh.view.staging import Staging

_LONGEST_REF = 1024


def _if_still_there(files: Files, path: bytes, entry: Entry) -> bytes | None:
    """An entry's bytes, if a tree has that very version at the path."""
    now = files.entry(path)
    if not (now and is_file(now) and now.size == entry.size):
        return None
    data = files.read(path, LARGEST)
    if data is not None and entry.content:
        return data if content.digest(data, len(data)) == entry.content else None
    return data if is_untouched(entry, now) and is_untouched(entry, files.entry(path)) else None


class EntryPatch:
    """The patch of one entry. What a patch cannot hold is told first, in comments."""

    def __init__(
        self, staging: Staging, operation: Operation, caller: Caller, *, decodes_text: bool
    ) -> None:
        self._staging, self._operation = staging, operation
        self._steps = {step.path: step for step in operation.steps}
        self._form = Format(patch.object_algorithm(staging), decodes_text)
        self._secrets, self._git_files = PastSecrets(staging, operation, caller), GitFiles(staging)

    def _name(self, path: bytes) -> str:
        return quote(self._staging.roots.spelled(path))

    def _bytes(self, path: bytes, entry: Entry | None) -> bytes | None:
        """A version's bytes. None if they were not kept, and no tree still has them."""
        staging = self._staging
        if entry is None or not is_file(entry) or not entry.size:
            return entry.content if entry and not is_file(entry) else b""
        if staging.contents.has(entry):
            return staging.contents.read(entry)
        data = _if_still_there(staging.upper, path, entry)
        return _if_still_there(staging.masked_project, path, entry) if data is None else data

    def _ref_in(self, path: bytes, entry: Entry | None) -> bytes | None:
        is_small = entry and is_file(entry) and entry.size <= _LONGEST_REF
        value = (self._bytes(path, entry) or b"").strip() if is_small else b""
        return value if refs.OBJECT_ID.fullmatch(value) or value.startswith(refs.SYMBOLIC) else None

    def _git_file_notes(self, change: StagedChange) -> Iterator[str]:
        """What a file of a git directory stands for. A discard or an undo has only such files."""
        path, (part, inner) = change.path, self._git_files.place_of(change.path)
        if part is Part.INDEX:
            yield "the index changes"
        elif part is Part.REFS and change.is_file_change:
            old, new = self._ref_in(path, change.host), self._ref_in(path, change.staged)
            if old != new:
                yield patchformat.note_on_ref(refs.Move(inner, old, new))
            elif inner.endswith((b"packed-refs", b"tables.list")):
                yield f"the refs in {quote(inner)} change"

    def _git_notes(self, changes: list[StagedChange]) -> Iterator[str]:
        moves = {
            self._staging.repositories.at(step.repository).path(move.name): move
            for step in self._operation.details.git
            for move in step.moves
        }
        for repository, own in patch.by_repository(changes).items():
            notes = [patch.git_events(own)]
            for change in own:
                if move := moves.get(change.path):
                    notes.append(patchformat.note_on_ref(move))
                notes += self._git_file_notes(change)
            yield from (f"{self._name(repository)}: {note}" for note in notes if note)
            yield from patch.commit_lines(own)

    def _notes(self, changes: list[StagedChange]) -> Iterator[str]:
        parents = {split(change.path)[0] for change in changes}
        for change in changes:
            path, old, new = change.path, change.host, change.staged
            if change.repository is None:
                notes = patchformat.inexpressible(old, new, path in parents)
                yield from (f"{self._name(path)}: {note}" for note in notes)
            elif self._git_files.is_worth_naming(path, old, new):
                yield f"{self._name(path)}: {change.kind}; git's own files are not shown"
        yield from self._git_notes(changes)

    def _file(self, change: StagedChange) -> tuple[bool, Iterator[bytes]]:
        """One file's part of the patch, and whether that consists of comments."""
        staging, path = self._staging, change.path
        name, said = patch.spelled(staging, path), f"{self._name(path)}: {change.kind}"
        if change.partner:
            moved = FileChange(name, renamed_from=patch.spelled(staging, change.partner))
            return False, patchformat.file_patch(moved, self._form)
        if path in staging.hidden or not staging.roots.holding(path):
            return True, patchformat.comments(
                [f"{said}; it is no longer in the view, so not shown"]
            )
        old, new = if_patchable(change.host), if_patchable(change.staged)
        before, after = self._bytes(path, old), self._bytes(path, new)
        if before is None or after is None:
            which = "earlier " if after is not None else "new " if before is not None else ""
            return True, patchformat.comments([f"{said}, but its {which}contents were not kept"])
        texts = before if is_file(old) else b"", after if is_file(new) else b""
        if (redacted := self._secrets.redacted(self._steps[path], texts)) is None:
            return False, patchformat.file_patch(
                FileChange(name, old, before, new, after), self._form
            )
        before, after = (
            redacted[0] if is_file(old) else before,
            redacted[1] if is_file(new) else after,
        )
        if before == after:
            return True, patchformat.comments([f"{said}; it is a secret, so not shown"])
        masked = FileChange(name, old, before, new, after)
        return True, patchformat.masked_patch(masked, self._form, "it holds secrets, masked here")

    def _ignored(self, changes: list[StagedChange]) -> set[bytes]:
        rules = IgnoreRules(self._staging)
        plain = [change for change in changes if change.repository is None and not change.partner]
        rules.learn((change.path, change.staged or change.host) for change in plain)
        return {
            c.path
            for c in plain
            if (entry := c.staged or c.host) and rules.ignores(c.path, entry, is_new=not c.host)
        }

    def pieces(self, ignored: Ignored) -> Iterator[bytes]:
        staging, operation = self._staging, self._operation
        changes = logged_changes(staging, operation.steps, operation.details.git)
        for change in changes:
            change.repository = self._git_files.around(change.path, change.host, change.staged)
        pair_renames(staging, changes)
        if left_out := set() if ignored == "show" else self._ignored(changes):
            changes = [change for change in changes if change.path not in left_out]
        if left_out and ignored == "fold":
            names = [staging.roots.spelled(path) for path in left_out]
            note = patchformat.note_on_ignored(names, f"shadow show {operation.id}")
            yield from patchformat.comments([note])
        yield from patchformat.comments(self._notes(changes))
        # Only its bytes tell whether a file is a comment, so the other files wait on disk.
        with tempfile.TemporaryFile(dir=staging.directory) as rest:
            for change in filter(patch.is_in_patch, changes):
                if change.staged or not change.partner:
                    is_comment, pieces = self._file(change)
                    if is_comment:
                        yield from pieces
                    else:
                        rest.writelines(pieces)
            rest.seek(0)
            yield from iter(partial(rest.read, content.BLOCK), b"")
