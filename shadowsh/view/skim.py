"""A quick look at a home directory, which is too large to read as a project is read."""

import os
import re
from collections import deque
from collections.abc import Callable, Collection, Iterator

from shadowsh.linux.tree import Tree
from shadowsh.secrets.filenames import kind_by_name, may_name_a_secret

# Tools keep tokens under any name. So this many settings are judged by their content, and as many
# files whose names only hint at a secret.
_MOST_READ = 3000
_MOST_IN_ONE_DIRECTORY = 200
_SETTINGS_DEPTH = 4  # as in .config/tool/profile/file
# Installed packages and git's objects, which hold most of a home's files and none of its secrets.
_BULK = tuple(
    b"/" + name
    for name in (
        b"node_modules", b"site-packages", b"__pycache__", b".git/objects", b".rustup",
        b".cargo/registry", b"go/pkg/mod", b".m2/repository", b".gradle/caches", b"pnpm/store",
    )
)  # fmt: skip
_NAMES_BY_PLACE = re.compile(rb"/\.(?:git/.*logs|envs)(?:/|\Z)")


def is_bulk(directory: bytes) -> bool:
    return directory.endswith(_BULK)


def skim(
    tree: Tree, top: bytes, enter: Callable[[bytes, int], bool], words: Collection[bytes]
) -> Iterator[bytes]:
    """The paths below `top` that may be secrets, by their names or as settings, nearest first.

    `enter` sees each open directory first, and may decline it. Any path that has one of the `words`
    in it, in lower case, is given too.
    """
    pending, settings_left, suspects_left = deque([(top, 0)]), _MOST_READ, _MOST_READ
    while pending:
        directory, depth = pending.popleft()
        try:
            opened = tree.open(directory, os.O_DIRECTORY)
        except OSError:  # it has gone, or the jail cannot list it either
            continue
        try:
            entries = list(os.scandir(opened)) if enter(directory, opened) else []
            below = [entry.name for entry in entries if entry.is_dir(follow_symlinks=False)]
        finally:
            os.close(opened)
        start = directory + b"/"
        pending += [(start + os.fsencode(name), depth + 1) for name in below]
        joined = os.fsencode("/".join([entry.name for entry in entries]))
        is_dotted = directory.find(b"/.") >= 0
        if may_name_a_secret(joined) or (is_dotted and _NAMES_BY_PLACE.search(directory)):
            for name in joined.split(b"/"):
                if kind_by_name(start + name):
                    yield start + name
                elif suspects_left > 0 and may_name_a_secret(name):
                    suspects_left -= 1
                    yield start + name
        if entries and words and any(map((start + joined).lower().__contains__, words)):
            paths = (start + name for name in joined.split(b"/"))
            yield from (path for path in paths if any(map(path.lower().__contains__, words)))
        holds_settings = is_dotted and depth < _SETTINGS_DEPTH and b"/.git/" not in start
        if entries and settings_left > 0 and (holds_settings or not depth):
            names = sorted(joined.split(b"/"))[: _MOST_IN_ONE_DIRECTORY if depth else None]
            settings_left -= len(names)
            yield from (start + name for name in names)
