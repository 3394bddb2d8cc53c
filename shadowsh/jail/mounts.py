"""What a cell's file system is made of, as data."""

import enum

import msgspec


class Access(enum.Enum):
    """What a cell may do with a mount."""

    READ = "read"
    WRITE = "write"
    DEVICE = "device"
    COVER = "cover"  # something empty, over a hidden path in the project
    PLAIN_FILES = "plain files"  # writable, but with no links, sockets or FIFOs
    SOCKETS = "sockets"  # read-only, and its sockets can be connected to


class Mount(msgspec.Struct, frozen=True, array_like=True):
    """One bind mount of a cell. Paths are bytes, since they need not be UTF-8."""

    source: bytes
    target: bytes
    access: Access


class CellSpec(msgspec.Struct, frozen=True):
    """All that the builder needs to make a cell."""

    root: bytes
    mounts: tuple[Mount, ...]  # in order
    renames: bool  # notify the supervisor of each rename and link, which an overlay gets wrong
    most_processes: int
    scaffolds: tuple[bytes, ...] = ()  # read-only directories, below which a root can be added
    has_landlock: bool = True
    has_high_pids: bool = False  # so that its pids are not taken for those of another cell
    is_nested: bool = False  # its commands may make namespaces and mounts of their own
