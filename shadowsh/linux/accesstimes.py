"""The access time flags that a new /proc or /sys must have.

In a user namespace the kernel refuses any but those of the host's own mount, which may be noatime.
"""

import os

_STRICT = 1 << 24


def flags_like(path: str) -> int:
    """The mount flags that keep access times as the mount at `path` does."""
    present = os.statvfs(path).f_flag
    flags = present & (os.ST_NOATIME | os.ST_NODIRATIME)  # mount's own flags have the same values
    return flags if present & (os.ST_NOATIME | os.ST_RELATIME) else flags | _STRICT
