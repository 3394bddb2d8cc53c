"""Which staged changes a person means by what they named or accepted."""

from dataclasses import dataclass

from shadowsh.changes import listing
from shadowsh.changes.change import StagedChange
from shadowsh.git.picture import Picture, take_picture
from shadowsh.linux.tree import all_above
from shadowsh.store.entry import is_directory
from shadowsh.view.staging import Staging


@dataclass(frozen=True)
class Selection:
    """What a person asked to apply or discard."""

    paths: list[bytes] | None = None  # None for all
    is_exact: bool = False  # each path is one change, and brings nothing along
    shown: Picture | None = None  # what was staged when they chose
    sensitive: frozenset[bytes] = frozenset()  # the sensitive changes that they approved
    takes_over: bool = False  # a diverged branch brings the jail's files as they are


@dataclass(frozen=True)
class Choice:
    """The staged changes, and the paths of those that a selection names."""

    staged: list[StagedChange]  # every staged change, in tree order
    named: set[bytes]
    picture: Picture


def choose(staging: Staging, selection: Selection) -> Choice:
    """Bring the ledger up to date, and find the changes that the selection names."""
    staging.sync(thorough=True)
    choice = _choose_in(staging, selection, selection.shown or take_picture(staging))
    if selection.takes_over:
        wanted = with_companions(choice.staged, choice.named)
        own = (c.git[1] for c in choice.staged if c.git and c.path in wanted)
        if taken := [each.checkout for each in own if each.checkout and each.takes_checkout]:
            return _choose_in(staging, selection, choice.picture.taking_over(taken))
    return choice


def _choose_in(staging: Staging, selection: Selection, picture: Picture) -> Choice:
    named = changes = listing.list_changes(staging, picture)
    if selection.paths is not None and selection.is_exact:
        paths = set(selection.paths)
        named = [change for change in changes if change.path in paths]
    elif selection.paths is not None:
        named = listing.select(changes, selection.paths, staging)
    return Choice(changes, {change.path for change in named}, picture)


def makes_directory(change: StagedChange) -> bool:
    return is_directory(change.staged) and not is_directory(change.host)


def replaces_directory(change: StagedChange) -> bool:
    return is_directory(change.host) and not is_directory(change.staged)


def with_companions(changes: list[StagedChange], paths: set[bytes]) -> set[bytes]:
    """Add what goes with these paths: the rest of a git directory, since a part of one would be
    a broken repository, the rest of a database, and the other end of a rename."""
    named = [change for change in changes if change.path in paths]
    parts = (change for change in named if change.git or not change.sensitive)
    repositories = {c.repository for c in parts if c.repository is not None}
    partners = {each for change in named for each in (change.partner, *change.companions)}
    return paths | {c.path for c in changes if c.path in partners or c.repository in repositories}


def approved_paths(choice: Choice, selection: Selection) -> set[bytes]:
    """The only changes that an apply may write. A sensitive one is among them only if it was
    named, and approved as sensitive too."""
    wanted = choice.named
    if selection.paths is not None and not selection.is_exact:
        needs = {change.path: change.needs for change in choice.staged}
        while (
            more := with_companions(choice.staged, wanted).union(*map(needs.__getitem__, wanted))
            & needs.keys() - wanted
        ):
            wanted = wanted | more
        above = all_above(wanted)
        wanted |= {c.path for c in choice.staged if c.path in above and makes_directory(c)}
    allowed = choice.named & selection.sensitive
    return wanted - {c.path for c in choice.staged if c.sensitive and c.path not in allowed}
