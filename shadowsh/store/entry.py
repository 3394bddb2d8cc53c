"""What is at one path of one tree, at one time."""

import os
import stat

import msgspec

from shadowsh.protocol.shapes import FileType

CLOCK_TICK_NS = 20_000_000  # file times can lag behind the clock by this much

_LATEST = 2**63 - 1  # the largest mtime that can be stored


class Entry(msgspec.Struct, array_like=True, gc=False):
    """The metadata of a file, link or directory, and what is known of its content.

    It is stored in the ledger, so a change of fields is a change of the ledger's format.
    """

    mode: int
    size: int
    mtime: int
    ctime: int
    inode: int
    content: bytes = b""  # a symlink's target; a file's digest, once it has been read
    binary: bool | None = None

    @classmethod
    def of(cls, status: os.stat_result) -> "Entry":
        """The entry for a `stat` result. An mtime that does not fit 64 bits becomes `_LATEST`."""
        mtime = status.st_mtime_ns
        if not -_LATEST < mtime < _LATEST:
            mtime = _LATEST
        return cls(status.st_mode, status.st_size, mtime, status.st_ctime_ns, status.st_ino)

    @property
    def stamp(self) -> tuple[int, ...]:
        """The fields that show a change: any change to the file alters one of them."""
        return self.mode, self.size, self.mtime, self.ctime, self.inode

    def is_renamed_as(self, other: "Entry") -> bool:
        """Whether both are one file, unwritten. A rename alters only the ctime."""
        return self.stamp[:3] == other.stamp[:3] and self.inode == other.inode

    def is_stamped(self, status: os.stat_result) -> bool:
        """Whether `status` has this entry's stamp. It builds no tuple, as a scan asks it often."""
        return (
            self.ctime == status.st_ctime_ns
            and self.inode == status.st_ino
            and self.size == status.st_size
            and self.mode == status.st_mode
            and (self.mtime == status.st_mtime_ns or self.mtime == _LATEST)
        )

    @property
    def permissions(self) -> int:
        return stat.S_IMODE(self.mode)

    @property
    def type(self) -> FileType:
        return _TYPES.get(stat.S_IFMT(self.mode), "special")


NEW_DIRECTORY = Entry(stat.S_IFDIR | 0o755, 0, 0, 0, 0)

_TYPES: dict[int, FileType] = {
    stat.S_IFREG: "file",
    stat.S_IFLNK: "symlink",
    stat.S_IFDIR: "directory",
}


def is_file(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISREG(entry.mode)


def is_directory(entry: Entry | None) -> bool:
    return entry is not None and stat.S_ISDIR(entry.mode)


def is_untouched(then: Entry | None, now: Entry | None) -> bool:
    """Whether a path is unchanged between two looks. A directory's contents do not count."""
    if then is None or now is None:
        return then is now
    return then.mode == now.mode if stat.S_ISDIR(now.mode) else then.stamp == now.stamp


def known_equal(one: Entry | None, other: Entry | None) -> bool:
    """Whether type, mode and content are equal, as far as both have been read."""
    if one is None or other is None:
        return one is other
    if one.mode != other.mode:
        return False
    if stat.S_ISREG(one.mode) and not (one.content and other.content):
        return one.stamp == other.stamp
    return one.content == other.content
