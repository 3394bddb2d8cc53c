"""`apply --branch`: the jail's commits and its uncommitted changes, as a new branch on the host."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from tempfile import TemporaryDirectory

from shadowsh.changes.change import StagedChange
from shadowsh.changes.gitchanges import stand_in
from shadowsh.changes.risk import RiskAssessor
from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.git import story
from shadowsh.git.ignore import IgnoreRules
from shadowsh.git.picture import Picture
from shadowsh.git.work import GitChange, Work
from shadowsh.gitrepo import index, refs
from shadowsh.gitrepo.landed import GitStep
from shadowsh.gitrepo.refs import BRANCHES, Move
from shadowsh.linux.tree import ROOT, Tree, all_above, ancestors, join, split, top_of
from shadowsh.operations.base import top_repository
from shadowsh.operations.landing import Landing, pointed_at
from shadowsh.store.entry import Entry
from shadowsh.text.quoting import name_some, quote
from shadowsh.view import write
from shadowsh.view.gitplaces import may_be_gits
from shadowsh.view.repositories.layers import is_same_to_git
from shadowsh.view.repositories.workfiles import WorkFiles
from shadowsh.view.staging import Staging


@dataclass
class Branch:
    """A planned branch. Its `changes` are the commits, and then the files of one more."""

    work: Work
    head: bytes
    name: bytes
    tip: bytes | None  # the jail's
    changes: list[StagedChange]
    notes: list[str]

    @property
    def is_empty(self) -> bool:
        commits = [change.git[1].commits for change in self.changes if change.git]
        is_hosts = self.tip == refs.head_in(self.work.repository.host_refs(), self.head).commit
        is_base = self.tip == self.work.repository.record.start
        return len(self.changes) == 1 and not any(commits) and (is_hosts or is_base)


def _full_name(name: str, taken: refs.Refs) -> bytes:
    full = BRANCHES + os.fsencode(name)
    if clash := next(
        (n for n in taken if full in (n, *ancestors(n)) or n in ancestors(full)), None
    ):
        cause = f"there is a branch {quote(refs.short_name(clash))} already"
        raise ShadowError(cause, "choose another name; nothing was changed", EXIT_HELD)
    return full


def _checkouts_above(staging: Staging, paths: Iterable[bytes]) -> set[bytes]:
    """The tops of the nested checkouts, and of the added roots, that hold any of these paths."""
    above = all_above(paths) - {ROOT}
    return {d for d in above if d == top_of(d) or staging.view.entry(join(d, b".git"))}


def _uncommitted(
    staging: Staging, picture: Picture, work: Work, head: bytes, tip: bytes | None
) -> dict[bytes, Entry | None]:
    """The view's file at each path where it may differ from the jail's commit."""
    repository, rules = work.repository, IgnoreRules(staging)
    rows = {path: picture.unshifted.get(path, row) for path, row in picture.rows.items()}
    files = {path: row.staged for path, row in rows.items() if not may_be_gits(path + b"/")}
    entries = repository.jail_index(head)
    tracked = set(map(index.path_in, entries))
    sparse = index.skipped_paths(entries)
    # What the jail committed and then changed back reads as the project's, and so has no row.
    for path in repository.mirror.differences(
        refs.head_in(repository.host_refs(), head).commit, tip
    ):
        shown = picture.unshifted.get(path)
        files.setdefault(path, shown.staged if shown else staging.view.entry(path))
    rules.learn(files.items())
    nested = _checkouts_above(staging, files)
    return {
        path: entry if entry and entry.type in ("file", "symlink") else None
        for path, entry in files.items()
        if nested.isdisjoint(ancestors(path))
        and (entry or path not in sparse)
        and not (entry and entry.type == "directory" and staging.view.entry(join(path, b".git")))
        and (path in tracked or not (entry and rules.ignores(path, entry, is_new=True)))
    }


def _left_out(staging: Staging, picture: Picture, work: Work, own: GitChange) -> list[str]:
    """Name the work in other checkouts. Raises a ShadowError if the branch cannot do without it."""
    others = [each for each in picture.works.values() if each is not work]
    if paths := [path for each in others for path in pointed_at([own], each)]:
        cause = f"made no branch, since it would name commits of {name_some(paths)} that are staged"
        raise ShadowError(cause, "land them together with: shadow apply --all", EXIT_HELD)
    tops = _checkouts_above(staging, (p for p in picture.rows if not may_be_gits(p + b"/")))
    tops |= {c.top for each in others if each.commit_count for c in each.checkouts.values()}
    told = f"the work in {name_some(sorted(tops))} belongs to another checkout, and stays staged"
    return [told] if tops else []


def plan_branch(staging: Staging, picture: Picture, name: str) -> Branch:
    """Work out what the branch would hold."""
    repository, head = top_repository(staging, "--branch")
    work = picture.works.get(repository.directory) or Work(repository)
    host, mirror = repository.host_refs(), repository.mirror
    full = _full_name(name, host)
    is_followed = repository.directory in staging.repositories.followed
    if is_followed and head not in work.checkouts:
        raise ShadowError("the jail's repository is damaged or deleted", "shadow status", EXIT_HELD)
    tip = work.checkouts[head].jail.commit if is_followed else refs.head_in(host, head).commit
    assessor, known = RiskAssessor(staging), refs.ids_of(host.values())

    own = GitChange(repository.path(full), commits=mirror.commits(refs.ids_of([tip]), known))
    own.written = mirror.written_by(own.commits)
    own.events = [story.event(f"new branch {quote(name)}")]
    changes = [StagedChange(own.path, None, stand_in(True), git=(work, own), is_file_change=False)]
    changes[0].repository = repository.directory
    changes[0].sensitive = assessor.commits_reason(repository, own.written)

    files, view = _uncommitted(staging, picture, work, head, tip), staging.view
    committed = WorkFiles(repository, ROOT).checked_out(
        WorkFiles(repository, ROOT).blobs(tip, files)
    )
    for path, entry in sorted(files.items(), key=lambda pair: pair[0]):
        is_own = path in staging.ledger.rows
        entry = staging.contents.capture(staging.upper if is_own else view, path, entry)
        if not is_same_to_git(committed[path], entry):
            changes.append(change := StagedChange(path, committed[path], entry))
            change.sensitive = assessor.assess(path, change.host, entry)[1]
    notes = _left_out(staging, picture, work, own)
    planned = Branch(work, head, full, tip, changes, notes)
    if notes and planned.is_empty:
        raise ShadowError(f"made no branch: {notes[0]}", "shadow apply --all", EXIT_HELD)
    return planned


def make_commit(staging: Staging, branch: Branch, message: str, time: int) -> Landing:
    """Have the host's own git filter and commit the files. The objects go to the mirror."""
    repository, tip, files = branch.work.repository, branch.tip, branch.changes[1:]
    repository.admit(refs.ids_of([tip]))
    if files:
        with TemporaryDirectory(dir=staging.directory, prefix="branch-") as scratch:
            os.mkdir(top := f"{scratch}/files")
            with Tree(top) as tree:
                for change in (change for change in files if change.staged):
                    assert change.staged
                    tree.make_directories(split(change.path)[0])
                    write.create(
                        tree, change.path, change.staged, staging.contents.data, change.path
                    )
            git = repository.host.of_checkout(branch.head, top).with_variables(
                GIT_OBJECT_DIRECTORY=f"{repository.mirror.git.directory}/objects",
                GIT_INDEX_FILE=f"{scratch}/index",
                GIT_AUTHOR_DATE=f"@{time}",
                GIT_COMMITTER_DATE=f"@{time}",
            )
            git = git._replace(
                settings=(*git.settings, "core.sparseCheckout=false", "core.splitIndex=false")
            )
            git.run("read-tree", tip or "--empty")
            ordered = sorted(files, key=lambda change: change.staged is not None)
            paths = b"".join(change.path + b"\0" for change in ordered)
            git.run("update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=paths)
            parent = ("-p", tip) if tip else ()
            text = os.fsencode(message.rstrip("\n") + "\n")
            tip = git.run(
                "commit-tree", "--no-gpg-sign", git.run("write-tree").strip(), *parent, feed=text
            ).strip()
    step = GitStep(repository.directory, [Move(branch.name, None, tip)], ours=[branch.name])
    return Landing(branch.work, step, refs.ids_of([tip]), signable={branch.name})
