"""Rebuilding a directory in an overlay's upper layer.

An unprivileged overlay refuses to rename a directory that a lower layer has. It does rename files,
so they are moved into new directories, which then take the place of the old ones.
"""

import os
import stat
from contextlib import suppress

from shadowsh.linux.tree import Tree, join, split


def _move(view: Tree, source: bytes, target: bytes) -> None:
    with view.parent(source) as (origin, old), view.parent(target) as (destination, new):
        os.rename(old, new, src_dir_fd=origin, dst_dir_fd=destination)


def _make_directory(view: Tree, path: bytes, mode: int) -> None:
    with view.parent(path) as (directory, name), suppress(FileExistsError):
        os.mkdir(name, mode, dir_fd=directory)
    view.set_mode(path, mode)


def rebuild_directory(view: Tree, path: bytes) -> None:
    """Make a directory of a mounted overlay renamable. A failed move is reverted."""
    # An ordinary name: after a crash the contents must be found there, and show as staged.
    twin = join(split(path)[0], b"being-renamed-" + os.urandom(4).hex().encode())
    paths = [path, *view.descendants(path)]
    directories = {
        each: stat.S_IMODE(status.st_mode)
        for each, status in zip(paths, view.statuses(paths), strict=True)
        if status and stat.S_ISDIR(status.st_mode)
    }
    if path not in directories:
        return
    made, moved = [], []
    try:
        for each in paths:
            target = twin + each[len(path) :]
            if each in directories:
                _make_directory(view, target, directories[each])
                made.append(target)
            else:
                _move(view, each, target)
                moved.append((target, each))
        for each in reversed(directories):
            view.remove(each)
    except OSError:
        for each, mode in directories.items():
            if not view.status(each):
                _make_directory(view, each, mode)
        for target, each in moved:
            _move(view, target, each)
        for target in reversed(made):
            view.remove(target)
        raise
    _move(view, twin, path)
