"""Carrying a change of the settings into a jail that is running, and saying what must wait."""

import time
from collections.abc import Iterator

from shadowsh.config.credentials import combined
from shadowsh.config.schema import Config
from shadowsh.logs import log
from shadowsh.policy.hidden import hidden_in_project
from shadowsh.policy.maskpatterns import paths_beside
from shadowsh.secrets.filenames import Kind
from shadowsh.store.entry import is_file
from shadowsh.supervisor.addedroots import AddedRoots
from shadowsh.supervisor.cells import Cells
from shadowsh.supervisor.failures import explained
from shadowsh.supervisor.livesettings import LiveSettings, most_processes
from shadowsh.supervisor.workspace import Workspace
from shadowsh.text.quoting import name_some
from shadowsh.view.staging import Staging

_SAVING_SECONDS = 0.1  # an editor may empty the file before it writes it


def _credential_sources(config: Config) -> set[object]:
    """Which value is to go to which host. An open shell follows only the rules for requests."""
    settings = combined(config.credentials, config.credential).items()
    return {(name, each.command, host) for name, each in settings for host in each.hosts}


class SettingChanges:
    """Compares the current settings with those that the jail runs under.

    A stricter setting is enforced as soon as it is saved. A looser one waits for a command, so
    that a job gains nothing from a file that is half written.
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
        self._at_start = self._followed = live.config
        self._enforced: Config | None = live.config  # None while only its stricter part is
        self._compared = live.config, False  # with the start, and whether that gave another jail
        self._told: set[tuple[str, bool]] = set()

    def _change_network(self, config: Config) -> None:
        self._cells.close_disallowed(set(self._followed.publish) - set(config.publish))
        self._cells.publish_added(set(config.publish) - set(self._followed.publish))

    def take_up(self, staging: Staging) -> None:
        """Put the settings in force, as before a command. The caller holds the turn."""
        if (config := self._live.config) is not self._enforced:
            self._change_network(config)
            self._followed, self._enforced = config, None
            staging.change_masks(self._workspace.mask_rules(config), only_tighten=False)
            self._enforced = config
        self._cells.mounts.take_up()

    def follow(self) -> None:
        """Reload the settings between commands, and hide more from shells and jobs that run on."""
        self._live.try_refresh()
        if self._live.config is self._followed:
            return
        time.sleep(_SAVING_SECONDS)
        self._live.try_refresh()
        with explained("take up the settings"), self._workspace.turn() as staging:
            if (config := self._live.config) is not self._followed:
                self._change_network(config)
                self._followed, self._enforced = config, None
                staging.change_masks(self._workspace.mask_rules(config), only_tighten=True)
                self._cells.mounts.tighten()
        self._added.take_up((), log.warning)  # an open shell asks for no new command

    def needs_new_jail(self) -> bool:
        """Whether a jail that was built now would differ from the running one."""
        if (now := self._live.config) is not self._compared[0]:
            self._compared = now, self._fixed_at_build(now) != self._fixed_at_build(self._at_start)
        return self._compared[1]

    def _fixed_at_build(self, config: Config) -> tuple[object, ...]:
        """What is settled when a jail is built. Mounts stand in for a change of the paths."""
        paths = paths_beside(self._project, config.mask), hidden_in_project(self._project, config)
        return *paths, config.directory_renames, config.allow_missing, most_processes(config)

    def waiting(self) -> dict[str, object]:
        """The keys whose new values count only in a new jail, with the values in force."""
        then, now = self._at_start, self._followed
        waiting: dict[str, object] = {}
        if now.directory_renames != then.directory_renames:
            waiting["directory_renames"] = then.directory_renames
        if most_processes(now) > most_processes(then):
            waiting["pids"] = then.pids
        return waiting

    def failed(self) -> list[tuple[str, str | int]]:
        """The key and value of each entry that could not be put in force."""
        exposed = (("expose", entry) for entry in self._cells.mounts.failures())
        return [*exposed, *(("publish", port) for port in self._cells.ports.failures.copy())]

    def notes(self) -> Iterator[str]:
        """Each setting that does not do what it says, and why."""
        if keys := self.waiting():
            until = "the jail is idle: leave its shells and end its jobs, or run: shadow stop"
            yield f"the change of {', '.join(keys)} waits until {until}"
        yield from self._cells.mounts.failures().values()
        if edited := self._edited_before_masked():
            yield (
                f"cannot hide {name_some(edited)}: the jail has its own edited copy from before; "
                "discard that, or apply it with --force --include-sensitive"
            )
        if tracked := sorted(self._workspace.staging.masked_project.unmaskable):
            yield (
                f"cannot hide {name_some(tracked)}: git tracks it, so the jail can read it in the "
                "repository; take it out of git and its history"
            )

    def _edited_before_masked(self) -> list[bytes]:
        """The masked files of which the jail has a version that it made from the real one."""
        staging = self._workspace.staging
        masks, rows = staging.masked_project.masks, staging.ledger.rows
        return sorted(
            path
            for path in staging.ledger.changed.intersection(masks)
            if masks[path].kind is not Kind.GIT and is_file(rows[path].staged)
            if (base := rows[path].base) and base.stamp == masks[path].stamp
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
        if _credential_sources(now) - _credential_sources(at_its_start):
            keys.append("credentials")
        if keys:
            yield f"the change of {', '.join(keys)} counts only in a new shell"
        for port in sorted(set(now.publish) - set(at_its_start.publish)):
            if failure := self._cells.ports.failures.get(port):
                yield failure
