"""Turning "show these host paths, but for those" into mounts and links."""

import os
import stat
from collections.abc import Iterable, Iterator

from shadowsh.places import is_within

_MOST_LINKS = 40


def links_along(path: str) -> dict[str, str]:
    """Each symlink met on the way to `path`, by its real place, with its target."""
    links: dict[str, str] = {}
    reached, ahead = "/", path.split("/")[::-1]
    for _ in range(_MOST_LINKS):
        while ahead:
            step = os.path.normpath(os.path.join(reached, ahead.pop()))
            try:
                target = os.readlink(step)
            except OSError:
                reached = step
                continue
            links[step] = target
            ahead += target.split("/")[::-1]
            reached = "/" if target.startswith("/") else reached
            break
    return links


def is_private(status: os.stat_result) -> bool:
    needed = stat.S_IROTH | stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
    return status.st_mode & needed != needed


def private_paths(directory: str, depth: int) -> Iterator[str]:
    """What not everyone may read, and sockets and FIFOs, which a read-only mount leaves open."""
    try:
        entries = list(os.scandir(directory))
    except OSError:
        return
    for entry in entries:
        try:
            if entry.is_symlink():
                continue
            if is_private(entry.stat()) or not (entry.is_file() or entry.is_dir()):
                yield entry.path
            elif depth > 1 and entry.is_dir():
                yield from private_paths(entry.path, depth - 1)
        except FileNotFoundError:
            continue


class Exposure:
    """Leaves a path out by binding its siblings. A mount over it would be dropped as soon as the
    host replaced the file, and could not hide one that appears later."""

    def __init__(self, holes: Iterable[str]) -> None:
        self.links: dict[str, str] = {}
        self._binds: set[str] = set()
        self._holes = set(holes)
        self._around_holes = {above for hole in self._holes for above in _above(hole)}

    def add(self, real: str) -> None:
        if real not in self._around_holes or not os.path.isdir(real):
            self._binds.add(real)
            return
        try:
            entries = list(os.scandir(real))
        except OSError:
            return
        for entry in entries:
            if entry.path in self._holes:
                continue
            if entry.is_symlink():
                self.links[entry.path] = os.readlink(entry.path)
            else:
                self.add(entry.path)

    def binds(self) -> list[str]:
        return sorted(path for path in self._binds if self._binds.isdisjoint(_above(path)))


def _above(path: str) -> Iterator[str]:
    while path != "/":
        path = os.path.dirname(path)
        yield path


def within_any(path: str, directories: Iterable[str]) -> bool:
    return any(is_within(path, directory) for directory in directories)
