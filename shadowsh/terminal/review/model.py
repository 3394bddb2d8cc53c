"""What is under review, and what the person has decided. It knows nothing of the screen."""

import enum
import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from shadowsh.display.summary import commits_of, paths_of
from shadowsh.linux.tree import all_above
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Change, Commit, Push
from shadowsh.text import linediff
from shadowsh.text.encodings import Encoding, Text, decode, encoding_note, encodings_of
from shadowsh.text.linediff import Edit
from shadowsh.text.quoting import quote


class Show(NamedTuple):
    """Fetches what an item shows, when the person gets to it."""

    sides: Callable[[str], verbs.Sides]
    commits: Callable[[list[str]], bytes]


class Verdict(enum.Enum):
    UNDECIDED = " "
    ACCEPTED = "+"
    REJECTED = "-"
    PARTLY = "~"
    MINE = "m"  # of a conflict: drop the staged side


@dataclass
class Hunk:
    """With no edits, it is what `note` says: a mode, or all of a change that has no lines."""

    edits: list[Edit]
    note: str = ""
    verdict: Verdict = Verdict.UNDECIDED


@dataclass
class Item:
    """One change; or a git directory or some build output, which is taken or left as a whole."""

    name: str
    changes: list[Change]
    group: str = ""  # "git", "ignored", or "push", which is only shown
    old: list[bytes] = field(default_factory=list)
    new: list[bytes] = field(default_factory=list)
    hunks: list[Hunk] = field(default_factory=lambda: [Hunk([])])
    encoding: Encoding = field(default_factory=Encoding)  # in which chosen lines are written
    encoding_note: str = ""
    is_loaded: bool = False
    is_conflict: bool = False
    merged: bytes | None = None  # a conflict's text with markers
    resolution: bytes | None = None  # and as the person edited it
    push: Push | None = None
    patches: list[bytes] = field(default_factory=list)  # the lines of its commits

    @property
    def reason(self) -> str:
        return next((change["reason"] for change in self.changes if "reason" in change), "")

    @property
    def commits(self) -> list[Commit]:
        return self.push["commits"] if self.push else commits_of(self.changes)

    @property
    def caution(self) -> str:
        return "" if self.group else str(self.changes[0].get("caution", ""))

    @property
    def verdict(self) -> Verdict:
        verdicts = {hunk.verdict for hunk in self.hunks}
        if len(verdicts) == 1:
            return verdicts.pop()
        return Verdict.PARTLY if Verdict.ACCEPTED in verdicts else Verdict.UNDECIDED

    def decide(self, verdict: Verdict) -> None:
        for hunk in self.hunks:
            hunk.verdict = verdict

    def load(self, show: Show) -> None:
        if source := self.changes[0].get("from"):
            self.hunks[0].note = f"renamed from {quote(source)}"
        if self.commits and not self.patches:
            self.patches = show.commits([commit["id"] for commit in self.commits]).split(b"\n")[:-1]
        if self.is_loaded or self.group or source:
            return
        sides, verdict = show.sides(self.changes[0]["path"]), self.verdict
        if sides.is_conflict and not self.is_conflict:  # it became one since it was accepted
            verdict = Verdict.UNDECIDED
        self.is_loaded, self.is_conflict = True, sides.is_conflict
        self.merged, self.hunks = sides.merged, self._split(sides)
        self.decide(verdict)

    def _split(self, sides: verbs.Sides) -> list[Hunk]:
        before, after, modes, sizes = sides.before, sides.after, sides.modes, sides.sizes
        are_files = all(mode and stat.S_ISREG(mode) for mode in modes)
        mode_note = " -> ".join(stat.filemode(mode) if mode else "nothing" for mode in modes)
        old, new = map(_text_of, (before, after), modes)
        if not (old and new):
            what = "too large to show" if None in (before, after) else "binary"
            return [Hunk([], f"{mode_note}; {what}, {sizes[0] or 0:,} -> {sizes[1] or 0:,} bytes")]
        self.old, self.new = linediff.split_lines(old.data), linediff.split_lines(new.data)
        edits, encodings = linediff.edits(self.old, self.new), encodings_of(old, new)
        self.encoding, self.encoding_note = (
            next(iter(encodings), Encoding()),
            encoding_note(old, new),
        )
        if not are_files:
            return [Hunk(edits, mode_note)]
        if len(encodings) > 1:  # lines of two encodings cannot be mixed
            return [Hunk(edits, mode_note if modes[0] != modes[1] else "the whole file")]
        mode_hunks = [Hunk([], mode_note)] if modes[0] != modes[1] or not edits else []
        return mode_hunks + [Hunk(each) for each in linediff.hunks(edits)]

    def take_resolution(self, text: bytes) -> None:
        """Raises UnicodeError, and takes nothing, if the file's encoding cannot hold the text."""
        self.encoding.encode(text)
        self.resolution, self.new = text, linediff.split_lines(text)
        self.hunks = [
            Hunk(linediff.edits(self.old, self.new), "as you edited it", Verdict.ACCEPTED)
        ]

    def accepted_text(self) -> bytes:
        lines = list(self.old)
        accepted = [hunk for hunk in self.hunks if hunk.verdict is Verdict.ACCEPTED]
        for edit in reversed([edit for hunk in accepted for edit in hunk.edits]):
            lines[edit.old_start : edit.old_end] = self.new[edit.new_start : edit.new_end]
        return self.encoding.encode(b"".join(lines))


