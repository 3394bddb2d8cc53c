"""The staged changes as they were shown to a person, so that those very bytes can be applied."""

from contextlib import suppress

from shadowsh.changes import listing
from shadowsh.git.picture import Picture, take_picture
from shadowsh.protocol.verbs import Part, Sides
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.ledger import Row
from shadowsh.text.merge import merge_for_editing
from shadowsh.view.staging import Staging

LARGEST_SHOWN = 4 << 20


class Snapshot:
    """A picture of the staged changes, which a review reads and amends."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self.picture = take_picture(staging).copy()
        self.rows = self.picture.rows
        staging.store.lend(self, self.rows, self.picture.unshifted)

    def show(self, path: bytes) -> Sides:
        """Return both sides of a change, each None if it is too large.

        From now on the change starts from the project as shown, so that accepting a conflict
        resolves it.
        """
        staging, store = self._staging, self._staging.contents
        row = self.rows[path]
        host, staged = staging.masked_project.entry(path), row.staged
        if _is_shown(host):
            host = store.capture(staging.masked_project, path, host)
        if _is_shown(staged):
            with suppress(FileNotFoundError):  # a job has removed it
                staged = store.capture(staging.upper, path, staged)
        # A base that reads as the project does, but hid other values, is of no use to a merge.
        has_no_base = row.base_unknown or staging.rotations.clashes(path, row.base, staged)
        is_conflict = has_no_base or not listing.is_unedited(staging, path, row.base, host)
        self.rows[path] = Row(host, staged, changed=True)
        before, after = self._bytes(host), self._bytes(staged)
        merged = None
        if is_conflict and is_file(host) and is_file(staged) and None not in (before, after):
            base = None if has_no_base else self._bytes(row.base)
            merged = merge_for_editing(base or b"", before or b"", after or b"")
        return Sides(
            before,
            after,
            (host.mode if host else None, staged.mode if staged else None),
            (host.size if host else None, staged.size if staged else None),
            is_conflict,
            merged,
        )

    def _bytes(self, entry: Entry | None) -> bytes | None:
        if entry is None or not is_file(entry):
            return entry.content if entry else b""
        store = self._staging.contents
        return store.read(entry) if _is_shown(entry) and store.has(entry) else None

    def amended(self, parts: dict[bytes, Part]) -> Picture:
        """The picture with only part of these files' changes, or the person's own resolutions."""
        picture = self.picture.copy()
        for path, part in parts.items():
            row, data = self.rows[path], part.data
            assert row.base and row.staged
            mode = (row.staged if part.has_staged_mode else row.base).mode
            entry = Entry(mode, len(data), row.staged.mtime, 0, 0, self._staging.contents.put(data))
            picture.rows[path] = Row(row.base, entry, changed=True)
        return picture


def _is_shown(entry: Entry | None) -> bool:
    """Whether the entry is a file that is small enough to show."""
    return entry is not None and is_file(entry) and entry.size <= LARGEST_SHOWN
