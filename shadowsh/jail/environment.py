"""A caller's environment, as a command gets it."""

import os
import re
from collections.abc import Callable, Iterable
from functools import lru_cache

from shadowsh.jail.secrets import is_secret

_POINTS_AT_HOST = re.compile(
    rb"""
      .*_SOCK(ET)? | DBUS_.*_ADDRESS | DOCKER_HOST | CONTAINER_HOST | KUBECONFIG
    | DISPLAY | WAYLAND_DISPLAY | XAUTHORITY | XDG_RUNTIME_DIR | SWAYSOCK | I3SOCK
    | TMUX | TMUX_PANE | STY | KITTY_LISTEN_ON | NVIM | NVIM_LISTEN_ADDRESS
    | GPG_AGENT_INFO | SSH_AGENT_PID | .*_ASKPASS | VSCODE_.*IPC.*
    | GIT_CONFIG_GLOBAL
    """,
    re.VERBOSE,
)
# Dropped where they name a place that the jail cannot write, so that tools use their default.
_DIRECTORIES = frozenset(
    [b"TMPDIR", b"TMP", b"TEMP"]
    + [b"XDG_%b_HOME" % kind for kind in (b"CACHE", b"CONFIG", b"DATA", b"STATE")]
)
# Without this, `git status` rewrites the index, and so stages a change.
_ADDED = b"GIT_OPTIONAL_LOCKS=0\0"


class EnvironmentFilter:
    def __init__(self, passed: Iterable[str], is_writable: Callable[[str], bool]) -> None:
        self._passed = {os.fsencode(name) for name in passed}
        self._is_writable = is_writable
        self._decide = lru_cache(maxsize=1024)(self._decide_once)

    def __call__(self, environment: bytes) -> bytes:
        """Both are NAME=VALUE entries, each ending in NUL."""
        return b"".join([*map(self._decide, environment.split(b"\0")[:-1]), _ADDED])

    def _decide_once(self, entry: bytes) -> bytes:
        name, _, value = entry.partition(b"=")
        if name == b"GIT_OPTIONAL_LOCKS":
            return b""
        if name in self._passed:
            return entry + b"\0"
        if is_secret(name, value):
            # git refuses to run if one of a numbered set is missing.
            return name + b"=\0" if name.startswith(b"GIT_CONFIG_VALUE_") else b""
        unusable = name in _DIRECTORIES and not self._is_writable(os.fsdecode(value))
        return b"" if unusable or _POINTS_AT_HOST.fullmatch(name) else entry + b"\0"


def lookup(environment: bytes, name: bytes) -> str:
    """The value of a variable, or nothing."""
    _, found, rest = (b"\0" + environment).partition(b"\0" + name + b"=")
    return os.fsdecode(rest.partition(b"\0")[0]) if found else ""


def as_mapping(environment: bytes) -> dict[str, str]:
    entries = (os.fsdecode(entry).partition("=") for entry in environment.split(b"\0")[:-1])
    return {name: value for name, _, value in entries}
