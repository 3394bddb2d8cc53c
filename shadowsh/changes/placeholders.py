"""Finding staged files that would land with a redacted value or a stand-in, as a bundle can."""

import base64
from contextlib import suppress

from shadowsh.changes.change import StagedChange
from shadowsh.changes.risk import HOLDS_A_MASK
from shadowsh.linux.tree import closing
from shadowsh.secrets.filenames import Kind, is_installed, is_reflog
from shadowsh.secrets.redaction import MARK
from shadowsh.store import content
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.files import Files
from shadowsh.text.encodings import BINARY_PROBE, is_binary
from shadowsh.view.staging import Staging

# An .npmrc has its logins in base64. These are the digits that the mark decides, at each offset.
_IN_BASE64 = [base64.b64encode(bytes(offset) + MARK)[4:20] for offset in range(3)]
_LARGEST_WITH_BASE64 = 32 << 10


def _holds_the_mark(upper: Files, path: bytes, entry: Entry) -> bool:
    forms = [MARK, *_IN_BASE64] if entry.size <= _LARGEST_WITH_BASE64 else [MARK]
    # A background job may have removed the file.
    with suppress(OSError), closing(upper.tree.open_listed(path)[0]) as opened:
        last = b""
        for offset, block in content.blocks_of(opened, entry.size):
            if entry.binary is None and not offset:
                entry.binary = is_binary(bytes(block[:BINARY_PROBE]))
            text = last[-len(MARK) :] + block
            if any(text.find(form) >= 0 for form in forms):
                return True
            last = block
    return False


def _lands_as_it_is(staging: Staging, change: StagedChange) -> bool:
    """False for a secret, which gets its real values back or is refused, and for git's records."""
    project, path = staging.masked_project, change.path
    if path in project.masks or change.sensitive == HOLDS_A_MASK:
        return False
    if change.repository is not None:
        return project.secrets.kind_by_path(path) is Kind.GIT and not is_reflog(path)
    is_named = change.sensitive and project.secrets.kind_by_path(path)
    return not is_named or bool(project.tracked.blob_id(path))


def find_placeholders(staging: Staging, changes: list[StagedChange]) -> None:
    """Set `has_placeholder` of each. Each version of a file is read once.

    This is needed where nothing is masked too: the jail also finds the mark in its variables, in
    home and in toolchains.
    """
    searched = staging.placeholders
    for change in staging.turn.with_pauses(changes, "reading"):
        path, staged = change.path, change.staged
        if not (staged and is_file(staged)):
            continue
        stamp, holds_it = searched.get(path, (None, False))
        is_known = stamp == staged.stamp
        if (is_known and not holds_it) or is_installed(path):
            continue
        if _lands_as_it_is(staging, change):
            change.has_placeholder = is_known or _holds_the_mark(staging.upper, path, staged)
            searched[path] = staged.stamp, change.has_placeholder
