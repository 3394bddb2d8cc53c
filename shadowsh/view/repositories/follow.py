"""Bringing what the person did in a repository into the view, without touching the jail's work."""

from shadowsh.gitrepo import index, refs
from shadowsh.gitrepo.parts import Part
from shadowsh.gitrepo.refs import BRANCHES, REMOTES, Head, Refs, head_in
from shadowsh.gitrepo.run import GitFailed
from shadowsh.linux.tree import ancestors
from shadowsh.store.entry import Entry, is_untouched
from shadowsh.store.ledger import Row
from shadowsh.view.repositories.course import Course, course_of, parting_point
from shadowsh.view.repositories.record import UNKNOWN, Anchor
from shadowsh.view.repositories.repository import Repository
from shadowsh.view.repositories.workfiles import WorkFiles

# Where the jail finds the person's tip of a branch that both have moved.
OFFERED = b"refs/shadowsh/"


def has_taken_in(
    repository: Repository, base: bytes | None, earlier: bytes | None, later: bytes | None
) -> bool:
    """Whether one side only added to a ref, and the other side's value holds all of that."""
    if not (refs.is_id(earlier) and refs.is_id(later)):
        return False
    is_ancestor = repository.mirror.is_ancestor
    return (base == UNKNOWN or is_ancestor(base, earlier)) and is_ancestor(earlier, later)


