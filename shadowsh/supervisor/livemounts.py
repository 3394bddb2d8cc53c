"""Keeping each running cell's mounts in step with `expose` and `mask`, outside the view.

What `expose` shows there is never part of a root's mount table. It is mounted into each cell once
that runs, so taking it away leaves just what a jail without it would have.
"""

import dataclasses
import os
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from msgspec.structs import replace

from shadowsh.changes.homewrites import type_of_point
from shadowsh.config.schema import Config
from shadowsh.jail.cell import Cell
from shadowsh.jail.cellmounts import CellMounts, Wanted, agent_of, shown_of_host
from shadowsh.jail.exposure import Exposure
from shadowsh.jail.mounts import Access
from shadowsh.jail.root import JailRoot
from shadowsh.places import is_within, within_any
from shadowsh.policy.facts import Facts, Found
from shadowsh.policy.hidden import exposed_paths, hidden_paths, state_directories
from shadowsh.policy.maskpatterns import paths_beside
from shadowsh.policy.plan import make_plan
from shadowsh.supervisor.livesettings import LiveSettings
from shadowsh.supervisor.workspace import Workspace
from shadowsh.text.quoting import quote


class LiveMounts:
    """Mounts and unmounts host paths in every cell. It may be called with the turn or without.

    `discover` gives the facts for a jail under the current settings, from a caller's variables.
    """

    def __init__(
        self,
        workspace: Workspace,
        live: LiveSettings,
        discover: Callable[[Mapping[str, str]], Facts],
    ) -> None:
        self._workspace, self._live, self._discover = workspace, live, discover
        self._project = workspace.staging.roots.project
        self._lock = threading.RLock()
        self._cells: dict[Cell, CellMounts] = {}
        self._environment: Mapping[str, str] | None = None  # of the session's first command
        self._found: dict[tuple[str, ...], tuple[Found, ...]] = {}  # for the latest `expose`
        self._exposed: tuple[Found, ...] = ()
        self._mask: tuple[str, ...] = ()
        self._in_force: object = None
        self._missing: list[str] = []  # to be exposed once the host has them
        self._ever_masked: set[str] = set()

    def facts_for_table(self, environment: Mapping[str, str]) -> Facts:
        """The facts for a root's mount table, as if nothing outside the project were exposed."""
        config, facts = self._current_facts(environment)
        with self._lock:
            if self._environment is None:
                self._environment = environment
            self._found = {config.expose: facts.exposed}
            self._ever_masked |= paths_beside(self._project, config.mask)
        inside = tuple(found for found in facts.exposed if is_within(found.real, self._project))
        hidden = hidden_paths(self._project, replace(config, expose=()))
        beside = {path for path in hidden if not is_within(path, self._project)}
        return dataclasses.replace(facts, exposed=inside, hidden=facts.hidden | beside)

    def _current_facts(self, environment: Mapping[str, str]) -> tuple[Config, Facts]:
        while True:
            config, facts = self._live.config, self._discover(environment)
            if self._live.config is config:
                return config, facts

    def _find_exposed(self, config: Config) -> tuple[Config, tuple[Found, ...]]:
        """Where the entries of `expose` lead, with the settings that this holds for."""
        if not config.expose or self._environment is None:
            return config, ()
        if config.expose not in self._found:
            config, facts = self._current_facts(self._environment)
            self._found = {config.expose: facts.exposed}
        return config, self._found[config.expose]

    def add(self, root: JailRoot, cell: Cell) -> None:
        """Make a new cell, and the others, follow the settings."""
        with self._lock:
            if not self._cells:
                self._in_force = None  # until a jail was planned, nothing was looked up
            self.take_up()
            self._cells[cell] = mounts = CellMounts(root, cell)
            self._update(mounts)

    def show_to_run(self, cell: Cell, paths: list[str]) -> None:
        """Show the paths of a run's --expose in its cell, without what is masked below them."""
        with self._lock:
            if (mounts := self._cells.get(cell)) is None:  # the session is stopping
                return
            mounts.granted = set(map(os.path.realpath, paths))
            self._update(mounts)
            self._make_way(mounts.root, mounts.granted)
            paths = [path for path in paths if not mounts.root.is_staged(os.path.realpath(path))]
            mounts.root.show(cell, paths, paths_beside(self._project, self._mask))

    def remove(self, cell: Cell) -> None:
        """Call this before the cell is closed."""
        with self._lock:
            if mounts := self._cells.pop(cell, None):
                mounts.close()

    def take_up(self) -> None:
        """Make every cell follow the settings. That costs next to nothing if each already does."""
        with self._lock:
            if any(map(os.path.exists, self._missing)):
                self._found, self._in_force = {}, None
            if self._live.config == self._in_force:
                for mounts in self._cells.values():
                    mounts.renew_covers()
                return
            config, exposed = self._find_exposed(self._live.config)
            absent = (
                p for p in exposed_paths(self._project, config.expose) if not os.path.exists(p)
            )
            self._missing = [path for path in absent if not is_within(path, self._project)]
            self._change_to(exposed, config.mask)
            self._in_force = config

    @contextmanager
    def lifted(self) -> Iterator[None]:
        """Take away what `expose` shows while other mounts are changed, which could cover it."""
        with self._lock:
            exposed = self._exposed
            self._change_to((), self._mask)
            try:
                yield
            finally:
                self._change_to(exposed, self._mask)

    def tighten(self) -> None:
        """Hide what the settings hide, and show nothing new."""
        with self._lock:
            config, exposed = self._find_exposed(self._live.config)
            before = [found.real for found in self._exposed]
            kept = tuple(found for found in exposed if within_any(found.real, before))
            self._change_to(kept, tuple(dict.fromkeys((*config.mask, *self._mask))))

    def _change_to(self, exposed: tuple[Found, ...], mask: tuple[str, ...]) -> None:
        self._exposed, self._mask, self._in_force = exposed, mask, None
        for cell, mounts in self._cells.items():
            if cell.is_alive():
                self._update(mounts)

    def _update(self, mounts: CellMounts) -> None:
        wanted = self._wanted(mounts.root, mounts.granted)
        self._make_way(mounts.root, wanted.shown, wanted.links)
        mounts.change_to(wanted)

    def _make_way(self, root: JailRoot, points: Iterable[str], links: Iterable[str] = ()) -> None:
        """Set aside the jail's work that making these mount points and links would remove."""
        if needed := dict.fromkeys(links, 0) | {path: type_of_point(path) for path in points}:
            self._workspace.commands.home.make_way(needed, agent_of(root))

    def _wanted(self, root: JailRoot, granted: set[str]) -> Wanted:
        table = root.table
        own = (each.directory for each in self._workspace.staging.roots.all if not each.is_added)
        roots = [*own, *root.added.points]
        targets = {os.fsdecode(mount.target): mount for mount in table.mounts}
        covers = {path for path, mount in targets.items() if mount.access is Access.COVER}
        ours = {path for path, mount in targets.items() if mount.source != mount.target}

        exposed = {found.real for found in self._exposed}
        masked = paths_beside(self._project, self._mask) - exposed
        lifted = (self._ever_masked - masked - exposed) & table.holes
        holes, revealed = self._lift(lifted) if lifted else (set(), set())
        exposure = Exposure({*(table.holes - lifted), *holes, *masked, *ours, *roots})
        for real in exposed | (revealed - masked):
            is_left_out = real in covers or root.mount_points.is_in_hole(real)
            is_staged = within_any(real, roots) and not is_left_out
            if not is_staged and not within_any(real, [*state_directories(), "/proc"]):
                exposure.add(real)
        links = {link: to for found in self._exposed for link, to in found.links.items()}

        newly = {path for path in masked - table.holes - granted if not within_any(path, roots)}
        return Wanted(
            [path for path in exposure.binds() if path not in ours - covers],
            sorted(newly | {path for path in shown_of_host(table) if within_any(path, newly)}),
            exposure.links | links,
        )

    def _lift(self, lifted: set[str]) -> tuple[set[str], set[str]]:
        """For paths that are masked no more: what a new jail would withhold, and show of them."""
        plan = make_plan(facts := self._discover(self._environment or {}))
        withheld = set(plan.holes)
        for overlay in plan.overlays.values():
            withheld.update(overlay.holes, overlay.copies)
        tops = [*plan.read_only, *plan.overlays]
        shown = {path for path in lifted if within_any(path, tops)}
        shown.update(top for top in tops if within_any(top, lifted))
        return withheld, {path for path in shown - withheld if not within_any(path, facts.hidden)}

    def failures(self) -> dict[str, str]:
        """Each entry of `expose` that some cell lacks in whole or in part, and why."""
        with self._lock:
            failed = {p: why for each in self._cells.values() for p, why in each.failures.items()}
            return {
                entry: f"cannot expose {quote(path)} in the running jail: {why}"
                for path, why in failed.items()
                for entry in self._live.config.expose
                if is_within(path, os.path.realpath(exposed_paths(self._project, [entry])[0]))
            }
