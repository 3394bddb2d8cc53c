"""What is known of a machine when a jail is planned. Paths are real unless they say otherwise."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Found:
    """Something that exists on the host."""

    real: str
    links: Mapping[str, str] = field(default_factory=dict)  # on the way to it, with their targets
    can_be_overlay: bool = False


@dataclass(frozen=True)
class LeftOut:
    """A path that the jail does not see, though something points at it."""

    path: str
    pointer: str  # a path, or a $VARIABLE
    why: str  # it follows the pointer in a sentence


@dataclass(frozen=True)
class Facts:
    """All that `make_plan` needs to know about the host."""

    project: str
    home: str
    linked: str | None = None  # a git directory outside the project
    homes: frozenset[str] = frozenset()  # $HOME's, and the account's own
    state: frozenset[str] = frozenset()  # shadowsh's directories
    links_to_home: Mapping[str, str] = field(default_factory=dict)
    hidden: frozenset[str] = frozenset()  # credentials, our state, and the system's private files
    covers: Mapping[str, bool] = field(default_factory=dict)  # in the project; True if a directory
    system: tuple[Found, ...] = ()
    toolchains: tuple[Found, ...] = ()
    caches: tuple[Found, ...] = ()
    packages: tuple[Found, ...] = ()  # source code that the project links to
    omitted: frozenset[str] = frozenset()  # the parts of packages and caches that are not needed
    left_out: tuple[LeftOut, ...] = ()
    exposed: tuple[Found, ...] = ()  # by the configuration
    toolchain_secrets: Mapping[str, bool] = field(default_factory=dict)  # True if the file exists
    redacted: Mapping[str, bytes] = field(default_factory=dict)  # copies of toolchains' files
    generated: Mapping[str, bytes] = field(default_factory=dict)  # for /etc and the jail's home
    registry_files: Mapping[str, bytes] = field(default_factory=dict)  # in place of hidden ones
    start_up_links: Mapping[str, str] = field(default_factory=dict)  # to some of those
    own_links: Mapping[str, str] = field(default_factory=dict)  # that `shadow` needs in the jail
    modes: Mapping[str, int] = field(default_factory=dict)  # of generated files, where it matters
    git_links: Mapping[str, str] = field(default_factory=dict)  # to what git's pointers name
    git_stores: tuple[Found, ...] = ()  # object directories and the like, outside the roots
