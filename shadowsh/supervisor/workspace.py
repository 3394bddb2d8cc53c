"""The session's staged changes, shared by the supervisor's threads, who take turns."""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

from shadowsh.changes.activity import latest_activity
from shadowsh.changes.commandlog import CommandLog
from shadowsh.changes.listing import count_staged
from shadowsh.config.checks import size_of
from shadowsh.config.schema import Config
from shadowsh.errors import ShadowError
from shadowsh.git.picture import take_picture
from shadowsh.linux.bell import Bell
from shadowsh.linux.waiting import wait_readable
from shadowsh.logs import logged
from shadowsh.operations.recover import recover_project, recover_view
from shadowsh.operations.retention import collect_garbage
from shadowsh.operations.tidy import tidy_repositories
from shadowsh.places import is_within
from shadowsh.policy.addedroots import hidden_in_added
from shadowsh.policy.hidden import exposed_paths
from shadowsh.policy.maskpatterns import patterns_in
from shadowsh.protocol.blocklog import BlockLog
from shadowsh.store.location import Location
from shadowsh.store.roots import PROJECT, Root, Roots
from shadowsh.supervisor.credentials.dotenvnames import DotenvNames
from shadowsh.supervisor.failures import explained
from shadowsh.supervisor.layout import Layout
from shadowsh.turn import Pace
from shadowsh.view.copyup import copy_up_directory
from shadowsh.view.hidden import settle_holes
from shadowsh.view.masking.masks import MaskRules
from shadowsh.view.staging import Staging

_SETTLE_SECONDS = 0.03
_FEW_EVENTS = 2000
_PATIENCE_SECONDS = 0.25
_REST_FACTOR = 8  # so following a busy build takes at most a ninth of a core


def mask_rules(project: str, config: Config) -> MaskRules:
    real = map(os.path.realpath, exposed_paths(project, config.expose))
    exposed = (os.path.relpath(p, project) if is_within(p, project) else p for p in real)
    patterns = patterns_in(project, config.mask)
    return MaskRules(patterns, tuple(map(os.fsencode, exposed)), config.unmask)


