"""The ledger's rows as a person should see them: git's own files give way to what they mean."""

from dataclasses import dataclass, field, replace

from shadowsh.git.work import Checkout, Work, read_work
from shadowsh.gitrepo.parts import HEAD, Part, head_of, part_of
from shadowsh.gitrepo.run import GitFailed
from shadowsh.linux.tree import ROOT, all_above, is_under, join, split
from shadowsh.logs import log
from shadowsh.store.entry import is_directory
from shadowsh.store.ledger import Row
from shadowsh.view.gitplaces import inner_path, may_be_gits
from shadowsh.view.repositories.base import versioned
from shadowsh.view.repositories.course import Course, parting_point
from shadowsh.view.repositories.workfiles import WorkFiles
from shadowsh.view.staging import Staging


@dataclass
class Picture:
    """What is staged at one moment. It stays as it is while the jail goes on."""

    rows: dict[bytes, Row]  # the changed ones that land as files
    works: dict[bytes, Work] = field(default_factory=dict)  # by git directory
    # The ledger's own rows, where `rows` has them shifted or not at all.
    unshifted: dict[bytes, Row] = field(default_factory=dict)
    in_git: dict[bytes, list[bytes]] = field(default_factory=dict)  # of `rows`, by git directory
    renames: int | None = None  # among `rows`, once they have been counted

    def copy(self) -> "Picture":
        return replace(self, rows=dict(self.rows))

    def taking_over(self, checkouts: list[Checkout]) -> "Picture":
        """The picture for an apply that gives these checkouts the jail's files as they are."""
        tops = [checkout.top for checkout in checkouts]
        own = {p: row for p, row in self.unshifted.items() if any(is_under(p, top) for top in tops)}
        return replace(self, rows=self.rows | own)

    @property
    def count(self) -> int:
        """How many files and commits are staged. A repository with neither counts as one."""
        total = len(self.rows) - sum(map(len, self.in_git.values()))
        for directory in {*self.in_git, *self.works}:
            paths, work = self.in_git.get(directory, []), self.works.get(directory)
            hooks = join(directory, b"hooks/")
            own = sum(path.startswith(hooks) and not path.endswith(b".sample") for path in paths)
            own += work.commit_count if work else 0
            total += own or bool(paths or (work and work.changes))
        return total


def _lands_as_a_file(work: Work, inner: bytes) -> bool:
    part, head = part_of(inner), head_of(inner)
    if not work.repository.is_on_host:
        return not inner.endswith(b".lock") and part is not Part.PUSHES
    if work.repository.is_deleted:
        return True
    if head in work.heads:
        return head not in work.checkouts or part in (Part.PLAIN, Part.REFS, Part.PROGRESS)
    checkout = work.checkouts.get(head)
    if part is Part.PROGRESS:
        return checkout is not None and checkout.course is not Course.APART
    # A worktree that the jail cannot see is no business of its own.
    return part is Part.PLAIN and (head == HEAD or checkout is not None)


def _shifted(staging: Staging, work: Work, checkout: Checkout) -> dict[bytes, Row]:
    repository, paths = work.repository, None
    if repository.record.start and checkout.top == ROOT:
        staging.ignore_checkers.begin_pass(staging.refreshes)
        paths = versioned(repository, staging.ignore_checkers, sorted(staging.ledger.changed))
    start = parting_point(repository, checkout.jail, checkout.host)
    try:
        return WorkFiles(repository, checkout.top).shifted(start, checkout.host.commit, paths)
    except GitFailed as error:  # then every difference from the project is listed
        log.warning("cannot compare the two sides' commits: %s", error.message)
        return {}


def _take(staging: Staging) -> Picture:
    ledger, repositories = staging.ledger, staging.repositories
    picture = Picture({path: ledger.rows[path] for path in ledger.changed})
    rows, hidden = picture.rows, set()
    found = repositories.holding(filter(may_be_gits, rows))
    for directory in repositories.new.keys() - found.keys():
        repositories.forget(directory)
    for directory in sorted({*found, *repositories.followed}):
        repository, paths = repositories.at(directory), found.get(directory, [])
        is_own = directory in repositories.followed or repository.path(HEAD) in rows
        work = read_work(repository) if is_own else Work(repository)
        picture.works[directory] = work
        hidden |= {p for p in paths if not _lands_as_a_file(work, inner_path(p, directory))}
        for checkout in work.checkouts.values():
            if checkout.course is Course.APART:
                for path, row in _shifted(staging, work, checkout).items():
                    picture.unshifted[path], rows[path] = ledger.rows[path], row
                    hidden |= set() if row.changed else {path}
    for path in hidden:
        del rows[path]
    _hide_emptied_directories(picture, hidden)
    picture.in_git = {
        directory: [p for p in paths if p in rows] for directory, paths in found.items()
    }
    for directory in picture.in_git.keys() & rows.keys():
        picture.in_git[directory].append(directory)
    return picture


def _hide_emptied_directories(picture: Picture, hidden: set[bytes]) -> None:
    """Hide the directories that come or go only for the sake of hidden rows."""
    rows = picture.rows
    candidates = {
        p for p in all_above(hidden) & rows.keys() if not (rows[p].base and rows[p].staged)
    }
    candidates |= rows.keys() & {join(d, b"worktrees") for d in picture.works}
    if not candidates:
        return
    new = {d for d, work in picture.works.items() if not work.repository.is_on_host}
    for path in candidates - all_above(rows.keys() - candidates):
        is_in_new = any(is_under(split(path)[0], directory) for directory in new)
        if is_directory(rows[path].staged or rows[path].base) and not is_in_new:
            row = rows.pop(path)
            picture.unshifted |= {} if may_be_gits(path) else {path: row}


def take_picture(staging: Staging) -> Picture:
    """What is staged now. Call `Staging.sync` first, and copy the result before changing it."""

    def moment() -> object:
        return staging.ledger.generation, staging.refreshes, staging.repositories.version

    if staging.git_picture[0] != moment():
        picture = _take(staging)
        staging.git_picture = moment(), picture
    found: Picture = staging.git_picture[1]
    return found
