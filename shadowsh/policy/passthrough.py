"""The host's Unix sockets and devices that the person has named, and what each gives away."""

import glob
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from shadowsh import places
from shadowsh.errors import ShadowError, explain
from shadowsh.places import is_within, within_any
from shadowsh.policy.hidden import state_directories
from shadowsh.policy.hostpaths import links_along
from shadowsh.policy.provenance import applied_link
from shadowsh.policy.system import KERNEL
from shadowsh.text.quoting import quote

_OURS = os.path.dirname(places.INIT)
_TERMINALS = "/dev/pts"
_NEVER_THE_HOSTS = ("/dev/ptmx", "/dev/pts/ptmx")  # the jail has terminals of its own
_VARIABLE = re.compile(r"\$(\w+|\{\w+\})")
_SOCKET_URL = re.compile(r"unix:(?://|path=)?([^,]*).*")

# What a socket or a device lets the jail do, by how its path ends.
_CONTAINERS = "start a container that has all of the host's files, which amounts to root"
_SOCKET_POWERS = {
    r"(docker|podman|containerd|crio|cri-dockerd|buildkit|balena|k3s)[^/]*\.sock(\.\w+)?"
    r"|(\.?docker|podman|containerd|\.colima)/(.*/)?[^/]*\.sock"
    r"|(lxd|incus)/unix\.socket[^/]*|io\.podman": _CONTAINERS,
    r"libvirt/[^/]*-sock|snapd[^/]*\.socket|multipass_socket|daemon-socket/socket": (
        "use a system service, which can amount to root"
    ),
    r"systemd/(private|io\.systemd\.[^/]*)|system_bus_socket|user/\d+/bus|dbus-[^/]*|dbus/[^/]*": (
        "start programs outside the jail through systemd or D-Bus, which can amount to root"
    ),
    r"\.X11-unix/X\d+|tmux-\d+/[^/]*|screen/S-[^/]*/[^/]*|(sway-ipc|nvim|vscode-ipc|kitty)[^/]*"
    r"|i3/ipc-socket[^/]*|emacs\d*/server": "run commands as you, outside the jail",
}
_DEVICE_POWERS = {
    r"dev/(k?mem|port|sg\d+|nvme\d+|mapper/control)": "reach the hardware, which amounts to root",
    r"dev/(uinput|uhid|input/event\d+|tty\d+|console|vcs\w*)": "read or fake what you type",
}
_DISK_POWER = "read every file on that disk, and change it if you may"


class Passed(NamedTuple):
    """One socket or device node. A server that starts again makes a new one, which is unequal."""

    named: str
    real: str
    target: str  # where the jail has it
    mode: int  # only its type
    identity: tuple[int, int, int]

    @property
    def is_socket(self) -> bool:
        return stat.S_ISSOCK(self.mode)

    @property
    def warning(self) -> str | None:
        """What the person should know, if it leads out of the jail."""
        powers = _SOCKET_POWERS if self.is_socket else _DEVICE_POWERS
        found = (
            power
            for ending, power in powers.items()
            if any(re.search(rf"/({ending})\Z", path) for path in (self.named, self.real))
        )
        power = _DISK_POWER if stat.S_ISBLK(self.mode) else next(found, None)
        return power and f"warning: with {quote(self.named)}, the jail can {power}"


class UnusableError(ShadowError):
    """A named socket or device that cannot be passed."""

    def __init__(self, path: str, why: str, hint: str) -> None:
        super().__init__(f"cannot pass {quote(path)} to the jail: {why}", hint)


def option_for(mode: int) -> str:
    """The option that gives the jail a file of this type."""
    if stat.S_ISSOCK(mode):
        return "--socket"
    return "--device" if stat.S_ISCHR(mode) or stat.S_ISBLK(mode) else "--expose"


def _absolute(entry: str, project: str, variables: Mapping[str, str]) -> str:
    """An entry as a path. It may start with a variable, as $SSH_AUTH_SOCK differs at each login."""
    if start := _VARIABLE.match(entry):
        if not (value := variables.get(start[1].strip("{}"))):
            raise UnusableError(entry, "it was not set when the session started", "shadow stop")
        entry = value + entry[start.end() :]
    return os.path.normpath(os.path.join(project, places.expand_home(entry)))


