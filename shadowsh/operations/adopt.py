"""Staging the work that the jail did in a directory before that became a root."""

from collections.abc import Collection

from shadowsh.linux.tree import Tree, split
from shadowsh.logs import logged
from shadowsh.places import within_any
from shadowsh.store.files import Files
from shadowsh.store.outside.finding import find_outside
from shadowsh.view import write
from shadowsh.view.staging import Staging


def adopt_outside_work(staging: Staging, directories: Collection[str]) -> int:
    """Move the jail's files in these directories into the view. Returns how many.

    One whose place is taken, or hidden, stays listed as work outside.
    """
    view, adopted = staging.view.tree, {}
    with Tree(staging.directory) as tree:
        session = Files(tree)
        for file in find_outside(staging.directory, staging.roots.project):
            # The writes to a toolchain belong together, and some replace the host's files.
            if file.kind in ("toolchain", "aside") or not within_any(file.path, directories):
                continue
            path, entry = staging.roots.locate(file.path), session.entry(file.stored)
            if not (path and entry) or path in staging.hidden or entry.type == "directory":
                continue
            if not (view.status(path) or staging.project.entry(path)):
                with logged("stage earlier work"):  # a file may stand where a directory must
                    view.make_directories(split(path)[0])
                    write.create(view, path, entry, session.data, file.stored)
                    adopted[path] = file.stored
        if adopted:
            staging.sync()
            staging.upper.tree.sync(adopted)
            for stored in adopted.values():
                tree.remove(stored)
    return len(adopted)
