"""One repository, as the host has it and as the jail has it."""

import hashlib
import os
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial

from shadowsh.gitrepo import index, refs
from shadowsh.gitrepo.mirror import OBJECT_FILE, Mirror
from shadowsh.gitrepo.parts import HEAD, Part, beside, part_of
from shadowsh.gitrepo.refs import Refs
from shadowsh.gitrepo.run import Git, host_git
from shadowsh.linux.tree import ROOT, Tree, all_above, ancestors, is_under, join, remove_tree, split
from shadowsh.store.entry import Entry, is_directory, is_file
from shadowsh.store.files import equal
from shadowsh.view.gitplaces import inner_path
from shadowsh.view.repositories.layers import Layers
from shadowsh.view.repositories.record import Anchor, Record

RefFiles = dict[bytes, bytes]

LARGEST_FILE = 256 << 20  # of refs, or an index
_LARGEST_POINTER = 1 << 20
_SHA256 = re.compile(rb"(?im)^\s*objectformat\s*=\s*\"?sha256")
_WORK_TREE = re.compile(rb"(?im)^\s*worktree\s*=\s*\"?([^\"\r\n]+)")
_KEPT_ANSWERS = 6
_TABLE_LIST = b"reftable/tables.list"


def algorithm_of(config: bytes | None) -> str:
    """The hash that a repository with this config names its objects by."""
    return "sha256" if _SHA256.search(config or b"") else "sha1"


def _ref_file_names(tree: Tree, directory: bytes) -> Iterator[bytes]:
    """The paths below a git directory that may hold refs."""
    checkouts = [
        join(directory, b"worktrees/" + n) for n in tree.names(join(directory, b"worktrees"))
    ]
    for each in (directory, *checkouts):
        yield join(each, HEAD)
        yield from tree.descendants(join(each, b"reftable"))
    yield from tree.descendants(join(directory, b"refs"))
    # After the loose ones, since `git pack-refs` writes this before it removes those.
    yield from (join(directory, name) for name in (b"packed-refs", b"logs/refs/stash"))


def _list_index(mirror: Mirror, files: dict[bytes, bytes]) -> index.Entries:
    with mirror.scratch(files) as git:
        return index.list_entries(git)


