"""An agent's cell: its own home and root, the session's view and /tmp."""

import os
import tempfile
import threading
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from shadowsh import places
from shadowsh.agents import rings
from shadowsh.agents.grants import AgentGrants
from shadowsh.agents.home import AgentHome
from shadowsh.errors import ShadowError
from shadowsh.git.transports import with_staged_pushes
from shadowsh.jail.cell import Cell
from shadowsh.jail.mounts import Access
from shadowsh.jail.mounttable import build_mount_table
from shadowsh.jail.overlays import CacheOverlays
from shadowsh.jail.root import JailRoot
from shadowsh.linux.tree import closing, remove_tree
from shadowsh.net.outbound import Outbound
from shadowsh.policy.environment import from_mapping
from shadowsh.store.entry import is_directory
from shadowsh.supervisor.livesettings import RunSettings
from shadowsh.supervisor.services import Services

_starting = threading.Lock()
_live_runs: Counter[str] = Counter()


class AgentCell:
    """It ends with `stack`. `argv[0]` is the program's path."""

    def __init__(
        self,
        stack: ExitStack,
        services: Services,
        run: RunSettings,
        name: str,
        argv: list[str],
        environment: Mapping[str, str],
    ) -> None:
        self._services, self._profile = services, run.profiles.all[name]
        self._home_path = os.path.realpath(places.home())
        self._lock = threading.Lock()
        project = services.location.project
        if places.is_within(self._home_path, project):
            raise ShadowError(
                "an agent needs a home of its own, so home cannot be its project",
                "cd to a project, or add --agent none",
            )
        own = f"{os.path.realpath(services.location.directory)}/agents/{name}"
        with _starting:
            self.home = AgentHome(f"{own}/home", name, self._profile, environment)
            stack.callback(self.home.close)
            if not _live_runs[name]:
                self.home.clear()
                remove_tree(f"{own}/runs")
            _live_runs[name] += 1
            stack.callback(_live_runs.subtract, [name])
            self.home.fill(project)
            os.makedirs(f"{own}/runs", 0o700, exist_ok=True)
            self._scratch = tempfile.mkdtemp(dir=f"{own}/runs")
        stack.callback(_remove_quietly, self._scratch)
        stack.callback(self.home.save_login)
        self.grants = AgentGrants(self._profile, self.home, project, argv, environment)

        self.socket_directory = f"{self._scratch}/socket"
        self._overlays = CacheOverlays(f"{self._scratch}/warm")
        stack.callback(self._overlays.unmount)
        self._root = self._build_root(run, f"{own}/home", environment)
        stack.callback(self._root.mount_points.close)
        outbound = Outbound(services.live.rules(run.options, self.grants.rules), environment)
        stack.callback(self._remove_mount_points, name)
        self.cell = stack.enter_context(
            services.cells.own(self._root, run, outbound, is_agents=True)
        )
        self._mount_agent_files()

    def _remove_mount_points(self, name: str) -> None:
        with _starting:
            if _live_runs[name] == 1:  # or another run's mounts would go with them
                self._root.release_all()

    def _build_root(self, run: RunSettings, home: str, environment: Mapping[str, str]) -> JailRoot:
        memory, private = f"{self._scratch}/memory", f"{self._scratch}/private"
        for directory in (memory, private, self.socket_directory):
            os.mkdir(directory, 0o700)
        os.symlink(f"{places.scripts_directory()}/shadow", f"{self.socket_directory}/shadow")
        storage = self._services.cells.root().storage._replace(home=home, memory=memory)
        # Not the toolchains that commands can write to, since it would run what they put there.
        facts = self._services.cells.discover(environment)
        table = build_mount_table(
            facts, storage, self._overlays, has_writable_toolchains=False
        ).with_mounts([(private, rings.PRIVATE, Access.WRITE)])
        table = with_staged_pushes(table, storage, self.grants.path)
        if run.config.second_ring:
            table = rings.with_second_ring(table, self.grants.path, self.socket_directory)
        root = JailRoot(table, storage, set())
        root.prepare(from_mapping(environment))
        return root

    def _mount_agent_files(self) -> None:
        for path, source in self.home.directories.items():
            point = self._overlays.mount(os.path.realpath(source))
            access = Access.WRITE if point else Access.READ
            self._attach(point or source, f"{self._home_path}/{path}", access)
        grants = self.grants
        ours = places.package_directory()  # which serves a command's terminal
        self._root.show_installs(self.cell, [*grants.install, *grants.files, ours])
        with self._services.workspace.turn() as staging:
            staging.sync(thorough=True)
            grants.guard.widen(staging)
        if failure := self.guard():
            raise failure

    def _attach(self, source: str, target: str, access: Access = Access.READ) -> None:
        with closing(os.open(source, os.O_PATH)) as opened:
            self._root.attach(self.cell, opened, target, access)

    def guard(self) -> ShadowError | None:
        """Show the agent the person's version of all that it loads or runs. A command can undo a
        mount by replacing the file under it, so this is repeated."""
        grants = self.grants
        with self._lock, self._services.workspace.turn() as staging:
            staging.sync()
            self._root.show_installs(self.cell, grants.programs.outside)
            paths, failure = grants.guard.staged(staging)
            masked = [
                *grants.dotenv.keys() & staging.masked_project.masks,
                *grants.guard.masked(staging),
            ]
            for path in {*paths, *filter(staging.view.entry, masked)}:
                target = staging.roots.real(path)
                if staging.masked_project.entry(path) and path not in grants.dotenv:
                    self._attach(target, target)
                elif is_directory(staging.view.entry(path)):
                    self._attach(self._root.storage.empty(directory=True), target)
                else:
                    empty = b"{}\n" if b".json" in path else b""
                    self._attach(self._stand_in(path, grants.dotenv.get(path, empty)), target)
        return failure

    def _stand_in(self, path: bytes, content: bytes) -> str:
        file = f"{self._root.storage.memory}/stand-in-{abs(hash(path))}"
        with suppress(FileExistsError), open(file, "xb") as opened:
            opened.write(content)
        return file

    def share_with(self, cell: Cell) -> None:
        """Give the cell of its commands what they need of the agent."""
        root, profile = self._services.cells.root(), self._profile
        wanted = dict.fromkeys(profile.shared, Access.READ)
        with self._lock:
            root.show_installs(cell, self.grants.install)
            for pattern, access in (
                wanted | dict.fromkeys(profile.shared_writable, Access.WRITE)
            ).items():
                for path in self.home.shared(pattern):
                    on_host = self.home.directories.get(os.fsdecode(path))
                    if on_host:
                        source, access = os.open(on_host, os.O_PATH), Access.READ
                    else:
                        source = self.home.tree.open(path, os.O_PATH | os.O_DIRECTORY)
                    with closing(source):
                        root.attach(cell, source, f"{self._home_path}/{os.fsdecode(path)}", access)


def _remove_quietly(directory: str) -> None:
    with suppress(OSError):  # the next run tries again
        remove_tree(directory)
