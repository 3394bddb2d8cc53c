"""The roots that the person has added to a session: `--also`, and `also` in the settings."""

import os
import threading
from collections.abc import Callable, Iterable
from typing import Any

from shadowsh.errors import ShadowError
from shadowsh.jail.addedviews import View
from shadowsh.linux.tree import remove_tree
from shadowsh.operations.adopt import adopt_outside_work
from shadowsh.places import is_within, within_any
from shadowsh.policy.addedroots import directories_for, hidden_in_added
from shadowsh.policy.hidden import exposed_paths
from shadowsh.store.location import Location
from shadowsh.store.manifest import read_manifest, replace_manifest
from shadowsh.store.outside.keeping import set_hidden_work_aside
from shadowsh.store.roots import LINKED_GIT, Root, added_root
from shadowsh.store.traits import traits_of
from shadowsh.supervisor.cells import Cells
from shadowsh.supervisor.failures import explained
from shadowsh.supervisor.livesettings import LiveSettings
from shadowsh.supervisor.workspace import Workspace
from shadowsh.text.quoting import counted, quote
from shadowsh.view.backends.choose import why_no_overlay
from shadowsh.view.hidden import settle_holes
from shadowsh.view.staging import Staging

MOST_ROOTS = 32

_OWN_DIRECTORIES = ("upper", "work")


