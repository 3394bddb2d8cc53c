"""Making pnpm use the same store in the jail as outside.

pnpm takes a store only if it can hard-link from there into the project. In the jail the two are
different mounts, so it would start an empty store, and refuse a node_modules made from the other.
A store that is named in its settings is used regardless, by copying.
"""

import glob
import json
import os
import re
import shutil
from collections.abc import Mapping
from pathlib import PurePath
from typing import NamedTuple

from shadowsh.places import is_within
from shadowsh.policy.hostpaths import read_small

_STORE_SETTING = re.compile(r"""(?m)^storeDir:[ \t]*(["']?)(.+?)\1(?:[ \t]+#.*|\s*)$""")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


class PnpmNeeds(NamedTuple):
    """What to add to the jail."""

    caches: list[str]
    files: dict[str, bytes]


def _directory(environment: Mapping[str, str], variable: str, below: str = "") -> str | None:
    value = environment.get(variable, "")
    return os.path.normpath(f"{value}/{below}") if value.startswith("/") else None


def _is_store(path: str) -> bool:
    """Whether it holds packages. Without that, a setting could name any directory."""
    return bool(glob.glob("v[0-9]*/files/", root_dir=path))


def _named_store(home: str, settings: str, environment: Mapping[str, str]) -> str | None:
    """The store that a variable or the person's settings name."""
    named = environment.get("pnpm_config_store_dir") or environment.get("PNPM_CONFIG_STORE_DIR")
    if not named and (line := _STORE_SETTING.search(os.fsdecode(read_small(settings) or b""))):
        named = _VARIABLE.sub(lambda match: environment.get(match[1], match[0]), line[2])
    if named and named.startswith("~/"):
        named = home + named[1:]
    return os.path.normpath(named) if named and named[0] == "/" and "\0" not in named else None


def _default_store(project: str, home: str, environment: Mapping[str, str]) -> str:
    """The store in home, or the one that pnpm has made on the project's own file system."""
    if os.path.isdir(home) and os.stat(home).st_dev != os.stat(project).st_dev:
        for above in reversed(PurePath(project).parents):
            if _is_store(store := str(above / ".pnpm-store")):
                return store
    return (
        _directory(environment, "PNPM_HOME", "store")
        or _directory(environment, "XDG_DATA_HOME", "pnpm/store")
        or f"{home}/.local/share/pnpm/store"
    )


def pnpm_needs(project: str, home: str, environment: Mapping[str, str]) -> PnpmNeeds:
    """The person's store, and a settings file that names it. Nothing if they have no pnpm."""
    usual = f"{home}/.config/pnpm/config.yaml"
    settings = (
        _directory(environment, "PNPM_CONFIG_HOME", "config.yaml")
        or _directory(environment, "XDG_CONFIG_HOME", "pnpm/config.yaml")
        or usual
    )
    store = _named_store(home, settings, environment) or _default_store(project, home, environment)
    is_warm = _is_store(store) and os.stat(store).st_uid == os.geteuid()
    # A store that is yet to be made can be made only in the jail's home.
    if not is_warm and not (
        is_within(os.path.realpath(store), home)
        and shutil.which("pnpm", path=environment.get("PATH", ""))
    ):
        return PnpmNeeds([], {})
    # In a file, and not a variable, so that a project's own setting still wins.
    text = os.fsencode(f"storeDir: {json.dumps(store, ensure_ascii=False)}\n")
    moved = os.path.join(os.path.realpath(os.path.dirname(settings)), "config.yaml")
    places = [path for path in (usual, moved) if is_within(path, home)]
    return PnpmNeeds([store] if is_warm else [], dict.fromkeys(places, text))
