"""The settings of a live session, and those that one command runs under."""

import json
import os
from collections.abc import Callable
from functools import cached_property, lru_cache

from shadowsh.agents.profiles import Profiles
from shadowsh.config.credentials import CredentialSetting, combined
from shadowsh.config.hosts import Rule, parse_rules
from shadowsh.config.options import DEFAULT_PROCESSES, OPTIONS
from shadowsh.config.schema import Config, Table
from shadowsh.config.settings import Settings, files_of
from shadowsh.errors import ShadowError
from shadowsh.policy.network import Rules


def identity(path: str) -> tuple[int, int, int] | None:
    """A value that changes when the file is changed or replaced. None if it cannot be found."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino, status.st_ctime_ns


@lru_cache(maxsize=64)
def _parse_hosts(hosts: tuple[str, ...]) -> tuple[Rule, ...]:
    return tuple(rule for host in hosts for rule in parse_rules(host))


def most_processes(config: Config) -> int:
    """The limit on a whole cell's processes. It leaves room for the init and a keeper."""
    return max(DEFAULT_PROCESSES, (config.pids or 0) + 2)


class RunSettings:
    """The settings that one command runs under: the session's, with its own options on top."""

    def __init__(self, settings: Settings, options: Table) -> None:
        self.options = options
        self.settings = settings.with_options(options) if options else settings
        self.config = self.settings.config
        self.credentials = combined(self.config.credentials, self.config.credential)
        # Commands of one cell share its rules, so a run with other rules needs its own.
        self.needs_own_cell = (
            any(value and OPTIONS[key].widens for key, value in options.items())
            or self.config.allow_network != settings.config.allow_network
            or self.config.ask != settings.config.ask
            or self.config.nested != settings.config.nested
            or most_processes(self.config) > most_processes(settings.config)
        )

    @property
    def credential_hosts(self) -> tuple[Rule, ...]:
        """The hosts of its credentials, whether or not they have a value."""
        return _parse_hosts(tuple(h for each in self.credentials.values() for h in each.hosts))

    @cached_property
    def profiles(self) -> Profiles:
        return Profiles(self.settings)


class LiveSettings:
    """A session's settings, read again whenever one of their files changes."""

    def __init__(self, project: str) -> None:
        self._project, self.files = project, files_of(project)
        self._identities: object = None
        self.allowed: list[str] = []  # by `shadow allow`
        self.refresh()

    def refresh(self) -> None:
        """Reload the settings if a file has changed. Raises ShadowError if one has a mistake."""
        identities = [*map(identity, self.files)]
        if identities != self._identities:
            self.usual = RunSettings(Settings.load(self._project), {})
            self._identities = identities

    def try_refresh(self) -> ShadowError | None:
        """As `refresh`, but return the mistake. The last good settings then stay."""
        try:
            self.refresh()
        except ShadowError as mistake:
            return mistake
        return None

    @property
    def config(self) -> Config:
        return self.usual.config

    def for_run(self, options: bytes) -> RunSettings:
        """The settings for a command, given the JSON of its request's options."""
        return RunSettings(self.usual.settings, json.loads(options)) if options else self.usual

    def credentials(self, options: Table) -> Callable[[], dict[str, CredentialSetting]]:
        """Make a function that gives a cell's configured credentials, as they are at each call.

        While a file has a mistake, none that the files name can be used.
        """

        def current() -> dict[str, CredentialSetting]:
            mistake, config = self.try_refresh(), self.config
            entries = (*(() if mistake else config.credential), *options.get("credential", ()))
            settings = combined(config.credentials, entries)
            return {k: v for k, v in settings.items() if not (mistake and k in config.credentials)}

        return current

    def rules(self, options: Table, extra: tuple[Rule, ...] = ()) -> Callable[[], Rules]:
        """Make a function that gives a cell's network rules, as they are at each call.

        While a file has a mistake, no host from the files is allowed.
        """

        def current() -> Rules:
            mistake, config = self.try_refresh(), self.config
            if mistake:
                config = Config(deny_host=config.deny_host)
            hosts = (*config.allow_host, *self.allowed, *options.get("allow_host", ()))
            is_open = options.get("allow_network", config.allow_network)
            return Rules(_parse_hosts(hosts) + extra, _parse_hosts(config.deny_host), is_open)

        return current