class AddedRoots:
    """Adds each root that is asked for, and decides which of them the jail has.

    A root that nothing asks for any longer leaves the jail at once. It leaves the session at the
    first stop at which it has nothing staged.
    """

    def __init__(
        self,
        location: Location,
        manifest: dict[str, Any],
        live: LiveSettings,
        workspace: Workspace,
        cells: Cells,
    ) -> None:
        self._location, self._live = location, live
        self._workspace, self._cells, self._roots = workspace, cells, workspace.staging.roots
        self._lock = threading.Lock()
        self._lasting: set[str] = set(manifest.get("also", ()))  # named by a flag
        self._configured: set[str] = set()
        self._followed: tuple[str, ...] | None = None  # the setting that gave those
        self._told_missing: set[str] = set()
        self._views: dict[str, View] = {}

    @property
    def _named(self) -> list[str]:
        """The directories that are asked for."""
        return sorted(self._lasting | self._configured)

    def is_shown(self, path: str) -> bool:
        return within_any(path, self._views)

    def take_up(self, flags: Iterable[str], notify: Callable[[str], None]) -> None:
        """Bring the jail in line with the settings, and with a run's `--also`."""
        config = self._live.config
        if not flags and config.also == self._followed:
            return
        with self._lock, explained("add a root"):
            staged = [root.directory for root in self._roots.all]
            flagged = {each for named in flags for each in directories_for(named, staged)}
            there = [named for named in config.also if self._exists(named, notify)]
            configured = {each for named in there for each in directories_for(named, staged)}
            wanted = configured | flagged | self._lasting
            for directory in sorted(wanted, reverse=True):  # an inner one gets a root of its own
                self._add(directory, wanted)
            self._configured = configured
            if not flagged <= self._lasting:
                with self._workspace.turn():
                    self._lasting = self._lasting | flagged
                    self._store(self._roots.added)
            self._show(notify)
            self._followed = config.also if len(there) == len(config.also) else None

    def _exists(self, named: str, notify: Callable[[str], None]) -> bool:
        """One setting serves many projects, so a missing directory only gets a notice."""
        (path,) = exposed_paths(self._location.project, [named])
        if not (exists := os.path.isdir(path)) and path not in self._told_missing:
            self._told_missing.add(path)
            notify(f"also names {quote(named)}, which is not there, so it is not staged")
        return exists

    def forget(self, directory: str) -> None:
        """Undo an `--also`, at the next `take_up`. The caller holds the turn."""
        if directory not in self._lasting:
            hint = "shadow roots; one that the settings name must be taken out of them"
            raise ShadowError(f"{quote(directory)} was not added with --also", hint)
        self._lasting, self._followed = self._lasting - {directory}, None
        self._store(self._roots.added)

    def listed(self) -> list[str]:
        """The directories that the next command would have staged."""
        configured = exposed_paths(self._location.project, self._live.config.also)
        return sorted(self._lasting.union(map(os.path.realpath, filter(os.path.isdir, configured))))

    def _show(self, notify: Callable[[str], None]) -> None:
        session, named = os.path.realpath(self._location.directory), self._named
        views = {}
        for root in self._roots.added:
            if not within_any(root.directory, named):
                continue
            if root.name not in self._workspace.staging.gone:
                views[root.directory] = View(f"{session}/view{root.suffix}")
            else:
                gone = quote(root.directory)
                notify(
                    f"{gone} is gone or replaced; to stop staging it: shadow roots --remove {gone}"
                )
        for directory in named:  # an agent has these parts of home, though not the whole
            home = self._holder(directory)
            if home and home.kind == "home" and directory not in views and home.directory in views:
                inner = os.fsencode(os.path.relpath(directory, home.directory))
                views[directory] = View(f"{session}/view{home.suffix}", inner)
        if views != self._views and not self._cells.show_added(views):
            notify(
                "the running jobs go on without the new root, and later commands do not share "
                "their ports or processes; to end them: shadow stop"
            )
        if new := views.keys() - self._views.keys():
            with self._workspace.turn() as staging:
                if count := adopt_outside_work(staging, new):
                    notify(f"{counted(count, 'file')} that the jail had written there: now staged")
        self._views = views

    def _holder(self, directory: str) -> Root | None:
        """The root that stages a directory."""
        path = self._roots.locate(directory)
        if path is None or path in self._workspace.staging.hidden:
            return None
        return self._roots.holding(path)

    def _add(self, directory: str, named: set[str]) -> None:
        holder = self._holder(directory)
        if not os.path.isdir(directory) or any(
            root.directory == directory for root in self._roots.all
        ):
            return
        if holder and (not holder.is_added or within_any(holder.directory, named)):
            return
        with self._workspace.turn() as staging:
            staging.sync(thorough=True)
            if holder and any(
                is_within(self._roots.real(p), directory) for p in staging.ledger.changed
            ):
                raise ShadowError(
                    f"cannot stage {quote(directory)}: it has changes from when "
                    f"{quote(holder.directory)} was staged",
                    "apply or discard them first",
                )
            others = [root.directory for root in self._roots.all]
            hidden = hidden_in_added(directory, others)
            root = self._new_root(directory, hidden, staging)
            set_hidden_work_aside(staging.directory, self._location.project, root.suffix)
            for name in _OWN_DIRECTORIES:  # of an earlier root with this number
                remove_tree(f"{self._location.directory}/{name}{root.suffix}")
            self._store([*self._roots.added, root])  # first, or its rows could not be read again
            try:
                staging.add_root(root, settle_holes(staging.directory, root, hidden))
            except Exception:
                self._store(self._roots.added)
                raise

    def _new_root(self, directory: str, hidden: set[str], staging: Staging) -> Root:
        if len(self._roots.added) >= MOST_ROOTS:
            hint = "name a directory around them; or: shadow roots --remove DIR; shadow stop"
            raise ShadowError(f"a session can have at most {MOST_ROOTS} added roots", hint)
        number = max(LINKED_GIT, *(root.number for root in self._roots.all)) + 1
        root = added_root(number, directory, "overlay", traits_of(directory))
        is_home = root.kind == "home"
        if not is_home and self._workspace.is_copy_chosen:
            return root._replace(backend="copy")
        why = why_no_overlay([directory], hidden, staging.directory, minds_owners=not is_home)
        if why and is_home:
            raise ShadowError(
                f"cannot stage {quote(directory)} without copying all of it: {why}",
                "name only the directories that you need, each with --also",
            )
        return root._replace(backend="copy") if why else root

    def _store(self, roots: list[Root]) -> None:
        manifest = read_manifest(self._location.manifest)
        manifest = {key: value for key, value in manifest.items() if key not in ("roots", "also")}
        replace_manifest(self._location.manifest, manifest | self.stored(roots))

    def stored(self, roots: list[Root]) -> dict[str, Any]:
        """What the manifest keeps."""
        staging = self._workspace.staging
        rows = []
        for root in roots:
            is_there = root in self._roots.all and staging.is_in_place(root)
            row = {key: getattr(root, key) for key in ("number", "directory", "backend")}
            rows.append(row | {"traits": traits_of(root.directory) if is_there else root.traits})
        return {"roots": rows, "also": sorted(self._lasting)} if roots else {}

    def needless(self) -> list[Root]:
        """The roots that nothing asks for."""
        configured = exposed_paths(self._location.project, self._live.config.also)
        wanted = [*self._named, *map(os.path.realpath, configured)]
        return [root for root in self._roots.added if not within_any(root.directory, wanted)]
