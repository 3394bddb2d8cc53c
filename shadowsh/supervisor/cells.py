"""The cells of a session, and the root that its commands share."""

import dataclasses
import os
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial

from shadowsh.config.schema import Config, Table
from shadowsh.errors import ShadowError
from shadowsh.git.transports import with_staged_pushes
from shadowsh.jail import layers
from shadowsh.jail.addedviews import View
from shadowsh.jail.cell import Cell
from shadowsh.jail.mounts import CellSpec
from shadowsh.jail.mounttable import Storage, build_mount_table
from shadowsh.jail.overlays import CacheOverlays
from shadowsh.jail.root import JailRoot
from shadowsh.linux.seccomp import Notification
from shadowsh.net.outbound import Outbound
from shadowsh.places import OWN_SESSION_NAMES
from shadowsh.policy.discovery import discover
from shadowsh.policy.environment import EnvironmentFilter, as_mapping, lookup
from shadowsh.policy.facts import Facts
from shadowsh.policy.hidden import exposed_paths
from shadowsh.policy.ownprogram import ShadowOnPath
from shadowsh.protocol.shapes import CellKind
from shadowsh.store.location import Location
from shadowsh.store.roots import LINKED_SUFFIX
from shadowsh.supervisor.addedmounts import AddedMounts
from shadowsh.supervisor.asking import Asking
from shadowsh.supervisor.cellaccess import AccessFinder, CellAccess
from shadowsh.supervisor.commands.pointerhints import PointerHints
from shadowsh.supervisor.credentials.session import SessionCredentials
from shadowsh.supervisor.disk import Disk
from shadowsh.supervisor.dispatcher import Dispatcher, Later
from shadowsh.supervisor.inside.listener import InsideListener
from shadowsh.supervisor.layout import Layout
from shadowsh.supervisor.livemounts import LiveMounts
from shadowsh.supervisor.livesettings import LiveSettings, RunSettings, most_processes
from shadowsh.supervisor.ports import ConfiguredPorts, LivePorts, publish
from shadowsh.supervisor.registries import SessionRegistries
from shadowsh.supervisor.runexpose import RunExposure
from shadowsh.supervisor.workspace import Workspace
from shadowsh.text.quoting import name_some

_PAUSE_SECONDS = 1.0  # a person needs longer than this to install something


def _storage(location: Location) -> Storage:
    names = ("view", "home", "tmp", "var-tmp", "shells", "exchange", "memory")
    paths = [f"{os.path.realpath(location.directory)}/{name}" for name in names]
    for path in paths:
        os.makedirs(path, 0o700, exist_ok=True)
    view, home, tmp, var_tmp, shells, exchange, memory = paths
    linked_view, calls = view + LINKED_SUFFIX, f"{memory}/calls"
    return Storage(view, home, tmp, var_tmp, shells, exchange, memory, linked_view, calls)


