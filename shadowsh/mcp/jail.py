"""The session that the tools act on, with the options that the person gave the server."""

import os
from typing import NamedTuple

from shadowsh import places
from shadowsh.api.arguments import run_settings
from shadowsh.api.results import RunOptions
from shadowsh.client.control import Control
from shadowsh.config.durations import seconds_of
from shadowsh.config.options import RUN_OPTIONS
from shadowsh.config.settings import Settings
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.store.location import Location
from shadowsh.text.quoting import quote

_LONGEST_PATH = 4095


class Jail(NamedTuple):
    location: Location
    options: RunOptions  # for every command; its paths are absolute

    @property
    def ends_jobs(self) -> bool:
        """Whether each command gets a cell of its own, which its background jobs end with."""
        given = run_settings(self.location, self.options)
        return any(value and RUN_OPTIONS[key].widens for key, value in given.items())

    def time_limit(self) -> float | None:
        """The most seconds that the person lets a command run."""
        limit = self.options.get("timeout") or Settings.load(self.location.project).config.timeout
        return seconds_of(limit) if limit else None

    def roots(self) -> list[str]:
        """The real paths of the project, and of the roots that the next command will have."""
        with Control(self.location) as control:
            added = control.call(verbs.Roots()).directories
        named = [os.path.realpath(each) for each in self.options.get("also", ())]
        return [*dict.fromkeys([self.location.project, *added, *named])]


def path_for_jail(path: str, roots: list[str]) -> str:
    """Check an agent's path, and spell it as the jail knows it.

    An editor may know a root by way of a symlink that the jail lacks. So the host resolves an
    absolute path until it enters a root. Only the jail can resolve the rest.
    """
    if not path or "\0" in path or len(path.encode()) > _LONGEST_PATH:
        hint = f"give 1 to {_LONGEST_PATH:,} bytes, with no NUL"
        raise ShadowError(f"{quote(path[:100]) or 'an empty string'} is not a path", hint)
    path = places.expand_home(path) if path.startswith("~/") else path
    names = path.split("/") if path.startswith("/") else []
    for count in range(2, len(names) + 1):
        if places.within_any(real := os.path.realpath("/".join(names[:count])), roots):
            return "/".join([real, *names[count:]])
    return path


def outside_the_view(path: str, real: str, roots: list[str]) -> ShadowError:
    """The refusal of `path`, which the jail resolves to `real`."""
    cause = f"{quote(path)} is"
    if real != os.path.normpath(os.path.join(roots[0], path)):
        cause = f"{quote(path)} leads through a symlink to {quote(real)}, which is"
    hint = f"use a path in {' or '.join(map(quote, roots))}; the user can add a root with --also"
    return ShadowError(f"{cause} outside the view (the project and its added roots)", hint)
