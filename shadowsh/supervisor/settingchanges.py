"""Carrying a change of the settings into a jail that is running, and saying what must wait."""

import time
from collections.abc import Iterator

from shadowsh.config.schema import Config
from shadowsh.logs import log
from shadowsh.supervisor.addedroots import AddedRoots
from shadowsh.supervisor.cells import Cells
from shadowsh.supervisor.failures import explained
from shadowsh.supervisor.livesettings import LiveSettings, most_processes
from shadowsh.supervisor.workspace import Workspace, mask_rules
from shadowsh.text.quoting import name_some
from shadowsh.view.staging import Staging

_SAVING_SECONDS = 0.1  # an editor may empty the file before it writes it


class SettingChanges:
    """Compares the current settings with those that the jail was built with.

    A stricter setting is enforced at once where it can be. A looser one may need a new jail.
    """

    def __init__(
        self,
        project: str,
        live: LiveSettings,
        workspace: Workspace,
        cells: Cells,
        added: AddedRoots,
    ) -> None:
        self._project, self._live, self._workspace, self._cells = project, live, workspace, cells
        self._added = added
        self._at_start = self._enforced = live.config
        self._wanted_masks = workspace.staging.masked_project.rules
        self._told: set[tuple[str, bool]] = set()

    def take_up(self, staging: Staging) -> None:
        """Enforce stricter settings, and publish new ports. The caller holds the turn."""
        if (config := self._live.config) is self._enforced:
            return
        self._cells.close_disallowed(set(self._enforced.publish) - set(config.publish))
        self._cells.publish_added(set(config.publish) - set(self._enforced.publish))
        self._wanted_masks = mask_rules(self._project, config)
        staging.tighten_masks(self._wanted_masks)
        self._enforced = config

    def follow(self) -> None:
        """Reload and enforce the settings between commands, for shells and jobs that run on."""
        self._live.try_refresh()
        if self._live.config is not self._enforced:
            time.sleep(_SAVING_SECONDS)
            self._live.try_refresh()
            with explained("take up the settings"), self._workspace.turn() as staging:
                self.take_up(staging)
            self._added.take_up((), log.warning)

    def needs_new_jail(self) -> bool:
        """Whether the running jail differs in any way from one that would be built now."""
        then, now = self._at_start, self._live.config
        if now is then:
            return False
        has_other_masks = self._workspace.staging.masked_project.rules != mask_rules(
            self._project, now
        )
        return has_other_masks or _fixed_at_build(now) != _fixed_at_build(then)

    def allows_too_much(self) -> bool:
        """Whether the running jail shows a path that the settings now hide.

        A running job may hold the file open, and no mask or new mount can take it away.
        """
        then, now = self._at_start, self._live.config
        return bool(set(then.expose) - set(now.expose) or set(now.mask) - set(then.mask))

    def waiting(self) -> list[str]:
        """The keys whose looser values count only in a new jail."""
        then, now = self._at_start, self._enforced
        if now is then:
            return []
        masks, wanted = self._workspace.staging.masked_project.rules, self._wanted_masks
        differing = {
            "expose": set(now.expose) - set(then.expose)
            or set(wanted.exposed) - set(masks.exposed),
            "mask": set(masks.patterns) - set(wanted.patterns),
            "unmask": set(wanted.unmasked) - set(masks.unmasked),
            "directory_renames": now.directory_renames != then.directory_renames,
            "pids": most_processes(now) > most_processes(then),
        }
        return [key for key, differs in differing.items() if differs]

    def notes(self) -> Iterator[str]:
        """Each setting that does not do what it says, and why."""
        if keys := self.waiting():
            until = "the jail is idle: leave its shells and end its jobs, or run: shadow stop"
            yield f"the change of {', '.join(keys)} waits until {until}"
        if tracked := sorted(self._workspace.staging.masked_project.unmaskable):
            yield (
                f"cannot hide {name_some(tracked)}: git tracks it, so the jail can read it in the "
                "repository; take it out of git and its history"
            )

    def new_notes(self, *, is_for_a_person: bool) -> list[str]:
        """The notes not yet given. The person gets each once, and so does a calling program."""
        fresh = [note for note in self.notes() if (note, is_for_a_person) not in self._told]
        self._told.update((note, is_for_a_person) for note in fresh)
        return fresh

    def notes_for_shell(self, at_its_start: Config) -> Iterator[str]:
        """Say which changes an open shell misses, since it keeps the settings of its start."""
        now = self._live.config
        keys = [k for k in ("env", "memory", "pids") if getattr(now, k) != getattr(at_its_start, k)]
        if keys:
            yield f"the change of {', '.join(keys)} counts only in a new shell"
        if set(at_its_start.expose) - set(now.expose):
            yield "what was taken out of expose may stay visible here until: shadow stop"
        for port in sorted(set(now.publish) - set(at_its_start.publish)):
            if failure := self._cells.unpublishable.get(port):
                yield failure


def _fixed_at_build(config: Config) -> tuple[object, ...]:
    """The settings that are fixed when a jail is built."""
    fixed = config.expose, config.mask, config.directory_renames, config.allow_missing
    return *fixed, most_processes(config)