class Following:
    """One round. Make it before the view is refreshed, and call `finish` afterwards.

    Both can raise GitFailed.
    """

    def __init__(self, repository: Repository, edited: set[bytes]) -> None:
        """`edited` are the paths that the host has just changed."""
        self._edited = edited
        self._repository, self._record = repository, repository.record
        self._jail_files = repository.jail_files()
        self.jail = repository.refs_in(self._jail_files)
        self._host_files = repository.read_host_files()
        self._host = repository.refs_in(self._host_files)
        self._anchors: dict[bytes, Anchor] = {}
        self._kept: set[bytes] = set()  # refs that stay as the jail has them
        self._followed: set[bytes] = set()  # refs that become the host's
        self._pins: list[list[tuple[bytes, Entry | None]]] = []
        self._rejoining: list[tuple[WorkFiles, dict[bytes, Row]]] = []
        self._indexes: list[tuple[bytes, index.Entries, bool]] = []
        # For an index that follows: the commit that it is from, and the host's file that it takes.
        self._index_moves: dict[bytes, tuple[bytes | None, Entry | None]] = {}
        repository.recheck_objects()
        moved = refs.differences(self._record.bases, self.jail)
        repository.admit(refs.ids_of(move.new for move in moved))
        for name in filter(refs.is_head, self._host.keys() & self.jail.keys()):
            if (top := repository.top_of(name)) is not None:
                self._plan_checkout(name, WorkFiles(repository, top))
        self.wanted, self._bases = self._merge_refs()

    def _plan_checkout(self, name: bytes, files: WorkFiles) -> None:
        repository = self._repository
        jail, host = head_in(self.jail, name), head_in(self._host, name)
        then = head_in(repository.host_refs(), name)
        anchor = self._record.anchors.get(name) or Anchor(then, then.commit)
        repository.admit(refs.ids_of([jail.commit, anchor.seen]))
        course = course_of(repository, name, anchor, jail, host)
        if course is Course.FOLLOWS or (self._is_deleted(jail) and not self._record.start):
            self._followed |= (
                {name, jail.branch} if jail.branch and jail.branch == host.branch else {name}
            )
            self._anchors[name] = Anchor(host, host.commit)
            if anchor.is_parted:
                self._rejoining.append((files, files.shifted(jail.commit, host.commit)))
            has_left = anchor.is_parted or jail != anchor.head
            self._plan_following_index(name, jail if has_left else None, anchor)
            return
        self._kept |= {name, *filter(None, [jail.branch])}
        is_parted = course is Course.APART
        self._anchors[name] = Anchor(anchor.head if is_parted else host, host.commit, is_parted)
        has_moved = host.commit != anchor.seen
        if has_moved and not self._record.start:
            pins = files.pins(anchor.seen, host.commit, jail.commit, is_taken_in=not is_parted)
            self._pins.append(list(pins))
        elif self._edited and not self._record.start:
            self._pins.append(files.reverted(host.commit, jail.commit, self._edited))
        self._plan_own_index(name, jail, has_moved=has_moved)

    def _is_deleted(self, jail: Head) -> bool:
        """Whether the person has deleted the jail's branch, with all that the jail put on it."""
        is_landed = jail.commit and self._record.bases.get(jail.branch or b"") == jail.commit
        return bool(is_landed) and jail.branch not in self._host

    def _plan_following_index(self, name: bytes, jail: Head | None, anchor: Anchor) -> None:
        """The host's index with what the jail has added. `jail` is given if it had its own line."""
        repository, layers = self._repository, self._repository.layers
        row = layers.ledger.rows.get(path := repository.index_path(name))
        if not (row and row.changed):
            return
        start = (jail or anchor.head).commit
        # Without a base it is a change from its commit, which is about to be the host's.
        is_from_older_commit = row.base_unknown and start != head_in(self._host, name).commit
        if is_untouched(row.base, layers.host.entry(path)) and not is_from_older_commit:
            return
        if jail:
            layers.transaction.mark_conflict(path)  # its base is then the jail's commit
        base = repository.base_index(name, start)
        file = layers.contents.capture(layers.host, path, layers.host.entry(path))
        host = repository.entries_in(name, layers.contents.read(file) if file else None)
        self._index_moves[name] = anchor.index_start or start, file
        edits, clashes = index.moved_onto(
            index.edits_between(base, repository.jail_index(name)), host
        )
        added = [edit for edit in edits if edit.path not in clashes]
        self._indexes.append((name, index.edited(host, added), False))

    def _plan_own_index(self, name: bytes, jail: Head, *, has_moved: bool) -> None:
        """Keep the person's index from showing through, where the jail has not written its own."""
        repository, layers = self._repository, self._repository.layers
        row = layers.ledger.rows.get(path := repository.index_path(name))
        host = layers.host.entry(path)
        if row and row.changed:
            if has_moved:
                layers.transaction.mark_conflict(path)
        elif has_moved or (host and host.ctime > layers.recorder.synced_until):
            clean = repository.mirror.entries_of(jail.commit)
            self._indexes.append(
                (name, index.as_sparse_as(clean, repository.host_index(name)), True)
            )

    def _merge_refs(self) -> tuple[Refs, Refs]:
        """The refs that the view is to have, and their bases."""
        repository = self._repository
        wanted: Refs = {}
        bases: Refs = {}
        for name in {**self._record.bases, **self._host, **self.jail}:
            if name.startswith(OFFERED):
                continue
            base, jail, host = (
                each.get(name) for each in (self._record.bases, self.jail, self._host)
            )
            if refs.is_head(name) and None in (jail, host):  # a worktree lands as files
                value, base = (host if jail == base else jail), host
            elif jail == host or name in self._followed:
                value = base = host
            elif host == base:
                value = jail
            elif has_taken_in(repository, base, host, jail) and jail != base:
                value, base = jail, host
            elif name not in self._kept and (
                jail == base
                or name.startswith(REMOTES)
                or has_taken_in(repository, base, jail, host)
            ):
                value = base = host
            else:
                value = jail
                if name.startswith(BRANCHES) and host:
                    wanted[OFFERED + name.removeprefix(BRANCHES)] = host
            wanted |= {name: value} if value else {}
            bases |= {name: base} if base else {}
        # Git cannot hold both `a` and `a/b`, so the person's new one waits.
        above = {each for name in self.jail.keys() & wanted.keys() for each in ancestors(name)}
        for name in wanted.keys() - self.jail.keys():
            if name in above or any(each in wanted for each in ancestors(name)):
                del wanted[name]
                bases.pop(name, None)
        return wanted, bases

    def finish(self) -> bool:
        """Write the view. False if a git in the jail is at work, and then the round is repeated."""
        record = self._record
        for pins in self._pins:
            self._repository.layers.check_out(pins)
        for files, shifted in self._rejoining:
            files.rejoin(shifted)
        record.anchors = self._anchors
        locked = [each[0] for each in self._indexes if not self._write_index(*each)]
        for name, (start, file) in self._index_moves.items():
            if name in locked:
                record.anchors[name].index_start = start
            else:
                self._set_index_base(name, file)
        before, record.host_files = record.host_files, self._host_files
        self._repository.rebase_refs_of_both()
        if self._write_refs():
            record.bases = self._bases
            return not locked
        record.host_files = before
        for name in self._followed & record.anchors.keys():
            record.anchors[name].head = head_in(self.jail, name)
        return False

    def _write_index(self, name: bytes, wanted: index.Entries, is_unrelated: bool) -> bool:
        edits = index.edits_between(self._repository.jail_index(name), wanted)
        return self._repository.write_index(name, edits, is_unrelated=is_unrelated)

    def _set_index_base(self, name: bytes, file: Entry | None) -> None:
        """The person may have run `git add` again since this round read their index."""
        layers, path = self._repository.layers, self._repository.index_path(name)
        if (row := layers.ledger.rows.get(path)) and row.changed:
            layers.transaction.mark_staged(path, file, row.staged)

    def _write_refs(self) -> bool:
        repository = self._repository
        start = repository.jail_files()
        try:
            shown = repository.refs_in(start)
        except GitFailed:  # the jail's list of reftables names one that the host has removed
            start, shown = self._jail_files, {}
        # Whether a worktree is there is a matter of files.
        heads = {name for name in self.wanted.keys() ^ (shown or self.jail) if refs.is_head(name)}
        wanted = {
            n: v for n, v in {**shown, **self.wanted}.items() if (n in self.wanted) != (n in heads)
        }
        if shown == wanted:
            return True
        layers = repository.layers
        layers.recorder.record()
        scratch = repository.changed_paths(Part.SCRATCH)
        locks = (p for p in scratch if p.endswith(b".lock") and not p.endswith(b"/index.lock"))
        if any(layers.ledger.rows[path].staged for path in locks) or self._has_jail_moved():
            return False
        return repository.write_refs(start, wanted)

    def _has_jail_moved(self) -> bool:
        """Whether a job has moved a ref since this round began."""
        repository, start = self._repository, len(self._repository.path(b""))
        rows, upper = repository.layers.ledger.rows, repository.layers.upper
        return any(
            (data := upper.read(path, len(self._jail_files.get(path[start:], b"")) + 1)) is not None
            and rows[path].staged
            and data != self._jail_files.get(path[start:])
            for path in repository.changed_paths(Part.REFS)
        )


def rejoin(repository: Repository) -> None:
    """Drop the pins of every checkout, before the jail's refs are discarded."""
    jail, host = repository.jail_refs(), repository.host_refs()
    for name, anchor in repository.record.anchors.items():
        if anchor.is_parted and (top := repository.top_of(name)) is not None:
            files, theirs = WorkFiles(repository, top), head_in(host, name)
            start = parting_point(repository, head_in(jail, name), theirs)
            files.rejoin(files.shifted(start, theirs.commit))
