"""An item as rows of styled text. Whatever came from the jail is spelled out, and never cut off."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from prompt_toolkit.utils import get_cwidth

from shadowsh.changes import linediff
from shadowsh.quoting import counted, printable
from shadowsh.terminal import summary
from shadowsh.terminal.review.model import Hunk, Item

Fragments = list[tuple[str, str]]  # each a style and its text

_WORD = re.compile(r"\w+|\s+|.")
_LONGEST_COMPARED_LINE = 2000
_MOST_LISTED = 500


class Row(NamedTuple):
    hunk: int
    fragments: Fragments
    is_heading: bool = False


def _text(line: bytes) -> str:
    shown = printable(line.removesuffix(b"\n")).expandtabs(4)
    return shown if line.endswith(b"\n") else f"{shown} (no newline)"


def _with_marked_words(old: str, new: str) -> tuple[Fragments, Fragments]:
    plain = [("class:removed", old)], [("class:added", new)]
    if max(len(old), len(new)) > _LONGEST_COMPARED_LINE:
        return plain
    words = _WORD.findall(old), _WORD.findall(new)
    edits = linediff.edits(*words)
    if sum(edit.old_end - edit.old_start for edit in edits) > 0.7 * len(words[0]):
        return plain  # another line altogether
    for side, style in enumerate(("class:removed", "class:added")):
        changed = {at for edit in edits for at in range(edit[2 * side], edit[2 * side + 1])}
        plain[side][:] = [
            (f"{style} class:word" if at in changed else style, word)
            for at, word in enumerate(words[side])
        ]
    return plain


def _wrapped(sign: Fragments, fragments: Fragments, width: int) -> Iterator[Fragments]:
    row, room = list(sign), width - 1
    for style, text in fragments:
        if (size := len(text) if text.isascii() else get_cwidth(text)) <= room:
            row.append((style, text))
            room -= size
            continue
        for character in text:
            if get_cwidth(character) > room:
                yield row
                row, room = [("class:faint", "\\")], width - 1
            row.append((style, character))
            room -= get_cwidth(character)
    yield row


def _lines(item: Item, hunk: Hunk) -> Iterator[tuple[str, Fragments]]:
    for group in linediff.hunks(hunk.edits):
        span = linediff.extent(group, len(item.old))
        at = span.old_start
        for edit in group:
            yield from ((" ", [("", _text(line))]) for line in item.old[at : edit.old_start])
            old = [_text(line) for line in item.old[edit.old_start : edit.old_end]]
            new = [_text(line) for line in item.new[edit.new_start : edit.new_end]]
            pairs = [_with_marked_words(*pair) for pair in zip(old, new, strict=False)]
            yield from (("-", pair[0]) for pair in pairs)
            yield from (("-", [("class:removed", line)]) for line in old[len(pairs) :])
            yield from (("+", pair[1]) for pair in pairs)
            yield from (("+", [("class:added", line)]) for line in new[len(pairs) :])
            at = edit.old_end
        yield from ((" ", [("", _text(line))]) for line in item.old[at : span.old_end])


def _group_lines(item: Item) -> Iterator[tuple[str, Fragments]]:
    for event in (event for change in item.changes for event in change.get("events", ())):
        yield " ", [("class:warning" if event["loses_history"] else "", event["text"])]
    for change in item.changes[:_MOST_LISTED]:
        yield " ", [("", f"{change['kind']:<9} {summary.shown_path(change)}")]
    if len(item.changes) > _MOST_LISTED:
        yield " ", [("class:faint", f"and {len(item.changes) - _MOST_LISTED:,} more")]


def _heading(item: Item, hunk: Hunk) -> str:
    if item.group:
        what = "a git directory" if item.group == "git" else "ignored by git"
        return f"{what}: {counted(len(item.changes), 'change')}, taken as one"
    return hunk.note or linediff.heading(linediff.extent(hunk.edits, len(item.old)))


def rows_of(item: Item, width: int) -> list[Row]:
    signs = {"+": "class:added", "-": "class:removed", " ": ""}
    rows = []
    for number, hunk in enumerate(item.hunks):
        heading = _wrapped([], [("class:hunk", _heading(item, hunk))], max(2, width - 5))
        rows += [Row(number, part, is_heading=not n) for n, part in enumerate(heading)]
        for sign, fragments in _group_lines(item) if item.group else _lines(item, hunk):
            parts = _wrapped([(signs[sign], sign)], fragments, max(3, width))
            rows += [Row(number, part) for part in parts]
    return rows
