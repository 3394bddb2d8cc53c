"""A session that starts from a commit, and that the person's later work does not reach."""

from collections.abc import Collection, Iterable

from shadowsh.gitrepo import index
from shadowsh.gitrepo.refs import is_head
from shadowsh.linux.tree import ROOT, all_above, ancestors, join, top_of, tree_order
from shadowsh.store.entry import Entry, is_directory, is_untouched
from shadowsh.view.checkignore import IgnoreCheckers
from shadowsh.view.gitplaces import may_be_gits
from shadowsh.view.repositories.repository import Repository
from shadowsh.view.repositories.tracked import Repositories
from shadowsh.view.repositories.workfiles import WorkFiles
from shadowsh.view.watcher import Events


def top_head(repository: Repository) -> bytes | None:
    """The name of the HEAD whose work tree is the project itself."""
    heads = filter(is_head, repository.record.host_files)
    return next((name for name in heads if repository.top_of(name) == ROOT), None)


def versioned(
    repository: Repository, checkers: IgnoreCheckers, paths: Iterable[bytes]
) -> list[bytes]:
    """Those of these paths that belong to the commit, and not to git, a submodule or a build."""
    layers = repository.layers
    asked = [p for p in paths if p != ROOT and top_of(p) == ROOT and not may_be_gits(p + b"/")]
    nested = {
        d for d in {*all_above(asked), *asked} - {ROOT} if layers.host.entry(join(d, b".git"))
    }
    asked = [p for p in asked if p not in nested and nested.isdisjoint(ancestors(p))]
    rows = layers.ledger.rows
    are_directories = [
        is_directory(entry or (path in rows and rows[path].staged) or None)
        for path, entry in zip(asked, layers.host.entries(asked), strict=True)
    ]
    ignored = checkers.at(ROOT).match(list(zip(asked, are_directories, strict=True)))
    committed = WorkFiles(repository, ROOT).blobs(repository.record.start)
    needed = committed.keys() | all_above(committed)
    return [
        path
        for path, is_ignored in zip(asked, ignored, strict=True)
        if path in needed or not is_ignored
    ]


def check_out(repository: Repository, checkers: IgnoreCheckers, head: bytes) -> None:
    """Give the view a checkout of the repository's `start` commit, with a copy of every file."""
    layers, commit = repository.layers, repository.record.start
    assert commit is not None
    files, view = WorkFiles(repository, ROOT), layers.backend.view
    entries = index.as_sparse_as(repository.mirror.entries_of(commit), repository.host_index(head))
    left_out = index.skipped_paths(entries)
    blobs = {path: blob for path, blob in files.blobs(commit).items() if path not in left_out}
    needed = blobs.keys() | all_above(blobs)
    shown = versioned(
        repository, checkers, {*layers.recorder.host_watcher.walk(), *layers.ledger.rows}
    )
    for path in sorted(set(shown) - needed, key=tree_order, reverse=True):
        if not view.names(path):
            layers.write(path, None)
    for path, entry in files.checked_out(blobs).items():
        if entry:
            layers.write(path, _with_hosts_time(repository, path, entry))


def remove_later_files(
    repository: Repository, checkers: IgnoreCheckers, kept: Collection[bytes]
) -> None:
    """Take out what a new copy of the project has brought in, and the checkout never had."""
    layers = repository.layers
    copied = (p for p, row in layers.ledger.rows.items() if not row.changed and p not in kept)
    for path in sorted(versioned(repository, checkers, copied), key=tree_order, reverse=True):
        if not layers.backend.view.names(path):
            layers.write(path, None)


def detach(repository: Repository, head: bytes) -> None:
    """Give the view's HEAD and index the repository's `start` commit."""
    commit = repository.record.start
    assert commit is not None
    entries = index.as_sparse_as(repository.mirror.entries_of(commit), repository.host_index(head))
    edits = index.edits_between(repository.jail_index(head), entries)
    repository.write_index(head, edits, is_unrelated=True)
    repository.write_refs(repository.jail_files(), repository.jail_refs() | {head: commit})


def _with_hosts_time(repository: Repository, path: bytes, entry: Entry) -> Entry:
    """Keep an unchanged file's time, so that the project's build output stays up to date."""
    host = repository.layers.host.entry(path)
    if host and host.size == entry.size:
        repository.layers.host.identify(path, host)
        entry.mtime = host.mtime if host.content == entry.content else entry.mtime
    return entry


def freeze(
    repositories: Repositories, checkers: IgnoreCheckers, events: Events, refreshes: int
) -> None:
    """Keep the host's changes out of a view that has a base. Call it before each refresh."""
    layers = repositories.layers
    for repository in repositories.followed.values():
        if not repository.record.start:
            continue
        watcher, rows = layers.recorder.host_watcher, layers.ledger.rows
        paths = set(events.paths)
        is_all = events.lost or repository.directory in repositories.behind
        for tree in [ROOT] if is_all else events.trees:
            paths.update(watcher.walk(tree), layers.ledger.below(tree))
        layers.backend.forget_lookups()
        checkers.begin_pass(refreshes)
        for path in sorted(versioned(repository, checkers, paths), key=tree_order, reverse=True):
            row, host = rows.get(path), layers.host.entry(path)
            if row and not is_untouched(row.base, host):
                layers.rebase_row(path, row.staged)
            elif host and not row and not layers.backend.view.names(path):
                layers.write(path, None)
