"""Mounting the launcher over every shell in an agent's cell (see launcher/rings.c)."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

from shadowsh import places
from shadowsh.agents import ownsandbox
from shadowsh.jail.mounts import Access
from shadowsh.jail.mounttable import MountTable

SHELLS = ("sh", "bash", "dash", "ash", "zsh", "fish", "ksh", "mksh", "csh", "tcsh", "rbash", "nu")
PRIVATE = "/run/shadowsh/private"  # for the agent's own sockets, since /tmp is shared

_REAL_SHELLS = "/run/shadowsh/real"
_USUAL_DIRECTORIES = ("/bin", "/usr/bin", "/usr/local/bin")


def is_shell(program: str) -> bool:
    return os.path.basename(program).lstrip("-") in SHELLS


def starts_a_shell(program: str) -> bool:
    """Whether the program is a shell, or a script for one. False if it cannot be read."""
    with suppress(OSError), open(program, "rb") as file:
        first = os.fsdecode(file.readline(256))
        return is_shell(program) or (first[:2] == "#!" and any(map(is_shell, first[2:].split())))
    return False


def _installed_shells(path: str, names: Iterable[str]) -> Iterator[str]:
    directories = (each for each in (*_USUAL_DIRECTORIES, *path.split(":")) if each[:1] == "/")
    found = {os.path.realpath(f"{each}/{name}") for each in set(directories) for name in names}
    # A shell that links to one of these must stay: BusyBox is every other command too.
    others = ("busybox", "toybox", "shadowsh")
    return (each for each in found if os.path.isfile(each) and not each.endswith(others))


def with_second_ring(
    table: MountTable, path: str, socket_directory: str, *, is_nested: bool
) -> MountTable:
    """Add the mounts that send an agent's shell calls to a separate cell, its second ring.

    The launcher goes over each shell that the cell shows, and the real shells go elsewhere. If
    the agent may start a sandbox, bubblewrap counts as a shell, so the sandbox moves there whole.
    """
    launcher = f"{places.scripts_directory()}/shadowsh"
    shown = [os.fsdecode(mount.target) for mount in table.mounts if mount.access is Access.READ]
    added = [(socket_directory, places.AGENT_DIRECTORY, Access.SOCKETS)]
    for shell in _installed_shells(path, (*SHELLS, ownsandbox.PROGRAM) if is_nested else SHELLS):
        if any(places.is_within(shell, directory) for directory in shown):
            added += [(shell, _REAL_SHELLS + shell, Access.READ), (launcher, shell, Access.READ)]
    return table.with_mounts(added)
