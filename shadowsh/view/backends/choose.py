"""Which backend a project needs."""

import errno
import os
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial

from shadowsh.errors import ShadowError
from shadowsh.jail.diagnosis import Layer, setting_up
from shadowsh.linux import mounts
from shadowsh.linux.tree import Tree, remove_tree
from shadowsh.places import is_within
from shadowsh.text.quoting import quote
from shadowsh.view.backends.overlay import Overlay


def try_overlay(directory: str) -> None:
    """Test that an overlay works in `directory`, and raise a ShadowError if not.

    It must follow its lower layer after a remount, and keep opaque directories.
    """
    scratch = f"{directory}/trial-{os.urandom(4).hex()}"
    with ExitStack() as stack:
        stack.callback(remove_tree, scratch)
        for name in ("project/replaced", "upper"):
            os.makedirs(f"{scratch}/{name}", 0o700)
        host, upper = (stack.enter_context(Tree(f"{scratch}/{n}")) for n in ("project", "upper"))
        overlay = Overlay(scratch, "")
        stack.callback(mounts.unmount, point := overlay.mount(host.root, upper.root, []))
        with setting_up(Layer.OVERLAY), Tree(point) as view:
            view.status(b"late")
            os.mknod(f"{scratch}/project/late")
            overlay.forget_lookups()
            os.close(view.open_regular(b"late"))
            view.remove(b"late")
            view.remove(b"replaced")
            view.make_directories(b"replaced")
            if not overlay.is_opaque(upper, b"replaced"):
                raise OSError(errno.ENOTSUP, "it keeps no extended attributes")


def _is_not_among(skipped: set[bytes], directory: bytes, _opened: int) -> bool:
    return directory not in skipped


def why_no_overlay(
    roots: list[str], hidden: Iterable[str], directory: str, *, minds_owners: bool = True
) -> str | None:
    """The reason that these roots need the copy backend. None if an overlay will work."""
    for point in mounts.mount_points():
        is_inside = any(point != root and is_within(point, root) for root in roots)
        if is_inside and not is_within(point, os.path.realpath(directory)):
            return f"{quote(point)} is a mount point inside the project"
    owner = os.geteuid(), os.getegid()
    for root in roots if minds_owners else ():
        skipped = {os.fsencode(os.path.relpath(path, root)) for path in hidden}
        with Tree(root) as tree:
            for path, status in tree.scan(partial(_is_not_among, skipped)):
                if (status.st_uid, status.st_gid) != owner:
                    return f"{quote(path)} belongs to another user or group"
    try:
        try_overlay(directory)
    except ShadowError as error:
        return error.message
    return None
