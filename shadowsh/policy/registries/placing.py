"""Where in the jail the copies of registry settings go."""

import os
from collections.abc import Collection, Mapping

from shadowsh.places import within_any

# In an install these are shown whole, without their secrets, since builds need their settings.
_SHOWN_WHOLE = ("config", "config.toml")


def placed(copies: Mapping[str, bytes], installs: Collection[str]) -> dict[str, bytes]:
    """The copies by their paths in the jail. `installs` are the directories that it shows.

    Inside one of those, a copy can only take the place of a file that the host has.
    """
    files = {}
    for path, text in copies.items():
        directory, name = os.path.split(path)
        real = f"{os.path.realpath(directory)}/{name}"
        if not within_any(real, installs):
            files[path] = text
        elif os.path.isfile(real) and name not in _SHOWN_WHOLE:
            files[real] = text
    return files
