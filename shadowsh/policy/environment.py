"""A caller's environment, as a command gets it."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache

from shadowsh import places
from shadowsh.policy.caches import MOVING_VARIABLES, OUTPUTS, is_provided
from shadowsh.policy.gitoverrides import with_overrides
from shadowsh.secrets.variables import SecretValues, is_secret

_POINTS_AT_HOST = re.compile(
    rb"""
      .*_SOCK(ET)? | DBUS_.*_ADDRESS | DOCKER_HOST | CONTAINER_HOST | KUBECONFIG
    | AWS_(DEFAULT_)?PROFILE
    | DISPLAY | WAYLAND_DISPLAY | XAUTHORITY | XDG_RUNTIME_DIR | SWAYSOCK | I3SOCK
    | TMUX | TMUX_PANE | STY | KITTY_LISTEN_ON | NVIM | NVIM_LISTEN_ADDRESS
    | GPG_AGENT_INFO | SSH_AGENT_PID | .*_ASKPASS | VSCODE_.*IPC.*
    | GIT_CONFIG_GLOBAL
    | (?i: (npm_config_|pip_|yarn_)? (https?_|all_|ftp_)? proxy )
    """,
    re.VERBOSE,
)
# Dropped where they name a place that the jail cannot write, so that tools use their default.
_DIRECTORIES = frozenset(
    [b"TMPDIR", b"TMP", b"TEMP"]
    + [name.encode() for name in MOVING_VARIABLES]
    + [b"XDG_%b_HOME" % kind for kind in (b"CACHE", b"CONFIG", b"DATA", b"STATE")]
)
# Moved below the jail's own /var/tmp instead, since the default is in the project.
_OUTPUTS = frozenset(name.encode() for name in OUTPUTS)


class EnvironmentFilter:
    """Drops the variables that hold secrets, or that point at the host.

    Each of `passed` is a NAME to keep, or a NAME=VALUE to set. It adds the secret values that it
    sees to `secrets`.
    """

    def __init__(
        self,
        passed: Iterable[str],
        is_writable: Callable[[str], bool],
        secrets: SecretValues,
    ) -> None:
        entries = [os.fsencode(entry).partition(b"=") for entry in passed]
        self._passed = {name for name, has_value, _ in entries if not has_value}
        self._set = {name: value for name, has_value, value in entries if has_value}
        self._set = {b"GIT_OPTIONAL_LOCKS": b"0"} | self._set  # or `git status` stages an index
        self._added = b"".join(b"%b=%b\0" % entry for entry in self._set.items())
        self._is_writable = is_writable
        self._secrets = secrets
        for name, value in self._set.items():
            secrets.note(name, value)
        self._decide = lru_cache(maxsize=1024)(self._decide_once)

    def __call__(self, environment: bytes) -> bytes:
        """Filter an environment. It and the result are NAME=VALUE entries, each ending in NUL."""
        kept = b"".join([*map(self._decide, environment.split(b"\0")[:-1]), self._added])
        return with_overrides(kept)

    def _decide_once(self, entry: bytes) -> bytes:
        name, _, value = entry.partition(b"=")
        self._secrets.note(name, value)
        if name in self._set:
            return b""
        if name == b"SHELL" and places.is_within(os.fsdecode(value), places.shims_directory()):
            return b"SHELL=/bin/bash\0"
        if name in self._passed:
            return entry + b"\0"
        if is_secret(name, value):
            # git refuses to run if one of a numbered set is missing.
            return name + b"=\0" if name.startswith(b"GIT_CONFIG_VALUE_") else b""
        if name in _OUTPUTS and not self._is_writable(os.fsdecode(value)):
            return b"%b=/var/tmp/moved%b\0" % (name, os.path.normpath(value))
        unusable = name in _DIRECTORIES and not self._is_writable(os.fsdecode(value))
        if unusable and is_provided(name.decode(), os.fsdecode(value)):
            return entry + b"\0"
        return b"" if unusable or _POINTS_AT_HOST.fullmatch(name) else entry + b"\0"


def lookup(environment: bytes, name: bytes) -> str:
    """The value of a variable in NUL-terminated entries. Empty if it is unset."""
    _, found, rest = (b"\0" + environment).partition(b"\0" + name + b"=")
    return os.fsdecode(rest.partition(b"\0")[0]) if found else ""


def from_mapping(variables: Mapping[str, str]) -> bytes:
    """Encode variables as NAME=VALUE entries, each ending in NUL."""
    return b"".join(os.fsencode(f"{name}={value}\0") for name, value in variables.items())


def as_mapping(environment: bytes) -> dict[str, str]:
    """Decode NAME=VALUE entries, each ending in NUL."""
    entries = (os.fsdecode(entry).partition("=") for entry in environment.split(b"\0")[:-1])
    return {name: value for name, _, value in entries}