class Cells:
    def __init__(
        self,
        location: Location,
        live: LiveSettings,
        layout: Layout,
        workspace: Workspace,
        disk: Disk,
    ) -> None:
        self._location, self._live, self._layout = location, live, layout
        self._workspace, self._disk = workspace, disk
        self._held: dict[Cell, ExitStack] = {}
        self._dispatchers: dict[Cell, Dispatcher] = {}
        self._lock = threading.RLock()
        self._root: JailRoot | None = None
        self._overlays = CacheOverlays(f"{os.path.realpath(location.directory)}/warm")
        self._first_environment: Mapping[str, str] = {}
        self._sealed: Cell | None = None
        self._access = AccessFinder(workspace.staging.roots, lambda: self._first_environment)
        self._sealed_access = CellAccess()
        self._sealed_users = 0
        self._others: dict[Cell, CellKind] = {}
        self._added = AddedMounts(workspace.staging)
        self._linked_also: tuple[str, ...] = ()
        self._retired: set[Cell] = set()  # once sealed; their jobs run on
        self._last_used = 0.0
        self._registries = SessionRegistries(workspace, live, lambda: self._first_environment)
        self.asking = Asking(location, live, workspace)
        self.credentials = SessionCredentials(live, workspace, self._registries, self.asking)
        self.live_ports = LivePorts(self.of_commands)
        self.ports = ConfiguredPorts(self.live_ports)
        self.inside = InsideListener()
        self.with_shadow = ShadowOnPath("")
        self._is_closed = False
        self.pointer_hints = PointerHints()
        self.filter_for = lru_cache(maxsize=8)(self._new_filter)
        self.mounts = LiveMounts(workspace, live, self.discover)

    @property
    def has_started(self) -> bool:
        return self._root is not None

    @property
    def is_closed(self) -> bool:
        return self._is_closed

    def _check_open(self) -> None:
        if self._is_closed:
            raise ShadowError("the session was stopped", "run the command again")

    def root(self, environment: bytes = b"") -> JailRoot:
        """What it shows is decided at the session's first command."""
        with self._lock:
            self._check_open()
            if self._root is None:
                self._first_environment = as_mapping(environment)
                facts = self.mounts.facts_for_table(self._first_environment)
                storage = _storage(self._location)
                self.pointer_hints.begin(facts.left_out, self._first_environment)
                table = build_mount_table(facts, storage, self._overlays)
                table = with_staged_pushes(table, storage, self._first_environment.get("PATH", ""))
                temporary = os.path.realpath(self._first_environment.get("TMPDIR") or "/tmp")
                scratch = [temporary, *(cache.real for cache in facts.caches)]
                self._workspace.commands.home.prepare(table, scratch)
                root = JailRoot(table, storage, self._workspace.commands.home.mount_points)
                self.inside.open_in(storage.calls)
                self.with_shadow = ShadowOnPath(self._first_environment.get("PATH", ""))
                self._root = root
                self._last_used = time.monotonic()
            return self._root

    def discover(self, environment: Mapping[str, str]) -> Facts:
        """Of a later caller's variables, only an agent's PATH and shell count, in its own cell."""
        path = {name: environment[name] for name in environment.keys() & {"PATH", "SHADOWSH_SHELL"}}
        facts = discover(
            self._location.project,
            self._layout.linked,
            self._live.config,
            {**self._first_environment, **path},
            nested=self._workspace.staging.guarded.nested_repositories(),
            added=[root.directory for root in self._workspace.staging.roots.added],
        )
        names = os.fsencode(f"{self._location.name}\n{self._location.project}")
        return dataclasses.replace(facts, generated={**facts.generated, OWN_SESSION_NAMES: names})

    def _new_filter(self, passed: tuple[str, ...]) -> EnvironmentFilter:
        secrets = self._workspace.commands.secret_values
        return EnvironmentFilter(passed, self.root().mount_points.is_writable, secrets)

    def prepare(self, environment: bytes, config: Config) -> bytes:
        """A caller's environment as its command gets it, with the places that it names made."""
        with self._lock:
            (root := self.root(environment)).prepare(environment)
            if config.also != self._linked_also:
                self._linked_also = config.also
                for path in exposed_paths(self._location.project, config.also):
                    root.mount_points.mirror_links(path)
        return self.filtered(environment, config)

    def filtered(self, environment: bytes, config: Config) -> bytes:
        """An environment without the variables that a command must not get."""
        passed = self._access.variables(config, environment)
        keep = self.filter_for(self._registries.variables(environment, config) + passed)
        return self.with_shadow(keep(environment))

    def _build(
        self,
        root: JailRoot,
        config: Config,
        access: CellAccess,
        outbound: Outbound,
        *,
        is_agents: bool,
        options: Table,
    ) -> Cell:
        root.mount_points.make_mount_points()
        self._added.prepare(root, is_agents=is_agents)
        if access.passed:  # a socket in the project is mounted on the view's entry for it
            with self._workspace.turn() as staging:
                staging.sync()
        with ExitStack() as stack:
            spec = CellSpec(
                root=os.fsencode(root.storage.root),
                mounts=root.table.mounts
                + root.added.mounts
                + stack.enter_context(access.mounts(root)),
                renames=config.directory_renames,
                most_processes=most_processes(config),
                scaffolds=tuple(map(os.fsencode, root.scaffolds)),
                has_landlock=not layers.missing(config.allow_missing),
                has_high_pids=is_agents,
                is_nested=access.is_nested,
            )
            blocks, staging = self._workspace.commands.blocks, self._workspace.staging
            person_for = partial(self.asking.person_for, options)
            cell = Cell(spec, outbound, blocks, staging.jailed_processes, person_for)
            stack.callback(cell.close)
            self._dispatchers[cell] = Dispatcher(cell, self._workspace, self._disk)
            stack.callback(lambda: self._dispatchers.pop(cell).close())
            self._added.note(cell, root, is_agents=is_agents)
            stack.callback(self._added.forget, cell)
            stack.callback(self.mounts.remove, cell)
            self.mounts.add(root, cell)
            self._held[cell] = stack.pop_all()
        return cell

    def show_added(self, views: dict[str, View]) -> bool:
        """Give every cell these views of added roots, and no others.

        False if the running jobs had to be left in a cell that later commands do not share.
        """
        with self._lock, self.mounts.lifted():
            lacking = self._added.change_to(views)
            return self._retire(self._sealed) if self._sealed in lacking and self._sealed else True

    def _retire(self, sealed: Cell) -> bool:
        """Let the next command build a new sealed cell. Returns whether this one is idle."""
        self._retired.add(sealed)
        self._sealed = None
        if is_idle := not sealed.has_jobs():
            self.ports.close([sealed], set(self._live.config.publish))
        return is_idle

    def watch_renames(self, cell: Cell, watch: Callable[[Notification], Later | None]) -> None:
        self._dispatchers[cell].watch_renames(watch)

    def _close(self, cell: Cell) -> None:
        if held := self._held.pop(cell, None):
            held.close()

    def _close_sealed(self) -> None:
        if cell := self._sealed:
            self._sealed = None
            self._close(cell)
            self.root().release(cell)

    def _lease_sealed(self, access: CellAccess, lease: ExitStack) -> Cell | None:
        """The sealed cell, built again if it has other access. None if it cannot be: it is busy."""
        with self._lock:
            if access != self._sealed_access:
                if self._sealed_users or (self._sealed and self._sealed.has_jobs()):
                    return None
                self._close_sealed()
                self._sealed_access = access
            cell = self.sealed()
            self._sealed_users += 1
        lease.callback(self._leave_sealed)
        return cell

    def _leave_sealed(self) -> None:
        with self._lock:
            self._sealed_users -= 1

    def is_own(self, cell: Cell) -> bool:
        """Whether a cell belongs to one run."""
        return cell in self._others

    def sealed(self) -> Cell:
        with self._lock:
            root = self.root()
            if self._sealed and not self._sealed.is_alive():
                self._close_sealed()
            if self._sealed is None:
                outbound = self.credentials.outbound({}, self._first_environment)
                config, access = self._live.config, self._sealed_access
                self._sealed = self._build(
                    root, config, access, outbound, is_agents=False, options={}
                )
            self._follow_toolchains()
            return self._sealed

    def publish_added(self, ports: set[int]) -> None:
        """Publish ports for the jobs that are running. The next command reports a failure."""
        if (sealed := self._sealed) and not self._is_closed:
            self.ports.open(sealed, ports)

    def _follow_toolchains(self) -> None:
        if time.monotonic() - self._last_used > _PAUSE_SECONDS:
            self._overlays.forget_lookups()
        self._last_used = time.monotonic()

    @contextmanager
    def own(
        self, root: JailRoot, run: RunSettings, outbound: Outbound, *, is_agents: bool = False
    ) -> Iterator[Cell]:
        """A cell that ends with one run."""
        with self._lock:
            self._check_open()
            self._follow_toolchains()
            cell = self._build(
                root,
                run.config,
                self._access.find(run),
                outbound,
                is_agents=is_agents,
                options=run.options,
            )
            self._others[cell] = "agent" if is_agents else "run"
        try:
            RunExposure(self._workspace, run).show(root, cell, self.mounts, self._live.config)
            yield cell
        finally:
            cell.end_processes(gently=True)
            self._close(cell)
            del self._others[cell]
            if not is_agents:
                root.release(cell)

    @contextmanager
    def for_run(
        self,
        run: RunSettings,
        environment: bytes,
        notify: Callable[[str], None],
        *,
        is_apart: bool = False,
    ) -> Iterator[Cell]:
        """The sealed cell; or one of the run's own, if its rules differ or it `is_apart`."""
        access = self._access.find(run, notify)
        if not (run.needs_own_cell or is_apart):
            with ExitStack() as lease:
                if sealed := self._lease_sealed(access, lease):
                    self.ports.open(sealed, self._live.config.publish, notify)
                    yield sealed
                    return
            notify(
                "socket, device or nested has changed since the running jobs began, so this "
                "command runs apart: others cannot reach its servers, and its jobs end with it"
            )
        outbound = self.credentials.outbound(run.options, as_mapping(environment))
        with self.own(self.root(), run, outbound) as cell:
            if run.options.get("ask") and (limit := cell.gateway.asking_limit):
                notify(limit)
            cell.share_localhost(self.shared, run.credential_hosts)
            for port in run.options.get("publish", ()):
                publish(cell, port, lookup(environment, b"SHADOWSH_ATTEMPT"))
            if unseen := RunExposure(self._workspace, run).covered_changes(cell):
                notify(
                    f"--expose shows the real {name_some(unseen)}, so this command does not see "
                    "what is staged there; to use that, apply it first"
                )
            yield cell

    def close_disallowed(self, unpublished: set[int]) -> None:
        """End the connections that the settings no longer allow, in and out."""
        for cell in self.all():
            cell.outbound.cut_disallowed()
            self.credentials.cut_outdated(cell)
        self.ports.close(filter(None, (self._sealed, *self._retired.copy())), unpublished)

    def all(self) -> list[Cell]:
        return [
            cell for cell in (self._sealed, *self._others.copy(), *self._retired.copy()) if cell
        ]

    def kinds(self) -> dict[Cell, CellKind]:
        """Every cell, in the order in which a server is looked for."""
        sealed: dict[Cell, CellKind] = {cell: "shared"} if (cell := self._sealed) else {}
        retired: dict[Cell, CellKind] = dict.fromkeys(self._retired.copy(), "retired")
        return sealed | retired | self._others.copy()

    def shared(self) -> list[Cell]:
        """The cells of ordinary commands, whose servers every other cell may reach."""
        return self.of_commands(with_widened=False)

    def of_commands(self, *, with_widened: bool) -> list[Cell]:
        wanted = ("shared", "retired", "run") if with_widened else ("shared", "retired")
        return [cell for cell, kind in self.kinds().items() if kind in wanted]

    def has_processes(self) -> bool:
        return any(cell.has_processes() for cell in self.all())

    def has_jobs(self) -> bool:
        return any(cell.has_jobs() for cell in self.all())

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self.inside.stop()
        self.live_ports.close()
        for cell in self.all():
            cell.end_processes(gently=True)
            self._close(cell)
            if self._root:
                self._root.release(cell)
        self.credentials.close()
        if self._root:
            self._root.mount_points.remove_mount_points()
