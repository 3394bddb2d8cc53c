"""The log, for a person to read."""

import os
import time
from collections.abc import Iterator

from shadowsh.config.hosts import spelled
from shadowsh.display import style, summary
from shadowsh.display.style import Style
from shadowsh.protocol.shapes import Headline, LogEntry
from shadowsh.text.quoting import counted, printable, quote

_OVERLAP = "overlapped with another command; which one made which change is not known"
_MOST_LINES = 5  # of an entry's connections, and of its uses of credentials


def title(entry: Headline) -> str:
    """What an entry is: its command line, or the name of its operation."""
    if source := entry.get("source"):
        return f"{entry['kind']} of {quote(source)}"
    if entry["kind"] != "command":
        return str(entry["kind"] + (f" of {entry['reverts']}" if entry["reverts"] else ""))
    if entry["command"] is None:
        return "(a background job)"
    command = printable(os.fsencode(entry["command"])).replace("\t", " ")
    return f"{entry['agent'] or ''}$ {command}"


def _around_title(entry: LogEntry) -> tuple[str, str]:
    """What comes before an entry's title, its number and time, and what comes after it."""
    started = time.localtime(entry["time"])
    is_today = started[:3] == time.localtime()[:3]
    when = time.strftime("%H:%M:%S" if is_today else "%Y-%m-%d %H:%M", started)
    start = f"{entry['id']}  {when}  "
    notes = [f"exit {entry['exit_code']}"] if entry["exit_code"] is not None else []
    if entry["agent"] and not notes and entry["changes"]:
        notes.append("its own edits")
    if entry["reverted"]:
        notes.append("rolled back" if entry["kind"] == "apply" else "undone")
    return start, f"  ({', '.join(notes)})" if notes else ""


def preamble(entry: LogEntry) -> list[str]:
    """The lines that open an entry's patch, whole and without colour."""
    start, end = _around_title(entry)
    return [start + title(entry) + end, *([_OVERLAP] if entry["overlapped"] else [])]


def heading(entry: LogEntry, paint: Style) -> str:
    """An entry's first line: its number, time, title and outcome, cut to the terminal's width."""
    (start, end), text = _around_title(entry), title(entry)
    if paint.width:
        text = style.shortened(text, max(20, paint.width - len(start + end)))
    return (
        paint(start, style.YELLOW)
        + text
        + paint(end, style.RED if entry["exit_code"] else style.DIM)
    )


def is_routine(entry: LogEntry) -> bool:
    """Whether an entry is an agent's housekeeping that left no trace and met no block."""
    traces = entry["changes"], entry["blocked"], entry["home"], entry["connections"]
    return entry["housekeeping"] and not any(traces)


def _size(count: int) -> str:
    for unit, size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def _shortened(lines: list[summary.Line], noun: str) -> list[summary.Line]:
    if len(lines) <= _MOST_LINES:
        return lines
    more = counted(len(lines) - _MOST_LINES + 1, f"more {noun}")
    return [*lines[: _MOST_LINES - 1], summary.Line(lines[0].label, more, "--json has all")]


def _traffic_lines(entry: LogEntry) -> list[summary.Line]:
    """What left the machine. The hosts that were sent the most come first."""
    hosts = [
        summary.Line(
            "network",
            quote(spelled(each["host"], each["port"] or None)),
            f"{_size(each['sent'])} sent, {_size(each['received'])} received",
        )
        for each in sorted(entry["connections"], key=lambda each: -each["sent"])
    ]
    uses = [
        summary.Line(
            "refused" if use["refused"] else "used",
            printable(os.fsencode("{variable}: {method} {host}{path}".format_map(use))),
            str(use["status"] or "no status")
            + (f", {use['count']:,} times" if use["count"] > 1 else ""),
        )
        for use in entry["credentials"]
    ]
    return _shortened(hosts, "host") + _shortened(uses, "request")


def log_lines(entries: list[LogEntry], paint: Style) -> Iterator[str]:
    """The lines of `shadow log`. Routine entries are only counted, at the end."""
    folded = 0
    for entry in entries:
        if is_routine(entry):
            folded += 1
            continue
        yield heading(entry, paint) + "\n"
        if entry["overlapped"]:
            yield paint(f"  {_OVERLAP}", style.DIM) + "\n"
        yield from summary.render(entry["changes"], paint, room=10).splitlines(keepends=True)
        yield from summary.render_stopped(
            entry["blocked"], entry["home"], paint, room=10
        ).splitlines(keepends=True)
        yield from (line.render(paint, paint.width) + "\n" for line in _traffic_lines(entry))
    if folded:
        count = counted(folded, "housekeeping command")
        yield paint(f"({count} of an agent changed nothing; --json has all)", style.DIM) + "\n"
