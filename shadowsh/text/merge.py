"""The three-way merge of texts, by lines, and byte for byte."""

import string
from collections.abc import Iterator
from typing import NamedTuple

from shadowsh.text import linediff
from shadowsh.text.encodings import Encoding, Text, decode, encodings_of
from shadowsh.text.linediff import Edit

LARGEST = 16 << 20

_NO_WORDS = (string.punctuation + string.whitespace).encode()


class Merged(NamedTuple):
    """The result of a three-way merge."""

    text: bytes  # with markers around each conflict
    is_clean: bool


def _rewrites(old: list[bytes], new: list[bytes], edits: list[Edit]) -> set[Edit]:
    """The edits that only give their own lines another text.

    Moving records that look alike also changes single lines, but the lines around each of those
    then belong to another record. It shows in a line that one edit removes and another adds.
    """
    lines = {e: (old[e.old_start : e.old_end], new[e.new_start : e.new_end]) for e in edits}
    removed, added = ({line for pair in lines.values() for line in pair[n]} for n in (0, 1))
    moved = {line for line in removed & added if line.strip(_NO_WORDS)}
    return {
        edit
        for edit, (before, after) in lines.items()
        if len(before) == len(after) and moved.isdisjoint(before + after)
    }


def _regions(old: list[bytes], sides: list[list[bytes]]) -> Iterator[list[tuple[Edit, int]]]:
    """Group overlapping edits, each with the number of its side.

    As in git, edits that only touch are grouped too, unless both just rewrite their own lines.
    """
    found = [linediff.edits(old, new) for new in sides]
    rewrites = [_rewrites(old, new, edits) for new, edits in zip(sides, found, strict=True)]
    region: list[tuple[Edit, int]] = []
    end, ends_in_a_rewrite = 0, False  # by the first of the region's edits that reaches furthest
    for edit, side in sorted((edit, side) for side, edits in enumerate(found) for edit in edits):
        is_rewrite = edit in rewrites[side]
        if region and (
            edit.old_start > end or (edit.old_start == end and is_rewrite and ends_in_a_rewrite)
        ):
            yield region
            region = []
        if not region or edit.old_end > end:
            end, ends_in_a_rewrite = edit.old_end, is_rewrite
        region.append((edit, side))
    if region:
        yield region


def _with_conflict_markers(versions: list[bytes]) -> bytes:
    one, other = (text if text.endswith(b"\n") or not text else text + b"\n" for text in versions)
    return b"<<<<<<< mine\n%b=======\n%b>>>>>>> staged\n" % (one, other)


def _merge_lines(texts: list[Text]) -> Merged:
    old, *sides = (linediff.split_lines(text.data) for text in texts)
    result, at, is_clean = [], 0, True
    for region in _regions(old, sides):
        start, end = region[0][0].old_start, max(edit.old_end for edit, _ in region)
        versions = []
        for number, lines in enumerate(sides):
            if own := [edit for edit, side in region if side == number]:
                first = own[0].new_start - (own[0].old_start - start)
                versions.append(b"".join(lines[first : own[-1].new_end + end - own[-1].old_end]))
        agree = versions[0] == versions[-1]
        result += [
            *old[at:start],
            versions[0] if agree else _with_conflict_markers(versions),
        ]
        at, is_clean = end, is_clean and agree
    return Merged(b"".join([*result, *old[at:]]), is_clean)


def _decoded(*versions: bytes) -> list[Text] | None:
    texts = [text for text in map(decode, versions) if text]
    return texts if len(texts) == len(versions) else None


def merge_texts(base: bytes, one: bytes, other: bytes) -> Merged | None:
    """Merge two versions with their base. None unless they are texts in one encoding."""
    texts = _decoded(base, one, other)
    if texts is None or len(encodings := encodings_of(*texts)) > 1:
        return None
    merged, encoding = _merge_lines(texts), encodings[0] if encodings else Encoding()
    return merged._replace(text=encoding.encode(merged.text))


def merge_for_editing(base: bytes, mine: bytes, staged: bytes) -> bytes | None:
    """The merge for a person's editor: UTF-16 and UTF-32 stay decoded, and may be mixed."""
    texts = _decoded(base, mine, staged)
    return _merge_lines(texts).text if texts else None
