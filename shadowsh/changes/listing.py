"""The staged changes, as they stand against the project now."""

from itertools import chain

from shadowsh.changes.change import StagedChange
from shadowsh.changes.gitchanges import add_git_changes
from shadowsh.changes.renames import find_renames
from shadowsh.changes.risk import RiskAssessor
from shadowsh.errors import ShadowError
from shadowsh.git.picture import Picture, take_picture
from shadowsh.linux.tree import above_in_root, all_above, tree_order
from shadowsh.store.entry import Entry, is_directory, is_file, is_untouched, known_equal
from shadowsh.store.files import equal
from shadowsh.store.history import Operation
from shadowsh.store.ledger import Row
from shadowsh.text import gitindex
from shadowsh.text.quoting import name_some
from shadowsh.view.staging import Staging

_PATHS_AT_ONCE = 200


def is_unedited(staging: Staging, path: bytes, then: Entry | None, now: Entry | None) -> bool:
    """Whether the host's entry is unchanged. A git index with the same entries counts as such."""
    if equal(path, (staging.masked_project, then), (staging.masked_project, now)):
        return True
    if not (then and now and is_file(then) and then.mode == now.mode and path.endswith(b"/index")):
        return False
    if then.size > gitindex.LARGEST or not staging.contents.has(then):
        return False
    current = staging.masked_project.tree.read(path, gitindex.LARGEST) or b""
    return gitindex.have_same_entries(staging.contents.read(then), current)


def _cause_of_conflict(staging: Staging, change: StagedChange, row: Row) -> str:
    """Why a change is a conflict; empty if it is none."""
    host, done = change.host, "changed" if change.staged else "deleted"
    if not change.conflict:
        may_be_database = host and is_file(host) and host.binary is not False
        if may_be_database and staging.databases.has_unseen_commits(change.path):
            return "changed in the jail, and the project's has commits in its log file"
        return ""
    if host is None:
        return "changed in the jail, and deleted in the project"
    if staging.rotations.clashes(change.path, row.base, row.staged):
        return f"{done} in the jail, and the project has a newer secret in it"
    if row.base_unknown and known_equal(row.base, host):
        return f"{done} in the jail, which may not have seen the project's last edit"
    if row.base is None:
        return "added both in the jail and in the project"
    return f"{done} in the jail, and changed in the project"


def list_changes(staging: Staging, picture: Picture | None = None) -> list[StagedChange]:
    """List the staged changes in tree order.

    Call `Staging.sync` first. `picture` may be an earlier one.
    """
    picture = picture or take_picture(staging)
    rows = picture.rows
    paths = sorted(rows, key=tree_order)
    assessor = RiskAssessor(staging)
    changes = []
    batches = (paths[at : at + _PATHS_AT_ONCE] for at in range(0, len(paths), _PATHS_AT_ONCE))
    hosts = chain.from_iterable(map(staging.masked_project.entries, batches))
    for path, host in staging.turn.with_pauses(
        zip(paths, hosts, strict=True), "listing", len(paths)
    ):
        row = rows[path]
        if is_untouched(row.base, host):
            change = StagedChange(path, row.base, row.staged, row.base_unknown)
        else:
            moved = not is_unedited(staging, path, row.base, host)
            moved = moved or staging.rotations.clashes(path, row.base, row.staged)
            change = StagedChange(path, host, row.staged, moved or row.base_unknown)
        if not known_equal(change.host, change.staged):
            change.repository, change.sensitive = assessor.assess(path, change.host, change.staged)
            if cause := _cause_of_conflict(staging, change, row):
                change.conflict, change.cause = True, cause
            changes.append(change)
    changes = _with_directory_rules(staging, changes)
    if picture.works:
        add_git_changes(staging, picture, changes, assessor)
        changes.sort(key=lambda change: tree_order(change.path))
    pair_renames(staging, changes)
    by_path = {change.path: change for change in changes}
    for group in staging.databases.groups(set(by_path)):
        for path in group:
            by_path[path].needs |= group
            by_path[path].companions = group
    return changes


def conflicts_left_by(staging: Staging, operation: Operation) -> list[bytes]:
    """The paths that an operation wrote to the view, and that are conflicts now."""
    paths = staging.ledger.changed.intersection(step.path for step in operation.steps)
    changes = list_changes(staging) if paths else []
    return [change.path for change in changes if change.conflict and change.path in paths]


def count_staged(staging: Staging) -> int:
    """How many changes and commits are staged, as a listing counts them: a rename is one."""
    picture = take_picture(staging)
    if picture.renames is None:
        rows = picture.rows.items()
        gone = {(r.base.mode, r.base.size) for _, r in rows if r.base and not r.staged}
        new = {(r.staged.mode, r.staged.size) for _, r in rows if gone and r.staged and not r.base}
        alike = gone & new
        ends = {
            path: row
            for path, row in (rows if alike else ())
            if (end := row.base or row.staged)
            and not is_directory(end)
            and (end.mode, end.size) in alike
        }
        listed = list_changes(staging, Picture(ends)) if ends else []
        picture.renames = sum(bool(change.partner and change.staged) for change in listed)
    return picture.count - picture.renames


def pair_renames(staging: Staging, changes: list[StagedChange]) -> None:
    """Set `partner` on both ends of each rename among the changes."""
    if all(change.staged for change in changes):
        return
    plain = {c.path: c for c in changes if c.repository is None and not (c.sensitive or c.conflict)}
    gone = [(path, c.host) for path, c in plain.items() if c.host and not c.staged]
    new = [(path, c.staged) for path, c in plain.items() if gone and c.staged and not c.host]
    for path, source in find_renames(gone, new, staging.masked_project, staging.upper).items():
        plain[path].partner, plain[source].partner = source, path


def _with_directory_rules(staging: Staging, changes: list[StagedChange]) -> list[StagedChange]:
    """Keep directories in which the host has something that is not being deleted.

    The deletion of such a directory is dropped, and its replacement becomes a conflict.
    """
    going = {change.path for change in changes if change.staged is None}
    kept = []
    for change in reversed(changes):
        if change.host and is_directory(change.host) and not is_directory(change.staged):
            held = (
                change.path + b"/" + name for name in staging.masked_project.tree.names(change.path)
            )
            if not going.issuperset(held):
                going.discard(change.path)
                if change.staged is None:
                    continue
                change.conflict = True
                change.cause = "replaced in the jail, and the project has more files in it"
        kept.append(change)
    return kept[::-1]


def select(changes: list[StagedChange], paths: list[bytes], staging: Staging) -> list[StagedChange]:
    """The changes at or below `paths`. A path that exists nowhere is most likely a typo."""
    wanted = set(paths)
    chosen = [
        change
        for change in staging.turn.with_pauses(changes, "listing")
        if not wanted.isdisjoint((change.path, *above_in_root(change.path)))
    ]
    found = {change.path for change in chosen}
    unmatched = wanted - found - all_above(found)
    if unknown := sorted(path for path in unmatched if staging.view.entry(path) is None):
        raise ShadowError(f"no such path: {name_some(unknown)}", "shadow status")
    return chosen
