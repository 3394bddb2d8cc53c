"""The policy of a session: everything that the jail may see, decided once."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from shadowsh import places
from shadowsh.errors import ShadowError
from shadowsh.jail import generated
from shadowsh.jail.config import Config
from shadowsh.jail.exposure import Exposure, links_along, private_paths, within_any
from shadowsh.jail.mounts import INIT, SHELLS, Access, Mount
from shadowsh.jail.secrets import CREDENTIAL_PATHS, TOOLCHAIN_CREDENTIALS
from shadowsh.jail.toolchains import Finder
from shadowsh.places import is_within
from shadowsh.quoting import quote

SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt",
    "/nix/store", "/gnu/store", "/var/lib/dpkg", "/var/cache/fontconfig",
    "/var/lib/ca-certificates", "/sys/devices/system/cpu", "/sys/devices/system/node",
    "/sys/kernel/mm", "/sys/fs/cgroup",
)  # fmt: skip
# How many levels of each are searched for what not everyone may read, which is left out.
SEARCHED_FOR_PRIVATE = {"/etc": 32, "/usr/local/etc": 32, "/opt": 2}
DEVICES = ("null", "zero", "full", "random", "urandom", "tty")
LINKS = {
    "/dev/fd": "/proc/self/fd",
    "/dev/stdin": "/proc/self/fd/0",
    "/dev/stdout": "/proc/self/fd/1",
    "/dev/stderr": "/proc/self/fd/2",
    "/dev/ptmx": "pts/ptmx",
    "/var/run": "/run",
}
_KERNEL = ("/proc", "/sys", "/dev/pts")
_HOME_CONTAINERS = (".local", ".local/share", ".local/state", ".config", ".cache")


@dataclass(frozen=True)
class Storage:
    """Host directories that back the jail."""

    view: str
    home: str
    tmp: str
    var_tmp: str
    shells: str  # a FIFO for each interactive shell
    memory: str  # a tmpfs, for the root directory and /dev/shm
    linked: tuple[str, str] | None  # a git directory outside the project, and its view

    @property
    def root(self) -> str:
        return f"{self.memory}/root"

    @property
    def shm(self) -> str:
        return f"{self.memory}/shm"

    def empty(self, *, directory: bool) -> str:
        return f"{self.memory}/empty-{'directory' if directory else 'file'}"


@dataclass(frozen=True)
class Policy:
    project: str
    mounts: tuple[Mount, ...]
    links: Mapping[str, str]
    files: Mapping[str, bytes]


def present(paths: tuple[str, ...]) -> list[str]:
    """Those that exist and are not links, less any that lies in another."""
    real = [path for path in paths if os.path.exists(path) and not os.path.islink(path)]
    return [path for path in real if not within_any(os.path.dirname(path), real)]


def _homes() -> set[str]:
    return {os.path.realpath(places.home()), os.path.realpath(places.account_home())}


def _credentials() -> set[str]:
    named = {os.path.join(home, path) for home in _homes() for path in CREDENTIAL_PATHS}
    config = places.xdg_directory("XDG_CONFIG_HOME", ".config")
    moved = (path for path in CREDENTIAL_PATHS if path.startswith(".config/"))
    named |= {os.path.join(config, path.removeprefix(".config/")) for path in moved}
    return named | set(map(os.path.realpath, named))


def _state() -> set[str]:
    usual = (os.path.join(home, ".local/state/shadowsh") for home in _homes())
    return set(map(os.path.realpath, [places.state_directory(), *usual]))


def check_project(project: str) -> None:
    if project in ("/", "/dev", "/run", "/var", *SYSTEM) or within_any(project, _KERNEL):
        why = "it is a system directory"
    elif within_any(project, _credentials() | _state()):
        why = "it is hidden from the jail"
    else:
        return
    raise ShadowError(f"{quote(project)} cannot be a project: {why}", "cd to the project first")


def _toolchains(project: str, home: str, environment: Mapping[str, str]) -> Iterator[str]:
    personal = [*_homes(), project, *_state()]
    containers = {os.path.join(home, part) for part in _HOME_CONTAINERS}

    def is_shared(directory: str) -> bool:
        return (
            directory in containers
            or directory == "/var/tmp"
            or directory.count("/") == 1
            or any(is_within(path, directory) for path in personal)
        )

    finder = Finder(project, SYSTEM, is_shared)
    yield from finder.known(home, environment)
    shell = os.path.dirname(environment.get("SHADOWSH_SHELL", ""))
    entries = [*environment.get("PATH", "").split(":"), shell, places.scripts_directory()]
    for entry in dict.fromkeys(entries):
        if entry.startswith("/"):
            yield from finder.on_path(entry)


def _writable(project: str, home: str, storage: Storage) -> dict[str, str]:
    """The source of each writable place."""
    sources = {"/tmp": storage.tmp, "/var/tmp": storage.var_tmp, "/dev/shm": storage.shm}
    if home != "/" and home not in SYSTEM and home not in sources:
        sources[home] = storage.home
    outside = {place: source for place, source in sources.items() if not is_within(place, project)}
    return outside | {project: storage.view} | dict([storage.linked] if storage.linked else [])


def _hidden(config: Config) -> set[str]:
    exposed = {os.path.realpath(os.path.expanduser(path)) for path in config.expose}
    return (_credentials() - exposed) | _state()


def hidden_in_project(project: str, config: Config) -> tuple[str, ...]:
    """Whether or not they exist."""
    return tuple(sorted(path for path in _hidden(config) if is_within(path, project)))


def build_policy(
    project: str, storage: Storage, config: Config, environment: Mapping[str, str]
) -> Policy:
    """`environment` is that of the session's first command."""
    check_project(project)
    home = os.path.realpath(places.home())
    writable = _writable(project, home, storage)
    files = generated.system_files() | generated.home_files(home, project)

    allowed = [os.path.expanduser(path) for path in config.expose]
    hidden = _hidden(config)
    for directory, depth in SEARCHED_FOR_PRIVATE.items():
        # Everything in home is private. What shows of it is decided by the other rules.
        private = private_paths(os.path.realpath(directory), depth)
        hidden.update(path for path in private if not within_any(path, [*_homes(), project]))
    found = {path: os.path.realpath(path) for path in _toolchains(project, home, environment)}
    for real in set(found.values()):
        held = (os.path.join(real, name) for name in TOOLCHAIN_CREDENTIALS)
        if not is_within(real, project):
            hidden.update(filter(os.path.isfile, held))

    unwanted = [*hidden, *_KERNEL, "/dev"]
    shown = {path: real for path, real in found.items() if not within_any(real, unwanted)}
    shown |= {path: os.path.realpath(path) for path in (*SYSTEM, *allowed)}
    exposure = Exposure({*hidden, *files, *writable, *_homes(), "/proc", "/dev", "/run"})
    links = links_along(places.home())
    for path, real in shown.items():
        if os.path.exists(real) and not within_any(real, _state()):
            links |= links_along(path)
            if not is_within(real, project):
                exposure.add(real)

    init = os.path.join(places.package_directory(), "launcher", "shadowsh-init")
    table = [
        (init, INIT, Access.READ),
        (storage.shells, SHELLS, Access.READ),
        *((path, path, Access.READ) for path in exposure.binds() if path not in writable),
        *((f"/dev/{name}", f"/dev/{name}", Access.DEVICE) for name in DEVICES),
        *((source, place, Access.WRITE) for place, source in writable.items()),
        *(
            (storage.empty(directory=os.path.isdir(path)), path, Access.COVER)
            for path in present(hidden_in_project(project, config))
        ),
    ]
    mounts = (Mount(os.fsencode(source), os.fsencode(target), how) for source, target, how in table)
    return Policy(
        project=project,
        mounts=tuple(sorted(mounts, key=lambda mount: mount.target.split(b"/"))),
        links=exposure.links | links | LINKS,
        files=files,
    )
