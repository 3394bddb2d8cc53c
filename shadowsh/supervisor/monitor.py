"""Ending a command that would fill the disk, or that the kernel does not hold to its number of
processes. It looks only while something runs."""

import threading
import time
from typing import TYPE_CHECKING

from shadowsh.jail import limits
from shadowsh.jail.cell import Cell
from shadowsh.logs import logged
from shadowsh.protocol.blocks import Block
from shadowsh.supervisor.cells import Cells
from shadowsh.supervisor.disk import Disk, too_little_room
from shadowsh.supervisor.livesettings import LiveSettings, most_processes
from shadowsh.supervisor.settingchanges import SettingChanges
from shadowsh.supervisor.trimmer import Trimmer
from shadowsh.supervisor.workspace import Workspace

if TYPE_CHECKING:
    from shadowsh.supervisor.configwatch import ConfigWatcher

_FASTEST_WRITE = 4e9  # bytes a second
_SHORTEST_PAUSE, _LONGEST_PAUSE, _PAUSE_AS_ROOT = 0.02, 1.0, 0.1
_NOTABLE_LOSS = 1 << 20  # bytes of free space that must go before a writer is looked for

Job = tuple[Cell, int]  # all that is under one keeper


class Monitor:
    """Polls the disk and the jail's processes from a thread of its own, while anything runs."""

    def __init__(
        self,
        disk: Disk,
        cells: Cells,
        live: LiveSettings,
        workspace: Workspace,
        setting_changes: SettingChanges,
        trimmer: Trimmer,
    ) -> None:
        self._disk, self._cells, self._live = disk, cells, live
        self._workspace, self._setting_changes = workspace, setting_changes
        self._trimmer = trimmer
        self._config_watcher: ConfigWatcher | None = None
        self._can_watch_config = True
        self._awake = threading.Event()
        self._free_before = 0
        self._written_before: dict[Job, int] = {}
        self._process_limits: dict[Job, int] = {}

    def limit_processes(self, job: Job, most: int) -> None:
        """Hold a job to `most` processes, where the kernel will not, until all of it has ended."""
        self._process_limits[job] = most

    def wake(self) -> None:
        """Start polling, since a command has started or may have left a job."""
        if not self._awake.is_set():
            self._awake.set()

    def run(self) -> None:
        """The thread's loop: sleep until woken, then poll until the jail is empty."""
        while self._awake.wait():
            with logged("monitor the jail"):
                self._take_baseline()
                while self._awake.is_set() or self._cells.has_processes():
                    self._awake.clear()
                    pause = self._check_disk()
                    time.sleep(min(pause, self._check_processes()))
                    limits.remove_spent_groups()
                    self._workspace.flush()
                    self._trimmer.start_if_due()
                    self._watch_config()
            if self._config_watcher:
                self._config_watcher.close()
                self._config_watcher = None
            time.sleep(_SHORTEST_PAUSE)

    def _watch_config(self) -> None:
        """Start to watch the configuration, once a job has outlived one pause.

        Where watching fails, look at the files after each pause.
        """
        if self._config_watcher or not self._cells.has_jobs():
            return
        if self._can_watch_config:
            from shadowsh.supervisor.configwatch import ConfigWatcher

            with logged("watch the configuration"):
                self._config_watcher = ConfigWatcher(self._live.files, self._setting_changes)
            self._can_watch_config = self._config_watcher is not None
        self._setting_changes.follow()

    def _take_baseline(self) -> None:
        """Take the measurements that later ones are compared with."""
        self._disk.note_free_at_rest()
        self._free_before, self._written_before = self._disk.free(), {}

    def _measure(self, file: bytes, name: bytes) -> dict[Job, int]:
        """For each job, the sum of the field `name` in its processes' /proc/PID/`file`."""
        cells = self._cells.all()
        return {(cell, k): n for cell in cells for k, n in cell.measure(file, name).items()}

    def _end(self, job: Job, block: Block) -> None:
        """Kill a job, and note why for the log."""
        cell, keeper = job
        self._workspace.commands.blocks.note(block, cell, keeper)
        cell.end_processes(keeper, gently=False)

    def _check_disk(self) -> float:
        """End the jobs that are filling the disk. Returns the seconds until the next check."""
        floor, free = self._disk.floor(), self._disk.free()
        pause = max(_SHORTEST_PAUSE, min(_LONGEST_PAUSE, (free - floor) / _FASTEST_WRITE))
        if free >= floor:
            self._free_before, self._written_before = free, {}
        elif not self._written_before or self._free_before - free >= _NOTABLE_LOSS:
            # The writer may as well be outside the jail, so go by who wrote meanwhile.
            written = self._measure(b"io", b"wchar")
            for job in written.keys() & self._written_before:
                if written[job] - self._written_before[job] > (self._free_before - free) / 4:
                    self._end(job, too_little_room(free))
            self._free_before, self._written_before = free, written
        else:
            self._free_before = max(free, self._free_before)
        return pause

    def _check_processes(self) -> float:
        """End the jobs with too many processes. Returns the seconds until the next check.

        Only root needs this, since the kernel does not hold root to RLIMIT_NPROC.
        """
        if not limits.is_real_root():
            return _LONGEST_PAUSE
        limited = set(self._process_limits.copy())
        counts = self._measure(b"status", b"Threads")
        for ended in limited - counts.keys():
            del self._process_limits[ended]
        for job, count in counts.items():
            most = self._process_limits.get(job) or most_processes(self._live.config)
            if count > most + 1:
                self._end(job, limits.too_many_processes(most))
        return _PAUSE_AS_ROOT
