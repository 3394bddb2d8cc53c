"""Facts about paths of the host: the links on the way to one, its content, and what is private."""

import os
import stat
from collections.abc import Collection, Iterator

from shadowsh.places import is_within, within_any

_MOST_LINKS = 40
_LARGEST_READ = 1 << 20


def read_small(path: str) -> bytes | None:
    """The content of a regular file. None if there is none, or it is large or unreadable."""
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_READ:
            return None
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def links_along(path: str) -> dict[str, str]:
    """Each symlink met on the way to `path`, by its real place, with its target."""
    links: dict[str, str] = {}
    reached, ahead = "/", path.split("/")[::-1]
    for _ in range(_MOST_LINKS):
        while ahead:
            step = os.path.normpath(os.path.join(reached, ahead.pop()))
            try:
                target = os.readlink(step)
            except OSError:  # not a link
                reached = step
                continue
            links[step] = target
            ahead += target.split("/")[::-1]
            reached = "/" if target.startswith("/") else reached
            break
    return links


def resolved_within(path: str, directory: str) -> str:
    """Where a path leads by the links in one directory. It tells nothing of what lies outside."""
    reached, ahead, followed = "/", path.split("/")[::-1], 0
    while ahead:
        step = os.path.normpath(os.path.join(reached, ahead.pop()))
        if followed < _MOST_LINKS and is_within(step, directory) and os.path.islink(step):
            target, followed = os.readlink(step), followed + 1
            ahead += target.split("/")[::-1]
            step = "/" if target.startswith("/") else reached
        reached = step
    return reached


def entries_of(directory: str) -> list[os.DirEntry[str]]:
    """What a directory holds. Nothing if it cannot be listed."""
    try:
        return list(os.scandir(directory))
    except OSError:
        return []


def all_but(directory: str, kept: Collection[str]) -> Iterator[str]:
    """The paths to leave out of a directory, so that only the `kept` ones below it show."""
    if not within_any(directory, kept):
        for entry in entries_of(directory):
            if any(is_within(path, entry.path) for path in kept):
                yield from all_but(entry.path, kept)
            else:
                yield entry.path


def is_private(status: os.stat_result) -> bool:
    """Whether other users may not read a file, or may not list and enter a directory."""
    needed = stat.S_IROTH | stat.S_IXOTH if stat.S_ISDIR(status.st_mode) else stat.S_IROTH
    return status.st_mode & needed != needed


def private_paths(directory: str, depth: int) -> Iterator[str]:
    """The paths to leave out of a system directory, down to `depth` levels.

    They are what not everyone may read, and sockets and FIFOs, which a read-only mount leaves open.
    """
    try:
        entries = list(os.scandir(directory))
    except OSError:  # missing, or unreadable in the jail too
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