def _text_of(data: bytes | None, mode: int | None) -> Text | None:
    """One side of a change as lines can show it. None if it is binary or too large."""
    if data is None:
        return None
    return decode(data) if mode and stat.S_ISREG(mode) else Text(data)


def _urgency(item: Item) -> tuple[bool, ...]:
    is_deletion = item.changes[0]["kind"] == "deleted"
    return (
        not item.is_conflict,
        not item.reason,
        bool(item.group),
        not (is_deletion or item.caution),
    )


def _may_fold(change: Change) -> bool:
    return change["kind"] != "deleted" and "placeholder" not in change


def items_for(changes: list[Change]) -> list[Item]:
    """Conflicts, sensitive changes, deletions and cautions first."""
    parents = {path.rpartition("/")[0] for path in paths_of(changes)}
    items: dict[tuple[str, str], Item] = {}
    for change in changes:
        path, flags = change["path"], change["flags"]
        group, name = "", path + "/" * (change["type"] == "directory")
        if "git" in flags and ("sensitive" not in flags or "by_git" in change):
            group, name = "git", change["repository"] + "/"
        elif flags == ["ignored"] and _may_fold(change) and "/" in name:
            group, name = "ignored", name.partition("/")[0] + "/"
        elif change["type"] == "directory" and change["kind"] != "modified" and path in parents:
            continue  # it comes or goes with its contents
        item = items.setdefault((group, name), Item(name, [], group))
        item.changes.append(change)
        item.is_conflict |= "conflict" in flags
    return sorted(items.values(), key=_urgency)


def push_items(pushes: list[Push]) -> list[Item]:
    items = []
    for push in pushes:
        name = f"push {push['ref'].removeprefix('refs/heads/')}"
        label: Change = {"path": name, "kind": "added", "type": "file", "flags": []}
        items.append(Item(name, [label], "push", push=push))
    return items


@dataclass
class Decision:
    apply: list[str] = field(default_factory=list)  # exactly these changes
    sensitive: list[str] = field(default_factory=list)  # those accepted beside their reason
    parts: dict[str, verbs.Part] = field(default_factory=dict)
    discard: list[str] = field(default_factory=list)  # after the apply


def _directories_around(paths: list[str], changes: list[Change], items: list[Item]) -> list[str]:
    """The directories that come or go with these paths, less any that the person refused."""
    refusals = (item for item in items if item.verdict in (Verdict.REJECTED, Verdict.MINE))
    decided = {path for item in refusals for path in paths_of(item.changes)}.union(paths)
    above = set(map(os.fsdecode, all_above(map(os.fsencode, paths)))) - decided
    return [c["path"] for c in changes if c["path"] in above and c["kind"] != "modified"]


def decision_of(items: list[Item], changes: list[Change]) -> Decision:
    """`changes` are those that the items were made from."""
    decision = Decision()
    for item in (item for item in items if item.push is None):
        paths, verdict = paths_of(item.changes), item.verdict
        is_resolved = verdict is Verdict.ACCEPTED and item.resolution is not None
        if verdict in (Verdict.ACCEPTED, Verdict.PARTLY):
            decision.apply += paths
            decision.sensitive += paths if item.reason else []
        if verdict is Verdict.PARTLY or is_resolved:
            has_mode = bool(item.hunks[0].edits) or item.hunks[0].verdict is Verdict.ACCEPTED
            decision.parts[paths[0]] = verbs.Part(item.accepted_text(), has_mode)
        if verdict is Verdict.MINE or is_resolved:
            decision.discard += paths
    decision.apply += _directories_around(decision.apply, changes, items)
    return decision
