"""Files of the upper layer that a power cut has cut short.

A file's name reaches the disk long before its bytes. Taken for the jail's work, the empty file that
is left would be applied over the real one.
"""

import stat

from shadowsh.store import content
from shadowsh.store.entry import Entry, is_file
from shadowsh.view import write
from shadowsh.view.repositories.layers import Layers

_PAGE = 4096  # bytes reach the disk in whole pages, from the start


def _starts_with_upper(
    layers: Layers, path: bytes, size: int, whole: Entry, source: write.Source
) -> bool:
    """Whether the `size` bytes that the upper layer has are the start of `whole`."""
    with source(path, whole) as expected, layers.upper.data(path, whole) as found:
        blocks = content.blocks_of(expected, whole.size)
        start = ((at, block[: size - at]) for at, block in blocks if at < size)
        return content.digest_blocks(start, size) == content.digest(found, size)


def _mend(layers: Layers, path: bytes, size: int) -> None:
    """Give one file back the bytes that it was known to have, or else make it a conflict."""
    row = layers.ledger.rows.get(path)
    is_staged = bool(row and row.changed)
    whole = row.staged if row and is_staged else layers.host.entry(path)
    source = layers.contents.data if is_staged else layers.host.data
    if not (whole and is_file(whole) and size < whole.size):
        return
    if is_staged and not layers.contents.has(whole):
        if row and row.base:
            layers.transaction.mark_conflict(path)
    elif _starts_with_upper(layers, path, size, whole, source):
        digest = write.replace(layers.backend.upper, path, whole, source, lambda: True)
        if not is_staged:
            layers.transaction.mark_clean(path, whole, whole)
        layers.recorder.examine([path])
        if mended := layers.ledger.rows[path].staged:
            mended.content = digest or b""


def mend_torn_files(layers: Layers) -> None:
    """Mend the files that have changed unrecorded, and look cut short. Nothing may be mounted."""
    rows, upper = layers.ledger.rows, layers.backend.upper
    suspects = [
        (path, status.st_size)
        for path, status in upper.scan(lambda _path, _opened: True)
        if status.st_size % _PAGE == 0 and stat.S_ISREG(status.st_mode)
        if not ((row := rows.get(path)) and row.staged and row.staged.is_stamped(status))
    ]
    for path, size in suspects:
        _mend(layers, path, size)