def _inspect(path: str, option: str, roots: list[str]) -> Passed:
    try:
        status = os.stat(real := os.path.realpath(path))
    except (FileNotFoundError, NotADirectoryError):
        hint = "check the path, and that its server runs" if option == "--socket" else "check it"
        raise UnusableError(path, "there is no such path", hint) from None
    except OSError as error:
        raise UnusableError(path, str(error.strerror), explain("", error).hint) from None
    if (fitting := option_for(status.st_mode)) != option:
        is_directory = stat.S_ISDIR(status.st_mode)
        hint = "name the socket in it" if is_directory else f"use {fitting}"
        raise UnusableError(path, f"it is not a {option.removeprefix('--')}", hint)
    links, target = links_along(path), real
    # Such a link may have come with a clone, or from the jail.
    if any(within_any(link, roots) for link in links) and not within_any(real, roots):
        why = f"a symlink in the project leads it to {quote(real)}"
        raise UnusableError(path, why, "if you mean that, name it")
    if link := applied_link(path, roots[0]):
        raise UnusableError(path, f"the jail made the link {quote(link)}", f"name {quote(real)}")
    if is_within(real, _TERMINALS) and option == "--device":
        # The jail's /dev/pts is its own, so a virtual serial port takes the place of its link.
        target = next((link for link in reversed(links) if os.path.realpath(link) == real), real)
    if within_any(target, [*state_directories(), *KERNEL, _OURS]) or real in _NEVER_THE_HOSTS:
        raise UnusableError(path, "the jail has its own, or must not have it", "name another path")
    # The kernel reuses inode numbers. A device's times change with each use.
    made = status.st_mtime_ns if option == "--socket" else status.st_rdev
    identity = status.st_dev, status.st_ino, made
    return Passed(path, real, target, stat.S_IFMT(status.st_mode), identity)


def find_socket(entry: str, roots: list[str], variables: Mapping[str, str]) -> list[Passed]:
    """The socket that an entry of `socket` names. `roots` starts with the project."""
    return [_inspect(_absolute(entry, roots[0], variables), "--socket", roots)]


def find_devices(entry: str, roots: list[str], variables: Mapping[str, str]) -> list[Passed]:
    """The nodes that an entry of `device` names, holds or matches. Raises UnusableError."""
    path = _absolute(entry, roots[0], variables)
    if not os.path.isdir(path) and (os.path.lexists(path) or glob.escape(path) == path):
        return [_inspect(path, "--device", roots)]
    found = []
    for match in [path] if os.path.isdir(path) else sorted(glob.glob(path)):
        inside = sorted(glob.glob(f"{glob.escape(match)}/*"))
        for each in inside or [match]:
            # Not through /dev/fd and its like, which would be the supervisor's descriptors.
            if not any(within_any(link, KERNEL) for link in links_along(each)):
                with suppress(UnusableError):  # a pattern also matches what is not a device
                    found.append(_inspect(each, "--device", roots))
    if not found:
        raise UnusableError(path, "no device matches it", "check it")
    return found


def variables_naming(sockets: Iterable[Passed], variables: Mapping[str, str]) -> Iterator[str]:
    """The variables whose value is one of the sockets, as SSH_AUTH_SOCK or DOCKER_HOST may be."""
    paths = {path for each in sockets if each.is_socket for path in (each.named, each.real)}
    for name, value in variables.items():
        url = _SOCKET_URL.fullmatch(value)
        if os.path.normpath(url[1] if url else value) in paths:
            yield name


def check_exposed(path: str) -> None:
    """Raise ShadowError for a socket or a device, which a read-only view does not make usable."""
    with suppress(OSError):  # whoever shows it reports that
        if (option := option_for(os.stat(path).st_mode)) != "--expose":
            cause = f"cannot expose {quote(path)}: it is a {option.removeprefix('--')}"
            raise ShadowError(cause, f"use {option} {quote(path)}")
