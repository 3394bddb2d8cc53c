"""Planning what an apply does through git: which objects it adds, and which refs it moves."""

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from shadowsh.changes.change import StagedChange
from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.git.work import Checkout, GitChange, Work, blobs_in, is_signable
from shadowsh.gitrepo import index, refs
from shadowsh.gitrepo.landed import GitStep
from shadowsh.gitrepo.mirror import SUBMODULE, count_objects
from shadowsh.gitrepo.parts import Part
from shadowsh.gitrepo.refs import BRANCHES, TAGS, Move
from shadowsh.gitrepo.rewrite import replay
from shadowsh.linux.tree import split
from shadowsh.store.entry import Entry, is_file
from shadowsh.text.quoting import counted, name_some, quote
from shadowsh.view import write
from shadowsh.view.repositories.record import UNKNOWN
from shadowsh.view.repositories.repository import Repository

_BACKUP = b"before-shadow-"
_MOST_LOOSE = 100  # as git's own fetch.unpackLimit
_LARGE_FILE = re.compile(rb"lfs/objects/\w\w/\w\w/(\w{64})\Z")


@dataclass
class Landing:
    """One repository's share of an apply."""

    work: Work
    step: GitStep
    tips: set[bytes]  # the objects that the host must have first
    # The jail's own value of each ref that lands as other commits.
    rewritten: dict[bytes, bytes] = field(default_factory=dict)
    signable: set[bytes] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def can_rebase(own: GitChange) -> bool:
    move = own.move
    if not (
        move and move.name.startswith(BRANCHES) and refs.is_id(move.old) and refs.is_id(move.new)
    ):
        return False
    return own.takes_checkout or own.checkout is None


def is_blocking(change: StagedChange, *, force: bool, rebase: bool) -> bool:
    """Whether a change is a conflict that the person has not said how to settle."""
    own = change.git[1] if change.git else None
    if own and own.is_stuck:
        return True
    return change.conflict and not force and not (rebase and own and can_rebase(own))


def plan_landings(changes: list[StagedChange], *, rebase: bool) -> list[Landing]:
    """Any conflict among the changes is rebased if that is asked for, and otherwise forced."""
    landings: dict[bytes, Landing] = {}
    for work, own in (change.git for change in changes if change.git):
        repository = work.repository
        if repository.is_on_host and not repository.is_deleted:
            new = Landing(work, GitStep(repository.directory), set(work.tips))
            _add(landings.setdefault(repository.directory, new), own, rebase=rebase)
    for landing in landings.values():
        order = {own.move.name: n for n, own in enumerate(landing.work.changes) if own.move}
        landing.step.moves.sort(key=lambda move: order.get(move.name, 0))  # as the stash has them
    return list(landings.values())


def pointed_at(owns: Iterable[GitChange], work: Work) -> list[bytes]:
    """The submodules at which these commits or index entries name a staged commit of `work`."""
    staged = work.commit_ids()
    links = (each for own in owns for each in own.written if each[1] and each[1].mode == SUBMODULE)
    return sorted({path for path, blob in links if blob and blob.id in staged})


def check_rewriting(rewritten: list[Landing], changes: list[StagedChange]) -> None:
    """Refuse to give a submodule's commits new ids if others name them. Warn of a staged push."""
    for each in rewritten:
        if paths := pointed_at((change.git[1] for change in changes if change.git), each.work):
            cause = (
                f"cannot rebase or sign in {name_some(paths)}, since staged work names its commits"
            )
            hint = "nothing was changed; leave out --sign, and rebase the submodule in the jail"
            raise ShadowError(cause, hint, EXIT_HELD)
        staged = each.work.commit_ids()
        if any(commit.id in staged for push in each.work.pushes for commit in push.commits):
            each.notes.append(
                "a staged push still has the commits as they were; to forget it: shadow push --drop"
            )


def note_checkouts(landing: Landing) -> None:
    """Record where the landing leaves each checkout that it concerns, for a rollback to check."""
    step, before = landing.step, landing.work.repository.host_refs()
    moved = {move.name: move.new for move in step.moves}
    after = {name: value for name, value in (before | moved).items() if value}
    for name in {*filter(refs.is_head, after), *landing.work.heads}:
        head = refs.head_in(after, name)
        if name in moved or name in step.indexes or head.branch in moved or name not in before:
            step.checked_out[name] = head


def _add(landing: Landing, own: GitChange, *, rebase: bool) -> None:
    repository, step, move = landing.work.repository, landing.step, own.move
    if own.edits and own.checkout:
        step.indexes[own.checkout.name] = own.edits
    if move is None:
        return
    is_rebased = bool(own.conflict) and rebase and can_rebase(own)
    if is_rebased:
        assert move.old and move.new
        base = repository.record.bases.get(move.name)
        tip = replay(repository.mirror, move.new, move.old, None if base == UNKNOWN else base)
        if dropped := repository.mirror.commits(refs.ids_of([base]), [move.old]):
            count = counted(len(dropped), "commit")
            landing.notes.append(f"the rebase left out {count} that you had dropped or rewritten")
        landing.rewritten[move.name], move = move.new, Move(move.name, move.old, tip)
    elif own.conflict:
        step.forced.append(move.name)
        _keep_persons_commits(landing, move)
    step.moves += [move] if move.old != move.new else []
    landing.tips |= refs.ids_of([move.new])
    landing.signable |= {move.name} if is_signable(own) else set()
    if own.checkout and own.takes_checkout:
        _take_index(landing, own.checkout, own.entries, move.new, is_rebased=is_rebased)


