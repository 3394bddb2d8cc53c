"""Whether a process is about to give a file to someone who does not exist in its namespace.

The kernel answers that with EINVAL. Outside it would be EPERM, which is the only error that
fakeroot, and many a program that tries to keep a file's owner, goes on after.
"""

import errno
import os
from typing import Any

from shadowsh.linux.libc import by_architecture
from shadowsh.linux.seccomp import Notification

# chown, fchown, lchown and fchownat, with the place of the user id. The group id follows it.
CALLS = {
    number: place
    for number, place in (
        (by_architecture(x86_64=92, aarch64=-1), 1),
        (by_architecture(x86_64=93, aarch64=55), 1),
        (by_architecture(x86_64=94, aarch64=-1), 1),
        (by_architecture(x86_64=260, aarch64=54), 2),
    )
    if number >= 0
}

_UNCHANGED = 0xFFFFFFFF


def add_rules(rules: Any, *, notify: bool) -> None:
    """Make a seccomp filter send the supervisor each call that may name a stranger.

    Without `notify`, it refuses the ids below the person's, which include the system's. A rule
    cannot say "neither this id nor -1".
    """
    import pyseccomp as lib

    action, test = (lib.NOTIFY, lib.NE) if notify else (lib.ERRNO(errno.EPERM), lib.LT)
    for number, first in CALLS.items():
        for place, own in enumerate((os.geteuid(), os.getegid()), first):
            rules.add_rule(action, number, lib.Arg(place, test, own))


def _exists(pid: int, table: str, argument: int) -> bool:
    if (wanted := argument & _UNCHANGED) == _UNCHANGED:
        return True
    # The caller's own table, since it may be in a sandbox of its own.
    with open(f"/proc/{pid}/{table}") as file:
        ranges = [map(int, line.split()) for line in file]
    return any(first <= wanted < first + count for first, _, count in ranges)


def names_a_stranger(call: Notification) -> bool:
    """Whether a chown call names a user or a group that the caller's namespace lacks."""
    user, group = call.arguments[CALLS[call.number] :][:2]
    return not (_exists(call.pid, "uid_map", user) and _exists(call.pid, "gid_map", group))
