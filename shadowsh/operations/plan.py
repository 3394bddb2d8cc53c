"""Deciding which of the chosen changes an apply or a discard can take."""

from dataclasses import dataclass, field

from shadowsh.changes.change import StagedChange
from shadowsh.git.picture import Picture, take_picture
from shadowsh.linux.tree import all_above, ancestors
from shadowsh.operations.inuse import open_databases
from shadowsh.operations.selection import (
    Choice,
    makes_directory,
    replaces_directory,
    with_companions,
)
from shadowsh.store.entry import known_equal
from shadowsh.view.staging import Staging


@dataclass
class Plan:
    """The changes that an operation will take, and those that it must leave."""

    changes: list[StagedChange]  # in tree order
    # Not approved, or dependent on a change that is not.
    held: list[StagedChange] = field(default_factory=list)
    moved: list[StagedChange] = field(default_factory=list)  # no longer as they were shown

    @property
    def conflicts(self) -> list[StagedChange]:
        return [change for change in self.changes if change.conflict]


def _self_contained(by_path: dict[bytes, StagedChange], chosen: set[bytes]) -> set[bytes]:
    """The chosen paths that can be applied without any change that was not chosen."""
    others = by_path.keys() - chosen
    if not others:
        return chosen
    unmade = {path for path in others if makes_directory(by_path[path])}
    chosen = {path for path in chosen if not unmade or unmade.isdisjoint(ancestors(path))}
    around_others = chosen & all_above(others)
    # A directory cannot go before its contents, and need not come before them.
    needed = all_above(chosen - around_others)
    return chosen - {
        path
        for path in around_others
        if replaces_directory(by_path[path]) or (not by_path[path].host and path not in needed)
    }


def _has_moved(staging: Staging, change: StagedChange, picture: Picture) -> bool:
    """Whether the view no longer has what the change staged."""
    row, shown = staging.ledger.rows.get(change.path), picture.unshifted.get(change.path)
    staged = shown.staged if shown else change.staged
    return change.is_file_change and not known_equal(row.staged if row else None, staged)


def lost_since_shown(staging: Staging, choice: Choice) -> set[bytes]:
    """The changes that a job has since overwritten, and whose bytes were not kept."""
    moved = (c for c in choice.staged if _has_moved(staging, c, choice.picture))
    return {change.path for change in moved if not staging.contents.has(change.staged)}


def _whole(
    by_path: dict[bytes, StagedChange], chosen: set[bytes], partial: set[bytes]
) -> set[bytes]:
    """The chosen paths that can land without the others, and without the rest of `partial` ones.

    A repository's refs and index land together, and only with the files that they describe.
    """
    bound = [c for c in by_path.values() if c.needs or c.repository is not None]
    while True:
        chosen = _self_contained(by_path, chosen)
        missing = (by_path.keys() - chosen) | partial if bound else set()
        stalled = {c.repository for c in bound if c.git and c.path in missing}
        waiting = {c.path for c in bound if not c.needs.isdisjoint(missing)}
        waiting |= {c.path for c in bound if c.repository in stalled and (c.git or not c.sensitive)}
        if chosen.isdisjoint(waiting):
            return chosen
        chosen = chosen - waiting


def plan_apply(choice: Choice, approved: set[bytes], lost: set[bytes], partial: set[bytes]) -> Plan:
    """Decide which changes an apply takes. They are always among the approved ones."""
    changes = choice.staged
    by_path = {change.path: change for change in changes}
    moved = approved & with_companions(changes, lost)
    used = {change.path for change in changes if change.use}
    approved, named = approved - used, choice.named | (approved & used)
    moved -= used
    possible = _whole(by_path, approved - moved, partial)
    waiting = [by_path[path] for path in approved - moved - possible]
    unapproved = [change for change in changes if change.path not in approved]
    above = all_above(approved) if unapproved else set()
    needed = {path for change in waiting for path in change.needs}
    stalled = {change.repository for change in waiting}
    in_the_way = {
        c.path
        for c in unapproved
        if (c.path in above and makes_directory(c))
        or c.path in needed
        or (c.git and c.repository in stalled)
    }
    held = named - approved | in_the_way
    if held or any(change.needs for change in waiting):
        held |= {change.path for change in waiting}
    return Plan(*([c for c in changes if c.path in paths] for paths in (possible, held, moved)))


def plan_discard(staging: Staging, choice: Choice) -> Plan:
    """Decide which changes a discard takes: the named ones, and those that must go with them."""
    changes = choice.staged
    chosen = with_companions(changes, choice.named)
    # A deleted file can come back only with its directories.
    above = all_above(change.path for change in changes if change.path in chosen and change.host)
    chosen |= {c.path for c in changes if c.path in above and replaces_directory(c)}
    moved = {c.path for c in changes if _has_moved(staging, c, choice.picture)}
    now = take_picture(staging).works
    for directory, work in choice.picture.works.items():
        if directory in now and [c.move for c in now[directory].changes] != [
            c.move for c in work.changes
        ]:
            moved.update(change.path for change in work.changes)
    moved = chosen & with_companions(changes, moved)
    used = open_databases(staging, chosen)
    for change in changes:
        change.use = used.get(change.path)
    moved |= with_companions(changes, set(used)) & chosen
    # A directory that the jail made cannot go without them.
    moved |= {c.path for c in changes if makes_directory(c)} & all_above(used) & chosen
    kept = chosen - moved
    return Plan(
        [c for c in changes if c.path in kept], moved=[c for c in changes if c.path in moved]
    )
