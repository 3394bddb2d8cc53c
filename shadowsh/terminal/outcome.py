"""How an apply or a discard went, in words."""

import os
import re

from msgspec.structs import replace

from shadowsh.display import summary
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Change
from shadowsh.protocol.uses import say_uses
from shadowsh.terminal import outside
from shadowsh.text.quoting import counted, name_some, quote

_MOST_NAMED = 20
_MOST_IN_A_HINT = 5


def left_outside(reply: verbs.ApplyOutcome) -> str:
    """The lines to add about work that no apply lands, if there is any."""
    return f"\n{outside.report(reply.outside)}".removesuffix("\n")


def applied(reply: verbs.ApplyOutcome) -> str:
    if not reply.applied:
        return "nothing to apply" + left_outside(reply)
    said = f"applied {summary.count(reply.applied)}"
    said += "".join(f"\n{note}" for note in reply.notes)
    if spoiled := [os.fsencode(c["path"]) for c in reply.applied if "placeholder" in c]:
        said += (
            f"\nwarning: a redacted placeholder stands for a secret in {name_some(spoiled)}"
            "\nhint: build it again outside the jail, or revert with: shadow apply --rollback"
        )
    return said + left_outside(reply)


def branch_made(name: str, reply: verbs.ApplyOutcome) -> str:
    files = sum("git" not in change["flags"] for change in reply.applied)
    count = counted(len(summary.commits_of(reply.applied)) + bool(files), "commit")
    last = f", the last of {counted(files, 'uncommitted change')}" * bool(files)
    notes = "".join(f"\n{note}" for note in reply.notes)
    return f"made the branch {quote(name)} with {count}{last}{notes}{left_outside(reply)}"


def branch_held(reply: verbs.ApplyOutcome) -> tuple[str, str] | None:
    """Why no branch was made, and a hint."""
    if not reply.held:
        return None
    named = ("the jail" if "by_git" in c else quote(c["path"]) for c in reply.held)
    reasons = [f"{name} {change['reason']}" for name, change in zip(named, reply.held, strict=True)]
    return (
        f"made no branch, since that is sensitive: {'; '.join(reasons[:_MOST_NAMED])}",
        "read `shadow diff` and `shadow diff --commits`; then add --include-sensitive",
    )


def discarded(reply: verbs.DiscardOutcome) -> str:
    said = "nothing to discard" + "; the jail follows your work again" * reply.has_rejoined
    if reply.discarded or reply.pushes:
        counts = [summary.count(reply.discarded)] * bool(reply.discarded)
        count = " and ".join(
            counts + [counted(len(reply.pushes), "staged push")] * bool(reply.pushes)
        )
        said = f"discarded {count} (to get back: shadow undo {reply.id})"
    if uses := [change["in_use"] for change in reply.held if "in_use" in change]:
        said += f"\nkept a database, since {say_uses(uses)}; stop that process and discard again"
    if moved := [
        c for c in reply.held if "in_use" not in c and not (uses and c["type"] == "directory")
    ]:
        said += f"\nkept {counted(len(moved), 'path')} that changed again meanwhile"
    return said


def _ways_out(cause: str, *, has_file_conflicts: bool, can_branch: bool) -> str:
    """The hint for a conflict in git. Only the project's repository can get a --branch."""
    if "is damaged" in cause:
        return "mend it in the jail, or keep only the files with: shadow discard .git"
    if "on no branch" in cause:
        return "land them with: shadow apply --branch NAME"
    ways = ["use --branch NAME to land the jail's work beside yours"] * can_branch
    if "middle of rebasing" in cause:
        ways.insert(0, "finish or abort your rebase first")
    elif "has diverged" in cause and has_file_conflicts:
        settle = f"git rebase shadowsh/{cause.partition(' has diverged')[0]}"
        ways = [f"settle it in the jail with `{settle}`", *ways, "add --force"]
    elif "has diverged" in cause:
        rebase = "use --all --rebase to put the jail's commits on top of yours"
        ways = [rebase, *ways, "add --force, which keeps yours on a new branch"]
    else:
        ways.append("add --force to let the jail's side win")
    return "; or ".join(ways)


def held_back(reply: verbs.ApplyOutcome) -> tuple[str, str] | None:
    """What stayed staged against the person's wish, and a hint."""
    used = [change for change in reply.held if "in_use" in change]
    if not used or reply.conflicts:
        return _held_back(reply)
    names = name_some([os.fsencode(change["path"]) for change in used], _MOST_NAMED)
    cause = f"held back {names}: {say_uses(change['in_use'] for change in used)}"
    hint = (
        "stop that process and apply again; or drop it with `shadow discard PATH`; or add --force"
    )
    others = [
        c for c in reply.held if "in_use" not in c and ("reason" in c or c["type"] != "directory")
    ]
    if also := _held_back(replace(reply, held=others)):
        return f"{cause}; and {also[0]}", f"{hint}. For the rest: {also[1]}"
    return cause, hint


def _with_repository(change: Change) -> str:
    """A conflict in git. One in an added root's repository names that."""
    where = f"in {quote(change['repository'])}, " if change.get("added_root") else ""
    return where + change["conflict"]


def _held_back(reply: verbs.ApplyOutcome) -> tuple[str, str] | None:
    if told := [change for change in reply.conflicts if "conflict" in change]:
        others = [os.fsencode(c["path"]) for c in reply.conflicts if "conflict" not in c]
        causes = [_with_repository(change) for change in told[:_MOST_NAMED]]
        causes += [f"{name_some(others, _MOST_NAMED)} changed on both sides"] * bool(others)
        return f"cannot apply: {'; '.join(causes)}", _ways_out(
            told[0]["conflict"],
            has_file_conflicts=bool(others),
            can_branch=causes[0] == told[0]["conflict"],
        )
    if reply.conflicts:
        names = name_some([os.fsencode(c["path"]) for c in reply.conflicts], _MOST_NAMED)
        return (
            f"cannot apply: {names} changed on both sides",
            "shadow review; or keep yours with `shadow discard PATH`, or add --force",
        )
    if sensitive := [change for change in reply.held if "reason" in change]:
        named = "; ".join(f"{quote(c['path'])} {c['reason']}" for c in sensitive[:_MOST_NAMED])
        waiting = {c["repository"] for c in reply.held if "by_git" in c}
        paths = [c["path"] for c in reply.held if c.get("repository") not in waiting] + sorted(
            waiting
        )
        is_plain = len(paths) <= _MOST_IN_A_HINT and all(
            re.fullmatch(r"[\w.][\w./-]*", p) for p in paths
        )
        which = " ".join(paths) if is_plain else "PATH..."
        return (
            f"held back {counted(len(sensitive), 'sensitive change')}: {named}",
            f"read them with `shadow diff{' --commits' * bool(waiting)}`; "
            "then, outside the jail and at the project's top: "
            f"shadow apply --include-sensitive {which}",
        )
    if any("by_git" in change for change in reply.held):
        files = [os.fsencode(c["path"]) for c in reply.held if "git" not in c["flags"]]
        which = name_some(files, _MOST_NAMED) if files else "a change that was not accepted"
        return (
            f"held back the commits and the index, since they hold {which}",
            "accept that too; or have the commit changed in the jail; or: shadow discard .git",
        )
    if reply.held:
        names = name_some([os.fsencode(c["path"]) for c in reply.held], _MOST_NAMED)
        why = "changed again after it was shown, or needs a change that was not accepted"
        return f"held back what {why}: {names}", "shadow status"
    return None
