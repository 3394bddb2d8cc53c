"""What happened to a repository's refs, in git's words."""

from collections.abc import Iterable
from contextlib import suppress

from shadowsh.gitrepo import refs
from shadowsh.gitrepo.mirror import Mirror
from shadowsh.gitrepo.refs import BRANCHES, REMOTES, STASH, TAGS, Move
from shadowsh.gitrepo.run import GitFailed
from shadowsh.protocol.shapes import GitEvent
from shadowsh.text.quoting import counted, quote

_KINDS = {BRANCHES: "branch", TAGS: "tag", REMOTES: "remote branch"}


def event(text: str, *, loses_history: bool = False) -> GitEvent:
    return {"text": text, "loses_history": loses_history}


def divergence(mirror: Mirror, move: Move) -> str:
    """How the two sides of a ref differ, where `move.old` is the person's."""
    name = quote(refs.short_name(move.name))
    if move.old is None or move.new is None:
        gone, other = ("the jail", "you") if move.old else ("you", "the jail")
        return f"{gone} deleted {name}, and {other} moved it"
    if not (move.name.startswith(BRANCHES) and refs.is_id(move.old) and refs.is_id(move.new)):
        return f"both you and the jail moved {name}"
    ours, theirs = (
        len(mirror.commits([a], [b])) for a, b in ((move.new, move.old), (move.old, move.new))
    )
    return f"{name} has diverged: {counted(ours, 'commit')} in the jail, and {theirs:,} of yours"


def told(mirror: Mirror, move: Move, known: Iterable[bytes]) -> GitEvent:
    """One ref's move. A new branch's commits are those that `known` do not reach."""
    name, old, new = move.name, move.old, move.new
    if name.startswith(STASH):
        return event("stashed work") if new else event("dropped a stash", loses_history=True)
    is_detached = refs.is_head(name) and refs.is_id(old) and refs.is_id(new)
    if is_detached and old and new and mirror.is_ancestor(old, new):
        return event(f"{counted(len(mirror.commits([new], [old])), 'commit')} on a detached HEAD")
    if refs.is_head(name) and new:
        target = new[:7] if refs.is_id(new) else refs.short_name(new.removeprefix(refs.SYMBOLIC))
        return event(
            f"switched to {quote(target[:80])}" if old else f"new worktree on {quote(target[:80])}"
        )
    if refs.is_head(name):
        return event("removed a worktree")
    kind = next((kind for start, kind in _KINDS.items() if name.startswith(start)), "ref")
    shown, is_own = quote(refs.short_name(name)), not name.startswith(REMOTES)
    if new is None:
        return event(f"deleted {kind} {shown}", loses_history=is_own)
    if kind == "branch" and refs.is_id(new) and (old is None or refs.is_id(old)):
        with suppress(GitFailed):  # an old entry of the log names commits that are gone
            return _told_of_branch(mirror, shown, old, new, known)
    verb = "new" if old is None else "moved"
    return event(f"{verb} {kind} {shown}", loses_history=old is not None and is_own)


def _told_of_branch(
    mirror: Mirror, shown: str, old: bytes | None, new: bytes, known: Iterable[bytes]
) -> GitEvent:
    added = len(mirror.commits([new], [old] if old else known))
    if old is None:
        return event(f"new branch {shown}" + f" with {counted(added, 'commit')}" * bool(added))
    dropped = len(mirror.commits([old], [new]))
    if (dropped or added > 1) and not mirror.has_all({old, new}):
        return event(f"moved {shown}")  # the log can outlast the commits that it names
    if dropped:
        text = f"rewrote {shown}: {counted(dropped, 'commit')} gone, {added} new"
        return event(text, loses_history=True)
    return event(f"{counted(added, 'commit')} on {shown}" if added else f"moved {shown}")
