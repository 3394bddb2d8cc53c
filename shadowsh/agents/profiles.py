"""The profiles that come with shadowsh, and those that the person has added or added to."""

import os
import shlex
from contextlib import suppress
from functools import cache

import msgspec

from shadowsh import places
from shadowsh.config.profile import Profile
from shadowsh.config.schema import Table, nearest
from shadowsh.config.settings import Settings, merged
from shadowsh.errors import EXIT_USAGE, ShadowError
from shadowsh.text.quoting import quote

_ALIASES = {"claude-code": "claude", "gemini-cli": "gemini", "roo-code": "roo"}


@cache
def _built_in() -> Table:
    import tomllib

    with open(f"{places.package_directory()}/agents/profiles.toml", "rb") as file:
        return tomllib.load(file)


class Profiles:
    """Every agent profile by name: the built-in ones, merged with the person's settings."""

    def __init__(self, settings: Settings) -> None:
        self.all: dict[str, Profile] = {}
        for name, table in merged(_built_in()["agents"], settings.table.get("agents", {})).items():
            table = {"title": name, "commands": [name]} | table
            providers = _built_in()["providers"] if table.get("any_provider") else {}
            self.all[name] = msgspec.convert(merged(table, providers), Profile)

    def name_for_command(self, program: str) -> str | None:
        command = os.path.basename(program)
        return next((name for name, each in self.all.items() if command in each.commands), None)

    def checked_name(self, name: str) -> str:
        """Resolve a profile's name, alias or command to its name, or raise a ShadowError."""
        found = name if name in self.all else (_ALIASES.get(name) or self.name_for_command(name))
        if found:
            return found
        hint = f"did you mean {nearest(name, self.all)}? The profiles are: {', '.join(self.all)}"
        raise ShadowError(f"there is no agent profile {quote(name[:100])}", hint, EXIT_USAGE)


def unwrap(profile: Profile, command: bytes) -> tuple[bytes, bool]:
    """Take the model's command out of the agent's wrapper.

    Returns the command, and whether it is the agent's own housekeeping instead.
    """
    import re

    text = os.fsdecode(command)
    for pattern in profile.unwrap:
        if match := re.fullmatch(pattern, text, re.DOTALL):
            parts = match.groupdict()
            with suppress(ValueError):  # not exactly one shell word: try the next pattern
                (inner,) = shlex.split(parts["word"]) if parts.get("word") else [parts.get("text")]
                return os.fsencode(inner or text), False
    return command, any(re.fullmatch(each, text, re.DOTALL) for each in profile.housekeeping)
