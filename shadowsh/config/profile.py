"""What an agent's profile may say. docs/agents.md explains each key."""

import re
from typing import Annotated, Literal

import msgspec

from shadowsh.config.hosts import parse_rules

# Below home or the project, and never the whole of it.
Relative = Annotated[str, msgspec.Meta(pattern=r"^(?!/|(.*/)?\.\.?(/|$)|.*//|.*/$)[^\x00]+$")]
Word = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*$")]
Variable = Annotated[str, msgspec.Meta(pattern=r"^[A-Za-z_]\w*$")]
Cloud = Literal["bedrock", "vertex", "foundry"]


class DirectoryFlags(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How an agent's command line adds directories to its workspace."""

    flags: tuple[str, ...]
    takes_several: bool = False
    separator: str = ""
    relative_to: tuple[str, ...] = ()


class Profile(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """How to run one agent: what it may reach, and where it keeps its files."""

    title: str = ""
    commands: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    any_provider: bool = False
    clouds: dict[Cloud, dict[str, str]] = {}
    set: dict[Variable, Word] = {}

    config: tuple[Relative, ...] = ()
    state: tuple[Relative, ...] = ()
    login: tuple[Relative, ...] = ()
    mixed: dict[Relative, tuple[str, ...]] = {}
    mixed_settings: dict[Relative, tuple[str, ...]] = {}
    generated: tuple[Relative, ...] = ()
    conversations: Literal["", "claude", "codex"] = ""
    moved_by: dict[Relative, Word] = {}
    shared: tuple[Relative, ...] = ()
    shared_writable: tuple[Relative, ...] = ()
    project_config: tuple[Relative, ...] = ()
    saves: dict[Relative, tuple[str, ...]] = {}
    dotenv: tuple[Relative, ...] = ()
    home_dotenv: tuple[Relative, ...] = ()
    other_config: tuple[Word, ...] = ()

    can_nest: bool = False  # its sandbox is bubblewrap, and stays on under `nested`
    add_directory: DirectoryFlags | None = None

    has_sandbox: bool = False
    arguments: tuple[Word, ...] = ()
    unless: tuple[str, ...] = ()
    rewrite: dict[str, Word] = {}
    sandbox_off: tuple[str, ...] = ()

    unwrap: tuple[str, ...] = ()
    housekeeping: tuple[str, ...] = ()

    shell_env: dict[Variable, Word] = {}
    shell_note: str = ""
    ignores_shell: str = ""

    def __post_init__(self) -> None:
        for host in self.hosts:
            parse_rules(host)


def check_patterns(profile: Profile) -> None:
    """Check that a profile's regular expressions compile. Raises ValueError."""
    switches = (pattern for cloud in profile.clouds.values() for pattern in cloud.values())
    try:
        for pattern in (*profile.unwrap, *profile.housekeeping, *profile.sandbox_off, *switches):
            re.compile(pattern)
    except re.error as error:
        raise ValueError(f"{error.pattern!r} is not a regular expression: {error}") from None
