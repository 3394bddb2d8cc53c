"""Files that are in use, in words."""

import os
from collections.abc import Iterable

from shadowsh.protocol.shapes import Use
from shadowsh.text.quoting import name_some, quote


def _user(use: Use) -> str:
    place = "in the jail" if use["where"] == "jail" else "outside the jail"
    if "process" not in use:
        return f"a process {place}"
    return f"{quote(use['process'])} (pid {use.get('pid')} {place})"


def say_uses(uses: Iterable[Use]) -> str:
    """Such as "sqlite3 (pid 7 in the jail) is using app.db"."""
    paths: dict[str, set[bytes]] = {}
    for use in uses:
        paths.setdefault(_user(use), set()).add(os.fsencode(use["path"]))
    return "; ".join(f"{user} is using {name_some(sorted(each))}" for user, each in paths.items())
