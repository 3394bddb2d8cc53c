"""A directory tree reached by descriptor, in which no symlink is ever followed."""

import errno
import itertools
import os
import stat
import struct
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from shadowsh.linux.libc import call, openat2

ROOT = b"."
# Other directories can be joined on under names that no entry has: this one, or `graft_name`'s.
GRAFT = b".."

_ENCODING, _ERRORS = sys.getfilesystemencoding(), sys.getfilesystemencodeerrors()
_HOW = struct.Struct("3Q")
_NO_SYMLINKS_AND_BENEATH = 0x04 | 0x08
_PATH_MAX = 4095
_FEW_TO_SYNC = 64
# What a lookup gives when the path is absent, leads through a file or a symlink, or is stale.
NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ESTALE)


def graft_name(directory: str) -> bytes:
    """One name that stands for an absolute path: it has a NUL for each slash."""
    return os.fsencode(directory).replace(b"/", b"\0")


def as_named(path: bytes) -> bytes:
    """The path with its `graft_name` spelled out, which makes it absolute."""
    return path.replace(b"\0", b"/")


def has_graft_name(path: bytes) -> bool:
    return path[:1] == b"\0"


def top_of(path: bytes) -> bytes:
    """The graft that holds a path, or else ROOT."""
    first = path.partition(b"/")[0]
    return first if first == GRAFT or first[:1] == b"\0" else ROOT


def join(directory: bytes, name: bytes) -> bytes:
    return name if directory == ROOT else directory + b"/" + name


def split(path: bytes) -> tuple[bytes, bytes]:
    directory, _, name = path.rpartition(b"/")
    return directory or ROOT, name


def ancestors(path: bytes) -> Iterator[bytes]:
    """The directories above `path`, nearest first, ending with ROOT."""
    while path != ROOT:
        path = path.rpartition(b"/")[0] or ROOT
        yield path


def all_above(paths: Iterable[bytes]) -> set[bytes]:
    """Every directory that is an ancestor of one of the paths."""
    found: set[bytes] = set()
    for path in paths:
        while path != ROOT and (path := split(path)[0]) not in found:
            found.add(path)
    return found


def is_under(path: bytes, directory: bytes) -> bool:
    """Whether `path` is `directory` or lies below it. Nothing with a `graft_name` is below ROOT."""
    if directory == ROOT:
        return path[:1] != b"\0"
    return path == directory or path.startswith(directory + b"/")


def above_in_root(path: bytes) -> Iterator[bytes]:
    """As `ancestors`, but it ends with the path's `graft_name`, if it has one."""
    return (each for each in ancestors(path) if is_under(path, each))


def tree_order(path: bytes) -> bytes:
    """A sort key that puts each directory right before its contents."""
    return b"" if path == ROOT else path.replace(b"/", b"\0")


class closing:
    """Closes a descriptor after a `with`. A class, since a generator takes three times as long."""

    __slots__ = ("_descriptor",)

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor

    def __enter__(self) -> int:
        return self._descriptor

    def __exit__(self, *_: object) -> None:
        os.close(self._descriptor)


def open_beneath(directory: int, path: bytes, flags: int, mode: int = 0) -> int:
    """Open a path of any length, without following a symlink or leaving `directory`."""
    if len(path) > _PATH_MAX:
        cut = path.rindex(b"/", 0, _PATH_MAX)
        with closing(open_beneath(directory, path[:cut], os.O_PATH | os.O_DIRECTORY)) as nearer:
            return open_beneath(nearer, path[cut + 1 :], flags, mode)
    return openat2(directory, path, _HOW.pack(flags | os.O_CLOEXEC, mode, _NO_SYMLINKS_AND_BENEATH))


def remove_tree(path: str) -> None:
    """Remove a directory and its contents, even read-only ones. It may be missing."""
    with suppress(FileNotFoundError), Tree(path) as tree:
        for each in tree.descendants(ROOT):
            if (status := tree.status(each)) and stat.S_ISDIR(status.st_mode):
                tree.set_mode(each, 0o700)
        tree.empty(ROOT)
        os.rmdir(path)


