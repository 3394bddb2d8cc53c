"""One session's staged changes, kept in step with the jail and with the host."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from typing import Any

from shadowsh.guards.guarded import GuardedPaths
from shadowsh.linux.proctables import ProcTables
from shadowsh.linux.tree import ROOT, is_under
from shadowsh.store.entry import Entry, is_directory
from shadowsh.store.files import Files
from shadowsh.store.location import Location
from shadowsh.store.outside.keeping import set_hidden_work_aside
from shadowsh.store.roots import Root, Roots
from shadowsh.store.session import SessionStore
from shadowsh.store.transaction import Transaction
from shadowsh.turn import Turn
from shadowsh.view.absorbed import AbsorbedChanges
from shadowsh.view.backends.base import Backend
from shadowsh.view.checkignore import IgnoreCheckers
from shadowsh.view.databases import Databases
from shadowsh.view.dropping import DroppedTrees
from shadowsh.view.hidden import HiddenPaths
from shadowsh.view.masking.masks import MaskRules
from shadowsh.view.masking.remembered import RememberedSecrets
from shadowsh.view.masking.rotations import Rotations
from shadowsh.view.pinned import PinnedFiles
from shadowsh.view.recentedits import RecentEdits
from shadowsh.view.record import Recorder
from shadowsh.view.refresh import Refresher
from shadowsh.view.repositories.base import freeze
from shadowsh.view.repositories.layers import Layers
from shadowsh.view.repositories.tracked import Repositories
from shadowsh.view.steady import SteadyStatus
from shadowsh.view.torn import mend_torn_files
from shadowsh.view.unlogged import UnloggedChanges
from shadowsh.view.watcher import Events
from shadowsh.view.write import TEMPORARY_PREFIX

_RESCAN_MARGIN = 2_000_000_000  # some file systems keep times to the second


def _inode(root: Root) -> int | None:
    return os.stat(root.directory).st_ino if root.is_present else None


class Staging:
    """The four trees of a session, and its store. Use it only with its `turn`.

    `project` has the real files, and `masked_project` the same as the jail may know them. `upper`
    has what the jail wrote, and `view`, from `start` on, what the jail sees.
    """

    def __init__(
        self,
        location: Location,
        roots: Roots,
        hidden_in: Callable[[Root], Iterable[str]],
        rules: MaskRules,
    ) -> None:
        self.directory, self.roots = location.directory, roots
        self.turn, self.hidden = Turn(), HiddenPaths()
        for root in roots.all:
            self.hidden.add(root, hidden_in(root))
        self.jailed_processes = ProcTables()
        self.store = store = SessionStore(location, roots)
        self.ledger, self.history, self.contents = store.ledger, store.history, store.contents
        self.transaction, self.checkpoints = store.transaction, store.checkpoints
        # Each added root that the host lacks, with the inode that has its path instead, if any.
        self.gone = {root.name: _inode(root) for root in roots.added if self._is_gone(root)}
        for top in self.gone:
            self.hidden.add_whole(top)  # so its rows stay as they are
        self.backend = Backend(roots, location.directory, self.hidden, self.gone)
        self.project, self.upper = Files(self.backend.host), Files(self.backend.upper)
        self.masked_project = PinnedFiles(
            self.backend.host, roots, rules, self.directory, self.contents
        )
        self.databases = Databases(self.masked_project, self.upper, self.ledger)
        self.guarded = GuardedPaths(roots)
        self.ignore_checkers = IgnoreCheckers(roots.project, f"{location.directory}/ignore")
        self.recent_edits = RecentEdits(self.jailed_processes)
        self.recorder = Recorder(
            self.backend, self.masked_project, store, self.hidden, self.recent_edits, self.turn
        )
        for root in roots.added:
            self.recorder.host_watcher.add_graft(root.name)
        self._layers = Layers(
            self.directory, roots, self.backend, self.masked_project, store, self.recorder
        )
        self.repositories = Repositories(self._layers)
        self.repositories.keep_mirrors(each.about.records for each in self.checkpoints.all())
        self.absorbed = AbsorbedChanges(self.repositories)
        self.dropped = DroppedTrees(self.backend, self.directory)
        self._steady = SteadyStatus(self.backend, self.ledger)
        self.git_picture: tuple[object, Any] = None, None  # see git/picture.py
        self.refreshes = 0  # how often the view has followed the host
        self.placeholders: dict[bytes, tuple[object, bool]] = {}  # see changes/placeholders.py
        self._secrets = RememberedSecrets(store, self.masked_project.secrets)
        self.rotations = Rotations(store, self.masked_project, self.upper)
        self._change_times: dict[bytes, int] = {}  # of the project's paths, where events are lost

    def _is_gone(self, root: Root) -> bool:
        if not root.is_present:
            return True
        has_changes = any(is_under(path, root.name) for path in self.ledger.changed)
        return has_changes and not root.is_recognised()

    def start(self) -> None:
        """Mount the view. Revert an interrupted apply first, or it passes for the person's work."""
        self.masked_project.secrets.have_credentials_moved()
        secrets = self._survey_project()
        self._catch_up()
        self.backend.mount(self.roots.all)
        self.view = Files(self.backend.view)
        self._refresher = Refresher(
            self.backend,
            self.masked_project,
            self.store,
            self.recorder,
            self.hidden,
            self.rotations,
        )
        self.repairer = self._layers.repairer = self._refresher.repairer
        self.recorder.stale.update(secrets, self.ledger.rows, self._refresher.covered_host_paths())
        self.recorder.stale.update(self.absorbed.paths, self.masked_project.pins())
        rows = self.ledger.rows.items()
        self.recorder.host_watcher.insist_on(p for p, row in rows if is_directory(row.staged))
        self.recorder.written = {
            p for p, row in self.ledger.rows.items() if is_directory(row.staged)
        }
        self.sync()
        self.dropped.sweep()

    def add_root(self, root: Root, hidden: Iterable[str]) -> None:
        """Stage one more directory, whose view is mounted at once."""
        self.sync()
        self.hidden.add(root, hidden)
        self.backend.add(root)
        try:
            self.backend.mount([root])
        except Exception:
            self.backend.remove(root)
            raise
        self.roots.add(root)
        self.transaction.record_roots()
        recorder, watcher = self.recorder, self.recorder.host_watcher
        watcher.add_graft(root.name)
        self.masked_project.secrets.note_new_root()
        if root.kind == "home":
            found = watcher.skim(root.name, self.masked_project.secrets.words)
        else:
            found = watcher.walk(root.name)
            self.guarded.update(found)
        recorder.upper_watcher.walk(root.name)
        recorder.examine([root.name])
        recorder.stale.update(found if root.backend == "copy" else ())
        self.look_for_secrets(found)

    def release(self, root: Root) -> bool:
        """Drop an added root from the ledger, unless something is staged there. Then only close."""
        held = (*self.ledger.changed, *self.repositories.followed, *self.absorbed.paths)
        if self.history.unfinished() or any(is_under(path, root.name) for path in held):
            return False
        if self.checkpoints.have_root(root.number):
            return False
        for path in [root.name, *self.ledger.below(root.name)]:
            self.transaction.drop(path)
        with self.durably():
            return True

    def is_in_place(self, root: Root) -> bool:
        """Whether the directory that is staged is the one that has the root's path now."""
        return root.is_present and os.path.samefile(
            root.directory, self.backend.host.top(root.name)
        )

    def replaced_root(self) -> Root | None:
        """An added root that has come, gone or been replaced since it was opened."""
        for root in self.roots.added:
            is_gone = root.name in self.gone
            if self.gone[root.name] != _inode(root) if is_gone else not self.is_in_place(root):
                return root
        return None

    def look_for_secrets(self, paths: list[bytes]) -> None:
        """Mask the secrets among these paths of the host."""
        self.recorder.stale |= self.masked_project.affected_by(paths)
        self.sync()

    def _skim(self) -> list[bytes]:
        watcher, words = self.recorder.host_watcher, self.masked_project.secrets.words
        return [path for top in watcher.skimmed for path in watcher.skim(top, words)]

    def _survey_project(self) -> set[bytes]:
        """Look for secrets and guarded names everywhere. Returns the paths that may need a mask."""
        walked = self.recorder.host_watcher.walk()
        everything = [path for path in walked if path.find(b".git/objects/") < 0]
        self.guarded.update(everything)
        return self.masked_project.affected_by(everything + self._skim(), is_all=True)

    def _catch_up(self) -> None:
        """Record what the last supervisor had no time to, and start afresh if nothing is staged."""
        recorder = self.recorder
        is_same_view = (self.ledger.fact("backend") or b"overlay") == self.backend.name.encode()
        if is_same_view and not self.ledger.fact("emptying"):
            mend_torn_files(self._layers)
            recorder.upper_watcher.peek().lost = recorder.host_watcher.peek().lost = True
            recorder.record()
            recorder.host_watcher.peek().lost = False  # a new mount has looked nothing up
            is_needed = self.ledger.changed or self.repositories.followed
            if is_needed or self.history.unfinished() or self.backend.has_a_copy:
                self._remove_temporary_files()
                return
        self._empty_upper()

    def _empty_upper(self) -> None:
        recorder, transaction = self.recorder, self.transaction
        if self.ledger.rows:
            transaction.set_fact("emptying", 1)  # half emptied, it would read as changes
            transaction.commit_or_fail()
        if self.roots.added:
            set_hidden_work_aside(self.directory, self.roots.project)
        self.backend.empty_upper()
        for path in list(self.ledger.rows):
            transaction.drop(path)
        recorder.upper_watcher.take()
        recorder.stale.clear()
        recorder.unlogged = UnloggedChanges()
        for directory in list(self.repositories.followed):
            self.repositories.forget(directory)
        recorder.synced_until = time.time_ns()
        recorder.upper_watcher.walk()
        recorder.examine(root.name for root in self.roots.all)
        transaction.set_fact("emptying", 0)
        transaction.set_fact("backend", self.backend.name.encode())
        self._add_facts()
        transaction.commit_or_fail()
        if self.backend.has_a_copy:
            with transaction.durably():  # or after a power cut the copy would be emptied again
                pass

    def _remove_temporary_files(self) -> None:
        """Remove what an interrupted repair left in the upper layer."""
        for path in reversed(list(self.upper.tree.descendants(ROOT))):
            if TEMPORARY_PREFIX in path:
                self.upper.tree.remove(path)

    def _changed_in_project(self, events: Events) -> list[bytes]:
        """The project's changed paths: those in `events`, and by a scan if any were lost."""
        changed = {*events.paths, *self.masked_project.secrets.found_below(events.trees)}
        if events.lost:
            scanned = self.recorder.host_watcher.scan()
            times = {path: now.st_ctime_ns for path, now in scanned if path not in self.hidden}
            changed.update(path for path, _ in times.items() ^ self._change_times.items())
            self._change_times = times if self.recorder.host_watcher.descriptor is None else {}
            changed.update(() if self._change_times else self._skim())
        return list(changed)

    def sync(self, *, thorough: bool = False, retry: bool = False) -> None:
        """Record all that the jail did, and make the view show the host plus that.
        Unless it is thorough, the cost is that of what has changed since the last call."""
        recorder = self.recorder
        needs_scan = thorough and recorder.upper_watcher.descriptor is not None
        scanned = recorder.scan() if needs_scan else None  # first, since it may give way
        started, version = time.time_ns(), self.repositories.version
        self.guarded.expire()
        if skimmed := recorder.host_watcher.skimmed:  # where the host's changes may go unheard
            self.backend.forget_lookups(skimmed)
        with self.recent_edits.recording():
            recorder.record(scanned)
        self._hold_written()
        events = recorder.take_host_events(self._steady.make_way)
        self.repositories.notice()
        if events:
            changed = self._changed_in_project(events)
            self.guarded.update(changed)
            recorder.stale |= self.masked_project.affected_by(changed)
            pins = self.masked_project.pins()
            recorder.stale.update(pins if events.lost else filter(events.concern, pins))
        secrets = self.masked_project.secrets
        if secrets.have_credentials_moved() | bool(
            events and secrets.read_own_patterns(events.paths)
        ):
            recorder.stale |= self._survey_project()
        is_due = (thorough or retry) and (self.unrepaired or self._refresher.postponed)
        has_news = bool(events or recorder.stale or is_due)
        if has_news := has_news or bool(self.repositories.behind):
            announce = bool(events) and self.jailed_processes.have_file_watchers()
            since = recorder.synced_until - _RESCAN_MARGIN
            if events:
                self.refreshes += 1
            freeze(self.repositories, self.ignore_checkers, events, self.refreshes)
            blocked = set(recorder.blocked)
            with self.absorbed.following(events), self.repositories.following(events):
                self._refresher.refresh(events, since, announce=announce)
            is_unblocked = not blocked.issubset(recorder.blocked)
            if recorder.stale and (is_unblocked or self.repositories.version != version):
                self._refresher.refresh(Events(), since, announce=False)
            self._hold_written()
            self._steady.settle()
        recorder.synced_until = started
        if has_news or self.transaction.has_rows or self.repositories.version != version:
            self.save()

    def _hold_written(self) -> None:
        if written := self.recorder.written:
            self.recorder.written = set()
            self._steady.hold(written)

    def change_masks(self, rules: MaskRules, *, only_tighten: bool) -> None:
        """Mask by `rules`, and update the view. With `only_tighten`, nothing is unmasked."""
        masked = self.masked_project
        if masked.tighten(rules) if only_tighten else masked.change_rules(rules):
            self.recorder.stale |= self._survey_project()
            self.sync()

    def release_pins(self) -> None:
        """Let an attempt catch up with what other sessions have applied."""
        if self.masked_project.pins():
            self.sync(thorough=True)
            self.recorder.stale.update(self.masked_project.drop_pins())
            self.repositories.behind.update(self.repositories.followed)
            self.refreshes += 1
            self.sync()

    def staged_bytes(self, path: bytes, entry: Entry) -> bytes | None:
        """A staged file's bytes, by way of the store, so that an apply writes these very ones.
        None if the file has changed since `entry` was taken."""
        with suppress(FileNotFoundError):  # a job has removed it
            if self.contents.capture(self.upper, path, entry) is entry:
                return self.contents.read(entry)
        return None

    def unstage(self, path: bytes) -> None:
        """Let the view follow the host here again, from the next `sync` on."""
        self._layers.unstage(path)

    @property
    def unrepaired(self) -> set[bytes]:
        """Paths at which the view could not be made to show the host."""
        return self.repairer.failed

    def _add_facts(self) -> None:
        """Add the time of the last sync and the known secrets to the open transaction."""
        self.transaction.set_fact("horizon", self.recorder.synced_until)
        self._secrets.save()
        self.rotations.save()
        self.repositories.save()

    def save(self) -> None:
        self._add_facts()
        self.transaction.commit()

    def durably(self) -> AbstractContextManager[Transaction]:
        """A transaction that survives a loss of power with all before it, or never happens."""
        self._add_facts()
        return self.transaction.durably()

    def close(self) -> None:
        self.ignore_checkers.close()
        self._add_facts()
        self.store.close()
        self.dropped.wait()
