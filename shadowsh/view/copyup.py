"""Making a directory of the project renamable in the view.

An unprivileged overlay refuses to rename a directory that the project has. So just before the jail
does that, we rebuild the directory in the upper layer, where it can be renamed.
"""

from shadowsh.linux.rebuild import rebuild_directory
from shadowsh.linux.tree import above_in_root, top_of
from shadowsh.store.entry import is_directory
from shadowsh.view.staging import Staging


def copy_up_directory(staging: Staging, path: bytes) -> None:
    """Rebuild a directory in the upper layer, if it needs that."""
    view, backend = staging.view.tree, staging.backend
    top = staging.view.entry(path)
    if path == top_of(path) or top is None or not is_directory(top):
        return
    if not is_directory(staging.masked_project.entry(path)) or staging.hidden.are_in(path):
        return
    if any(map(backend.is_opaque, [path, *above_in_root(path)])):
        return
    rebuild_directory(view, path)