class Tree:
    """An open directory tree.

    Paths are bytes, relative to the root, which is ROOT.
    """

    def __init__(self, path: str) -> None:
        self.root = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        self._grafts: dict[bytes, int] = {}
        self.walked_grafts: list[bytes] = []

    def graft(self, name: bytes, directory: str, *, is_walked: bool = True) -> None:
        """Make another directory appear under `name`. A walk from ROOT enters it if `is_walked`."""
        self._grafts[name] = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
        self.walked_grafts += [name] * is_walked

    def prune(self, name: bytes) -> None:
        """Take a graft off again."""
        self.walked_grafts[:] = [each for each in self.walked_grafts if each != name]
        os.close(self._grafts.pop(name))

    def top(self, name: bytes) -> int:
        """The descriptor of ROOT or of a graft."""
        return self.root if name == ROOT else self._grafts[name]

    def close(self) -> None:
        for descriptor in (self.root, *self._grafts.values()):
            os.close(descriptor)

    def __enter__(self) -> "Tree":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def open(self, path: bytes, flags: int, mode: int = 0) -> int:
        if self._grafts:
            first, _, rest = path.partition(b"/")
            if first in self._grafts:
                return open_beneath(self._grafts[first], rest or ROOT, flags, mode)
        if path[:1] == b"\0":  # the history can name a graft that has gone
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
        return open_beneath(self.root, path, flags, mode)

    def try_open(self, path: bytes, flags: int) -> int | None:
        """As `open`, but None if the path is not there."""
        try:
            return self.open(path, flags)
        except OSError as error:
            if error.errno in NOT_THERE:
                return None
            raise

    def open_regular(self, path: bytes) -> int:
        """Open for reading. Something else in the file's place, such as a FIFO, is ENOENT."""
        with closing(self.open(path, os.O_PATH)) as handle:
            if not stat.S_ISREG(os.fstat(handle).st_mode):
                raise FileNotFoundError(errno.ENOENT, "no longer a regular file", path)
            try:
                return os.open(f"/proc/self/fd/{handle}", os.O_RDONLY)
            except OSError as error:
                error.filename = path
                raise

    def open_listed(self, path: bytes) -> tuple[int, os.stat_result]:
        """As `open_regular`, with its status, for what was a regular file a moment ago. It saves
        a lookup, but may open a FIFO that has taken its place, and close it again."""
        try:
            opened = self.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except OSError:
            opened = self.open_regular(path)  # it waits out a lease, or raises the real error
        if stat.S_ISREG((status := os.fstat(opened)).st_mode):
            return opened, status
        os.close(opened)
        raise FileNotFoundError(errno.ENOENT, "no longer a regular file", path)

    def read(self, path: bytes, limit: int) -> bytes | None:
        """The start of a regular file, or None if there is none that we can read."""
        try:
            with open(self.open_regular(path), "rb") as file:
                return file.read(limit)
        except OSError:
            return None

    @contextmanager
    def parent(self, path: bytes) -> Iterator[tuple[int, bytes]]:
        """The open directory that holds `path`, and the name in it."""
        directory, name = split(path)
        if has_graft_name(name):
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY), path)
        with closing(self.open(directory, os.O_PATH | os.O_DIRECTORY)) as descriptor:
            yield descriptor, name

    def status(self, path: bytes) -> os.stat_result | None:
        """The lstat of a path, or None if it is not there."""
        descriptor = self.try_open(path, os.O_PATH | os.O_NOFOLLOW)
        if descriptor is None:
            return None
        try:
            return os.fstat(descriptor)
        finally:
            os.close(descriptor)

    def statuses(self, paths: Iterable[bytes]) -> Iterator[os.stat_result | None]:
        """As `status`, but quick for neighbours. What we may not look at counts as absent."""
        for directory, group in itertools.groupby(map(split, paths), key=lambda pair: pair[0]):
            try:
                opened = self.try_open(directory, os.O_PATH | os.O_DIRECTORY)
            except PermissionError:
                opened = None
            if opened is None:
                yield from (None for _ in group)
                continue
            with closing(opened):
                for _, name in group:
                    try:
                        is_top = directory == ROOT and top_of(name) != ROOT
                        yield self.status(name) if is_top else os.lstat(name, dir_fd=opened)
                    except OSError as error:
                        if error.errno not in (*NOT_THERE, errno.EACCES):
                            raise
                        yield None

    def link_target(self, path: bytes) -> bytes:
        with self.parent(path) as (directory, name):
            return os.readlink(name, dir_fd=directory)

    def names(self, path: bytes) -> list[bytes]:
        """What a directory holds; nothing if it is not one."""
        descriptor = self.try_open(path, os.O_RDONLY | os.O_DIRECTORY)
        if descriptor is None:
            return []
        with closing(descriptor):
            return [os.fsencode(name) for name in os.listdir(descriptor)]

    def descendants(self, path: bytes) -> Iterator[bytes]:
        """Everything below `path`, each directory before its contents."""
        return self.walk(path, lambda _path, _opened: True)

    def walk(self, path: bytes, enter: Callable[[bytes, int], bool]) -> Iterator[bytes]:
        """As `descendants`. `enter` sees each open directory first, and may decline it."""
        if path == ROOT:
            yield from self.walked_grafts
        for paths, _ in self._listings(path, enter):
            yield from paths

    def scan(self, enter: Callable[[bytes, int], bool]) -> Iterator[tuple[bytes, os.stat_result]]:
        """As `walk` from the root, with the status of each entry that is still there."""
        for name in self.walked_grafts:
            yield name, os.fstat(self._grafts[name])
        for paths, found in self._listings(ROOT, enter):
            for path, entry in zip(paths, found, strict=True):
                try:
                    yield path, entry.stat(follow_symlinks=False)
                except OSError as error:
                    if error.errno not in (*NOT_THERE, errno.EACCES):
                        raise

    def _listings(
        self, top: bytes, enter: Callable[[bytes, int], bool]
    ) -> Iterator[tuple[list[bytes], list[os.DirEntry[str]]]]:
        """The paths and entries of each directory from `top` down, yielded while it is open."""
        pending = [top, *self.walked_grafts] if top == ROOT else [top]
        while pending:
            directory = pending.pop()
            try:
                opened = self.try_open(directory, os.O_RDONLY | os.O_DIRECTORY)
            except PermissionError:  # a directory that we may not list counts as empty
                continue
            if opened is None:
                continue
            with closing(opened):
                found = list(os.scandir(opened)) if enter(directory, opened) else []
                prefix = join(directory, b"")
                paths = [prefix + entry.name.encode(_ENCODING, _ERRORS) for entry in found]
                are_directories = [entry.is_dir(follow_symlinks=False) for entry in found]
                pending += itertools.compress(paths, are_directories)
                yield paths, found

    def set_mode(self, path: bytes, mode: int) -> None:
        with closing(self.open(path, os.O_PATH)) as handle:
            os.chmod(f"/proc/self/fd/{handle}", mode)

    def remove(self, path: bytes) -> None:
        """Remove one entry, which may be an empty directory, if it is there."""
        try:
            with self.parent(path) as (directory, name):
                try:
                    os.unlink(name, dir_fd=directory)
                except IsADirectoryError:
                    os.rmdir(name, dir_fd=directory)
        except OSError as error:
            if error.errno not in NOT_THERE:
                error.filename = path
                raise

    def remove_all(self, path: bytes) -> None:
        for entry in reversed([path, *self.descendants(path)]):
            self.remove(entry)

    def empty(self, directory: bytes) -> None:
        for name in self.names(directory):
            self.remove_all(join(directory, name))

    def make_directories(self, path: bytes) -> None:
        upwards = itertools.chain([path], ancestors(path))
        missing = list(itertools.takewhile(lambda each: self.status(each) is None, upwards))
        for directory in reversed(missing):
            with self.parent(directory) as (parent, name), suppress(FileExistsError):
                os.mkdir(name, 0o755, dir_fd=parent)

    def write(self, path: bytes, content: bytes, mode: int, mtime: int | None = None) -> None:
        """Write a file by way of a rename, replacing whatever is at its path or in the way."""
        self.clear_way(split(path)[0])
        if (status := self.status(path)) and stat.S_ISDIR(status.st_mode):
            self.remove_all(path)
        with self.parent(path) as (directory, name):
            temporary = b".new-" + os.urandom(6).hex().encode()
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            with open(os.open(temporary, flags, mode, dir_fd=directory), "wb") as file:
                file.write(content)
                file.flush()
                if mtime is not None:
                    os.utime(file.fileno(), ns=(mtime, mtime))
            os.rename(temporary, name, src_dir_fd=directory, dst_dir_fd=directory)

    def clear_way(self, directory: bytes) -> list[bytes]:
        """Make a directory, removing what is in its way. Returns those that were made."""
        missing = []
        for path in (directory, *ancestors(directory)):
            if (status := self.status(path)) and stat.S_ISDIR(status.st_mode):
                break
            missing.append(path)
            self.remove(path)
        if missing:
            self.make_directories(directory)
        return missing

    def sync(self, only: Collection[bytes] | None = None) -> None:
        """Make what was written durable: at these paths, or else on the whole file system.

        A few paths are synced one by one, so as not to wait for what other programs have written.
        """
        if only is not None and len(paths := [*only, *all_above(only)]) <= _FEW_TO_SYNC:
            for path, status in zip(paths, self.statuses(paths), strict=True):
                is_syncable = status and (
                    stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
                )
                if is_syncable and (opened := self.try_open(path, os.O_NONBLOCK)) is not None:
                    with closing(opened):
                        os.fsync(opened)
            return
        tops = (self.root, *self._grafts.values())
        for descriptor in {os.fstat(each).st_dev: each for each in tops}.values():
            call("syncfs", descriptor)
