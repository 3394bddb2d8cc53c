"""Keeping a content as the pages in which it differs from a similar one.

A *family* is one whole content, its *base*, and a numbered line of versions. Each version has the
pages that differ from the version before it. To read one, take each page from the latest version
that has it, or else from the base, so the cost does not grow with the length of the line.

A family takes no more versions once they weigh as much as its base, and it is deleted as a whole.
The caller owns the transactions.
"""

import heapq
import os
import sqlite3
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from shadowsh.store import content
from shadowsh.store.content import BLOCK, Block

SMALLEST = 1 << 15  # a smaller content has too few pages to share

_PAGE = 1 << 12
_ROW_BYTES = 64  # about what a row and its index entry add to a page
_LARGEST_DIFFERENCE = 32 << 20  # it waits in memory, and other sessions wait while it is written
_SAMPLE_BYTES = 256
_FAMILIES_TRIED = 3
_FAMILIES_FOR_A_SAMPLE = 8  # thousands of files may have one header
_PAGES_AT_ONCE = 256
_LATEST_PAGES = f"""
SELECT offset, data FROM pages WHERE rowid IN (
    SELECT id FROM (
        SELECT rowid AS id, max(version) FROM pages WHERE family = ? AND version <= ? AND offset > ?
        GROUP BY offset ORDER BY offset LIMIT {_PAGES_AT_ONCE}
    )
) ORDER BY offset
"""


class Version(NamedTuple):
    """A place in a family's line. Number 0 is the base."""

    family: int
    number: int
    base: bytes
    base_size: int


class Difference(NamedTuple):
    """What makes a content out of the version `parent`."""

    parent: Version
    digest: bytes
    pages: list[Block]  # without their trailing zeros
    weight: int


def samples_of(data: bytes | int, size: int) -> list[int]:
    """Checksums of a few fixed places, by which similar contents are found under any name."""
    samples = []
    for power in range(11, (size - _SAMPLE_BYTES).bit_length()):
        if isinstance(data, int):
            piece = os.pread(data, _SAMPLE_BYTES, 1 << power)
        else:
            piece = data[1 << power : (1 << power) + _SAMPLE_BYTES]
        samples.append(power << 32 | zlib.crc32(piece))
    return samples


def _set_samples(database: sqlite3.Connection, family: int, samples: list[int]) -> None:
    database.execute("DELETE FROM samples WHERE family = ?", (family,))
    database.executemany("INSERT INTO samples VALUES (?, ?)", ((each, family) for each in samples))


def start_family(
    database: sqlite3.Connection, base: bytes, size: int, weight: int, samples: list[int]
) -> None:
    """Let later contents be versions of a whole one, which has `weight` bytes outside its holes."""
    added = database.execute("INSERT INTO families VALUES (NULL,?,?,?,0,0)", (base, size, weight))
    _set_samples(database, added.lastrowid or 0, samples)


def similar(
    database: sqlite3.Connection, samples: list[int], size: int
) -> Iterator[tuple[Version, int]]:
    """The last version of the likeliest families, each with the most that a new one may weigh."""
    query = "SELECT family FROM samples WHERE sample = ? ORDER BY family DESC LIMIT ?"
    votes = Counter(
        family
        for sample in samples
        for (family,) in database.execute(query, (sample, _FAMILIES_FOR_A_SAMPLE))
    )
    # A content that has shrunk to less than half must not keep its large base alive.
    query = """SELECT last, base, base_size, min(base_weight - weight, base_weight / 2)
               FROM families WHERE id = ? AND base_size / 2 <= ?"""
    for family in heapq.nlargest(_FAMILIES_TRIED, votes, key=lambda each: (votes[each], each)):
        for number, base, base_size, room in database.execute(query, (family, size)).fetchall():
            yield Version(family, number, base, base_size), min(room, _LARGEST_DIFFERENCE)


def find(database: sqlite3.Connection, digest: bytes) -> Version | None:
    query = """SELECT family, number, base, base_size
               FROM versions JOIN families ON id = family WHERE digest = ?"""
    row = database.execute(query, (digest,)).fetchone()
    return Version(*row) if row else None


def _pages(database: sqlite3.Connection, version: Version) -> Iterator[Block]:
    """The pages that a version has in place of its base's. No query stays open between two."""
    last = -1
    while pages := database.execute(_LATEST_PAGES, (*version[:2], last)).fetchall():
        yield from pages
        last = pages[-1][0]


def _by_block(*sources: Iterable[Block]) -> Iterator[tuple[int, list[list[Block]]]]:
    """Each block in which any of these sorted sources has a piece, with the pieces of each."""

    def numbered(number: int) -> Iterator[tuple[int, int, Block]]:
        return ((piece[0] - piece[0] % BLOCK, number, piece) for piece in sources[number])

    merged = heapq.merge(*map(numbered, range(len(sources))))
    for offset, group in groupby(merged, key=lambda each: each[0]):
        pieces: list[list[Block]] = [[] for _ in sources]
        for _, number, piece in group:
            pieces[number].append(piece)
        yield offset, pieces


def blocks_of(
    database: sqlite3.Connection, version: Version, base: content.Data, size: int | None
) -> Iterator[Block]:
    """A version's blocks that are not all zero. Without a size, zeros fill up the last one."""
    sources = content.blocks_of(base, version.base_size), _pages(database, version)
    for offset, (whole, pages) in _by_block(*sources):
        block = (whole[0][1] if whole else b"").ljust(BLOCK, b"\0")
        if pages:
            patched = bytearray(block)
            for start, page in pages:
                patched[start - offset : start - offset + _PAGE] = page.ljust(_PAGE, b"\0")
            block = bytes(patched)
        if content.has_data(block):  # past a version's end, all pages are zero
            yield offset, block if size is None else block[: size - offset]


def compare(
    parent: Version, old: Iterable[Block], new: Iterable[Block], size: int, limit: int
) -> Difference | None:
    """How `new` differs from `old`, the blocks of `parent`. None if that weighs over `limit`."""
    pages: list[Block] = []
    weight = _ROW_BYTES

    def compared() -> Iterator[Block]:
        nonlocal weight
        for offset, sides in _by_block(old, new):
            before, after = ((side[0][1] if side else b"").ljust(BLOCK, b"\0") for side in sides)
            for start in range(0, BLOCK, _PAGE) if before != after else ():
                if (page := after[start : start + _PAGE]) != before[start : start + _PAGE]:
                    pages.append((offset + start, page := page.rstrip(b"\0")))
                    weight += len(page) + _ROW_BYTES
            if weight > limit:
                return
            yield from sides[1]

    # One reading gives both, so they agree even if the file is being written.
    digest = content.digest_blocks(compared(), size)
    return Difference(parent, digest, pages, weight) if weight <= limit else None


def add(database: sqlite3.Connection, difference: Difference, samples: list[int]) -> bool:
    """Add a version. False if another session has extended or deleted the family meanwhile."""
    family, number = difference.parent.family, difference.parent.number + 1
    query = "UPDATE families SET last = ?, weight = weight + ? WHERE id = ? AND last = ?"
    if not database.execute(query, (number, difference.weight, family, number - 1)).rowcount:
        return False
    database.execute("REPLACE INTO versions VALUES (?, ?, ?)", (difference.digest, family, number))
    rows = ((family, offset, number, page) for offset, page in difference.pages)
    database.executemany("INSERT INTO pages VALUES (?, ?, ?, ?)", rows)
    _set_samples(database, family, samples)
    return True
