"""A list of changes in a few lines. What can do harm comes first, and is never left out."""

import os
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from shadowsh.display import style
from shadowsh.display.style import Style
from shadowsh.protocol.shapes import Blocked, Change, CommandSummary, Commit, GitEvent, Push
from shadowsh.text.quoting import counted, printable, quote

_COLOURS = {
    "conflict": style.MAGENTA,
    "sensitive": style.YELLOW,
    "caution": style.YELLOW,
    "deleted": style.RED,
    "history": style.RED,
    "blocked": style.YELLOW,
    "push": style.YELLOW,
    "added": style.GREEN,
    "modified": style.CYAN,
    "renamed": style.CYAN,
}
_FIRST = ("conflict", "sensitive", "git")
_LARGEST_UNFOLDED = 5
_MOST_COMMITS = 200
_LABEL_WIDTH = 9


class Line(NamedTuple):
    label: str
    text: str
    note: str = ""
    changes: int = 1

    def render(self, paint: Style, width: int | None) -> str:
        text, note = self.text, self.note
        if width:  # a name that wrapped could pass for a line of its own
            room = max(4, width - _LABEL_WIDTH - 3)
            text = style.shortened(text, room)
            room -= style.cells(text) + 2
            note = style.shortened(note, room) if room > 5 else ""
        label = paint(self.label.ljust(_LABEL_WIDTH), _COLOURS.get(self.label, style.DIM))
        return f"  {label} {text}" + (f"  {paint(note, style.DIM)}" if note else "")


def paths_of(changes: list[Change]) -> list[str]:
    """With both ends of each rename."""
    return [end for change in changes for end in (change["path"], change.get("from")) if end]


def commits_of(changes: list[Change]) -> list[Commit]:
    return [commit for change in changes for commit in change.get("commits", ())]


def count(changes: list[Change]) -> str:
    """How many files and commits there are, such as "2 changes and 1 commit"."""
    own = [c for c in changes if "git" not in c["flags"] or ("reason" in c and "by_git" not in c)]
    commits = commits_of(changes)
    told = {each["repository"] for each in (*own, *commits) if "repository" in each}
    others = {change["repository"] for change in changes if "git" in change["flags"]}
    others = {name for name in others if not any(f"{t}/".startswith(f"{name}/") for t in told)}
    files = len(own) + len(others)
    parts = [counted(files, "change")] * bool(files or not commits)
    return " and ".join(parts + [counted(len(commits), "commit")] * bool(commits))


def commit_line(commit: Commit) -> Line:
    note = quote(commit["ref"].removeprefix("refs/").removeprefix("heads/"))
    subject = printable(os.fsencode(commit["subject"]))
    return Line(
        "commit", f"{commit['id'][:7]} {subject}", note + ", unsigned" * ("unsigned" in commit)
    )


def push_line(push: Push) -> Line:
    """What a push does comes first, since a narrow screen cuts the end."""
    ref = quote(push["ref"].removeprefix("refs/heads/").removeprefix("refs/"))
    where = push["url"] or f"{push['remote']}, which is no remote of yours"
    if push["new"] is None:
        return Line("push", f"DELETES {ref} at {where}")
    does = f"FORCES {ref}" if push["force"] else f"new {ref}" if push["old"] is None else ref
    return Line("push", f"{does} to {where}", counted(len(push["commits"]), "commit"))


def push_lines(pushes: list[Push], room: int | None = None) -> list[Line]:
    lines = []
    for push in pushes:
        lines.append(push_line(push))
        lines += [Line("sensitive", f"it {push['reason']}")] if "reason" in push else []
        commits = [commit_line(commit)._replace(note="") for commit in push["commits"]]
        lines += _first(room, commits)
    return lines


def render_pushes(pushes: list[Push], paint: Style, room: int | None = None) -> str:
    return "".join(line.render(paint, None) + "\n" for line in push_lines(pushes, room))


def _first(room: int | None, commits: list[Line]) -> list[Line]:
    """The newest commits, and a count of the rest."""
    room = room or _MOST_COMMITS
    rest = [Line("and", counted(len(commits) - room + 1, "more commit"))]
    return commits if len(commits) <= room else commits[: room - 1] + rest


def shown_path(change: Change) -> str:
    return quote(change["path"] + ("/" if change["type"] == "directory" else ""))


def _line(change: Change) -> Line:
    text = shown_path(change)
    if "conflict" in change:
        return Line("conflict", change["conflict"], quote(change["repository"] + "/"))
    if "by_git" in change and "reason" in change:
        return Line("sensitive", text, f"it {change['reason']}")
    if "conflict" in change["flags"]:
        return Line("conflict", text, change.get("cause", "changed in the project too"))
    if "sensitive" in change["flags"]:
        return Line("sensitive", text, f"{change['kind']}; it {change['reason']}")
    if "from" in change:
        text = f"{quote(change['from'])} -> {text}"
    if "caution" in change and change["kind"] != "deleted":
        return Line("caution", text, f"{change['kind']}; it {change['caution']}")
    if "from" in change:
        return Line("renamed", text)
    if "old_type" in change:
        note = f"{change['old_type']} -> {change['type']}"
    elif "mode" in change:
        note = f"mode {change['old_mode']} -> {change['mode']}"
    else:
        note = change["type"] if change["type"] in ("symlink", "special") else ""
    return Line(change["kind"], text, note)


