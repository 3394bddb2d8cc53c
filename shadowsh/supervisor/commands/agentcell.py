"""An agent's cell: its own home and root, the session's view and /tmp."""

import hashlib
import os
import stat
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress

from shadowsh import places
from shadowsh.agents import ownsandbox, rings
from shadowsh.agents.continuity import Continuity
from shadowsh.agents.grants import AgentGrants
from shadowsh.agents.home import AgentHome
from shadowsh.agents.lostsettings import LostSettings
from shadowsh.agents.saves import OwnSaves
from shadowsh.agents.setup import LARGEST
from shadowsh.errors import ShadowError, explain
from shadowsh.git.transports import with_staged_pushes
from shadowsh.jail.cell import Cell
from shadowsh.jail.mounts import Access
from shadowsh.jail.mounttable import build_mount_table
from shadowsh.jail.overlays import CacheOverlays
from shadowsh.jail.renamedfiles import replacement
from shadowsh.jail.root import JailRoot
from shadowsh.linux.seccomp import Notification
from shadowsh.linux.tree import closing, remove_tree
from shadowsh.logs import logged
from shadowsh.policy.environment import from_mapping
from shadowsh.store.entry import is_directory
from shadowsh.supervisor.livesettings import RunSettings
from shadowsh.supervisor.services import Services
from shadowsh.text.quoting import quote

_starting = threading.Lock()
_live_runs: Counter[str] = Counter()


