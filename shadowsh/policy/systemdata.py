"""Finding the data that installed programs keep below /var, and not what services keep there."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache

from shadowsh.linux.mounts import mount_points
from shadowsh.places import is_within
from shadowsh.policy.hostpaths import is_private, read_small
from shadowsh.secrets.filenames import kind_by_name

_PARENTS = ("/var/lib", "/var/cache", "/var/opt", "/var/local", "/var/db")
# Known to come from packages. They are not searched: some are large, or have a private lock file.
_OF_PACKAGES = (
    *(
        f"/var/lib/{name}"
        for name in (
            "alternatives", "apt/lists", "apt/extended_states", "aspell", "command-not-found",
            "dbus/machine-id", "dictionaries-common", "gems", "ghc", "ghostscript", "ispell",
            "pacman/local", "pacman/sync", "rpm", "sgml-base", "tex-common", "texmf", "xml-core",
        )
    ),
    "/var/cache/apt/pkgcache.bin", "/var/cache/fonts", "/var/cache/man", "/var/db/pkg",
)  # fmt: skip
# The state of services that run as root, under a name that none of their units has.
_OF_SERVICES = (
    "AccountsService", "amazon", "cloud", "cni", "containers", "dhclient", "dhcp", "docker",
    "kubelet", "letsencrypt", "libvirt", "logrotate", "lxc", "lxd", "machines", "misc", "nfs",
    "rancher", "samba", "snapd", "sss", "sudo", "systemd", "tailscale", "waagent",
)  # fmt: skip
_UNITS = ("/etc/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system", "/etc/init.d")
_MOST_ENTRIES = 1000  # of one tree, which bounds the time that a session's start takes
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH


def _names(directory: str) -> list[str]:
    try:
        return os.listdir(directory)
    except OSError:  # most machines lack some of these directories
        return []


def _service_names() -> set[str]:
    """The names that a service's directory may have: those of units and of accounts."""
    units = (name.removesuffix(".service").rstrip("@") for d in _UNITS for name in _names(d))
    accounts = os.fsdecode(read_small("/etc/passwd") or b"").splitlines()
    return {*_OF_SERVICES, *units, *(line.partition(":")[0].lstrip("_") for line in accounts)}


def _is_public(status: os.stat_result) -> bool:
    """Whether it is a file or a directory that everyone may read, and only root may write."""
    is_plain = stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode)
    is_roots = status.st_uid == 0 and not status.st_mode & _WRITABLE_BY_OTHERS
    return is_plain and is_roots and not is_private(status)


def _is_all_public(top: str) -> bool:
    """Whether a directory is small, has something in it, and is public through and through.

    One private file or socket marks it as a service's, whose other files may be as private.
    """
    pending, count = [top], 0
    while pending:
        with os.scandir(pending.pop()) as entries:
            for entry in entries:
                if (count := count + 1) > _MOST_ENTRIES:
                    return False
                if entry.is_symlink():
                    continue
                if not _is_public(entry.stat()) or kind_by_name(os.fsencode(entry.path)):
                    return False
                if entry.is_dir():
                    pending.append(entry.path)
    return count > 0


def _public_directories() -> Iterator[str]:
    services = _service_names()
    # A volume is a service's too, and one on the network could keep us waiting.
    volumes = [point for point in mount_points() if point.startswith("/var/")]
    for parent in _PARENTS:
        for name in _names(parent):
            path = f"{parent}/{name}"
            if name in services or path in _OF_PACKAGES or any(is_within(v, path) for v in volumes):
                continue
            with suppress(OSError):  # it is changing, or it is no directory
                if _is_public(os.lstat(path)) and _is_all_public(path):
                    yield path


@cache
def survey() -> tuple[str, ...]:
    """The paths of programs' data, as they were at the first call.

    Make that call before entering a user namespace, where root looks like any other account.
    """
    return (*filter(os.path.exists, _OF_PACKAGES), *sorted(_public_directories()))


def system_data(withheld: Collection[str]) -> list[str]:
    """The paths to show, without any that holds one of `withheld` or lies in one."""
    real = {path: os.path.realpath(path) for path in survey()}
    tops = tuple({"/" + each.split("/")[1] for each in real.values()})
    near = [os.path.normpath(path) for path in withheld if path.startswith(tops)]
    return [
        path
        for path, each in real.items()
        if not any(is_within(other, each) or is_within(each, other) for other in near)
    ]
