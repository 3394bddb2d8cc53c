"""Finding the files in which npm, pip, uv and cargo are told of registries, and copying them."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial

from shadowsh import places
from shadowsh.config.credentials import combined
from shadowsh.config.schema import Config
from shadowsh.places import is_within, within_any
from shadowsh.policy.hostpaths import is_private, read_small
from shadowsh.policy.maskpatterns import paths_beside
from shadowsh.policy.registries import authorities, netrc, npm, pip, tomlfiles
from shadowsh.policy.registries.logins import Login, Logins
from shadowsh.policy.registries.variables import Known, python_indexes
from shadowsh.secrets.filenames import Kind
from shadowsh.secrets.files import redact_file
from shadowsh.text.encodings import as_utf8
from shadowsh.text.quoting import quote

# It is given where to note logins, the file's name and its text, and returns the jail's copy.
Copier = Callable[[Logins, str, str], str]

_SYSTEM = ("/etc", "/usr")
_REQUIREMENTS = ("requirements.txt", "requirements-dev.txt", "requirements.in")


def given_variables(config: Config) -> set[str]:
    """The variables that the settings give to the jail, as they are or as stand-ins."""
    passed = (entry.partition("=")[0] for entry in config.env)
    return {*passed, *combined(config.credentials, config.credential)}


def _copy_uv(logins: Logins, source: str, text: str) -> str:
    return tomlfiles.uv_copy(logins, source, tomlfiles.parse(text))


class RegistryFiles:
    """Reads the person's files and the project's, on the host.

    `copies` has what the jail gets of the person's, by path. `looked_at` are the paths that were
    tried, and `authorities` the files of certificates that the person's files name.
    `masked` are further .npmrc files that the jail sees masked.
    """

    def __init__(
        self,
        project: str,
        environment: Mapping[str, str],
        config: Config,
        masked: Iterable[str] = (),
    ) -> None:
        self._project, self._environment = project, environment
        self._home = os.path.realpath(places.home())
        self._given, self._unwanted = given_variables(config), paths_beside(project, config.mask)
        self._own, self._in_masks = Logins(), Logins()
        self._texts: dict[str, str] = {}
        self._uv_indexes: dict[str, str] = {}
        self._cargo_indexes: dict[str, str] = {}
        self._token_variables: list[tuple[str, str]] = []
        self.copies: dict[str, bytes] = {}
        self.authorities: list[str] = []
        self._read_pip()
        self._read_uv()
        self._read_netrc()  # now, while only Python's indexes have been met
        self._read_npm(masked)
        self._read_cargo()

    @property
    def looked_at(self) -> list[str]:
        return list(self._texts)

    @property
    def logins(self) -> list[Login]:
        """Those of masked files come first, since only the mark can stand for them."""
        masked = sorted(self._in_masks.found.values(), key=lambda each: "npmrc" not in each.source)
        return [*masked, *self._own.found.values()]

    @property
    def known(self) -> Known:
        own = list(self._own.found.values())
        return Known(self._uv_indexes, self._cargo_indexes, self._token_variables, own)

    def _text(self, path: str) -> str:
        """Empty if there is no such file, or if `mask` hides it."""
        if path not in self._texts:
            data = read_small(path) if path and "\0" not in path else None
            is_wanted = data and not within_any(os.path.realpath(path), self._unwanted)
            text = os.fsdecode(as_utf8(data)[0]) if data and is_wanted else ""
            self._texts[path] = text.replace("\r\n", "\n").replace("\r", "\n")
        return self._texts[path]

    def _named(self, *variables: str) -> str:
        """The absolute path in the first of these variables that is set. Empty if none."""
        values = (self._environment.get(name, "") for name in variables)
        return self._absolute(next(filter(None, values), ""))

    def _absolute(self, path: str) -> str:
        path = places.expand_home(path)
        if path.startswith("/") and is_within(path := os.path.normpath(path), places.home()):
            return self._home + path.removeprefix(places.home())
        return path if path.startswith("/") else ""

    def _source(self, path: str) -> str:
        if is_within(path, self._project):
            return os.path.relpath(path, self._project)
        return f"~{path.removeprefix(self._home)}" if is_within(path, self._home) else path

    def _is_the_projects(self, path: str) -> bool:
        return is_within(path, self._project) and not is_within(self._home, self._project)

    def _note(self, path: str, copier: Copier) -> None:
        """Note the logins of a file that the jail sees masked."""
        with suppress(ValueError):  # its tool will say what is wrong with it
            if text := self._text(path):
                copier(self._in_masks, self._source(path), text)

    def _take(self, path: str, copier: Copier, *also_at: str, note: Copier | None = None) -> None:
        """Copy one of the person's files. `note` reads it instead, if the jail sees it masked."""
        if not (text := self._text(path)):
            return
        if self._is_the_projects(path):
            self._note(path, note or copier)
        elif within_any(path, _SYSTEM) and not is_within(path, self._home) and _is_open(path):
            self._note(path, note or copier)  # the jail has all of its other settings
            redacted = redact_file(Kind.SETTINGS, os.fsencode(path), data := os.fsencode(text))
            if redacted or is_within(path, "/usr/local"):  # there, it may be a toolchain's
                self.copies[os.path.realpath(path)] = redacted.text if redacted else data
        else:
            try:
                copy = copier(self._own, self._source(path), text)
            except ValueError:  # the tool must fail, and not go to the public registry
                copy = f"shadowsh cannot parse {quote(path)} so correct it outside the jail\n"
            self.copies |= dict.fromkeys((path, *also_at) if copy else (), os.fsencode(copy))

    def _take_setting(self, name: str, copier: Copier, note: Copier | None = None) -> str:
        """Copy a file in ~/.config. The jail drops XDG_CONFIG_HOME if it is outside home."""
        usual = f"{self._home}/.config"
        path = f"{self._named('XDG_CONFIG_HOME') or usual}/{name}"
        self._take(path, copier, f"{usual}/{name}", note=note)
        return path

    def _system_settings(self, name: str) -> list[str]:
        directories = (self._environment.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(":")
        return [f"{each.rstrip('/')}/{name}" for each in directories if each.startswith("/")]

    def _installs(self, *programs: str) -> list[str]:
        """The directories around the `bin` of each of these programs on PATH."""
        found = (shutil.which(name, path=self._environment.get("PATH", "")) for name in programs)
        directories = (os.path.dirname(path) for path in found if path and path.startswith("/"))
        return [os.path.dirname(os.path.realpath(each)).rstrip("/") for each in directories]

    def _trust(self, *paths: str) -> None:
        self.authorities += filter(None, map(self._absolute, paths))

    def _authority(self, path: str) -> str:
        return authorities.place(self._absolute(path), self.copies)

    def _read_pip(self) -> None:
        copier = partial(pip.copy, authority=self._authority)
        installs = [self._named("VIRTUAL_ENV"), self._named("CONDA_PREFIX")]
        installs += self._installs("pip", "python3")
        paths = [f"{os.path.realpath(each)}/pip.conf" for each in filter(None, installs)]
        paths += [f"{self._project}/{name}/pip.conf" for name in (".venv", "venv")]
        paths += [self._named("PIP_CONFIG_FILE"), f"{self._home}/.pip/pip.conf"]
        paths += [*self._system_settings("pip/pip.conf"), "/etc/pip.conf"]
        for path in dict.fromkeys(paths):
            self._take(path, copier, note=pip.copy)
        for path in (*paths, self._take_setting("pip/pip.conf", copier, pip.copy)):
            if not self._is_the_projects(path):
                self._trust(*pip.authorities_in(self._text(path)))
        for name in _REQUIREMENTS:
            text = self._text(f"{self._project}/{name}")
            self._in_masks.in_urls(name, pip.indexes_in_requirements(text))

    def _table(self, path: str, *keys: str) -> tomlfiles.Table:
        with suppress(ValueError):  # its tool will say what is wrong with it
            return tomlfiles.table_at(tomlfiles.parse(self._text(path)), *keys)
        return {}

    def _read_uv(self) -> None:
        paths = [*self._system_settings("uv/uv.toml"), "/etc/uv/uv.toml"]
        paths += [f"{self._project}/uv.toml", self._named("UV_CONFIG_FILE")]
        for path in paths:
            self._take(path, _copy_uv)
        paths.append(self._take_setting("uv/uv.toml", _copy_uv))
        if "tool.uv" in self._text(manifest := f"{self._project}/pyproject.toml"):
            table = self._table(manifest, "tool", "uv")
            tomlfiles.uv_copy(self._in_masks, self._source(manifest), table)
            self._uv_indexes = tomlfiles.uv_indexes(table)
        # Where the person has given a name a URL, no project can send its login elsewhere.
        for path in sorted(paths, key=self._is_the_projects, reverse=True):
            self._uv_indexes |= tomlfiles.uv_indexes(self._table(path))

    def _read_netrc(self) -> None:
        in_variables = Logins()
        in_variables.in_urls("", python_indexes(self._environment))
        if urls := [*self._own.urls, *in_variables.urls, *self._in_masks.urls]:
            path = self._named("NETRC") or f"{self._home}/.netrc"
            self._take(path, partial(netrc.copy, indexes=urls))

    def _read_npm(self, masked: Iterable[str]) -> None:
        environment = self._environment
        copier = partial(
            npm.copy, environment=environment, given=self._given, authority=self._authority
        )

        def note(logins: Logins, source: str, text: str) -> str:
            npm.note_masked(logins, source, text)
            self._token_variables += npm.token_variables(text)
            return ""

        for path in dict.fromkeys([f"{self._project}/.npmrc", *masked]):
            self._note(path, note)
        own = self._named("npm_config_userconfig", "NPM_CONFIG_USERCONFIG")
        own = own or f"{self._home}/.npmrc"
        prefix = self._named("npm_config_prefix", "NPM_CONFIG_PREFIX")
        prefix = prefix or self._absolute(npm.setting(self._text(own), "prefix", environment))
        prefixes = [os.path.realpath(prefix)] if prefix else self._installs("node")
        paths = [own, self._named("npm_config_globalconfig", "NPM_CONFIG_GLOBALCONFIG")]
        for path in (*paths, *(f"{each}/etc/npmrc" for each in prefixes), "/etc/npmrc"):
            self._take(path, copier, note=note)
            if not self._is_the_projects(path):
                self._trust(npm.setting(self._text(path), "cafile", environment))
        for name in ("pnpm/rc", "pnpm/auth.ini"):
            self._take_setting(name, copier, note)

    def _read_cargo(self) -> None:
        usual = f"{self._home}/.cargo"
        directory = self._named("CARGO_HOME") or usual
        own = [f"{directory}/{name}" for name in ("config.toml", "config")]
        projects = [f"{self._project}/.cargo/{name}" for name in ("config.toml", "config")]
        # Where the person has given a name a URL, no project can send its token elsewhere.
        for path in (*projects, *own):
            self._cargo_indexes |= tomlfiles.cargo_indexes(self._table(path))
        for name, url in self._environment.items():
            if name.startswith("CARGO_REGISTRIES_") and name.endswith("_INDEX"):
                self._cargo_indexes[name[len("CARGO_REGISTRIES_") : -len("_INDEX")]] = url

        def note(logins: Logins, source: str, text: str) -> str:
            return tomlfiles.cargo_copy(logins, source, tomlfiles.parse(text), self._cargo_indexes)

        def copier(logins: Logins, source: str, text: str) -> str:
            settings, indexes = tomlfiles.parse(text), self._cargo_indexes
            return tomlfiles.cargo_copy(logins, source, settings, indexes, self._authority)

        for path in projects:
            self._note(path, note)
        for name in ("credentials.toml", "credentials", "config.toml", "config"):
            self._take(f"{directory}/{name}", copier, f"{usual}/{name}", note=note)
        self._trust(*(str(self._table(path, "http").get("cainfo", "")) for path in own))


def _is_open(path: str) -> bool:
    """Whether every user may read a file."""
    with suppress(OSError):  # it has just gone
        return not is_private(os.stat(path))
    return False
