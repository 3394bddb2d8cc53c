"""Making a directory of the project renamable in the view.

An unprivileged overlay refuses to rename a directory that the project has. So just before the jail
does that, we rebuild the directory in the upper layer, where it can be renamed.
"""

import os
import stat

from shadowsh.linux.tree import above_in_root, join, split, top_of
from shadowsh.store.entry import Entry, is_directory
from shadowsh.view import write
from shadowsh.view.staging import Staging


def copy_up_directory(staging: Staging, path: bytes) -> None:
    """Rebuild a directory in the upper layer, if it needs that. A failed move is reverted."""
    view, backend = staging.view.tree, staging.backend
    top = staging.view.entry(path)
    if path == top_of(path) or top is None or not is_directory(top):
        return
    if not is_directory(staging.masked_project.entry(path)) or staging.hidden.are_in(path):
        return
    if any(map(backend.is_opaque, [path, *above_in_root(path)])):
        return
    # Not TEMPORARY_PREFIX, which is hidden: after a crash the contents must show as staged.
    twin = join(split(path)[0], b"being-renamed-" + os.urandom(4).hex().encode())
    below = list(view.descendants(path))
    directories = {path: top}
    for each, status in zip(below, view.statuses(below), strict=True):
        if status and stat.S_ISDIR(status.st_mode):
            directories[each] = Entry.of(status)
    made, moved = [], []
    try:
        for each in (path, *below):
            target = twin + each[len(path) :]
            if each in directories:
                write.make_directory(view, target, directories[each])
                made.append(target)
            else:
                write.move(view, each, target)
                moved.append((target, each))
        for each in reversed(directories):
            view.remove(each)
    except OSError:
        for each, entry in directories.items():
            write.make_directory(view, each, entry)
        for target, each in moved:
            write.move(view, target, each)
        for target in reversed(made):
            view.remove(target)
        raise
    write.move(view, twin, path)
