"""Staging the work that the jail did in a directory before that became a root."""

from collections.abc import Collection

from shadowsh.linux.tree import Tree, split
from shadowsh.logs import logged
from shadowsh.places import within_any
from shadowsh.store.files import Files
from shadowsh.store.outside.finding import Judge, find_outside
from shadowsh.store.outside.keeping import set_aside
from shadowsh.store.outside.record import read_record
from shadowsh.view import write
from shadowsh.view.staging import Staging


def adopt_outside_work(staging: Staging, directories: Collection[str]) -> int:
    """Move the jail's files in these directories into the view. Returns how many.

    One whose place is taken or hidden stays listed as work outside. In a toolchain the jail saw
    the host's file, so there it may replace one that the host has not changed since.
    """
    staging.sync()
    view, adopted = staging.view.tree, {}
    with Tree(staging.directory) as tree:
        session = Files(tree)
        judge = Judge(tree, read_record(staging.directory), staging.roots.project)
        named = find_outside(staging.directory, staging.roots.project)
        unnamed = {file for top in directories for file in judge.temporary_in(top)} - set(named)
        for file in (*named, *sorted(unnamed)):
            if file.kind == "aside" or not within_any(file.path, directories):
                continue
            path, entry = staging.roots.locate(file.path), session.entry(file.stored)
            if not (path and entry) or path in staging.hidden or entry.type == "directory":
                continue
            host = staging.project.entry(path)
            is_update = file.kind == "toolchain" and host and host.ctime < entry.ctime
            if path in staging.ledger.changed or path in adopted or (host and not is_update):
                continue
            with logged("stage earlier work"):  # a file may stand where a directory must
                view.make_directories(split(path)[0])
                view.remove(path)
                write.create(view, path, entry, session.data, file.stored)
                adopted[path] = file.stored
        if adopted:
            staging.sync()
            staging.upper.tree.sync(adopted)
            for stored in adopted.values():
                tree.remove(stored)
        set_aside(tree, (file for file in unnamed if tree.status(file.stored)))
    return len(adopted)
