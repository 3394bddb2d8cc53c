"""What `socket`, `device` and `nested` give a cell. It is fixed when the cell is built."""

import itertools
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from shadowsh.config.schema import Config
from shadowsh.errors import ShadowError
from shadowsh.jail.cell import Cell
from shadowsh.jail.mounts import Access, Mount
from shadowsh.jail.root import JailRoot
from shadowsh.places import is_within, within_any
from shadowsh.policy import passthrough
from shadowsh.policy.environment import as_mapping
from shadowsh.policy.hidden import credentials, exposed_paths, state_directories
from shadowsh.policy.hostpaths import links_along
from shadowsh.policy.passthrough import Passed, UnusableError
from shadowsh.protocol.blocks import Block
from shadowsh.store.roots import Roots
from shadowsh.supervisor.livesettings import RunSettings

_FINDERS = {"socket": passthrough.find_socket, "device": passthrough.find_devices}
_MOST_BESIDE_A_SOCKET = 4
_AS_ROOT = (
    "--nested does little for root: the kernel lets no sandbox in the jail map user 0, so "
    "bubblewrap fails; run shadow as another user"
)


class CellAccess(NamedTuple):
    """Commands can share a cell only if this is the same for them."""

    passed: tuple[Passed, ...] = ()
    is_nested: bool = False

    @contextmanager
    def mounts(self, root: JailRoot) -> Iterator[tuple[Mount, ...]]:
        """The mounts of the sockets and devices. Their mount points last as long as the block."""
        points = root.mount_points
        with ExitStack() as stack:
            for each in self.passed:
                borrowed = points.borrow_point(each.target, is_directory=False)
                stack.callback(points.give_back, borrowed)
                for link, target in links_along(each.named).items():
                    if link != each.target:
                        points.link(link, target)
            yield tuple(
                Mount(
                    os.fsencode(each.real),
                    os.fsencode(each.target),
                    Access.SOCKETS if each.is_socket else Access.DEVICE,
                )
                for each in self.passed
            )


class AccessFinder:
    """Looks up a session's sockets and devices on the host, as they are now.

    `variables` gives the environment of the session's first command, so that no later caller
    chooses what an entry such as $SSH_AUTH_SOCK means.
    """

    def __init__(self, roots: Roots, variables: Callable[[], Mapping[str, str]]) -> None:
        self._roots, self._project, self._variables = roots, roots.project, variables
        self._told: set[str] = set()
        self._checked_expose: tuple[str, ...] = ()

    def _look_up(self, config: Config) -> Iterator[tuple[str, str, list[Passed] | ShadowError]]:
        # The links in home are the person's, or were approved as settings.
        tops = [root.directory for root in self._roots.all if root.kind != "home"]
        for key, find in _FINDERS.items():
            for entry in getattr(config, key):
                try:
                    yield key, entry, find(entry, tops, self._variables())
                except UnusableError as error:
                    yield key, entry, error

    def find(self, run: RunSettings, notify: Callable[[str], None] | None = None) -> CellAccess:
        """What a run gets. An unusable option raises ShadowError.

        An unusable entry of the configuration is left out, since a database that is down must not
        stop every command. What concerns the configuration is told once.
        """
        passed: dict[str, Passed] = {}
        lines: dict[str, bool] = {}  # and whether each is about an option of this run
        for key, entry, found in self._look_up(run.config):
            is_option = entry in run.options.get(key, ())
            if not isinstance(found, ShadowError):
                passed |= {each.named: each for each in found}
                lines |= {line: is_option for each in found if (line := each.warning)}
            elif is_option:
                raise found
            else:
                lines[f"{found.message}; commands run without it"] = False
        if run.config.nested and os.geteuid() == 0:
            lines[_AS_ROOT] = "nested" in run.options
        for path in run.options.get("expose", ()):
            passthrough.check_exposed(path)
        if notify:
            lines |= dict.fromkeys(self._misplaced(run.config.expose), False)
            for line, is_option in lines.items():
                if is_option or line not in self._told:
                    notify(line)
            self._told.update(line for line, is_option in lines.items() if not is_option)
        return CellAccess(tuple(passed.values()), run.config.nested)

    def _misplaced(self, expose: tuple[str, ...]) -> Iterator[str]:
        """A line for each socket or device that the configuration lists under `expose`."""
        if expose != self._checked_expose:
            self._checked_expose = expose
            for path in exposed_paths(self._project, expose):
                try:
                    passthrough.check_exposed(path)
                except ShadowError as error:
                    yield f"{error.message}; {error.hint}, or that key in the config"

    def variables(self, config: Config, environment: bytes) -> tuple[str, ...]:
        """The variables to pass: those of `env`, and those that name a socket which is passed."""
        if not config.socket:
            return config.env
        results = (found for _key, _entry, found in self._look_up(config))
        passed = [each for found in results if isinstance(found, list) for each in found]
        return *config.env, *passthrough.variables_naming(passed, as_mapping(environment))


def _socket_in(directory: str) -> str:
    """The name of the socket, if this is a server's small directory for one, as psql takes."""
    with os.scandir(directory) as listing:
        entries = list(itertools.islice(listing, _MOST_BESIDE_A_SOCKET + 2))
    found = (e.name for e in entries if stat.S_ISSOCK(e.stat(follow_symlinks=False).st_mode))
    return min(found, default="") if len(entries) <= _MOST_BESIDE_A_SOCKET + 1 else ""


def unpassed(cell: Cell, path: str, shown: Callable[[str], str]) -> Block | None:
    """The block for a path that a failed command named, if that is a socket or a device of the
    host which the cell lacks. Credential directories are not looked into, since that would tell."""
    real = os.path.realpath(path)
    hidden = [*credentials(), *state_directories(), "/proc", "/dev/fd"]
    if is_within(path, "/dev/pts") or any(
        within_any(each, hidden) for each in (path, real, *links_along(path))
    ):
        return None
    with suppress(OSError):  # it is not on the host either
        if os.path.isdir(real) and not cell.status(os.fsencode(real)):
            path, real = (os.path.join(each, _socket_in(real)) for each in (path, real))
        status = os.stat(path)
        if (option := passthrough.option_for(status.st_mode)) == "--expose":
            return None
        inside = filter(None, (cell.status(os.fsencode(each)) for each in (path, real)))
        if not any(stat.S_ISLNK(each.st_mode) or os.path.samestat(each, status) for each in inside):
            name = shown(path)
            return Block("path", name, f"a {option[2:]} of the host", f"{option} {name}")
    return None
