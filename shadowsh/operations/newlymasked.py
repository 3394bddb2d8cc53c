"""Keeping a restore from showing a file that the person has masked since."""

from shadowsh.operations.states import StagedState
from shadowsh.secrets.files import LARGEST
from shadowsh.secrets.redaction import MARK
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.ledger import Row
from shadowsh.text.merge import merge_texts
from shadowsh.view.masking.masks import Mask
from shadowsh.view.staging import Staging


def _text(staging: Staging, entry: Entry | None) -> bytes:
    is_at_hand = entry and is_file(entry) and entry.size <= LARGEST and staging.contents.has(entry)
    return staging.contents.read(entry) if entry and is_at_hand else b""


def _real_start(staging: Staging, path: bytes, mask: Mask, row: Row) -> bytes | None:
    """The real text from which the jail began its edit. None if it began from a mask."""
    if row.base and row.base.size > LARGEST:
        return b""  # no mask is so large, and nothing merges with this
    base, staged = _text(staging, row.base), _text(staging, row.staged)
    if MARK not in base and staging.masked_project.redact(path, mask.kind, base):
        return base
    # The log has no base for what was discarded, so that row has the mask in its place.
    real = staging.project.read(path, LARGEST) or b""
    hidden = {line.strip() for line in real.splitlines()}
    hidden -= {b"", *(line.strip() for line in mask.redacted.text.splitlines())}
    shows_one = not hidden.isdisjoint(line.strip() for line in staged.splitlines())
    return real if shows_one and MARK not in staged else None


def without_secrets(staging: Staging, state: StagedState) -> tuple[StagedState, list[bytes]]:
    """The state with each edit of such a file made to its mask instead.

    Also returns the files whose edits do not fit the mask, and are left out.
    """
    project, rows, left = staging.masked_project, dict(state.rows), []
    for path in sorted(rows.keys() & project.masks.keys()):
        row, mask = rows[path], project.mask_at(path)
        if not (mask and row.staged and is_file(row.staged)):
            continue
        if (start := _real_start(staging, path, mask, row)) is None:
            continue
        text = _text(staging, row.staged)
        merged = merge_texts(start, mask.redacted.text, text) if start and text else None
        if merged and merged.is_clean:
            host = staging.contents.capture(project, path, project.entry(path))
            digest = staging.contents.put(merged.text)
            staged = Entry(row.staged.mode, len(merged.text), row.staged.mtime, 0, 0, digest)
            rows[path] = Row(host, staged, True, row.base_unknown)
        else:
            del rows[path]
            left.append(path)
    return state._replace(rows=rows), left
