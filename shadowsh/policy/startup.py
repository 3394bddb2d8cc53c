"""The person's shell start-up files, and the files that those source, without their secrets."""

import glob
import os
import re
from collections.abc import Collection, Iterator, Mapping

from shadowsh import places
from shadowsh.places import is_within, within_any
from shadowsh.policy.hostpaths import links_along, read_small
from shadowsh.policy.provenance import Provenance
from shadowsh.policy.shellpaths import ShellPaths
from shadowsh.policy.system import KERNEL, SYSTEM
from shadowsh.policy.yielding import yielding_to_credentials
from shadowsh.secrets.contents import kind_by_content
from shadowsh.secrets.filenames import Kind, kind_by_name, names_a_store
from shadowsh.secrets.files import redact_file
from shadowsh.secrets.redaction import replace_spans
from shadowsh.secrets.scripts import assignments, redact_script, shell_of
from shadowsh.text import shellwords

# In the order in which shells read them, since one may set a variable that the next one uses.
_ZSH_FILES = (".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout")
_IN_HOME = (
    ".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".bashrc.d/*",
    ".bash_logout", ".inputrc", ".dircolors", *_ZSH_FILES, ".p10k.zsh", ".oh-my-zsh/custom/*.zsh",
)  # fmt: skip
_IN_CONFIG = (
    *(f"zsh/{name}" for name in _ZSH_FILES),
    "fish/conf.d/*.fish", "fish/config.fish", "fish/functions/*.fish", "starship.toml",
)  # fmt: skip
# Each variable that names a file, and the shell that reads it, if any.
NAMED_BY = {"BASH_ENV": "bash", "ENV": "bash", "INPUTRC": None, "STARSHIP_CONFIG": None}

_MOST_SOURCED = 300
_RELAY_PROXIES = [
    spell(f"{kind}_proxy") for kind in ("http", "https", "all") for spell in (str.lower, str.upper)
]
_PROXY_VARIABLE = re.compile(
    rb"(?i)(npm_config_|pip_|yarn_)?(https?|all|ftp)_proxy|(npm_config|pip)_proxy"
)


def _matches(directory: str, patterns: tuple[str, ...]) -> Iterator[str]:
    for pattern in patterns if directory.startswith("/") else ():
        yield from sorted(glob.glob(pattern, root_dir=directory))


def _without_secrets(path: str, text: bytes, shell: str | None) -> bytes:
    if shell:
        return yielding_to_credentials(redact_script(text, shell), shell)
    redacted = redact_file(Kind.SETTINGS, os.fsencode(path), text)
    return redacted.text if redacted else text


def _without_proxies(script: bytes, shell: str) -> bytes:
    """The script with an empty value for each proxy variable that it sets."""
    if b"_proxy" not in script.lower():
        return script
    values = [
        (start, end)
        for words in shellwords.commands(script, is_fish=shell == "fish")
        for name, (start, end) in assignments(words)
        # fish's `set --erase http_proxy https_proxy` sets nothing.
        if _PROXY_VARIABLE.fullmatch(name) and not _PROXY_VARIABLE.match(script, start, end)
    ]
    return replace_spans(script, values, b"''")


def _sourced_without_secrets(names: list[str], text: bytes, shell: str | None) -> bytes | None:
    """As `_without_secrets`, for a file that may be anything. None if none of it can be shown."""
    kinds = {kind_by_name(os.fsencode(name)) for name in names}
    kinds.add(kind_by_content(os.fsencode(names[0]), text))
    if b"\0" in text or kinds & {Kind.WHOLE, Kind.KEY}:
        return None
    if Kind.DOTENV in kinds or any(map(names_a_store, names)):
        # Any value may be a secret here. Only assignments are left, which fish cannot read.
        redacted = redact_file(Kind.DOTENV, os.fsencode(names[0]), text)
        text = b"" if shell == "fish" else redacted.text if redacted else text
    return _without_secrets(names[0], text, shell)


class StartUpFiles:
    """Finds the copies that a jail gets.

    `files` has their contents by path, and `links` the links that lead to them. `shown` are the
    real paths that the jail sees anyway.
    """

    def __init__(
        self,
        project: str,
        environment: Mapping[str, str],
        provenance: Provenance,
        hidden: Collection[str],
        shown: Collection[str],
    ) -> None:
        self._project, self._provenance = project, provenance
        self._hidden, self._shown = [*hidden, *KERNEL, "/dev", "/run"], [project, *SYSTEM, *shown]
        self._home = os.path.realpath(places.home())
        self._reader = ShellPaths({**environment, "HOME": places.home()})
        self._has_proxy = any(map(environment.get, _RELAY_PROXIES))
        self._seen: set[str] = set()
        self._added: dict[str, str] = {}  # each path as it is spelled, and its real path
        self.files: dict[str, bytes] = {}
        self.links: dict[str, str] = {}
        self._gather(environment)
        self._link_added()

    def _gather(self, environment: Mapping[str, str]) -> None:
        home, reader = self._home, self._reader
        for name in _matches(home, _IN_HOME):
            self._add_usual(f"{home}/{name}", f"{home}/{name}")
        # Those files may have set the variables that say where the others are.
        configs = dict.fromkeys([f"{home}/.config", *reader.values("XDG_CONFIG_HOME")])
        for config in configs:
            reader.assume("__fish_config_dir", f"{config}/fish")
            # The jail keeps the variable only if it names a place that it can write.
            is_dropped = config == environment.get("XDG_CONFIG_HOME") and not within_any(
                os.path.realpath(config), (home, self._project)
            )
            for name in _matches(config, _IN_CONFIG):
                if is_dropped or config == f"{home}/.config":
                    self._add_usual(f"{config}/{name}", f"{home}/.config/{name}")
                if config != f"{home}/.config":
                    self._add(f"{config}/{name}", "$XDG_CONFIG_HOME", shell_of(name, b""))
        for directory in reader.values("ZDOTDIR"):
            for name in _matches(directory, _ZSH_FILES):
                self._add(f"{directory}/{name}", "$ZDOTDIR", "zsh")
        for variable, shell in NAMED_BY.items():
            for path in map(places.expand_home, reader.values(variable)):
                if path.startswith("/"):
                    self._add(path, f"${variable}", shell)

    def _link_added(self) -> None:
        """Make each path lead to its file, as on the host."""
        taken = [*self.files, f"{self._home}/.config"]
        for path, real in self._added.items():
            links = links_along(path)
            if any(is_within(place, link) for link in links for place in taken):
                # A linked directory that holds copies is a real one in the jail.
                if is_within(path, places.home()):
                    path = self._home + path.removeprefix(places.home())
                links = {os.path.normpath(path): real}
            self.links = {k: to for k, to in links.items() if k not in self.files} | self.links

    def _for_the_relay(self, copy: bytes, shell: str | None) -> bytes:
        """Leave proxies to the relay. If it has none, the file's own must not be bypassed."""
        return _without_proxies(copy, shell) if shell and self._has_proxy else copy

    def _read(self, path: str) -> bytes | None:
        if within_any(os.path.realpath(path), self._hidden) or not self._provenance.allows(path):
            return None
        return read_small(path)

    def _add_usual(self, path: str, place: str) -> None:
        """Copy a file that a shell reads by its usual name to `place` in the jail's home."""
        if (text := self._read(path)) is None:
            return
        real, shell = os.path.realpath(path), shell_of(os.path.relpath(place, self._home), text)
        copy = self._for_the_relay(_without_secrets(place, text, shell), shell)
        self.links.pop(place, None)
        if list(links_along(path)) == [place] and not within_any(real, self._shown):
            # It stays a link, since a script may follow that to find its other parts.
            self.files[real], self.links[place] = copy, real
        else:
            self.files[place] = copy
        self._seen.add(place)
        if shell:
            self._follow(path, text, shell)

    def _add(self, path: str, pointer: str, shell: str | None) -> None:
        """Copy a file that a variable names, or that a script sources."""
        real = os.path.realpath(path)
        if not os.path.isfile(real) or path in self._added or path in self._seen:
            return
        if (text := self._read(path)) is None or len(self._added) > _MOST_SOURCED:
            self._provenance.leave_out(path, pointer, "leads there")
            return
        if not within_any(real, self._shown) and real not in self.files:
            if (copy := _sourced_without_secrets([path, real], text, shell)) is None:
                self._provenance.leave_out(path, pointer, "leads there, but it is no script")
                return
            self.files[real] = self._for_the_relay(copy, shell)
        self._added[path] = real
        is_installed = within_any(real, self._shown) and not is_within(real, self._project)
        if shell and not is_installed:
            self._follow(path, text, shell)

    def _follow(self, path: str, text: bytes, shell: str) -> None:
        real = os.path.realpath(path)
        for sourced in self._reader.sourced(text, [path, real]):
            is_new = not within_any(os.path.realpath(sourced), self._shown)
            if is_new and is_within(real, self._project):
                self._provenance.leave_out(sourced, real, "sources it, but is in the project")
            else:
                self._add(sourced, path, shell)
