"""Which paths of a tree have changed, as inotify tells it."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Protocol

import msgspec

from shadowsh.linux import inotify, mounts
from shadowsh.linux.tree import ROOT, Tree, ancestors, closing, join, top_of
from shadowsh.places import is_within
from shadowsh.view.skim import is_bulk, skim

_CAME = inotify.CREATE | inotify.MOVED_TO
_WENT = inotify.DELETE | inotify.MOVED_FROM
_MASK = _CAME | _WENT | inotify.MODIFY | inotify.ATTRIBUTES | inotify.CLOSE_WRITE
# The person's editor needs watches too, and the limit is per user.
_WATCH_LIMIT_DIVISOR = 3
# Only this kernel writes these, so inotify hears every change. FUSE and any that is not known here
# may be written from behind.
_LOCAL_FILE_SYSTEMS = {
    *("ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "zfs", "bcachefs", "jfs", "nilfs2"),
    *("reiserfs", "ubifs", "vfat", "exfat", "ntfs3", "hfsplus", "ecryptfs", "overlay"),
    *("tmpfs", "ramfs", "rootfs", "squashfs", "erofs", "iso9660"),
}


def unheard_file_systems(directory: str) -> set[str]:
    """The types of file system at or below a real path whose changes inotify may not hear."""
    inside = (kind for point, kind in mounts.mount_points().items() if is_within(point, directory))
    return {mounts.file_system_of(directory), *inside} - _LOCAL_FILE_SYSTEMS


class Paths(Protocol):
    """Anything that can say whether it contains a path."""

    def __contains__(self, path: bytes) -> bool: ...


class Events(msgspec.Struct):
    """What has changed in a tree. False if nothing has."""

    paths: set[bytes] = set()
    trees: set[bytes] = set()  # directories that came or went
    arrived: set[bytes] = set()  # created or moved here, rather than written in place
    lost: bool = False  # anything else may have changed too
    created: set[bytes] = set()  # where there was nothing, or only an empty directory
    went: set[bytes] = set()  # deleted, or moved away
    moved: set[bytes] = set()  # directories that were moved away, with all in them

    def __bool__(self) -> bool:
        return self.lost or bool(self.paths)

    def concern(self, path: bytes) -> bool:
        """Whether the path changed, or a directory above it came or went."""
        return path in self.paths or self.concern_tree(path)

    def concern_tree(self, path: bytes) -> bool:
        """Whether it, or a directory above it, came or went."""
        return bool(self.trees) and (
            path in self.trees or not self.trees.isdisjoint(ancestors(path))
        )

    def may_have_removed(self, path: bytes) -> bool:
        return path in self.went or (
            bool(self.moved) and not self.moved.isdisjoint(ancestors(path))
        )

    def made(self, path: bytes) -> bool:
        """Whether there was surely nothing at the path before these events."""
        is_created = path in self.created or not self.created.isdisjoint(ancestors(path))
        return is_created and not (self.lost or self.may_have_removed(path))

    def followed_by(self, later: "Events") -> "Events":
        if not (self and later):
            return self or later
        both = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(later), strict=True)
        return Events(*(one | other for one, other in both))


class Watcher:
    """Collects the events of one tree. Where it cannot listen, it says that events were lost."""

    def __init__(self, tree: Tree, hidden: Paths) -> None:
        self._tree = tree
        self._hidden = hidden
        self._directories: dict[int, bytes] = {}
        self._most_watches = inotify.watch_limit() // _WATCH_LIMIT_DIVISOR
        self._events = Events()
        self._inotify: inotify.Inotify | None = None
        self.skimmed: list[bytes] = []  # the grafts that are watched only in part
        self._skimmed_watches: set[int] = set()
        with suppress(OSError):  # without inotify, callers scan the tree instead
            if all(map(self._can_hear, (ROOT, *tree.walked_grafts))):
                self._inotify = inotify.Inotify()

    def _can_hear(self, top: bytes) -> bool:
        return not unheard_file_systems(os.readlink(f"/proc/self/fd/{self._tree.top(top)}"))

    def add_graft(self, top: bytes) -> None:
        """Prepare for a new graft. One that is not walked is skimmed."""
        if top not in self._tree.walked_grafts:
            self.skimmed.append(top)
        elif not self._can_hear(top):
            self._give_up()

    def is_skimmed(self, path: bytes) -> bool:
        return bool(self.skimmed) and top_of(path) in self.skimmed

    def skim(self, top: bytes, words: Collection[bytes]) -> list[bytes]:
        """The paths of a skimmed graft that may be secrets. It is watched while there is room."""
        found = skim(self._tree, top, self._enter, words)
        return [path for path in found if path not in self._hidden]

    def insist_on(self, directories: Iterable[bytes]) -> None:
        """Watch these directories of skimmed grafts, even those that a skim passes over."""
        for directory in filter(self.is_skimmed, directories if self.skimmed else ()):
            # The host may have no such directory.
            with suppress(OSError), closing(self._tree.open(directory, os.O_DIRECTORY)) as opened:
                self._watch_skimmed(directory, opened)

    @property
    def descriptor(self) -> int | None:
        """A descriptor that is readable when events wait. None if the tree cannot be watched."""
        return self._inotify.fileno() if self._inotify else None

    def backlog(self) -> int:
        """About how many events are waiting, without reading any."""
        return len(self._events.paths) + (self._inotify.backlog() if self._inotify else 0)

    def walk(self, top: bytes = ROOT) -> list[bytes]:
        """Everything below `top`, which is watched from now on."""
        return [path for path in self._tree.walk(top, self._enter) if path not in self._hidden]

    def scan(self) -> Iterator[tuple[bytes, os.stat_result]]:
        """Like `walk`, with each status. It includes hidden paths, but not what is below them."""
        return self._tree.scan(self._enter)

    def _enter(self, directory: bytes, opened: int) -> bool:
        """Watch a directory that a walk has reached. Returns whether to descend into it."""
        if directory in self._hidden:
            return False
        if self.is_skimmed(directory):
            if is_bulk(directory):
                return False
            if len(self._skimmed_watches) < self._most_watches // 2:
                self._watch_skimmed(directory, opened)
        elif self._inotify:
            try:
                self._directories[self._inotify.watch(opened, _MASK)] = directory
                has_room = len(self._directories) - len(self._skimmed_watches) <= self._most_watches
            except OSError:
                has_room = False
            if not has_room:
                self._give_up()
        return True

    def _watch_skimmed(self, directory: bytes, opened: int) -> None:
        if self._inotify:
            with suppress(OSError):  # the user has no watch left
                self._skimmed_watches.add(watch := self._inotify.watch(opened, _MASK))
                self._directories[watch] = directory

    def _give_up(self) -> None:
        if self._inotify:
            self._inotify.close()
        self._inotify = None

    def peek(self) -> Events:
        """All that has happened since the last `take`."""
        if self._inotify:
            self._read(self._inotify)
        self._events.lost |= self._inotify is None
        return self._events

    def take(self) -> Events:
        """Return all that has happened since the last call, and forget it."""
        events = self.peek()
        if events:
            self._events = Events()
        return events if events else Events()

    def _read(self, source: inotify.Inotify) -> None:
        came: set[bytes] = set()
        moved: set[bytes] = set()
        for watch, mask, name in source.events():
            directory = self._directories.get(watch)
            if mask & inotify.OVERFLOW:
                self._events.lost = True
            elif mask & inotify.WATCH_GONE:
                self._directories.pop(watch, None)
                self._skimmed_watches.discard(watch)
            elif directory is not None:
                path = join(directory, name) if name else directory
                if path in self._hidden:
                    continue
                self._events.paths.add(path)
                if mask & _CAME:
                    self._events.arrived.add(path)
                    if mask & (inotify.CREATE | inotify.IS_DIRECTORY):
                        self._events.created.add(path)
                elif mask & _WENT:
                    self._events.went.add(path)
                if mask & inotify.IS_DIRECTORY and mask & (_CAME | _WENT):
                    self._events.trees.add(path)
                    if mask & _CAME:
                        came.add(path)
                    elif mask & inotify.MOVED_FROM:
                        moved.add(path)
        if moved:
            self._events.moved |= moved
            self._unwatch(source, moved)
        arrived = came | moved  # another directory may have taken a moved one's place
        for path in arrived:
            if arrived.isdisjoint(ancestors(path)):
                self._events.paths.update(self.walk(path))

    def _unwatch(self, source: inotify.Inotify, tops: set[bytes]) -> None:
        """Stop watching moved directories, which would go on reporting under their old names."""
        prefixes = tuple(top + b"/" for top in tops)
        for watch, directory in list(self._directories.items()):
            if directory in tops or directory.startswith(prefixes):
                source.unwatch(watch)
                del self._directories[watch]
