"""The three-way merge of texts, by lines, and byte for byte."""

from collections.abc import Iterator
from typing import NamedTuple

from shadowsh.text import linediff
from shadowsh.text.encodings import Encoding, Text, decode, encodings_of
from shadowsh.text.linediff import Edit

LARGEST = 16 << 20


class Merged(NamedTuple):
    """The result of a three-way merge."""

    text: bytes  # with markers around each conflict
    is_clean: bool


def _keeps_length(edit: Edit) -> bool:
    return edit.old_end - edit.old_start == edit.new_end - edit.new_start


def _regions(sides: list[list[Edit]]) -> Iterator[list[tuple[Edit, int]]]:
    """Group overlapping edits, each with the number of its side.

    As in git, edits that only touch are grouped too, unless both just rewrite their own lines.
    """
    region: list[tuple[Edit, int]] = []
    last: Edit | None = None  # of the region's edits, the first that reaches furthest
    for edit, side in sorted((edit, side) for side, edits in enumerate(sides) for edit in edits):
        if last and (
            edit.old_start > last.old_end
            or (edit.old_start == last.old_end and _keeps_length(edit) and _keeps_length(last))
        ):
            yield region
            region, last = [], None
        region.append((edit, side))
        if last is None or edit.old_end > last.old_end:
            last = edit
    if region:
        yield region


def _with_conflict_markers(versions: list[bytes]) -> bytes:
    one, other = (text if text.endswith(b"\n") or not text else text + b"\n" for text in versions)
    return b"<<<<<<< mine\n%b=======\n%b>>>>>>> staged\n" % (one, other)


def _merge_lines(texts: list[Text]) -> Merged:
    old, *sides = (linediff.split_lines(text.data) for text in texts)
    result, at, is_clean = [], 0, True
    for region in _regions([linediff.edits(old, side) for side in sides]):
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
