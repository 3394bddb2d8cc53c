"""The repositories that the jail has written to, each followed until nothing of that is left."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property

from shadowsh.gitrepo import refs
from shadowsh.gitrepo.landed import GitStep, Standing
from shadowsh.gitrepo.mirror import OBJECT_FILE, count_objects
from shadowsh.gitrepo.parts import Part, part_of
from shadowsh.gitrepo.refs import Head, Refs, head_in
from shadowsh.gitrepo.run import GitFailed, is_installed
from shadowsh.linux.tree import Tree, is_under, split
from shadowsh.logs import log
from shadowsh.store.entry import Entry, is_directory
from shadowsh.view.gitplaces import GitPlaces, inner_path
from shadowsh.view.repositories import record as records
from shadowsh.view.repositories.follow import OFFERED, Following
from shadowsh.view.repositories.layers import Layers
from shadowsh.view.repositories.record import UNKNOWN, Anchor
from shadowsh.view.repositories.repository import LARGEST_FILE, Repository
from shadowsh.view.watcher import Events

_FACT = "repositories"
INTERNAL = tuple(part for part in Part if part is not Part.PLAIN)


def _step(repository: Repository, before: Refs, now: Refs) -> GitStep:
    record = repository.record
    moves = [move for move in refs.differences(before, now) if not move.name.startswith(OFFERED)]
    step = GitStep(repository.directory, moves)
    step.bases = {move.name: record.bases[move.name] for move in moves if move.name in record.bases}
    step.standings = {
        name: Standing(head_in(before, name), anchor.head, anchor.seen, anchor.is_parted)
        for name, anchor in record.anchors.items()
        if moves and not record.start
    }
    return step


def _start_from(early: GitStep, step: GitStep) -> None:
    """Give a step the bases and standings that it had before the person's work came in."""
    for move in early.moves:
        step.bases.pop(move.name, None)
    step.bases |= early.bases
    step.standings = early.standings


