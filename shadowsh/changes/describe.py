"""Changes in the form that `status --json` gives them."""

import os
from collections.abc import Iterable
from operator import itemgetter

import msgspec

from shadowsh.changes.cautions import HOLDS_A_PLACEHOLDER, caution_for
from shadowsh.changes.change import StagedChange
from shadowsh.changes.commandlog import CommandRecord, Effects
from shadowsh.changes.gitdescribe import add_meaning, logged_changes, staged_pushes
from shadowsh.changes.listing import count_staged, pair_renames
from shadowsh.changes.placeholders import find_placeholders
from shadowsh.changes.risk import RiskAssessor
from shadowsh.git.ignore import IgnoreRules
from shadowsh.git.picture import take_picture
from shadowsh.gitrepo.landed import GitStep
from shadowsh.linux.tree import has_graft_name, top_of
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.shapes import Blocked, Change, CommandSummary, LogEntry
from shadowsh.secrets.variables import redact_line
from shadowsh.store.history import Operation, State, Step
from shadowsh.view.staging import Staging


def describe(staging: Staging, changes: list[StagedChange]) -> list[Change]:
    """Describe changes fully, reading files to find binary ones and redacted values."""
    find_placeholders(staging, changes)  # which also tells of most files whether they are binary
    for change in staging.turn.with_pauses(changes, "reading"):
        if change.staged and change.staged.binary is None:
            staging.upper.learn_if_binary(change.path, change.staged)
        if change.host and change.host.binary is None:
            staging.masked_project.learn_if_binary(change.path, change.host)
    return describe_quickly(staging, changes)


def describe_steps(
    staging: Staging, steps: list[Step], git: list[GitStep], *, are_fresh: bool = False
) -> list[Change]:
    """Describe the steps of a log entry as changes.

    With `are_fresh`, the view still has what the steps made, so it can be read.
    """
    if not (steps or git):
        return []
    assessor = RiskAssessor(staging)
    changes = logged_changes(staging, steps, git)
    for change in changes:
        change.repository = assessor.repository_of(change.path)
        if change.is_file_change:
            assessed = assessor.assess(change.path, change.host, change.staged)
            change.repository, change.sensitive = assessed
    pair_renames(staging, changes)
    # Where the mark is unlikely, a command does not pay for the search. A status and an apply do.
    if are_fresh and (staging.masked_project.masks or staging.masked_project.rules.stand_ins):
        find_placeholders(staging, changes)
    return describe_quickly(staging, changes)


def describe_quickly(staging: Staging, changes: list[StagedChange]) -> list[Change]:
    """Describe changes without reading files to tell whether they are binary."""
    rules = IgnoreRules(staging)
    rules.learn((c.path, c.staged or c.host) for c in changes if c.repository is None)
    paths = {change.path for change in changes if change.partner}
    described: list[Change] = []
    tellers: dict[str, Change] = {}  # the one change of each git directory that has its events
    ordered = sorted(changes, key=lambda each: each.path.endswith(b"/HEAD"))
    for change in staging.turn.with_pauses(ordered, "listing"):
        is_rename = change.partner in paths
        if is_rename and change.staged is None:
            continue
        item = _describe(staging, change, rules)
        if is_rename and change.partner:
            item["kind"], item["from"] = "renamed", staging.roots.spelled(change.partner)
        if not change.is_file_change:
            item["by_git"] = True
        if change.git:
            add_meaning(item, *change.git)
        if (
            "events" in item
            and (teller := tellers.setdefault(item["repository"], item)) is not item
        ):
            teller["events"] = teller["events"] + item.pop("events")
        described.append(item)
    return sorted(described, key=itemgetter("path"))


