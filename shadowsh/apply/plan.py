"""Deciding which staged changes an apply or a discard takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from shadowsh.changes import listing
from shadowsh.changes.entry import is_directory, known_equal
from shadowsh.changes.ledger import Row
from shadowsh.changes.listing import Change
from shadowsh.changes.risk import TRACKS_A_SECRET
from shadowsh.changes.staging import Staging
from shadowsh.linux.tree import all_above, ancestors


@dataclass
class Plan:
    changes: list[Change]  # in tree order
    held: list[Change] = field(default_factory=list)  # sensitive, or waiting for one that is
    moved: list[Change] = field(default_factory=list)  # no longer as they were shown

    @property
    def conflicts(self) -> list[Change]:
        return [change for change in self.changes if change.conflict]


@dataclass
class Selection:
    """Which changes the person means."""

    paths: list[bytes] | None = None  # None for all
    is_exact: bool = False  # whether a directory stands only for itself
    shown: Mapping[bytes, Row] | None = None  # the ledger as it was when they chose


def _choose(staging: Staging, selection: Selection) -> tuple[list[Change], set[bytes]]:
    staging.sync(thorough=True)
    chosen = changes = listing.list_changes(staging, selection.shown)
    if selection.paths is not None:
        if selection.is_exact:
            named = set(selection.paths)
            chosen = [change for change in changes if change.path in named]
        else:
            chosen = listing.select(changes, selection.paths, staging)
        chosen = listing.with_the_rest(changes, chosen)
    return changes, {change.path for change in chosen}


def _replaces_directory(change: Change) -> bool:
    return is_directory(change.host) and not is_directory(change.staged)


def _makes_directory(change: Change) -> bool:
    return is_directory(change.staged) and not is_directory(change.host)


def _possible(by_path: dict[bytes, Change], chosen: set[bytes]) -> set[bytes]:
    """Those that need none of the others."""
    others = by_path.keys() - chosen
    if not others:
        return chosen
    unmade = {path for path in others if _makes_directory(by_path[path])}
    chosen = {path for path in chosen if not unmade or unmade.isdisjoint(ancestors(path))}
    around_others = chosen & all_above(others)
    # A directory cannot go before its contents, and need not come before them.
    needed = all_above(chosen - around_others)
    return chosen - {
        path
        for path in around_others
        if _replaces_directory(by_path[path]) or (not by_path[path].host and path not in needed)
    }


def _has_moved(staging: Staging, change: Change) -> bool:
    row = staging.ledger.rows.get(change.path)
    return not known_equal(row.staged if row else None, change.staged)


def _with_the_rest(changes: list[Change], some: list[Change]) -> set[bytes]:
    return {change.path for change in listing.with_the_rest(changes, some)}


def plan_apply(staging: Staging, selection: Selection, *, include_sensitive: bool) -> Plan:
    changes, chosen = _choose(staging, selection)
    by_path = {change.path: change for change in changes}
    for path in all_above(chosen) & by_path.keys() - chosen:
        change = by_path[path]
        if selection.is_exact:  # only directories that come and go with their contents
            if change.kind != "modified":
                chosen.add(path)
        elif _makes_directory(change):
            chosen.add(path)

    moved: set[bytes] = set()
    if selection.shown is not None:
        lost = [c for c in changes if _has_moved(staging, c) and not staging.store.has(c.staged)]
        moved = chosen & _with_the_rest(changes, lost)
    held = {path for path in chosen if by_path[path].sensitive and not include_sensitive}
    # Its commits may hold the redacted copy too, so the whole repository waits.
    waiting = {by_path[p].repository for p in held if TRACKS_A_SECRET in by_path[p].sensitive}
    held |= {path for path in chosen if waiting and by_path[path].repository in waiting}
    possible = _possible(by_path, chosen - moved - held)
    held = chosen - moved - possible if held else held
    return Plan(*([c for c in changes if c.path in paths] for paths in (possible, held, moved)))


def plan_discard(staging: Staging, selection: Selection) -> Plan:
    changes, chosen = _choose(staging, selection)
    # A deleted file can come back only with its directories.
    above = all_above(change.path for change in changes if change.path in chosen and change.host)
    chosen |= {c.path for c in changes if c.path in above and _replaces_directory(c)}
    moved = chosen & _with_the_rest(changes, [c for c in changes if _has_moved(staging, c)])
    kept = chosen - moved
    return Plan(
        [c for c in changes if c.path in kept], moved=[c for c in changes if c.path in moved]
    )
