"""An item as rows of styled text. Whatever came from the jail is spelled out, and never cut off."""

from collections.abc import Iterator
from typing import NamedTuple

from shadowsh.display import summary
from shadowsh.display.style import cells
from shadowsh.terminal.highlight import Fragments, Highlighter
from shadowsh.terminal.review.model import Hunk, Item
from shadowsh.text import linediff
from shadowsh.text.quoting import printable

_MOST_LISTED = 500
_MOST_PATCH_LINES = 20_000


class Row(NamedTuple):
    hunk: int
    fragments: Fragments
    is_heading: bool = False


def _text(line: bytes) -> str:
    shown = printable(line.removesuffix(b"\n")).expandtabs(4)
    return shown if line.endswith(b"\n") else f"{shown} (no newline)"


def _wrapped(sign: Fragments, fragments: Fragments, width: int) -> Iterator[Fragments]:
    row, room = list(sign), width - 1
    for style, text in fragments:
        if (size := cells(text)) <= room:
            row.append((style, text))
            room -= size
            continue
        for character in text:
            if cells(character) > room:
                yield row
                row, room = [("faint", "\\")], width - 1
            row.append((style, character))
            room -= cells(character)
    yield row


def _lines(item: Item, hunk: Hunk, highlighter: Highlighter) -> Iterator[tuple[str, Fragments]]:
    for group in linediff.hunks(hunk.edits):
        span = linediff.extent(group, len(item.old))
        at = span.old_start
        for edit in group:
            yield from ((" ", highlighter.line(_text(ln))) for ln in item.old[at : edit.old_start])
            old = [_text(line) for line in item.old[edit.old_start : edit.old_end]]
            new = [_text(line) for line in item.new[edit.new_start : edit.new_end]]
            yield from highlighter.edit(old, new)
            at = edit.old_end
        yield from ((" ", highlighter.line(_text(line))) for line in item.old[at : span.old_end])


def _patch_lines(lines: list[bytes]) -> Iterator[tuple[str, Fragments]]:
    """Commits as `git log -p` gives them. Messages are indented, so none can pass for a patch."""
    is_in_hunk = False
    for line in lines[:_MOST_PATCH_LINES]:
        text = _text(line + b"\n")
        is_in_hunk = text.startswith("@@") or (
            is_in_hunk and text.startswith((" ", "+", "-", "\\"))
        )
        if is_in_hunk and text[0] in "+- ":
            yield text[0], [({"+": "added", "-": "removed"}.get(text[0], ""), text[1:])]
        else:
            yield " ", [("hunk" if text.startswith(("commit ", "diff ", "@@")) else "", text)]
    if len(lines) > _MOST_PATCH_LINES:
        yield " ", [("warning", "too long to show whole; for the rest: shadow diff --commits")]


def _group_lines(item: Item) -> Iterator[tuple[str, Fragments]]:
    for line in summary.push_lines([item.push])[:2] if item.push else ():
        yield from [(" ", [("warning", line.text)])] if line.label != "commit" else ()
    for change in (change for change in item.changes if "reason" in change):
        yield " ", [("warning", f"{summary.shown_path(change)} {change['reason']}")]
    for event in (event for change in item.changes for event in change.get("events", ())):
        yield " ", [("warning" if event["loses_history"] else "", event["text"])]
    is_listed = (c for c in item.changes if "by_git" not in c or c["path"].endswith("/index"))
    listed = [] if item.push else list(is_listed)
    yield from _patch_lines(item.patches)
    for change in listed[:_MOST_LISTED]:
        yield " ", [("", f"{change['kind']:<9} {summary.shown_path(change)}")]
    if len(listed) > _MOST_LISTED:
        yield " ", [("faint", f"and {len(listed) - _MOST_LISTED:,} more")]


def _heading(item: Item, hunk: Hunk) -> str:
    if item.push:
        return "a staged push; review never sends it, `shadow push` does"
    if item.group:
        what = "a git directory" if item.group == "git" else "ignored by git"
        return f"{what}: {summary.count(item.changes)}, taken as one"
    heading = hunk.note or linediff.heading(linediff.extent(hunk.edits, len(item.old)))
    is_told = item.encoding_note and item.resolution is None
    return f"{heading}; {item.encoding_note}" if is_told else heading


def rows_of(item: Item, width: int) -> list[Row]:
    signs = {"+": "added", "-": "removed", " ": ""}
    rows, highlighter = [], Highlighter(item.name)
    for number, hunk in enumerate(item.hunks):
        heading = _wrapped([], [("hunk", _heading(item, hunk))], max(2, width - 5))
        rows += [Row(number, part, is_heading=not n) for n, part in enumerate(heading)]
        for sign, fragments in (
            _group_lines(item) if item.group else _lines(item, hunk, highlighter)
        ):
            parts = _wrapped([(signs[sign], sign)], fragments, max(3, width))
            rows += [Row(number, part) for part in parts]
    return rows