def _describe(staging: Staging, change: StagedChange, rules: IgnoreRules) -> Change:
    path, host, staged = change.path, change.host, change.staged
    entry = staged or host
    assert entry is not None
    flags: list[str] = []
    item: Change = {
        "path": staging.roots.spelled(path),
        "kind": change.kind,
        "type": entry.type,
        "flags": flags,
    }
    if has_graft_name(path):
        item["added_root"] = staging.roots.spelled(top_of(path))
    if change.sensitive:
        flags.append("sensitive")
        item["reason"] = change.sensitive
        if change.has_placeholder:
            reasons = dict.fromkeys([change.sensitive, HOLDS_A_PLACEHOLDER])
            item["reason"], item["placeholder"] = ", and ".join(reasons), True
    elif change.has_placeholder:
        item["caution"], item["placeholder"] = HOLDS_A_PLACEHOLDER, True
    elif caution := caution_for(staging.roots, path, staged):
        item["caution"] = caution
    if change.use:
        item["in_use"] = change.use
    if change.conflict:
        flags.append("conflict")
    if change.conflict and change.cause:
        item["cause"] = change.cause
    # Ignored changes are folded away, and a file that was moved into build output must not be.
    is_foldable = change.repository is None and not change.partner
    if is_foldable and rules.ignores(path, entry, is_new=host is None):
        flags.append("ignored")
    if entry.binary or (host and host.binary):
        flags.append("binary")
    if change.repository is not None:
        flags.append("git")
        item["repository"] = staging.roots.spelled(change.repository)
    if host and staged and host.type != staged.type:
        item["old_type"] = host.type
    elif host and staged and host.permissions != staged.permissions:
        item["old_mode"], item["mode"] = f"{host.permissions:04o}", f"{staged.permissions:04o}"
    return item


def summarise(staging: Staging, entries: list[CommandRecord]) -> CommandSummary:
    """Sum up the net effect of some commands."""
    net, is_mixed = Effects(), False
    for entry in entries:
        if others := entry.meanwhile:
            their_steps = others.steps
            net.add(their_steps, others.home)
            is_mixed = is_mixed or bool(their_steps or others.home)
        net.add(entry.steps, entry.details.home)
    steps = net.steps
    blocked = dict.fromkeys(block for entry in entries for block in entry.details.blocked)
    picture, paths = take_picture(staging), {step.path for step in steps}
    moves: dict[bytes, GitStep] = {}
    for step in (step for entry in entries for step in entry.details.git):
        moves.setdefault(step.repository, GitStep(step.repository)).moves.extend(step.moves)
    return {
        "changes": describe_steps(staging, steps, [*moves.values()], are_fresh=True),
        "pushes": [
            shown for _, push, shown in staged_pushes(staging, picture) if push.path in paths
        ],
        "blocked": describe_blocks(blocked),
        "home": [os.fsdecode(path) for path in net.home],
        "mixed": is_mixed and bool(steps or net.home),
        "staged": count_staged(staging),
    }


def describe_blocks(blocks: Iterable[Block]) -> list[Blocked]:
    return [
        {"kind": b.kind, "target": b.target, "why": b.why, "allow": b.allow, "host": b.host}
        for b in blocks
    ]


def describe_entry(staging: Staging, operation: Operation, *, with_changes: bool) -> LogEntry:
    """Describe one entry of the log."""
    details = operation.details
    described: LogEntry = {
        "id": operation.id,
        "kind": operation.kind,
        # Redacted again, since an earlier release stored command lines as they were.
        "command": None if details.command is None else os.fsdecode(redact_line(details.command)),
        "exit_code": details.exit_code,
        "changes": describe_steps(staging, operation.steps, details.git) if with_changes else [],
        "blocked": describe_blocks(details.blocked),
        "connections": msgspec.to_builtins(details.connections),
        "credentials": msgspec.to_builtins(details.credentials),
        "home": [os.fsdecode(path) for path in details.home],
        "agent": details.agent,
        "housekeeping": details.is_housekeeping,
        "time": details.time,
        "overlapped": details.overlapped,
        "reverts": details.reverts,
        "reverted": operation.state is State.REVERTED,
    }
    if details.source is not None:
        described["source"] = details.source
    return described