class Repository:
    """`directory` is its common git directory, as a path of the project."""

    def __init__(self, layers: Layers, directory: bytes, record: Record | None = None) -> None:
        self.layers, self.directory = layers, directory
        self.real_directory = self.real_path(directory)
        self.record = record or Record({}, {})
        self._own_directory = f"{layers.directory}/git/{hashlib.sha256(directory).hexdigest()[:16]}"
        self._parsed: list[tuple[RefFiles, Refs]] = []
        self._listed: dict[object, index.Entries] = {}

    def real_path(self, path: bytes) -> str:
        return self.layers.roots.real(path)

    def path(self, inner: bytes) -> bytes:
        return join(self.directory, inner)

    @property
    def is_on_host(self) -> bool:
        head, objects = self.layers.host.entries([self.path(HEAD), self.path(b"objects")])
        return is_file(head) and is_directory(objects)

    @property
    def is_deleted(self) -> bool:
        """Whether the jail has removed the repository."""
        row = self.layers.ledger.rows.get(self.path(HEAD))
        return row is not None and row.changed and not is_file(row.staged)

    @cached_property
    def host(self) -> Git:
        return host_git(self.layers.roots.project, self.real_directory)

    @cached_property
    def mirror(self) -> Mirror:
        host = self.real_directory if self.is_on_host else None
        algorithm = algorithm_of(self._read_own(b"config"))
        mirror = Mirror(self.layers.roots.project, self._own_directory, algorithm, host)
        mirror.start_again(self._read_own(b"shallow"))
        return mirror

    def _read_own(self, inner: bytes) -> bytes | None:
        """A file of the host's repository, or of the jail's if only the jail has one."""
        read = self.layers.host.tree.read if self.is_on_host else self.layers.read_view
        return read(self.path(inner), _LARGEST_POINTER)

    def recheck_objects(self) -> None:
        if "mirror" in vars(self):
            self.mirror.start_again(self._read_own(b"shallow"))

    def remove_mirror(self) -> None:
        vars(self).pop("mirror", None)
        remove_tree(self._own_directory)

    def changed_paths(self, *parts: Part) -> list[bytes]:
        """The changed rows of these parts. A submodule's are not among them."""
        ledger = self.layers.ledger
        below = (path for path in ledger.below(self.directory) if path in ledger.changed)
        return [path for path in below if part_of(inner_path(path, self.directory)) in parts]

    def _read_ref_files(self, tree: Tree) -> RefFiles:
        names = ((inner_path(p, self.directory), p) for p in _ref_file_names(tree, self.directory))
        read = ((n, tree.read(path, LARGEST_FILE)) for n, path in names if part_of(n) is Part.REFS)
        return {name: data for name, data in read if data is not None}

    def _ref_paths(self, paths: Iterable[bytes]) -> Iterator[bytes]:
        """Those of the paths that may hold this repository's refs."""
        inside = (path for path in paths if is_under(path, self.directory))
        return (path for path in inside if part_of(inner_path(path, self.directory)) is Part.REFS)

    def _take_from_host(self, files: RefFiles, path: bytes) -> None:
        """Give `files` what the host has at the path, which may be nothing."""
        name, data = inner_path(path, self.directory), self.layers.host.read(path, LARGEST_FILE)
        files.pop(name, None)
        files |= {} if data is None else {name: data}

    def read_host_files(self) -> RefFiles:
        host = self.layers.host
        files = self._read_ref_files(host.tree)
        for path in self._ref_paths(host.pins()):
            self._take_from_host(files, path)
        return files

    def record_from_here(self) -> Record:
        """A record in which both sides stand where the host did when we last looked."""
        host = self.host_refs()
        heads = {name: refs.head_in(host, name) for name in filter(refs.is_head, host)}
        anchors = {name: Anchor(head, head.commit) for name, head in heads.items()}
        return Record(self.record.host_files, dict(host), anchors)

    def take_equal_host_files(self, own: Mapping[bytes, Entry | None]) -> None:
        """Record the host's present ref files where they equal the jail's `own`, or both have none.

        The view needs no row for such a file, so its older record would pass for the jail's.
        """
        host, files = self.layers.host, self.record.host_files
        if _TABLE_LIST in files:  # it says which tables count, and needs each that it names
            return
        for path in self._ref_paths(own):
            if equal(path, (host, own[path]), (host, host.entry(path))):
                self._take_from_host(files, path)

    def recorded_ref_files(self, own: Container[bytes]) -> dict[bytes, Entry | None]:
        """The record's version of each ref file that has a row, and is not among the jail's `own`.

        Refs follow the person by value, so all of the files must first be from one moment.
        """
        layers, found = self.layers, {}
        for path in self._ref_paths(layers.ledger.below(self.directory)):
            row = layers.ledger.rows[path]
            if path not in own and not is_directory(row.staged or row.base):
                data = self.record.host_files.get(inner_path(path, self.directory))
                found[path] = None if data is None else layers.entry_for(data)
        return found

    def rebase_refs_of_both(self) -> None:
        """Make each ref file that both sides have created a change from the host's.

        Otherwise its removal, as by a `gc`, is no change, and the host's hides the packed value.
        """
        for path in self.changed_paths(Part.REFS):
            name, row = inner_path(path, self.directory), self.layers.ledger.rows[path]
            if row.base is None and refs.is_name(name) and name in self.record.host_files:
                self.layers.rebase_row(path, row.staged)

    def has_removed_a_ref_of_both(self, paths: list[bytes]) -> bool:
        """Whether the jail has, at one of these paths. The view may then take the person's ref."""
        rows, record = self.layers.ledger.rows, self.record
        removed = (inner_path(p, self.directory) for p in paths if p in rows and not rows[p].staged)
        loose = (name for name in removed if refs.is_name(name))
        return any(name in record.host_files and name not in record.bases for name in loose)

    def jail_files(self) -> RefFiles:
        """The jail's ref files: what it has written, over what the host had when we last looked.

        The mounted view would mix in the host's present files, and a ref is spread over several.
        """
        layers = self.layers
        written = self._read_ref_files(layers.upper.tree)
        kept = self.record.host_files.items()
        return {n: data for n, data in kept if self.path(n) not in layers.ledger.rows} | written

    def refs_in(self, files: RefFiles) -> Refs:
        """Raises GitFailed if the files are a damaged reftable."""
        for known, found in self._parsed:
            if known == files:
                return found
        if _TABLE_LIST in files:
            self.receive_objects()
            with self.mirror.scratch(files) as git:
                found = refs.ask_for_refs(git, filter(refs.is_head, files))
        else:
            found = refs.parse_files(files)
        self._parsed = [(files, found), *self._parsed][:_KEPT_ANSWERS]
        return found

    def jail_refs(self) -> Refs:
        return self.refs_in(self.jail_files())

    def host_refs(self) -> Refs:
        """As they were when the view last followed them."""
        return self.refs_in(self.record.host_files)

    def present_host_refs(self) -> Refs:
        return self.refs_in(self.read_host_files())

    def unpinned_host_refs(self) -> Refs:
        """With the moves that a pinned session does not see."""
        return self.refs_in(self._read_ref_files(self.layers.host.tree))

    def receive_objects(self) -> None:
        """Copy the jail's object files. Read the refs first, or a job's commit can slip between."""
        upper, rows = self.layers.upper.tree, self.layers.ledger.rows
        for path in upper.descendants(self.path(b"objects")):
            name, row = inner_path(path, self.directory), rows.get(path)
            if OBJECT_FILE.fullmatch(name) and (row is None or row.changed):
                self.mirror.receive(name, upper, path)

    def admit(self, tips: set[bytes]) -> None:
        """Make the mirror hold all that these objects reach. Raises GitFailed."""
        if not self.mirror.is_whole(tips):
            self.receive_objects()
            self.mirror.admit(tips, refs.ids_of(self.present_host_refs().values()))

    def _pointed_at(self, path: bytes, prefix: bytes = b"") -> bytes | None:
        """The path that a pointer file names, the host's if there is one. None if it is outside."""
        layers, entry = self.layers, self.layers.host.entry(path)
        text = entry.content if entry and entry.type == "symlink" else None
        text = text or layers.host.read(path, _LARGEST_POINTER)
        text = text or layers.read_view(path, _LARGEST_POINTER)
        return self._locate(split(path)[0], text.strip().removeprefix(prefix)) if text else None

    def _locate(self, start: bytes, target: bytes) -> bytes | None:
        whole = os.path.join(self.real_path(start), os.fsdecode(target.replace(b"\0", b"")))
        return self.layers.roots.locate(os.path.realpath(whole))

    def top_of(self, head: bytes) -> bytes | None:
        """The work tree of a checkout, if a root holds it."""
        own = split(self.path(head))[0]
        if head != HEAD:
            pointer = self._pointed_at(join(own, b"gitdir"))
            candidates = [pointer and split(pointer)[0]]
        elif split(own)[1] == b".git":
            return split(own)[0]
        elif self.real_path(own).endswith("/.git") and (top := self._locate(own, b"..")):
            return top  # the git directory is a root of its own
        else:
            config = b"\n".join(self._read_own(n) or b"" for n in (b"config", b"config.worktree"))
            candidates = [*(self._locate(own, each) for each in _WORK_TREE.findall(config)), ROOT]
        tops = (top for top in candidates if top)
        return next(
            (t for t in tops if self._pointed_at(join(t, b".git"), b"gitdir: ") == own), None
        )

    def index_path(self, head: bytes) -> bytes:
        return self.path(beside(head, b"index"))

    def index_files(self, head: bytes, data: bytes) -> dict[bytes, bytes]:
        """An index as a scratch repository needs it: with the shared halves of a split one."""
        layers, own, files = self.layers, split(self.index_path(head))[0], {b"index": data}
        for tree in (layers.host.tree, layers.upper.tree):
            for name in (name for name in tree.names(own) if name.startswith(b"sharedindex.")):
                if shared := tree.read(join(own, name), LARGEST_FILE):
                    files[name] = shared
        return files if data else {}

    def _learn_indexes(self, head: bytes, *files: bytes | None) -> None:
        """List these index files, side by side. Raises GitFailed if one is damaged."""
        if new := [data for data in files if data and hash(data) not in self._listed]:
            self.receive_objects()  # a sparse index names trees
            self._listed = dict([*self._listed.items()][-2:])
            with ThreadPoolExecutor() as pool:
                listed = pool.map(
                    partial(_list_index, self.mirror), (self.index_files(head, d) for d in new)
                )
                self._listed.update(zip(map(hash, new), listed, strict=True))

    def learn_both_indexes(self, head: bytes) -> None:
        path, layers = self.index_path(head), self.layers
        self._learn_indexes(
            head, *(read(path, LARGEST_FILE) for read in (layers.host.read, layers.read_view))
        )

    def entries_in(self, head: bytes, data: bytes | None) -> index.Entries:
        """The entries of an index file. Raises GitFailed if it is damaged."""
        self._learn_indexes(head, data)
        return self._listed[hash(data)] if data else frozenset()

    def host_index(self, head: bytes) -> index.Entries:
        return self.entries_in(head, self.layers.host.read(self.index_path(head), LARGEST_FILE))

    def jail_index(self, head: bytes) -> index.Entries:
        return self.entries_in(head, self.layers.read_view(self.index_path(head), LARGEST_FILE))

    def base_index(self, head: bytes, commit: bytes | None) -> index.Entries:
        """The entries from which the jail's index is a change. Failing better, the commit's."""
        layers, path = self.layers, self.index_path(head)
        row = layers.ledger.rows.get(path)
        if row is None or not row.changed:
            return self.host_index(head)
        base: Entry | None = row.base
        if not row.base_unknown and layers.contents.has(base):
            return self.entries_in(head, layers.contents.read(base) if base else None)
        if (anchor := self.record.anchors.get(head)) and anchor.index_start:
            commit = anchor.index_start
        return index.as_sparse_as(self.mirror.entries_of(commit), self.host_index(head))

    def write_index(self, head: bytes, edits: list[index.Edit], *, is_unrelated: bool) -> bool:
        """Edit the view's index. `is_unrelated` says that it does not descend from the host's."""
        layers, path = self.layers, self.index_path(head)
        if layers.is_locked_by_jail(path):
            return False
        data = layers.read_view(path, LARGEST_FILE) or b""
        with self.mirror.scratch(self.index_files(head, data)) as git:
            index.write_edits(git, edits, "--no-split-index")
            with Tree(git.directory) as tree:
                data = tree.read(b"index", LARGEST_FILE) or data
        return not data or layers.write(path, layers.entry_for(data), is_conflict=is_unrelated)

    def write_refs(self, start: RefFiles, wanted: Refs) -> bool:
        """Give the view these refs, by moving those of `start` in a scratch repository."""
        layers, shown = self.layers, self.jail_files()
        self.receive_objects()
        with self.mirror.scratch(refs.with_true_stash(start)) as git, Tree(git.directory) as tree:
            refs.move_refs(git, refs.differences(self.refs_in(start), wanted), "shadowsh")
            names = [n for n in _ref_file_names(tree, ROOT) if part_of(n) is Part.REFS]
            files = {n: data for n in names if (data := tree.read(n, LARGEST_FILE)) is not None}
        gone, made = shown.keys() - files.keys(), files.keys() - shown.keys()
        above = all_above(made)
        # The ref `a` and the ref `a/b` are in each other's way.
        for name in [n for n in gone if n in above or not made.isdisjoint(ancestors(n))]:
            gone.remove(name)
            layers.write(self.path(name), None)
            layers.remove_empty_parents(self.path(name), below=self.path(b"refs"))
        # A reftable's list comes after the tables that it names.
        new = sorted(files.items() - shown.items(), key=lambda pair: pair[0].endswith(b".list"))
        return all(layers.write(self.path(n), layers.entry_for(data)) for n, data in new) and all(
            layers.write(self.path(name), None) for name in gone
        )