def _keep_persons_commits(landing: Landing, move: Move) -> None:
    """Add a ref for what a forced move would leave on none."""
    repository = landing.work.repository
    if not (move.old and refs.is_id(move.old)):
        return
    is_tag = move.name.startswith(TAGS)
    if not is_tag and refs.is_id(move.new) and repository.mirror.is_ancestor(move.old, move.new):
        return
    name = (TAGS if is_tag else BRANCHES) + _BACKUP + move.old[:10]
    if name not in repository.host_refs() and name not in landing.step.ours:
        landing.step.moves.append(Move(name, None, move.old))
        landing.step.ours.append(name)
    was, kept = (quote(refs.short_name(each)) for each in (move.name, name))
    ways = "" if is_tag else f"; to bring them back: git merge {kept}, or git rebase {kept}"
    landing.notes.append(f"your commits of {was} are now on {kept}{ways}")


def _take_index(
    landing: Landing,
    checkout: Checkout,
    entries: index.Entries,
    tip: bytes | None,
    *,
    is_rebased: bool,
) -> None:
    """Take the host's index from its own commit to `tip`, with what the jail has added since."""
    repository = landing.work.repository
    mirror, host = repository.mirror, repository.host_index(checkout.name)

    def clean(commit: bytes | None) -> index.Entries:
        return index.as_sparse_as(mirror.entries_of(commit), host)

    added, _ = index.moved_onto(
        index.edits_between(clean(checkout.jail.commit), entries), clean(tip)
    )
    wanted = index.edits_between(clean(checkout.host.commit), index.edited(clean(tip), added))
    edits, clashes = index.moved_onto(wanted, host)
    if clashes and is_rebased:
        cause = f"cannot rebase: you have run `git add` on {name_some(clashes)}"
        raise ShadowError(cause, "commit or unstage that first; nothing was changed", EXIT_HELD)
    if edits:
        landing.step.indexes[checkout.name] = edits
    landing.tips |= blobs_in(frozenset().union(*(edit.new for edit in added)))


def commits_to_sign(landing: Landing) -> list[str]:
    """The new commits of the refs that land, parents first."""
    repository = landing.work.repository
    moves = landing.step.moves
    tips = refs.ids_of(move.new for move in moves if move.name in landing.signable)
    fetched = refs.ids_of(move.new for move in moves if move.name.startswith(refs.REMOTES))
    commits = repository.mirror.commits(
        tips, refs.ids_of(repository.host_refs().values()) | fetched
    )
    return [commit.id.decode() for commit in reversed(commits)]


def use_signed(landing: Landing, signed: dict[str, str]) -> None:
    for number, move in enumerate(landing.step.moves):
        if move.new and move.name in landing.signable and (twin := signed.get(move.new.decode())):
            landing.rewritten.setdefault(move.name, move.new)
            landing.step.moves[number] = Move(move.name, move.old, twin.encode())


def add_objects(repository: Repository, tips: set[bytes]) -> None:
    """Give the host all that these objects reach. That alone moves no ref."""
    repository.admit(tips)
    with repository.mirror.pack(tips, refs.ids_of(repository.host_refs().values())) as pack:
        if count := count_objects(pack):
            words = ("unpack-objects", "-q") if count < _MOST_LOOSE else ("index-pack", "--stdin")
            repository.host.run(*words, feed=pack)
    _add_large_files(repository)


def large_files(repository: Repository) -> Iterator[tuple[bytes, Entry, bytes]]:
    """The jail's Git LFS objects that the host lacks, each with the digest in its name."""
    layers = repository.layers
    for path in repository.changed_paths(Part.OBJECTS):
        entry, named = layers.ledger.rows[path].staged, _LARGE_FILE.search(path)
        if named and entry and is_file(entry) and not layers.host.tree.status(path):
            yield path, entry, named[1]


def _add_large_files(repository: Repository) -> None:
    """Copy the jail's Git LFS objects, each only if it holds what its name says."""
    layers, host = repository.layers, repository.layers.host.tree
    for path, entry, digest in large_files(repository):
        host.make_directories(split(path)[0])
        temporary = split(path)[0] + b"/" + write.TEMPORARY_PREFIX + os.urandom(6).hex().encode()
        try:
            write.create(host, temporary, entry, layers.upper.data, path)
            with open(host.open_regular(temporary), "rb") as copy:
                if hashlib.file_digest(copy, "sha256").hexdigest().encode() == digest:
                    os.fsync(copy.fileno())
                    write.move(host, temporary, path)
        finally:
            host.remove(temporary)
