"""What a cell's file system is made of, as data."""

import enum

import msgspec

INIT = "/run/shadowsh/init"
SHELLS = "/run/shadowsh/shells"
SHELLRC = "/run/shadowsh/shellrc"


class Access(enum.Enum):
    READ = "read"
    WRITE = "write"
    DEVICE = "device"
    COVER = "cover"  # something empty, over a hidden path in the project


class Mount(msgspec.Struct, frozen=True, array_like=True):
    """Paths are bytes, since they need not be UTF-8."""

    source: bytes
    target: bytes
    access: Access


class CellSpec(msgspec.Struct, frozen=True):
    root: bytes
    mounts: tuple[Mount, ...]  # in order
    network: bool
    renames: bool  # whether the supervisor hears of each, to make a directory's possible
