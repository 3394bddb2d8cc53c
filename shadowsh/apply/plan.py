"""Deciding which staged changes an apply or a discard takes."""

import hashlib
from dataclasses import dataclass, field

from shadowsh.changes import listing
from shadowsh.changes.entry import is_directory
from shadowsh.changes.listing import Change
from shadowsh.changes.staging import Staging
from shadowsh.linux.tree import ancestors


@dataclass
class Plan:
    changes: list[Change]  # in tree order
    held: list[Change] = field(default_factory=list)

    @property
    def conflicts(self) -> list[Change]:
        return [change for change in self.changes if change.conflict]

    @property
    def token(self) -> str:
        """Differs as soon as either side of any change does."""
        state = hashlib.sha256()
        for change in self.changes:
            sides = (change.host, change.staged)
            stamps = [each and (each.mode if is_directory(each) else each.stamp) for each in sides]
            state.update(repr((change.path, stamps)).encode())
        return state.hexdigest()


def _choose(staging: Staging, paths: list[bytes] | None) -> tuple[list[Change], set[bytes]]:
    staging.sync(thorough=True)
    changes = listing.list_changes(staging)
    if paths is None:
        return changes, {change.path for change in changes}
    chosen = listing.with_repositories(changes, listing.select(changes, paths, staging))
    return changes, {change.path for change in chosen}


def _replaces_directory(change: Change) -> bool:
    return is_directory(change.host) and not is_directory(change.staged)


def _makes_directory(change: Change) -> bool:
    return is_directory(change.staged) and not is_directory(change.host)


def plan_apply(staging: Staging, paths: list[bytes] | None, *, include_sensitive: bool) -> Plan:
    changes, chosen = _choose(staging, paths)
    by_path = {change.path: change for change in changes}
    held = {path for path in chosen if by_path[path].sensitive and not include_sensitive}
    if held:
        # What cannot happen without a held change waits with it.
        above_held = {above for path in held for above in ancestors(path)}
        held |= {path for path in chosen & above_held if _replaces_directory(by_path[path])}
        waiting = {path for path in held if _makes_directory(by_path[path])}
        held |= {path for path in chosen if not waiting.isdisjoint(ancestors(path))}
        # So does a new directory that is there only for them.
        needed = {above for path in chosen - held - above_held for above in ancestors(path)}
        held |= {path for path in (chosen & above_held) - needed if by_path[path].host is None}
    chosen -= held
    if paths is not None:
        above_chosen = {above for path in chosen for above in ancestors(path)}
        chosen |= {
            path for path in above_chosen & by_path.keys() if _makes_directory(by_path[path])
        }
    return Plan([c for c in changes if c.path in chosen], [c for c in changes if c.path in held])


def plan_discard(staging: Staging, paths: list[bytes] | None) -> Plan:
    changes, chosen = _choose(staging, paths)
    # A deleted file can come back only with its directories.
    above = {above for c in changes if c.path in chosen and c.host for above in ancestors(c.path)}
    chosen |= {c.path for c in changes if c.path in above and _replaces_directory(c)}
    return Plan([change for change in changes if change.path in chosen])
