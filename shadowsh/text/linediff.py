"""The difference between two texts, by lines."""

import io
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

CONTEXT = 3
# The exact search keeps one bit for each pair of lines. Above this it is cut into parts.
_MOST_PAIRS = 400_000_000
# Its time grows with the pairs too, so parts are cut down to this where that is easy.
_FEW_PAIRS = 250_000
_ANCHOR_LENGTHS = (64, 8)
_ANCHOR_TRIES = 6
_NEAR = 2000


class Edit(NamedTuple):
    """old[old_start:old_end] becomes new[new_start:new_end]."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


Lines = Sequence[Hashable]
Run = tuple[int, int, int]  # of equal lines: its two starts, and its length


def split_lines(text: bytes) -> list[bytes]:
    """Split into lines that keep their newlines. As in git, a lone CR ends no line."""
    return io.BytesIO(text).readlines()


def _longest(most: int, agree: Callable[[int, int], bool]) -> int:
    """How far two sides agree. Whole slices are compared, which is far quicker than lines."""
    at, step = 0, 4096
    while step:
        if at + step <= most and agree(at, at + step):
            at += step
        else:
            step //= 8
    return at


def _trimmed(old: Lines, new: Lines, span: Edit) -> Edit:
    """The span without the equal lines at its start and its end."""
    a, a_end, b, b_end = span
    shorter = min(a_end - a, b_end - b)
    head = _longest(shorter, lambda i, j: old[a + i : a + j] == new[b + i : b + j])
    tail = _longest(
        shorter - head, lambda i, j: old[a_end - j : a_end - i] == new[b_end - j : b_end - i]
    )
    return Edit(a + head, a_end - tail, b + head, b_end - tail)


def _exact_matches(old: Lines, new: Lines, span: Edit) -> Iterator[Run]:
    numbers: dict[Hashable, int] = {}
    left, right = (
        [numbers.setdefault(line, len(numbers)) for line in side]
        for side in (old[span.old_start : span.old_end], new[span.new_start : span.new_end])
    )
    if not right or min(right) > max(left, default=-1):  # they have no line in common
        return
    from rapidfuzz.distance import Indel  # slow to import, and seldom needed

    for block in Indel.opcodes(left, right).as_matching_blocks():
        yield span.old_start + block.a, span.new_start + block.b, block.size


def _places_near_middle(run: Lines, lines: Lines, start: int, end: int) -> list[int]:
    """The first two places where the run starts, or fewer."""
    middle, reach = (start + end) // 2, min(_NEAR, (end - start) // 8)
    at, stop = middle - reach - 1, min(end - len(run), middle + reach)
    found: list[int] = []
    with suppress(ValueError):  # no more lines are like its first
        while len(found) < 2:
            at = lines.index(run[0], at + 1, stop)
            if lines[at : at + len(run)] == run:
                found.append(at)
    return found


def _quick_anchor(old: Lines, new: Lines, span: Edit) -> tuple[int, int] | None:
    """The start of a run of lines near the middle, which has hardly moved and has no twin."""
    middle = (span.old_start + span.old_end) // 2
    for length in _ANCHOR_LENGTHS:
        for at in range(middle, span.old_end - length, length // 2)[:_ANCHOR_TRIES]:
            run = old[at : at + length]
            found = _places_near_middle(run, new, span.new_start, span.new_end)
            if len(found) == 1 and _places_near_middle(run, old, *span[:2]) == [at]:
                return at, found[0]
    return None


def _anchor(old: Lines, new: Lines, span: Edit) -> tuple[int, int] | None:
    """A line near the middle that occurs once on each side."""
    places: list[dict[Hashable, int]] = [{}, {}]
    sides = ((old, span.old_start, span.old_end), (new, span.new_start, span.new_end))
    for seen, (lines, start, end) in zip(places, sides, strict=True):
        for at in range(start, end):
            seen[lines[at]] = -1 if lines[at] in seen else at
    pairs = [(at, places[1].get(line, -1)) for line, at in places[0].items() if at >= 0]
    middle = (span.old_start + span.old_end) // 2, (span.new_start + span.new_end) // 2
    return min(
        (pair for pair in pairs if pair[1] >= 0),
        key=lambda pair: abs(pair[0] - middle[0]) + abs(pair[1] - middle[1]),
        default=None,
    )


def _unmoved_middle(old: Lines, new: Lines, span: Edit) -> tuple[int, int] | None:
    """The middle of two sides of one length, if they agree there. It needs no unique line."""
    half, size = (span.old_end - span.old_start) // 2, _ANCHOR_LENGTHS[0]
    a, b = span.old_start + half, span.new_start + half
    is_as_long = span.old_end - a == span.new_end - b
    return (a, b) if is_as_long and old[a : a + size] == new[b : b + size] else None


def _matches(old: Lines, new: Lines) -> list[Run]:
    found: list[Run] = []
    pending = [(Edit(0, len(old), 0, len(new)), 0)]
    while pending:
        whole, depth = pending.pop()
        span = _trimmed(old, new, whole)
        found.append((whole.old_start, whole.new_start, span.old_start - whole.old_start))
        found.append((span.old_end, span.new_end, whole.old_end - span.old_end))
        pairs = (span.old_end - span.old_start) * (span.new_end - span.new_start)
        is_large = pairs > (_FEW_PAIRS if depth else _MOST_PAIRS)
        anchor = _quick_anchor(old, new, span) if is_large else None
        if not anchor and pairs > _MOST_PAIRS and depth < 12:
            anchor = _anchor(old, new, span) or _unmoved_middle(old, new, span)
        if anchor:
            pending.append((span._replace(old_end=anchor[0], new_end=anchor[1]), depth + 1))
            pending.append((span._replace(old_start=anchor[0], new_start=anchor[1]), depth + 1))
        elif pairs <= _MOST_PAIRS:
            found += _exact_matches(old, new, span)
    return sorted(run for run in found if run[2])


def edits(old: Lines, new: Lines) -> list[Edit]:
    """The edits that turn `old` into `new`, in order. Both are sequences of one type."""
    found = []
    old_at = new_at = 0
    for old_start, new_start, size in [*_matches(old, new), (len(old), len(new), 0)]:
        if (old_at, new_at) != (old_start, new_start):
            found.append(Edit(old_at, old_start, new_at, new_start))
        old_at, new_at = old_start + size, new_start + size
    return found


def hunks(found: list[Edit]) -> list[list[Edit]]:
    """Group edits into hunks. Edits whose context would touch belong together."""
    groups: list[list[Edit]] = []
    for edit in found:
        if groups and edit.old_start - groups[-1][-1].old_end <= 2 * CONTEXT:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    return groups


def extent(hunk: list[Edit], old_length: int) -> Edit:
    """The lines that a hunk covers, with its context."""
    before, after = min(CONTEXT, hunk[0].old_start), min(CONTEXT, old_length - hunk[-1].old_end)
    first, last = hunk[0], hunk[-1]
    return Edit(
        first.old_start - before,
        last.old_end + after,
        first.new_start - before,
        last.new_end + after,
    )


def heading(span: Edit) -> str:
    """A hunk's `@@ -a,b +c,d @@` line."""

    def side(start: int, end: int) -> str:
        if end - start == 1:
            return f"{end}"
        first = start + 1 if end > start else start  # an empty range names the line before it
        return f"{first},{end - start}"

    return f"@@ -{side(span.old_start, span.old_end)} +{side(span.new_start, span.new_end)} @@"
