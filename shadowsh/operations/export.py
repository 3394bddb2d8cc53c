"""Copying the staged files, and the work outside every root, to a new directory."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from itertools import count as count_from

import msgspec

from shadowsh.errors import ShadowError
from shadowsh.linux.tree import GRAFT, ROOT, Tree, as_named, has_graft_name, is_under, split, top_of
from shadowsh.places import is_within
from shadowsh.store.entry import Entry, is_untouched
from shadowsh.store.files import Files, equal
from shadowsh.store.ledger import Row
from shadowsh.store.location import Location
from shadowsh.store.manifest import read_manifest
from shadowsh.store.outside.finding import find_outside
from shadowsh.store.roots import LINKED_SUFFIX, Root, Roots, added_in, added_root
from shadowsh.store.session import SessionStore
from shadowsh.text.quoting import quote
from shadowsh.view import write
from shadowsh.view.masking.masks import MaskedFiles, MaskRules

Staged = Iterable[tuple[bytes, Entry | None]]


_OUTSIDE = "outside-project"


def _copy(target: Tree, path: bytes, entry: Entry, files: Files, source: bytes) -> bool:
    """Copy a file or a symlink without its setuid and setgid bits. False if a job removed it."""
    plain = msgspec.structs.replace(entry, mode=entry.mode & ~0o6000)
    with suppress(FileNotFoundError):
        write.create(target, path, plain, files.data, source)
        return True
    return False


def _exported_as(path: bytes) -> bytes:
    if has_graft_name(path):
        return b"also" + as_named(path)
    return b"linked.git" + path[len(GRAFT) :] if is_under(path, GRAFT) else path


def export(upper: Files, staged: Staged, project: str, directory: str) -> int:
    """Copy staged entries to an empty directory. Returns how many files and symlinks it wrote."""
    if is_within(os.path.realpath(directory), project):
        raise ShadowError(f"{quote(directory)} is in the project", "name a directory outside it")
    os.makedirs(directory, exist_ok=True)
    if os.listdir(directory):
        raise ShadowError(f"{quote(directory)} is not empty", "name a new directory")
    count = 0
    with Tree(directory) as target:
        for source, entry in staged:
            path = _exported_as(source)
            if entry is None or entry.type == "special":
                continue
            target.make_directories(path if entry.type == "directory" else split(path)[0])
            if entry.type != "directory":
                count += _copy(target, path, entry, upper, source)
    return count


def export_outside(location: Location, directory: str) -> tuple[int, str]:
    """Add the work that lies outside every root to an export, under its absolute paths.

    Returns how many files that is, and the directory that holds them.
    """
    top, count = f"{directory}/{_OUTSIDE}", 0
    if not (files := find_outside(location.directory, location.project)):
        return count, top
    while os.path.lexists(top):  # a staged file has that name
        top += "_"
    os.makedirs(top)
    with Tree(location.directory) as tree, Tree(top) as target:
        session = Files(tree)
        entries = [(file, entry) for file in files if (entry := session.entry(file.stored))]
        # Directories first, since another version may have a file in the place of one.
        for file, _ in entries:
            target.make_directories(split(os.fsencode(file.path[1:]))[0])
        for file, entry in sorted(entries, key=lambda pair: -pair[1].ctime):
            own = os.fsencode(file.path[1:])
            names = chain([own], (b"%b.~%d~" % (own, number) for number in count_from(1)))
            path = next(name for name in names if not target.status(name))
            count += _copy(target, path, entry, session, file.stored)
    return count, top


def _added_roots(session: str) -> list[Root]:
    """Those that the manifest names. If it is damaged, each is known only by its number."""
    with suppress(ShadowError, OSError):
        return added_in(read_manifest(f"{session}/session.json"))
    numbers = (name.removeprefix("upper-") for name in sorted(os.listdir(session)))
    return [added_root(int(n), f"/root-{n}", "overlay") for n in numbers if n.isdecimal()]


def _upper_layer(session: str) -> Tree:
    tree = Tree(f"{session}/upper")
    added = ((root.name, root.suffix) for root in _added_roots(session))
    for name, suffix in ((GRAFT, LINKED_SUFFIX), *added):
        with suppress(FileNotFoundError):
            tree.graft(name, f"{session}/upper{suffix}")
    return tree


def _clean_rows(location: Location) -> dict[bytes, Row]:
    """The rows that are no change. None are known if the ledger is damaged."""
    manifest = read_manifest(location.manifest)
    roots = Roots(location.project, manifest.get("linked"), added=added_in(manifest))
    with suppress(sqlite3.Error), closing(SessionStore(location, roots)) as store:
        return {path: row for path, row in store.ledger.rows.items() if not row.changed}
    return {}


def export_without_project(location: Location, directory: str) -> int:
    """Copy all in the upper layer that is not known to be the project's own. That takes in what
    a killed supervisor had yet to record. The caller holds the session's lock."""
    clean = _clean_rows(location)
    with _upper_layer(location.directory) as tree:
        upper = Files(tree)
        entries = ((path, upper.entry(path)) for path in tree.descendants(ROOT))
        staged = (
            (path, entry)
            for path, entry in entries
            if not (path in clean and is_untouched(clean[path].staged, entry))
        )
        return export(upper, staged, location.project, directory)


def rescue(session: str, project: str, directory: str) -> int:
    """Export without a ledger: copy all in the upper layer that differs from the project."""
    with _upper_layer(session) as tree, Tree(project) as real:
        upper, host = Files(tree), MaskedFiles(real, Roots(project), MaskRules())
        host.affected_by([path for path in tree.descendants(ROOT) if is_under(path, ROOT)])

        def differing() -> Iterator[tuple[bytes, Entry | None]]:
            for path in tree.descendants(ROOT):
                entry = upper.entry(path)
                if top_of(path) != ROOT or not equal(
                    path, (upper, entry), (host, host.entry(path))
                ):
                    yield path, entry

        return export(upper, differing(), project, directory)
