"""Making entries in a tree: in the project for an apply, and in the view for a repair."""

import errno
import os
import stat
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

import msgspec

from shadowsh.linux.libc import by_architecture, syscall
from shadowsh.linux.tree import Tree, closing, join, split
from shadowsh.store import content
from shadowsh.store.entry import Entry, is_directory
from shadowsh.store.marks import is_marked

Source = Callable[[bytes, Entry], AbstractContextManager[content.Data]]  # opens an entry's bytes

TEMPORARY_PREFIX = b".shadowsh-writing-"
_RENAMEAT2, _NO_REPLACE, _EXCHANGE = by_architecture(x86_64=316, aarch64=276), 1, 2
_CREATION_MODE_MASK = 0o755  # the rest of a mode is given once the file is whole


def with_current_times(entries: Sequence[Entry | None]) -> list[Entry | None]:
    """Copy the entries with current modification times, keeping the order of those times.

    With the old times, `make` would think that what was built from the replaced files is up to
    date.
    """
    old = sorted({entry.mtime for entry in entries if entry})
    start = time.time_ns() - len(old)
    new = {mtime: start + rank for rank, mtime in enumerate(old)}
    return [entry and msgspec.structs.replace(entry, mtime=new[entry.mtime]) for entry in entries]


def create(tree: Tree, path: bytes, entry: Entry, source: Source, origin: bytes) -> bytes:
    """Make anything but a directory at a free path, with the bytes that `source` has at `origin`.
    Returns its digest or target."""
    if stat.S_ISREG(entry.mode):
        flags = os.O_RDWR | os.O_CREAT | os.O_EXCL
        with (
            source(origin, entry) as data,
            closing(tree.open(path, flags, entry.mode & _CREATION_MODE_MASK)) as file,
        ):
            digest = content.copy(data, entry.size, file)
            if os.fstat(file).st_mode != entry.mode:
                os.fchmod(file, entry.permissions)
            os.utime(file, ns=(entry.mtime, entry.mtime))
        return digest
    with tree.parent(path) as (directory, name):
        if stat.S_ISLNK(entry.mode):
            os.symlink(entry.content, name, dir_fd=directory)
            if is_marked(entry.mtime):
                times = (entry.mtime, entry.mtime)
                os.utime(name, ns=times, dir_fd=directory, follow_symlinks=False)
        else:
            os.mknod(name, entry.mode, dir_fd=directory)
            tree.set_mode(path, entry.permissions)
    return entry.content


def move(tree: Tree, source: bytes, target: bytes) -> None:
    with tree.parent(source) as (origin, old), tree.parent(target) as (destination, new):
        os.rename(old, new, src_dir_fd=origin, dst_dir_fd=destination)


def move_to_free(tree: Tree, source: bytes, target: bytes) -> None:
    """As `move`, but raise FileExistsError rather than replace anything."""
    if not _rename_with(_NO_REPLACE, tree, source, target):
        if tree.status(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), target)
        move(tree, source, target)


def exchange(tree: Tree, one: bytes, other: bytes) -> bool:
    """Swap two entries at one instant. False, and nothing is done, if the file system cannot."""
    return _rename_with(_EXCHANGE, tree, one, other)


def _rename_with(flag: int, tree: Tree, source: bytes, target: bytes) -> bool:
    with tree.parent(source) as (origin, old), tree.parent(target) as (destination, new):
        try:
            syscall(_RENAMEAT2, origin, old, destination, new, flag)
        except OSError as error:
            if error.errno == errno.EINVAL:  # NFS, for one, takes no flags
                return False
            error.filename = target
            raise
    return True


def make_directory(tree: Tree, path: bytes, entry: Entry) -> None:
    """Make a directory, or give the one that is there the entry's mode."""
    status = tree.status(path)
    if status is None or not stat.S_ISDIR(status.st_mode):
        with tree.parent(path) as (directory, name):
            if status:  # never with rmdir: a job may have just made the directory, to write in it
                os.unlink(name, dir_fd=directory)
            os.mkdir(name, entry.permissions, dir_fd=directory)
    tree.set_mode(path, entry.permissions)


def rewrite(
    tree: Tree, path: bytes, entry: Entry, source: Source, is_safe: Callable[[], bool]
) -> bytes | None:
    """Like `replace`, but write into the existing file, so that open descriptors stay valid.

    The size is set first, right after the last check, so that what is appended meanwhile stays.
    """
    # The source first, so that an unreadable one spoils nothing.
    with source(path, entry) as data, closing(tree.open(path, os.O_RDWR | os.O_NONBLOCK)) as file:
        size = os.fstat(file).st_size
        if not is_safe() or os.fstat(file).st_size != size:
            return None
        digest = content.overwrite(data, entry.size, file)
        os.fchmod(file, entry.permissions)
    return digest


def replace(
    tree: Tree,
    path: bytes,
    entry: Entry,
    source: Source,
    is_safe: Callable[[], bool],
    is_intact: Callable[[bytes], bool] | None = None,
) -> bytes | None:
    """Put an entry in the place of a file, an empty directory or nothing.

    `is_safe` is asked at the last moment. `is_intact` is then given the old file under another
    name, and can have it put back. Returns the digest or target of what was written, or else None.
    """
    if is_directory(entry):
        if not is_safe():
            return None
        make_directory(tree, path, entry)
        return b""
    temporary = join(split(path)[0], TEMPORARY_PREFIX + os.urandom(6).hex().encode())
    try:
        written = create(tree, temporary, entry, source, path)
        if not is_safe():
            return None
        if is_intact and exchange(tree, temporary, path):
            if is_intact(temporary):
                return written
            exchange(tree, temporary, path)
            return None
        try:
            move(tree, temporary, path)
        except IsADirectoryError:
            tree.remove(path)
            move(tree, temporary, path)
        return written
    finally:
        tree.remove(temporary)
