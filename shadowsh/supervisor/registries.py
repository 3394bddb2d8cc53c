"""The logins of a session's private registries, as credentials and as variables of a command."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from shadowsh.config.hosts import Rule, parse_rules, spelled
from shadowsh.config.schema import Config
from shadowsh.policy.credentials import Credential
from shadowsh.policy.environment import as_mapping
from shadowsh.policy.registries import variables
from shadowsh.policy.registries.files import RegistryFiles, given_variables
from shadowsh.policy.registries.logins import Login, Logins, with_marks
from shadowsh.policy.registries.use import is_named, is_private, reading_rules
from shadowsh.supervisor.livesettings import LiveSettings
from shadowsh.supervisor.workspace import Workspace


class _Reading(NamedTuple):
    """The files, as they were when they were read."""

    files: RegistryFiles
    basis: object
    entries: re.Pattern[bytes]  # finds the variables that matter


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_ctime_ns, status.st_size


@lru_cache(maxsize=8)
def _in_variables(files: RegistryFiles, entries: bytes) -> tuple[dict[str, str], list[Login]]:
    logins = Logins()
    values = variables.with_stand_ins(logins, as_mapping(entries), files.known)
    return values, list(logins.found.values())


def _as_credential(login: Login, configured: Iterable[Credential]) -> Credential | None:
    """It only reads, unless the person has made a credential of the same token for that host."""
    try:
        (host,) = parse_rules(spelled(login.host, login.port))
    except ValueError:  # nothing can allow such a host
        return None
    for each in configured:
        if each.value == login.secret and any(is_named(login, [rule]) for rule in each.hosts):
            return Credential(each.name, login.stand_in, each.value, (host,), each.allow, each.ask)
    rules = reading_rules(login)
    return Credential(login.source, login.stand_in, login.secret, (host,), rules, only_reads=True)


class SessionRegistries:
    """Reads the registry settings on the host, and follows their changes.

    `environment` gives the variables of the session's first command, which say where the files are.
    """

    def __init__(
        self, workspace: Workspace, live: LiveSettings, environment: Callable[[], Mapping[str, str]]
    ) -> None:
        self._staging, self._live, self._environment = workspace.staging, live, environment
        self._reading: _Reading | None = None

    def _masked(self) -> list[str]:
        masks = list(self._staging.masked_project.masks)
        return sorted(self._staging.roots.real(p) for p in masks if p.endswith(b"/.npmrc"))

    def _current(self, *, is_checked: bool) -> _Reading:
        """With `is_checked`, the files are read again if one has changed, as after a login."""
        if (reading := self._reading) and not is_checked:
            return reading
        config, masked = self._live.config, self._masked()
        if reading and reading.basis == (config, masked, [*map(_stamp, reading.files.looked_at)]):
            return reading
        files = RegistryFiles(self._staging.roots.project, self._environment(), config, masked)
        names = (re.escape(os.fsencode(f"{name}=")) for name, _ in files.known.token_variables)
        entries = re.compile(rb"\0((?:%b)[^\0]*)" % b"|".join([variables.STARTS, *names]))
        basis = config, masked, [*map(_stamp, files.looked_at)]
        self._reading = reading = _Reading(files, basis, entries)
        return reading

    def _variables(self, environment: bytes) -> tuple[dict[str, str], list[Login]]:
        files, _, entries = self._current(is_checked=False)
        found = entries.findall(b"\0" + environment)
        return _in_variables(files, b"\0".join([*found, b""])) if found else ({}, [])

    def variables(self, environment: bytes, config: Config) -> tuple[str, ...]:
        """The NAME=VALUE entries that a command gets for its variables that hold a login."""
        if not (values := self._variables(environment)[0]):
            return ()
        given = given_variables(config)
        return tuple(f"{name}={value}" for name, value in values.items() if name not in given)

    def credentials(
        self,
        environment: bytes,
        allowed: tuple[Rule, ...],
        configured: list[Credential],
        *,
        is_asked: bool,
    ) -> list[Credential]:
        """The logins for the hosts that `allowed` names. `environment` must be from the host.

        Where the person `is_asked`, an answer may name any private host while the command runs, and
        by then it is too late to make the command trust the proxy. So it gets those logins too.
        """
        if not (allowed or is_asked):
            return []
        in_files = self._current(is_checked=True).files.logins
        logins = with_marks([*in_files, *self._variables(environment)[1]])
        wanted = filter(is_private if is_asked else lambda login: is_named(login, allowed), logins)
        return list(filter(None, (_as_credential(login, configured) for login in wanted)))

    @property
    def authorities(self) -> tuple[str, ...]:
        """The files of certificate authorities that the person's registry settings name."""
        return tuple(self._current(is_checked=False).files.authorities)
