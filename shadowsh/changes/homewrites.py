"""Following what the jail writes outside every root, in its homes and elsewhere.

It names such writes for the log, and keeps shadowsh's own files from replacing them.
"""

import os
import stat
import threading
from collections.abc import Iterable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from shadowsh import places
from shadowsh.config.profile import Profile
from shadowsh.jail.mounttable import MountTable
from shadowsh.linux.tree import Tree
from shadowsh.logs import logged
from shadowsh.store.outside.finding import Area, Judge
from shadowsh.store.outside.keeping import in_the_way, set_aside
from shadowsh.store.outside.record import Record, digest, read_record, write_record
from shadowsh.view.staging import Staging
from shadowsh.view.watcher import Watcher

_MOST_REPORTED = 20
_REPORTED_DEPTH = 3
_KEPT_DIGESTS = 3  # the jail's home and an agent's may have different versions of a file


def type_of_point(source: str | bytes) -> int:
    """The type of file that `source` can be mounted on."""
    return stat.S_IFDIR if os.path.isdir(source) else stat.S_IFREG


class HomeWrites:
    """Watches the places outside the roots that the jail can write. Any thread may call it."""

    def __init__(self, staging: Staging) -> None:
        self._session, self._staging = staging.directory, staging
        self._lock = threading.Lock()
        self._tree = Tree(self._session)
        self._use(read_record(self._session))
        self._watched: dict[bytes, Area] = {}
        self._watcher = Watcher(self._tree, self)
        # Made and removed by shadowsh, to show files of the real home. Other threads add to it.
        self.mount_points: set[bytes] = set()

    def _use(self, record: Record) -> None:
        self._judge = Judge(self._tree, record, self._staging.roots.project)

    def _store(self, record: Record) -> None:
        if record != self._judge.record:
            self._use(record)
            with logged("record the jail's own files"):  # a full disk must not stop commands
                write_record(self._session, record)

    def _area_of(self, stored: bytes) -> Area | None:
        depth = 1 if stored.startswith((b"home", b"tmp", b"var-tmp")) else 3
        return self._watched.get(b"/".join(stored.split(b"/", depth)[:depth]))

    def __contains__(self, stored: bytes) -> bool:
        """Whether a path of the session is not worth watching."""
        area = self._area_of(stored)
        return area is None or self._judge.is_routine(area, stored)

    def prepare(self, table: MountTable, scratch: Iterable[str] = (), agent: str = "") -> None:
        """Call this before a root is built from `table`, with that agent's home or the jail's.

        `scratch` are the caches and temporary directories, where a write is no work.
        """
        made = {**table.files, **{link: os.fsencode(to) for link, to in table.links.items()}}
        points = {os.fsdecode(mount.target): type_of_point(mount.source) for mount in table.mounts}
        self.make_way(dict.fromkeys(made, 0) | points, agent)
        with self._lock:
            record, home = self._judge.record, os.path.realpath(places.home())
            generated = dict(record.generated or {})
            for path, content in made.items():
                if places.within_any(path, (home, "/tmp", "/var/tmp")):
                    earlier = (each for each in generated.get(path, ()) if each != digest(content))
                    generated[path] = [*earlier, digest(content)][-_KEPT_DIGESTS:]
            warm = f"{os.path.realpath(self._session)}/warm/"
            overlays = {
                point.removeprefix(warm).partition("/")[0]: real
                for real, point in table.overlays.items()
                if point.startswith(warm)
            }
            beside = os.path.dirname(table.project)
            apart = (path for path in scratch if not places.is_within(beside, path))
            self._store(
                replace(
                    record,
                    home=home,
                    generated=generated,
                    parents=sorted({*record.parents, beside}),
                    overlays=record.overlays | overlays,
                    scratch=sorted({*record.scratch, *apart} - {home, "/tmp", "/var/tmp"}),
                )
            )
            self._watch(agent)

    def _watch(self, agent: str) -> None:
        for area in self._judge.areas():
            if area.kind == "aside" or area.agent != agent:
                continue
            for top in self._judge.tops_of(area):
                self._watched[area.stored] = area
                with suppress(OSError):  # a job has put a file there
                    if area.kind == "tmp":
                        self._tree.make_directories(top)
                    self._watcher.walk(top)

    def make_way(self, needed: Mapping[str, int], agent: str = "") -> None:
        """Set aside the work that making these paths would remove. See `in_the_way`."""
        with self._lock:
            for area in self._judge.areas():
                if area.kind == "tmp" or (area.kind in ("home", "agent") and area.agent == agent):
                    set_aside(self._tree, [*in_the_way(self._judge, area, needed)])

    def note_agent(self, name: str, profile: Profile, *, is_home_reset: bool) -> None:
        """Call this before an agent's home is filled. The work in it outlasts a reset."""
        own = {*profile.state, *profile.login, *profile.mixed, *profile.config}
        own.update(profile.shared, profile.shared_writable)
        with self._lock:
            record = self._judge.record
            own.update(record.agents.get(name, ()))  # what an earlier profile had us copy there
            self._store(replace(record, agents=record.agents | {name: sorted(own)}))
            for area in self._judge.areas() if is_home_reset else ():
                if area.agent == name:
                    set_aside(self._tree, self._judge.work_in(area))

    def _leading_part(self, path: str) -> str:
        """A path, cut to the directories that say enough about it."""
        home = self._judge.record.home
        least = home.count("/") + _REPORTED_DEPTH if places.is_within(path, home) else 0
        depth = max(least, self._judge.group_of(path).count("/") + 1)
        return "/".join(path.split("/")[: depth + 1])

    def _is_work(self, area: Area, stored: bytes) -> bool:
        (status,) = self._tree.statuses([stored])
        if not status or (not status.st_size and stored[len(b"home/") :] in self.mount_points):
            return False
        judge = self._judge
        return judge.is_jails(area, stored, status) and not judge.is_in_tagged_cache(area, stored)

    def take(self) -> list[bytes]:
        """The leading parts of the first few paths that were written since the last call.

        Those in home are relative to it.
        """
        with self._lock:
            reported: dict[bytes, str] = {}  # by how the stored paths below each one start
            for stored in sorted(self._watcher.take().paths):
                area = None if stored.startswith(tuple(reported)) else self._area_of(stored)
                if area and self._is_work(area, stored):
                    part = self._leading_part(area.path_of(stored))
                    reported[area.stored_at(part) + b"/"] = part
                if len(reported) == _MOST_REPORTED:
                    break
            home = f"{self._judge.record.home}/"
        return sorted({os.fsencode(path.removeprefix(home)) for path in reported.values()})
