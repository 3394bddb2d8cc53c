"""What the verbs share."""

import os
from argparse import Namespace
from typing import Any

from shadowsh.errors import ShadowError
from shadowsh.places import is_within
from shadowsh.quoting import quote
from shadowsh.session.client import Control
from shadowsh.session.locate import Location, current_directory, locate

JSON_VERSION = 1


def location_of(options: Namespace) -> Location:
    return locate(options.project, options.session)


def ask(location: Location, verb: str, otherwise: dict[str, Any], **arguments: Any) -> Any:
    """One call. Looking at a session that does not exist must not create it."""
    if not location.exists():
        return otherwise
    with Control(location) as control:
        return control.call(verb, **arguments)


def print_json(location: Location | None, **fields: Any) -> None:
    import json

    about = {"project": location.project, "session": location.name} if location else {}
    print(json.dumps({"version": JSON_VERSION, **about, **fields}))


def _in_project(location: Location, path: str) -> str:
    """By its spelling, since the path may exist only in the view, or be a link itself."""
    project, cwd = location.project, current_directory()
    start = cwd if is_within(cwd, project) else project
    for base in (start, cwd):
        parts = os.path.normpath(os.path.join(base, path)).split("/")
        for count in range(2, len(parts) + 1):
            if path and is_within(real := os.path.realpath("/".join(parts[:count])), project):
                return os.path.relpath(os.path.join(real, *parts[count:]), project)
    if ".git" in os.path.normpath(path).split("/") and os.path.exists(path):
        return os.path.relpath(os.path.realpath(path), project)  # a worktree's git directory
    raise ShadowError(
        f"{quote(path) or 'an empty path'} is not in the project, {quote(project)}", "shadow status"
    )


def paths_of(location: Location, options: Namespace) -> list[str] | None:
    """None for all."""
    return [_in_project(location, path) for path in options.paths] or None
