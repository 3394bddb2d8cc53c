"""The person's account and groups, for a jail that cannot reach their directory service."""

import grp
import os
import pwd
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from shadowsh.policy.hostpaths import read_small

_PASSWD, _GROUP, _SWITCH = "/etc/passwd", "/etc/group", "/etc/nsswitch.conf"
_LOOKUP_SECONDS = 0.25  # a directory can take seconds over hundreds of large groups
_SOURCES = re.compile(rb"(?m)^([ \t]*(?:passwd|group)[ \t]*:)(?![ \t]*files\b)")


def _line(*fields: object) -> bytes:
    return os.fsencode(":".join(re.sub(r"[:\n]", " ", str(each)) for each in fields) + "\n")


def _ids(table: bytes) -> set[int]:
    return {int(each) for each in re.findall(rb"(?m)^[^:#+\n]+:[^:\n]*:(\d+):", table)}


def _group_lines(name: str, ids: list[int]) -> Iterator[bytes]:
    """An entry for each group that has a name. Its other members are none of the jail's concern."""
    deadline = time.monotonic() + _LOOKUP_SECONDS
    for number in ids:
        with suppress(KeyError):
            group = grp.getgrgid(number)
            is_listed = number != os.getegid() or name in group.gr_mem
            yield _line(group.gr_name, "x", number, name if is_listed else "")
        if time.monotonic() > deadline:
            return


def _with_lines(table: bytes, lines: bytes) -> bytes:
    return table + (b"\n" if table and not table.endswith(b"\n") else b"") + lines


@cache
def account_files() -> dict[str, bytes]:
    """Stand-ins for the files in /etc that lack the account or its groups, by path."""
    users, groups = read_small(_PASSWD), read_small(_GROUP)
    try:
        me = pwd.getpwuid(os.geteuid())
    except KeyError:  # it has no name outside either
        return {}
    files, ids = {}, [os.getegid()]
    if users is not None and me.pw_uid not in _ids(users):
        files[_PASSWD] = _with_lines(users, _line(me.pw_name, "x", *me[2:]))
        ids += os.getgrouplist(me.pw_name, me.pw_gid)
    if groups is not None:
        local = _ids(groups)
        missing = [number for number in dict.fromkeys(ids) if number not in local]
        if lines := b"".join(_group_lines(me.pw_name, missing)):
            files[_GROUP] = _with_lines(groups, lines)
    if files and (switch := read_small(_SWITCH)):
        # The files go first, or each lookup would wait for the service.
        files[_SWITCH] = _SOURCES.sub(rb"\1 files ", switch)
    return files
