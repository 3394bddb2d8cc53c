"""Giving a fork what the jail has written to its home, to /tmp and to toolchains."""

import os
import stat
from contextlib import suppress

from shadowsh.linux.tree import Tree, closing
from shadowsh.store import content
from shadowsh.store.outside.finding import Area, Judge
from shadowsh.store.outside.record import read_record, write_record

_OPAQUE = "user.overlay.opaque"


def _copy_entry(source: Tree, target: Tree, path: bytes, status: os.stat_result) -> None:
    mode = status.st_mode
    if stat.S_ISREG(mode):
        with (
            closing(source.open_regular(path)) as old,
            closing(target.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)) as new,
        ):
            content.copy(old, status.st_size, new)
            os.fchmod(new, stat.S_IMODE(mode))
            os.utime(new, ns=(status.st_atime_ns, status.st_mtime_ns))
    elif stat.S_ISDIR(mode):
        target.make_directories(path)
        with (
            closing(source.open(path, os.O_DIRECTORY)) as old,
            closing(target.open(path, os.O_DIRECTORY)) as new,
        ):
            if _OPAQUE in os.listxattr(old):
                os.setxattr(new, _OPAQUE, os.getxattr(old, _OPAQUE))
            os.fchmod(new, stat.S_IMODE(mode))
    else:
        with target.parent(path) as (directory, name):
            if stat.S_ISLNK(mode):
                os.symlink(source.link_target(path), name, dir_fd=directory)
            elif stat.S_ISCHR(mode):  # an overlay's mark for a deleted path
                os.mknod(name, mode, 0, dir_fd=directory)


def _copy_area(judge: Judge, area: Area, target: Tree) -> None:
    found = judge.tree.walk(area.stored, lambda path, _opened: not judge.is_routine(area, path))
    paths = [path for path in (area.stored, *found) if not judge.is_routine(area, path)]
    for path, status in zip(paths, judge.tree.statuses(paths), strict=True):
        if status:
            with suppress(FileNotFoundError):  # a job has just removed it
                _copy_entry(judge.tree, target, path, status)


def copy_outside_work(session: str, fork: str, project: str) -> None:
    """Copy between two sessions' directories. Caches, scratch files and agents' homes stay."""
    record = read_record(session)
    with Tree(session) as source, Tree(fork) as target:
        judge = Judge(source, record, project)
        for area in judge.areas():
            if area.kind in ("home", "tmp", "toolchain"):
                _copy_area(judge, area, target)
    if record.generated is not None:
        write_record(fork, record)