class AgentCell:
    """The cell that an agent runs in. `stack` closes it, and then `notify` gets what will not last.

    `argv[0]` is the program's path.
    """

    def __init__(
        self,
        stack: ExitStack,
        services: Services,
        run: RunSettings,
        name: str,
        argv: list[str],
        environment: Mapping[str, str],
        stand_ins: Mapping[str, str],
        notify: Callable[[str], None],
    ) -> None:
        self._services, self._profile = services, run.profiles.all[name]
        self._is_nested = run.config.nested
        self._name = name
        self._home_path = os.path.realpath(places.home())
        self._lock, self._notify = threading.Lock(), notify
        self._uppers: dict[str, str] = {}  # of the overlay on each config directory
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
            writes = services.workspace.commands.home
            writes.note_agent(name, self._profile, is_home_reset=not _live_runs[name])
            if not _live_runs[name]:
                self.home.clear()
                remove_tree(f"{own}/runs")
            _live_runs[name] += 1
            stack.callback(_live_runs.subtract, [name])
            self.home.fill(project)
            continuity = Continuity(own, self._profile, self.home)
            self.notes = continuity.bring_in(project, is_in_use=_live_runs[name] > 1)
            os.makedirs(f"{own}/runs", 0o700, exist_ok=True)
            self._scratch = tempfile.mkdtemp(dir=f"{own}/runs")
        stack.callback(_remove_quietly, self._scratch)
        stack.callback(self._save_last_login)
        self._saves = OwnSaves(own, self._profile, project)
        self.grants = AgentGrants(self._profile, self.home, project, argv, environment, stand_ins)

        self.socket_directory = f"{self._scratch}/socket"
        self._overlays = CacheOverlays(f"{self._scratch}/warm")
        stack.callback(self._overlays.unmount)
        self._root = self._build_root(run, f"{own}/home", environment)
        stack.callback(self._root.mount_points.close)
        outbound = services.cells.credentials.outbound(run.options, environment, self.grants.rules)
        stack.callback(self._remove_mount_points, name)
        stack.callback(self._report_settings)
        self.cell = stack.enter_context(
            services.cells.own(self._root, run, outbound, is_agents=True)
        )
        self._mount_agent_files()
        services.cells.watch_renames(self.cell, self._watch_rename)

    @property
    def root(self) -> JailRoot:
        return self._root

    def _save_last_login(self) -> None:
        if failure := self.home.save_login():
            self._notify(f"{failure}; only this session has it, until a later run can keep it")

    def _report_settings(self) -> None:
        project = self._services.location.project
        with logged("compare the agent's settings"):
            if line := LostSettings(self._profile, self.home, project).line(self._uppers):
                self._notify(line)
        for line in self._saves.notes:
            self._notify(line)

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
        facts = self._services.cells.mounts.facts_for_table(environment)
        table = build_mount_table(
            facts, storage, self._overlays, has_writable_toolchains=False
        ).with_mounts([(private, rings.PRIVATE, Access.WRITE)])
        table = with_staged_pushes(table, storage, self.grants.path)
        if run.config.second_ring:
            table = rings.with_second_ring(
                table, self.grants.path, self.socket_directory, is_nested=run.config.nested
            )
        self._services.workspace.commands.home.prepare(table, agent=self._name)
        root = JailRoot(table, storage, set())
        root.prepare(from_mapping(environment))
        return root

    def _mount_agent_files(self) -> None:
        for path, source in self.home.directories.items():
            point = self._overlays.mount(os.path.realpath(source))
            access = Access.WRITE if point else Access.READ
            self._attach(point or source, f"{self._home_path}/{path}", access)
            if point:
                self._uppers[path] = f"{os.path.dirname(point)}/upper"
        grants = self.grants
        for path, content in grants.extracts.items():
            self._mount_extract(path, content)
        ours = places.package_directory()  # which serves a command's terminal
        self._root.show_installs(self.cell, [*grants.install, *grants.files, ours])
        with self._services.workspace.turn() as staging:
            staging.sync(thorough=True)
            grants.guard.widen(staging)
        if failure := self.guard():
            raise failure

    def _mount_extract(self, path: str, content: bytes) -> None:
        """Show the agent a copy of its part of a hidden file. It may renew a token in there."""
        try:
            self._root.mount_points.mirror_links(path)
            copy = self._stand_in(os.fsencode(path), content)
            self._attach(copy, os.path.realpath(path), Access.WRITE)
        except OSError as error:
            error.filename = None
            self.notes.append(explain(f"show {quote(path)} to the agent", error).message)

    def _attach(self, source: str, target: str, access: Access = Access.READ) -> None:
        with closing(os.open(source, os.O_PATH)) as opened:
            self._root.attach(self.cell, opened, target, access)

    def guard(self) -> ShadowError | None:
        """Show the agent the person's version of all that it loads or runs. A command can undo a
        mount by replacing the file under it, so this is repeated."""
        grants = self.grants
        with self._lock, self._services.workspace.turn() as staging:
            staging.sync()
            on_path = filter(self._root.added.holder, map(os.path.realpath, grants.path.split(":")))
            staged_programs = filter(os.path.isdir, on_path)
            self._root.show_installs(self.cell, [*grants.programs.outside, *staged_programs])
            paths, failure = grants.guard.staged(staging)
            if self._is_nested:
                paths = [path for path in paths if not ownsandbox.is_placeholder(staging, path)]
            masked = [
                *grants.dotenv.keys() & staging.masked_project.masks,
                *grants.guard.masked(staging),
            ]
            for path in {*paths, *filter(staging.view.entry, masked)}:
                target = staging.roots.real(path)
                if self._saves.may_save(path) and path not in masked:
                    staged = staging.view.tree.read(path, LARGEST)
                    if (shown := self._saves.to_show(path, staged)) is not None:
                        if shown != staged:
                            self._attach(self._stand_in(path, shown), target)
                        continue
                if staging.masked_project.entry(path) and path not in grants.dotenv:
                    self._attach(target, target)
                elif is_directory(staging.view.entry(path)):
                    self._attach(self._root.storage.empty(directory=True), target)
                else:
                    empty = b"{}\n" if b".json" in path else b""
                    self._attach(self._stand_in(path, grants.dotenv.get(path, empty)), target)
        return failure

    def _watch_rename(self, call: Notification) -> Callable[[], int] | None:
        """Notice that the agent saves one of its settings files, which it does by a rename.

        Commands run in another cell, so this is how its saves are told from their writes.
        """
        inside = os.fsencode(self._services.location.project) + b"/"
        paths = replacement(call)
        if not paths or not all(path.startswith(inside) for path in paths):
            return None
        source, path = (each.removeprefix(inside) for each in paths)
        is_file = (status := self.cell.status(paths[0])) and stat.S_ISREG(status.st_mode)
        if not is_file or not self.grants.guard.is_settings(path):
            return None
        return lambda: self._let_save(source, path, paths[1])

    def _let_save(self, source: bytes, path: bytes, target: bytes) -> int:
        """Make way for a save, if the agent may make it. Returns 0, to let the rename go on."""
        with self._lock, self._services.workspace.turn() as staging:
            content = staging.view.tree.read(source, LARGEST)
            # Saved, the real secret would be in the view, where commands could read it.
            is_masked = path in staging.masked_project.masks
            if content is not None and self._saves.may_save(path) and not is_masked:
                self._saves.note_save(path, content)
                with suppress(OSError):  # no mount is left
                    while True:
                        self.cell.detach(target)
            elif self._is_covered(target, staging.view.tree.status(path)):
                self._saves.note_refusal(path, is_masked=is_masked)
            else:
                self._saves.note_waiting(quote(path), path)
        return 0

    def _is_covered(self, target: bytes, in_view: os.stat_result | None) -> bool:
        seen = self.cell.status(target)
        return bool(seen and in_view and not os.path.samestat(seen, in_view))

    def _stand_in(self, path: bytes, content: bytes) -> str:
        digest = hashlib.sha256(path + b"\0" + content).hexdigest()
        file = f"{self._root.storage.memory}/stand-in-{digest}"
        with suppress(FileExistsError), open(file, "xb") as opened:
            opened.write(content)
        return file

    def lend_mount_points(self, cell: Cell, sandbox_call: list[str]) -> None:
        """Give the commands' home an empty stand-in for each path of the agent's home that its
        sandbox mounts, since bubblewrap fails without it."""
        root = self._services.cells.root()
        for path in ownsandbox.paths_below(self._home_path, sandbox_call):
            name = os.fsencode(path)
            if not cell.status(name) and (status := self.cell.status(name)):
                root.lend_point(cell, path, is_directory=stat.S_ISDIR(status.st_mode))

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