def _by_directory(changes: list[Change]) -> Iterator[Line]:
    """A directory that comes or goes with much in it is one line."""
    whole = {c["path"]: c["kind"] for c in changes if c["type"] == "directory"}
    groups: dict[str, list[Change]] = {}
    for change in changes:
        top = change["path"]
        while whole.get(parent := top.rpartition("/")[0]) == change["kind"] != "modified":
            top = parent
        groups.setdefault(top, []).append(change)
    for top, group in groups.items():
        if len(group) <= _LARGEST_UNFOLDED:
            yield from map(_line, group)
        else:
            files = counted(sum(change["type"] != "directory" for change in group), "file")
            yield Line(group[0]["kind"], quote(top + "/"), f"with {files}", len(group))


def _some(names: list[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def _within(room: int | None, lines: list[Line], label: str, noun: str) -> list[Line]:
    """What does not fit becomes one line with its count."""
    if room is None or len(lines) <= room:
        return lines
    lines = sorted(lines, key=lambda line: -line.changes)
    rest = lines[room - 1 :]
    count = sum(line.changes for line in rest)
    more = counted(count, f"more {noun}" if room > 1 else noun)
    return [*lines[: room - 1], Line(label, more, _some([line.text for line in rest]), count)]


def _folded(label: str, tops: Counter[str]) -> list[Line]:
    names = [quote(top) for top, _ in tops.most_common()]
    return [Line(label, _some(names), counted(tops.total(), "change"))] if tops else []


def _top(change: Change) -> str:
    first, slash, _ = change["path"].partition("/")
    return str(first + (slash or "/" * (change["type"] == "directory")))


def lines_for(changes: list[Change], room: int | None = None) -> list[Line]:
    """`room` is how many lines each sort of change may take."""
    sorts: dict[str, list[Change]] = {}
    for change in changes:
        flags = change["flags"]
        sort = next((flag for flag in _FIRST if flag in flags), "") if flags else ""
        if not sort or (sort == "git" and change["path"] == change["repository"]):
            is_folded = "ignored" in flags and "placeholder" not in change
            sort = "deleted" if change["kind"] == "deleted" else sort or "ignored" * is_folded
        sorts.setdefault(sort or "caution" * ("caution" in change), []).append(change)

    tellers: dict[str, list[GitEvent]] = {}
    for change in (change for change in changes if "events" in change):
        tellers.setdefault(change["repository"], []).extend(change["events"])
    told = [
        Line("history" if event["loses_history"] else "git", event["text"], quote(name + "/"))
        for name, events in tellers.items()
        for event in events
    ]

    def of(sort: str) -> list[Change]:
        return sorts.get(sort, [])

    return [
        *_within(room, [*map(_line, of("conflict"))], "conflict", "path"),
        *_within(room, [*map(_line, of("sensitive"))], "sensitive", "path"),
        *_within(room, [line for line in told if line.label == "history"], "history", "warning"),
        *_within(room, [*_by_directory(of("deleted"))], "deleted", "path"),
        *_within(room, [*map(_line, of("caution"))], "caution", "path"),
        *_within(room, [*(_by_directory(of("")) if room else map(_line, of("")))], "and", "change"),
        *_within(room, [line for line in told if line.label == "git"], "git", "event"),
        *_first(room, [*map(commit_line, commits_of(changes))]),
        *_folded(
            "git",
            Counter(name + "/" for c in of("git") if (name := c["repository"]) not in tellers),
        ),
        *_folded("ignored", Counter(map(_top, of("ignored")))),
    ]


def render(changes: list[Change], paint: Style, room: int | None = None) -> str:
    width = paint.width if room else None
    return "".join(line.render(paint, width) + "\n" for line in lines_for(changes, room))


def render_stopped(blocked: list[Blocked], home: list[str], paint: Style, room: int = 4) -> str:
    """What a command tried that was blocked, and what it wrote outside every root."""
    attempts = [Line("blocked", each["target"], each["allow"]) for each in blocked]
    writes = [
        Line("outside", quote(path), "never applied")
        if path.startswith("/")
        else Line("home", quote(f"~/{path}"), "never applied")
        for path in home
    ]
    lines = _within(room, attempts, "blocked", "attempt") + _within(room, writes, "home", "path")
    return "".join(line.render(paint, paint.width) + "\n" for line in lines)


def after_command(report: CommandSummary, paint: Style) -> str:
    """What a command changed, and the session's total."""
    total = (
        f"{counted(report['staged'], 'change')} staged" if report["staged"] else "nothing staged"
    )
    lines = render(report["changes"], paint, room=6) + render_stopped(
        report["blocked"], report["home"], paint
    )
    if report["pushes"]:
        lines += render_pushes(report["pushes"], paint, room=3)
        total += "; to send the push: shadow push"
    if report["home"]:
        total += "; for what is outside the project: shadow export DIR, or --also DIR"
    if report["mixed"]:
        lines += "  with those of commands that ran meanwhile\n"
    return lines + paint(f"shadow: {total}", style.BOLD) + "\n"
