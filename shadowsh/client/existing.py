"""Which sessions a project has, and what to say of a name that is not among them."""

import os
import re

from shadowsh.errors import ShadowError
from shadowsh.store.location import Location, project_directory
from shadowsh.text.quoting import quote

_MOST_NAMED = 8


def stored_names(project: str) -> list[str]:
    """The names that the project's sessions have taken, with their numbers in order."""

    def order(name: str) -> str:
        return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)

    try:
        names = os.listdir(project_directory(project))
    except FileNotFoundError:
        return []
    return sorted((name for name in names if not name.startswith(".")), key=order)


def existing_sessions(project: str) -> list[Location]:
    """Without those that are still being made."""
    every = (Location(project, name) for name in stored_names(project))
    return [location for location in every if location.exists()]


def no_such_session(location: Location) -> ShadowError:
    """The error for a session that does not exist. Its hint names those that do, nearest first."""
    from difflib import get_close_matches

    names = [each.name for each in existing_sessions(location.project)]
    names = [*map(quote, dict.fromkeys([*get_close_matches(location.name, names, 1), *names]))]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED:] = [f"and {len(names) - _MOST_NAMED:,} more"]
    hint = f"the project has {', '.join(names) or 'no sessions'}"
    return ShadowError(f"there is no session {location.name}", hint)