class Workspace:
    def __init__(
        self,
        location: Location,
        layout: Layout,
        added: list[Root],
        hidden: Iterable[str],
        config: Config,
    ) -> None:
        self._errand = threading.Lock()
        project = self._project = location.project
        self._dotenv_names = DotenvNames(location.directory)
        roots = Roots(project, layout.linked, layout.backend, added)
        self.is_copy_chosen = layout.backend == "copy" and not layout.automatic

        def hidden_in(root: Root) -> Iterable[str]:
            if not root.is_added:
                return hidden if root.number == PROJECT else ()
            others = [each.directory for each in roots.all]
            found = hidden_in_added(root.directory, others)
            return settle_holes(location.directory, root, found)

        self.staging = Staging(location, roots, hidden_in, self.mask_rules(config))
        self._turn = self.staging.turn
        self.news = Bell()  # rings when there may be something new to show
        self.commands = CommandLog(self.staging, BlockLog(self.news))
        with explained("revert an interrupted apply"):
            recover_project(self.staging)
        self.staging.start()
        recover_view(self.staging)
        self._may_be_interrupted = self._is_far_behind = False

    def mask_rules(self, config: Config) -> MaskRules:
        """What the settings ask to mask, with the stand-ins of the session's credentials."""
        stand_ins = self._dotenv_names.stand_ins(config)
        return mask_rules(self._project, config)._replace(stand_ins=stand_ins)

    def show_stand_ins(self, variables: Collection[str], config: Config) -> None:
        """Give these variables their stand-ins in the masked dotenv files."""
        if not self._dotenv_names.used.issuperset(variables):
            with self.turn() as staging:
                self._dotenv_names.add(variables)
                staging.change_masks(self.mask_rules(config), only_tighten=True)

    @contextmanager
    def turn(self, *, is_news: bool = True) -> Iterator[Staging]:
        """Sole use of the staging, after any interrupted operation has been settled."""
        with self._turn:
            if self._may_be_interrupted:
                with explained("revert an interrupted apply"):
                    recover_project(self.staging)
                    recover_view(self.staging)
            self._may_be_interrupted = True
            self.commands.settle()
            if self.staging.repositories.has_landed:  # here, so that the apply need not wait
                tidy_repositories(self.staging)
            yield self.staging
            self._may_be_interrupted = False
        if is_news:
            self.news.ring()

    @contextmanager
    def errand(self, pace: Pace, *, is_news: bool = True) -> Iterator[Staging]:
        """A turn for a verb. Where it gives way, commands go on, but no other errand does."""
        with self._errand, self.turn(is_news=is_news) as staging, self._turn.at(pace):
            self._may_be_interrupted = not pace.gives_way  # such a verb has no journal
            yield staging

    @property
    def hears_changes(self) -> bool:
        """Whether `follow` is woken by each change on either side."""
        recorder = self.staging.recorder
        return None not in (recorder.host_watcher.descriptor, recorder.upper_watcher.descriptor)

    def settle(self) -> None:
        """A failure here is met again, and reported, at the next turn."""
        with suppress(ShadowError), explained("record changes"), self.turn():
            pass

    def flush(self) -> None:
        """Commit the entries of commands that changed nothing, unless someone else will."""
        if self._turn.acquire(0):
            try:
                self.staging.transaction.commit()
            finally:
                self._turn.release()

    def record_before_exit(self) -> None:
        """The caller may edit a file as soon as the command has ended. By then its base should
        be known, or the edit cannot be merged. A large change is not waited for."""
        if self._is_far_behind or not self._turn.acquire(_PATIENCE_SECONDS):
            return
        try:
            backlog = self.staging.recorder.upper_watcher.backlog()
            if 0 < backlog <= _FEW_EVENTS and not self._may_be_interrupted:
                with suppress(ShadowError), explained("record changes"):
                    self.staging.recorder.record()
                    self.staging.repositories.notice()
        finally:
            self._turn.release()

    def project_directories(self, in_jail: Iterable[bytes]) -> list[bytes]:
        """Those of these absolute paths that the real project has too. It takes no turn."""
        paths = (self.staging.roots.locate(os.fsdecode(path)) for path in in_jail)
        return [path for path in paths if path is not None and self.staging.project.entry(path)]

    def make_renamable(self, directory: bytes) -> None:
        """If this fails, the jail's rename does, as one between file systems would."""
        with logged("copy up a directory"), explained("rename"), self.turn() as staging:
            copy_up_directory(staging, directory)

    def follow(self, is_in_use: Callable[[], bool]) -> None:
        """Keep up with both sides between commands, for shells and servers that go on running."""
        recorder = self.staging.recorder
        while True:
            watchers = (recorder.host_watcher, recorder.upper_watcher)
            wait_readable(*(each.descriptor for each in watchers if each.descriptor is not None))
            time.sleep(_SETTLE_SECONDS)
            spent = time.thread_time()
            try:
                with explained("record changes"), self.turn() as staging:
                    self._is_far_behind = recorder.upper_watcher.backlog() > _FEW_EVENTS
                    if is_in_use() or recorder.upper_watcher.peek():
                        staging.sync()
                    else:
                        recorder.host_watcher.peek()
            except ShadowError:
                time.sleep(1)
            self._is_far_behind = False
            time.sleep((time.thread_time() - spent) * _REST_FACTOR)

    def close(self, config: Config, needless: list[Root]) -> tuple[dict[str, object], list[Root]]:
        """Returns what `sessions` and `gc` want to know, and the added roots that stay.

        No one gets another turn.
        """
        left: dict[str, object] = {}
        kept = self.staging.roots.added
        with suppress(ShadowError), explained("record changes"), self.errand(Pace()) as staging:
            staging.sync(thorough=True)
            self.commands.log_unattributed()
            collect_garbage(staging, config.keep_days, size_of(config.keep_size), only_if_due=True)
            last = staging.history.last(1)
            picture = take_picture(staging)
            left = {
                "staged": count_staged(staging)
                + sum(len(work.pushes) for work in picture.works.values()),
                "last_entry": last[0].details.time if last else 0,
                "checkpoints": len(staging.checkpoints.all()),
                "latest": latest_activity(staging, self.commands),
            }
            kept = [root for root in kept if not (root in needless and staging.release(root))]
        self._errand.acquire()
        self._turn.acquire()
        self.staging.close()
        return left, kept