class Repositories:
    """Those that both sides have are `followed`, by their git directories."""

    def __init__(self, layers: Layers) -> None:
        self.layers = layers
        stored = records.decode(layers.ledger.fact(_FACT))
        self.followed = {d: Repository(layers, d, record) for d, record in stored.items()}
        self.behind = set(self.followed)  # the view has yet to follow the host in these
        self.new: dict[bytes, Repository] = {}  # those that only the jail has
        self.in_checkpoints: set[bytes] = (
            set()
        )  # their mirrors keep objects that the host may prune
        self.has_landed = False  # an apply has left git files in the view that may be needless
        self.version = 0  # grows with each change of a record
        self._saved_version = 0
        self._pinned: set[bytes] = set()  # whose host objects are kept
        self._unchecked: set[bytes] = set()  # the host may have pruned what their records need
        self._logged: dict[bytes, Refs] = {}  # the jail's refs, as the history last had them
        # The jail's unlogged moves, as they stood before the view next followed the host.
        self._early_steps: dict[bytes, GitStep] = {}

    @cached_property
    def _has_git(self) -> bool:
        return is_installed(self.layers.roots.project)

    def save(self) -> None:
        if self.version != self._saved_version:
            self.layers.transaction.set_fact(_FACT, self.encoded())
            self._saved_version = self.version

    def holding(self, paths: Iterable[bytes]) -> dict[bytes, list[bytes]]:
        """The paths that lie in a git directory, by that directory. Empty if there is no git."""
        places = GitPlaces(self.layers.host, self.layers.ledger)
        found: dict[bytes, list[bytes]] = {}
        for path in paths:
            if (directory := places.common_around(split(path)[0])) is not None and self._has_git:
                found.setdefault(directory, []).append(path)
        return found

    def in_parts(self, paths: Iterable[bytes], *parts: Part) -> set[bytes]:
        """The paths that belong to one of these parts of a git directory."""
        return {
            path
            for directory, inside in self.holding(paths).items()
            for path in inside
            if part_of(inner_path(path, directory)) in parts
        }

    def at(self, directory: bytes) -> Repository:
        """The repository with that git directory, followed or not."""
        if directory in self.followed:
            return self.followed[directory]
        repository = Repository(self.layers, directory)
        if not repository.is_on_host:
            return self.new.setdefault(directory, repository)
        repository.record.host_files = repository.read_host_files()
        return repository

    def notice(self, since: int | None = None) -> None:
        """Start to follow each repository that the jail has just written to.

        What the host has changed after the time `since` may not be what the jail started from.
        """
        recorder, changed = self.layers.recorder, self.layers.ledger.changed
        touched, recorder.touched_git = recorder.touched_git, set()
        for directory, paths in self.holding(touched).items():
            parts = {part_of(inner_path(path, directory)) for path in paths if path in changed}
            try:
                if directory not in self.followed and parts - {Part.PLAIN, Part.SCRATCH}:
                    self.follow(
                        directory, min(since or recorder.synced_until, recorder.synced_until)
                    )
                if directory in self.followed and parts & {Part.REFS, Part.PUSHES}:
                    self._keep_host_objects(self.followed[directory])
                    if self.followed[directory].has_removed_a_ref_of_both(paths):
                        self.behind.add(directory)
            except GitFailed as error:  # the listing meets it again, and holds the repository back
                log.warning("cannot read a repository: %s", error.message)
        self._drop_finished(self.holding(touched - changed))

    def follow(self, directory: bytes, since: int | None = None) -> Repository | None:
        """Start to follow a repository, if the host has it."""
        if directory in self.followed:
            return self.followed[directory]
        if not (repository := self.at(directory)).is_on_host:
            return None
        if stale := self.new.pop(directory, None):
            stale.remove_mirror()
        repository.record = repository.record_from_here()
        self.followed[directory], self._logged[directory] = repository, repository.host_refs()
        self.version += 1
        if since is not None:
            self._doubt_bases(repository, since)
            if repository.record.is_parted:
                self._note_parting(repository)
        return repository

    def _note_parting(self, repository: Repository) -> None:
        """Tell the log where the jail started, since the host's refs may have moved on by now."""
        step = _step(repository, repository.host_refs(), repository.jail_refs())
        for standing in step.standings.values():
            standing.own, standing.is_parted = standing.shared, False
        self._early_steps[repository.directory] = step

    def resume(
        self, directory: bytes, record: records.Record, own: Mapping[bytes, Entry | None]
    ) -> None:
        """Follow a repository again from an earlier record, as after a stop.

        `own` is what the jail had written or removed by then.
        """
        self._let_go(directory)
        self.followed[directory] = Repository(self.layers, directory, record)
        self.followed[directory].take_equal_host_files(own)
        self.behind.add(directory)
        self._unchecked.add(directory)

    def _doubt_bases(self, repository: Repository, since: int) -> None:
        """Mark the refs that differ, and that the host may have moved after the jail read them."""
        layers, record = self.layers, repository.record
        rows = [layers.ledger.rows[path] for path in repository.changed_paths(Part.REFS)]
        since = min([since, *(row.staged.ctime for row in rows if row.staged)])

        def is_recent(inner: bytes) -> bool:
            entry = layers.host.entry(repository.path(inner))
            return entry is not None and entry.ctime > since

        is_all_recent = is_recent(b"packed-refs") or is_recent(b"reftable/tables.list")
        jail = repository.jail_refs()
        for move in refs.differences(record.bases, jail):
            name = b"refs/stash" if move.name.startswith(refs.STASH) else move.name
            if is_recent(name) or (is_all_recent and not refs.is_head(name)):
                self.doubt(repository, move.name)
        # A branch that the jail has only left does not differ, since the host's shows through.
        for head, anchor in record.anchors.items():
            own, branch = head_in(jail, head), anchor.head.branch
            has_left = own.branch != branch and not anchor.is_parted
            if has_left and branch and (is_all_recent or is_recent(branch)):
                self._part(repository, anchor, own, branch)

    def doubt(self, repository: Repository, name: bytes, *, is_pinned: bool = False) -> None:
        """Forget a ref's base, and work out where the checkouts that have it parted."""
        record, jail = repository.record, repository.jail_refs()
        record.bases[name] = UNKNOWN
        for head, anchor in record.anchors.items():
            if name in (head, anchor.head.branch):
                own, seen = head_in(jail, head), anchor.seen
                branch = own.branch if name == head else anchor.head.branch
                self._part(repository, anchor, own, branch)
                if is_pinned:
                    anchor.seen = seen
        self.behind.add(repository.directory)

    def _part(
        self, repository: Repository, anchor: Anchor, own: Head, branch: bytes | None
    ) -> None:
        """Move an anchor back to the last commit that the jail's `own` head shares with it."""
        # A branch with no commit yet has the files of the one that the jail left.
        tip = own.commit or repository.jail_refs().get(anchor.head.branch or b"")
        repository.admit(refs.ids_of([tip]))
        start = repository.mirror.merge_base(tip, anchor.head.commit)
        anchor.head, anchor.seen, anchor.is_parted = Head(branch, start), start, True
        self.behind.add(repository.directory)

    def _keep_host_objects(self, repository: Repository) -> None:
        if repository.directory not in self._pinned:
            repository.mirror.keep_host_objects()
            self._pinned.add(repository.directory)

    def _drop_finished(self, directories: Iterable[bytes]) -> None:
        for directory in (self.followed.keys() & directories) - self.behind:
            repository = self.followed[directory]
            if not (repository.record.is_parted or repository.changed_paths(*INTERNAL)):
                self.forget(directory)

    def forget(self, directory: bytes) -> None:
        repository = self.followed.get(directory) or self.new.get(directory)
        if repository and directory not in self.in_checkpoints:
            repository.remove_mirror()
        self._let_go(directory)

    def keep_mirrors(self, stored: Iterable[bytes]) -> None:
        """Keep the mirrors that the checkpoints with these records need, and no others."""
        before, self.in_checkpoints = self.in_checkpoints, set().union(*map(records.decode, stored))
        for directory in before.difference(self.in_checkpoints, self.followed, self.new):
            Repository(self.layers, directory).remove_mirror()

    def encoded(self) -> bytes:
        """The records of all that are followed."""
        return records.encode({directory: each.record for directory, each in self.followed.items()})

    def _let_go(self, directory: bytes) -> None:
        self.followed.pop(directory, None)
        self.new.pop(directory, None)
        self.behind.discard(directory)
        self._pinned.discard(directory)
        self._logged.pop(directory, None)
        self._early_steps.pop(directory, None)
        self.version += 1

    @contextmanager
    def following(self, events: Events) -> Iterator[None]:
        """Wrap a refresh of the view, so that it brings the person's git work in as it should."""
        rounds = []
        for directory, repository in list(self.followed.items()):
            paths = [path for path in events.paths if is_under(path, directory)]
            if not (paths or events.lost or events.concern(directory) or directory in self.behind):
                continue
            self.behind.discard(directory)
            if directory in self.layers.recorder.hidden:  # its root is away
                continue
            if not repository.is_on_host:
                self.forget(directory)
            elif not repository.is_deleted:
                with self._tolerating(directory):
                    following = self._begin(repository, events)
                    has_pruned = directory in self._unchecked or self._has_pruned(paths, events)
                    self._unchecked.discard(directory)
                    rounds.append((repository, following, has_pruned))
        yield
        for repository, following, has_pruned in rounds:
            with self._tolerating(repository.directory):
                self._finish(repository, following, has_pruned=has_pruned)
        self._drop_finished(repository.directory for repository, _, _ in rounds)

    @contextmanager
    def _tolerating(self, directory: bytes) -> Iterator[None]:
        """A damaged repository must not stop commands, since one of them may mend it."""
        try:
            yield
        except GitFailed as error:
            log.warning("cannot follow %s: %s", os.fsdecode(directory), error.message)

    def _has_pruned(self, paths: list[bytes], events: Events) -> bool:
        objects = [path for path in paths if OBJECT_FILE.search(path)]
        return events.lost or None in self.layers.host.entries(objects)

    def _begin(self, repository: Repository, events: Events) -> Following:
        following, rows = Following(repository, events.paths), self.layers.ledger.rows
        if repository.present_host_refs() != repository.host_refs():
            self._pinned.discard(repository.directory)
            # The person's new commits may use an object that a `gc` in the jail removed.
            for path in repository.changed_paths(Part.OBJECTS):
                if rows[path].staged is None:
                    self.layers.unstage(path)
        return following

    def _finish(self, repository: Repository, following: Following, *, has_pruned: bool) -> None:
        directory = repository.directory
        self.version += 1
        logged = dict(self._logged.get(directory, following.jail))
        if self.layers.recorder.unlogged:
            step = _step(repository, logged, following.jail)
            if step.moves:
                self._early_steps.setdefault(directory, step)
        if not following.finish():
            self.behind.add(directory)
            return
        for move in refs.differences(following.jail, following.wanted):
            logged.pop(move.name, None)
            logged |= {move.name: move.new} if move.new else {}
        self._logged[directory] = logged
        if tips := refs.ids_of(following.wanted.values()) - set(repository.host_refs().values()):
            self._keep_host_objects(repository)
            if has_pruned:
                self._restore_objects(repository, tips)

    def _restore_objects(self, repository: Repository, tips: set[bytes]) -> None:
        """Give the view a pack of what the jail's refs need and the host no longer has."""
        mirror, known = repository.mirror, refs.ids_of(repository.host_refs().values())
        repository.recheck_objects()
        repository.admit(tips)
        with mirror.pack(tips, known) as pack, mirror.scratch({}) as git:
            if not count_objects(pack):
                return
            git.run("index-pack", "--stdin", feed=pack)
            with Tree(git.directory) as tree:
                for name in sorted(filter(OBJECT_FILE.fullmatch, tree.descendants(b"objects")))[
                    ::-1
                ]:
                    entry = self.layers.entry_for(tree.read(name, 8 * LARGEST_FILE) or b"")
                    self.layers.write(repository.path(name), entry)

    def take_moves(self, paths: list[bytes]) -> list[GitStep]:
        """How the jail's refs have moved since the last call, if any of these paths holds refs."""
        steps = []
        for directory, repository in self.followed.items():
            inner = (inner_path(path, directory) for path in paths if is_under(path, directory))
            if Part.REFS in map(part_of, inner) and not repository.is_deleted:
                with self._tolerating(directory):
                    before, now = self._logged.get(directory), repository.jail_refs()
                    self._logged[directory] = now
                    steps.append(step := _step(repository, now if before is None else before, now))
                    if early := self._early_steps.pop(directory, None):
                        _start_from(early, step)
        if not self.layers.recorder.unlogged:
            self._early_steps.clear()
        return steps

    def restage(self, step: GitStep) -> None:
        """Make what a rollback took from the host count as the jail's change again."""
        repository = self.followed.get(step.repository)
        if repository is None:
            return
        record, layers = repository.record, self.layers
        moves = [move for move in step.moves if move.name not in step.ours]
        host = repository.present_host_refs()
        for move in moves:
            record.bases.pop(move.name, None)
            record.bases |= {move.name: move.new} if move.new else {}
        for name, anchor in record.anchors.items():
            if (head := head_in(host, name)) != head_in(repository.host_refs(), name):
                record.anchors[name] = Anchor(head, head.commit, anchor.is_parted)
        for name in step.forced:
            self.doubt(repository, name, is_pinned=True)
        # The view's own copies would otherwise follow the host, and a crash could leave them so.
        below = layers.ledger.below(step.repository)
        copies = [p for p in below if part_of(inner_path(p, step.repository)) is Part.REFS]
        for path in (*copies, *map(repository.index_path, step.indexes)):
            if (row := layers.ledger.rows.get(path)) and not is_directory(row.staged):
                layers.rebase_row(path, row.staged)
        self.behind.add(step.repository)
        self.version += 1
