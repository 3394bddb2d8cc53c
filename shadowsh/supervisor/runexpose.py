"""What a run's own `--expose` shows in its cell."""

import os
from collections.abc import Iterable

from shadowsh.config.schema import Config
from shadowsh.errors import ShadowError
from shadowsh.jail.cell import Cell
from shadowsh.jail.root import JailRoot
from shadowsh.places import is_within, within_any
from shadowsh.policy.hidden import exposed_paths, hidden_in_project, present
from shadowsh.policy.hostpaths import links_along
from shadowsh.policy.provenance import Provenance, applied_link
from shadowsh.supervisor.livemounts import LiveMounts
from shadowsh.supervisor.livesettings import RunSettings
from shadowsh.supervisor.workspace import Workspace
from shadowsh.text.quoting import quote


class RunExposure:
    def __init__(self, workspace: Workspace, run: RunSettings) -> None:
        self._workspace, self._roots = workspace, workspace.staging.roots
        self._paths = exposed_paths(self._roots.project, run.options.get("expose", ()))
        self._real = [*map(os.path.realpath, self._paths)]

    def _check(self, path: str) -> None:
        if not os.path.exists(path):
            raise ShadowError(f"cannot expose {quote(path)}: there is no such path", "check it")
        project = self._roots.project
        link = applied_link(path, project)
        links = (each for each in links_along(path) if is_within(each, project))
        if not link and (first := next(links, None)) and not Provenance(project).allows(path):
            link = first
        if link:
            raise ShadowError(
                f"cannot expose {quote(path)}: the jail or a clone made the link {quote(link)}",
                f"if you mean where it leads: --expose {quote(os.path.realpath(path))}",
            )

    def _exposed(self, cell: Cell, masked: Iterable[bytes]) -> list[str]:
        """The real paths of those masked files that the option names, and that the cell has."""
        named = (path for path in map(self._roots.real, masked) if within_any(path, self._real))
        return sorted(path for path in named if cell.status(os.fsencode(path)))

    def show(self, root: JailRoot, cell: Cell, mounts: LiveMounts, config: Config) -> None:
        """Mount the paths, and the real file over each mask below them."""
        if not self._paths:
            return
        for path in self._paths:
            self._check(path)
        mounts.show_to_run(cell, self._paths)
        covered = present(hidden_in_project(self._roots.project, config))
        with self._workspace.turn() as staging:
            staging.sync()
            masked = [*filter(staging.masked_project.entry, list(staging.masked_project.masks))]
        for path in self._exposed(cell, masked) + [p for p in self._real if within_any(p, covered)]:
            root.show_as_on_host(cell, path)

    def covered_changes(self, cell: Cell) -> list[str]:
        """The masked files whose staged changes `show` has covered with the real file."""
        if not self._paths:
            return []
        with self._workspace.turn() as staging:
            staged = staging.ledger.changed.intersection(staging.masked_project.masks)
        return [os.path.relpath(path, self._roots.project) for path in self._exposed(cell, staged)]
