"""Finding the work that lies outside every root.

The jail can write to its home, to each agent's home, to /tmp and /var/tmp, and to the overlays of
toolchains. All of these are directories of the session, so the finding needs no running jail.
"""

import fnmatch
import os
import re
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from shadowsh.linux.tree import ROOT, Tree, ancestors, is_under, join
from shadowsh.places import is_within, state_directory, within_any
from shadowsh.protocol.shapes import Outside, OutsideKind
from shadowsh.store import holes
from shadowsh.store.outside import routine
from shadowsh.store.outside.record import Record, digest, read_record

ASIDE = b"aside"  # in the session: work that had to leave its place

_TEMPORARY = {b"tmp": "/tmp", b"var-tmp": "/var/tmp"}
_CONTAINERS = (".config", ".local", ".local/share")  # each thing in one stands by itself
_ALWAYS_GENERATED = (".gitconfig", ".config/git", ".config/uv/uv.toml")
_LARGEST_GENERATED = 4 << 20
_BLOCK = 1 << 16


class Area(NamedTuple):
    """A directory of the session that stands for a place outside the roots."""

    stored: bytes  # relative to the session
    place: str
    kind: OutsideKind
    agent: str = ""
    holes: tuple[str, ...] = ()  # of an added root; the rest of that is staged

    def path_of(self, stored: bytes) -> str:
        return self.place.rstrip("/") + os.fsdecode(stored[len(self.stored) :]) or "/"

    def stored_at(self, path: str) -> bytes:
        return self.stored + os.fsencode(path[len(self.place.rstrip("/")) :])


class OutsideFile(NamedTuple):
    """One file or symlink of the jail's."""

    path: str  # absolute, as the jail saw it
    group: str  # the checkout, toolchain or the like that it is part of; else the path itself
    kind: OutsideKind
    stored: bytes  # relative to the session


def find_outside(session: str, project: str, roots: Iterable[str] = ()) -> list[OutsideFile]:
    """The work in a session's directory that no root stages. `roots` may have worktrees.

    It is sorted by path. A path comes more than once if several homes have it, or if an earlier
    version was set aside. A directory that the caller may not read counts as one file.
    """
    with suppress(FileNotFoundError), Tree(session) as tree:
        judge = Judge(tree, read_record(session), project, roots)
        areas = (*judge.areas(), *judge.hidden_areas())
        return sorted(file for area in areas for file in judge.work_in(area))
    return []


def describe_outside(files: Iterable[OutsideFile]) -> list[Outside]:
    """The files as `status --json` gives them, with each path once."""
    by_path = {file.path: file for file in files}
    return [{"path": f.path, "group": f.group, "kind": f.kind} for f in by_path.values()]


class Judge:
    """Tells the work in a session's `tree` from routine files, and from those that we made."""

    def __init__(self, tree: Tree, record: Record, project: str, roots: Iterable[str] = ()) -> None:
        self.tree, self.record, self._project = tree, record, project
        self._roots = [project, *roots]
        self._skipped = _starts([project, os.path.realpath(state_directory())])
        self._scratch = _starts(record.scratch)
        self._beside = os.path.dirname(project)
        self._own_files = {
            name: re.compile("|".join(map(_pattern_below, [*patterns, "\0"])))
            for name, patterns in record.agents.items()
        }

    def areas(self) -> list[Area]:
        home, overlays = self.record.home, self.record.overlays
        return [
            Area(b"home", home, "home"),
            *(Area(stored, place, "tmp") for stored, place in _TEMPORARY.items()),
            *(Area(os.fsencode(f"agents/{n}/home"), home, "agent", n) for n in self.record.agents),
            *(Area(os.fsencode(f"warm/{n}/upper"), overlays[n], "toolchain") for n in overlays),
            *(Area(join(ASIDE, name), "/", "aside") for name in self.tree.names(ASIDE)),
        ]

    def hidden_areas(self) -> Iterator[Area]:
        """The upper layer of each added root that has holes."""
        start = os.fsencode(f"{holes.PREFIX}-")
        for name in (name for name in self.tree.names(ROOT) if name.startswith(start)):
            file = f"/proc/self/fd/{self.tree.root}/{os.fsdecode(name)}"
            if (found := holes.read_holes(file)) and found.paths:
                stored = b"upper-" + name.removeprefix(start)
                yield Area(stored, found.directory, "home", holes=tuple(found.paths))

    def tops_of(self, area: Area) -> set[bytes]:
        """Where to look in an area. In a temporary directory, that is around the project."""
        if area.holes:
            return set(map(area.stored_at, area.holes))
        if area.kind != "tmp":
            return {area.stored}
        depth = area.place.count("/") + 2
        parents = (p for p in (self._beside, *self.record.parents) if is_within(p, area.place))
        return {area.stored_at("/".join(parent.split("/")[:depth])) for parent in parents}

    def _worktrees(self, area: Area) -> Iterator[bytes]:
        """The git worktrees of a root in a temporary directory, or one level further down."""
        for top in self._directories_in(area.stored):
            for each in (top, *self._directories_in(top)):
                pointer = self.tree.read(join(each, b".git"), 4096) or b""
                if within_any(os.fsdecode(pointer.removeprefix(b"gitdir: ")), self._roots):
                    yield each

    def _directories_in(self, directory: bytes) -> list[bytes]:
        with suppress(PermissionError):
            paths = [join(directory, name) for name in self.tree.names(directory)]
            found = zip(paths, self.tree.statuses(paths), strict=True)
            return [path for path, status in found if status and stat.S_ISDIR(status.st_mode)]
        return []

    def work_in(self, area: Area) -> list[OutsideFile]:
        """All the work in one area, apart from files that the host has too."""
        found = {path for top in self.tops_of(area) for path in self._work_below(area, top)}
        for top in self._worktrees(area) if area.kind == "tmp" else ():
            # Whatever its name, it is no temporary file.
            found.update(self._work_below(area._replace(kind="home"), top))
        return [self.file_at(area, stored) for stored in found]

    def temporary_in(self, directory: str) -> Iterator[OutsideFile]:
        """The jail's files in a directory below /tmp or /var/tmp, as if it were in home."""
        for stored, place in _TEMPORARY.items():
            if is_within(directory, place):
                area = Area(stored, place, "home")
                found = self._work_below(area, area.stored_at(directory))
                yield from (self.file_at(area._replace(kind="tmp"), each) for each in found)

    def file_at(self, area: Area, stored: bytes) -> OutsideFile:
        path = area.path_of(stored)
        return OutsideFile(path, self.group_of(path), area.kind, stored)

    def _work_below(self, area: Area, top: bytes) -> Iterator[bytes]:
        def enter(directory: bytes, _opened: int) -> bool:
            return not (self.is_routine(area, directory) or self._is_tagged_cache(directory))

        found = [*([top] if area.holes else ()), *self.tree.walk(top, enter)]
        paths = [path for path in found if not self.is_routine(area, path)]
        for stored, status in zip(paths, self.tree.statuses(paths), strict=True):
            if status and stat.S_ISDIR(status.st_mode):
                if status.st_mode & 0o500 != 0o500 and not self._can_enter(stored):
                    yield stored
            elif status and self.is_jails(area, stored, status):
                if self._host_has(area.path_of(stored), stored, status):
                    continue
                yield stored

    def _can_enter(self, directory: bytes) -> bool:
        return os.access(directory, os.R_OK | os.X_OK, dir_fd=self.tree.root, effective_ids=True)

    def is_routine(self, area: Area, stored: bytes) -> bool:
        """Whether the path alone shows that there is no work at it, or below it."""
        path = area.path_of(stored)
        if f"{path}/".startswith(self._skipped) or routine.ANYWHERE.search(path):
            return True
        if area.kind == "aside" or is_within(self._project, path):
            return False
        if area.kind == "tmp" and os.path.dirname(path) == area.place:
            is_namesake = path.startswith(self._project)
            return not is_namesake and bool(routine.IN_TEMPORARY.match(os.path.basename(path)))
        # The project may itself lie among caches or an agent's files, and so may its siblings.
        is_sibling = is_within(path, self._beside)
        return self._is_scratch(area, path) and not (
            is_sibling and self._is_scratch(area, self._beside)
        )

    def _is_scratch(self, area: Area, path: str) -> bool:
        if f"{path}/".startswith(self._scratch):
            return True
        if (in_home := path.removeprefix(f"{self.record.home}/")) == path:
            return False
        if routine.IN_HOME.match(in_home):
            return True
        if not area.agent:
            return False
        leading = "/".join(in_home.lower().split("/")[:3])
        is_named_for_it = leading.startswith(".") and area.agent in leading
        return is_named_for_it or bool(self._own_files[area.agent].match(in_home))

    def _is_tagged_cache(self, directory: bytes) -> bool:
        """By https://bford.info/cachedir. uv tags its virtualenvs too, which are installs."""
        names = [join(directory, b"CACHEDIR.TAG"), join(directory, b"pyvenv.cfg")]
        tag, virtualenv = self.tree.statuses(names)
        return bool(tag and not virtualenv)

    def is_in_tagged_cache(self, area: Area, stored: bytes) -> bool:
        above = (each for each in ancestors(stored) if each != ROOT and is_under(each, area.stored))
        return any(map(self._is_tagged_cache, above))

    def is_jails(self, area: Area, stored: bytes, status: os.stat_result) -> bool:
        """Whether an entry is a file or a symlink that the jail wrote, and not one of ours."""
        path, is_link = area.path_of(stored), stat.S_ISLNK(status.st_mode)
        if not (is_link or stat.S_ISREG(status.st_mode)):
            return False
        if area.kind == "aside":
            return True
        if not status.st_size and os.path.lexists(path):  # a mount point
            return False
        if area.kind == "toolchain":
            return True
        if is_link and os.path.islink(path):  # it leads the way that the host's does, or did
            return False
        if self.record.generated is None:
            in_home = path.removeprefix(f"{self.record.home}/")
            is_copy = in_home.startswith(".") and os.path.isfile(path)
            return not (is_copy or within_any(in_home, _ALWAYS_GENERATED))
        if digests := self.record.generated.get(path):
            return digest(self._content(stored, is_link=is_link)) not in digests
        is_copy = not is_link and os.path.isfile(path)  # of the certificates that a variable names
        return not (is_copy and self.tree.read(stored, 22) == b"-----BEGIN CERTIFICATE")

    def _content(self, stored: bytes, *, is_link: bool) -> bytes:
        with suppress(OSError):  # a job has just removed it
            if is_link:
                return self.tree.link_target(stored)
        return self.tree.read(stored, _LARGEST_GENERATED) or b""

    def _host_has(self, path: str, stored: bytes, status: os.stat_result) -> bool:
        """Whether the host has the same at that path, as after the person has copied it there."""
        with suppress(OSError):
            host = os.lstat(path)
            if (stat.S_IFMT(host.st_mode ^ status.st_mode), host.st_size) != (0, status.st_size):
                return False
            if stat.S_ISLNK(host.st_mode):
                return os.readlink(os.fsencode(path)) == self.tree.link_target(stored)
            with open(path, "rb") as theirs, open(self.tree.open_regular(stored), "rb") as ours:
                while (block := ours.read(_BLOCK)) == theirs.read(_BLOCK):
                    if not block:
                        return True
        return False

    def group_of(self, path: str) -> str:
        """The toolchain that holds a path; or else where its way parts from the project's."""
        for toolchain in self.record.overlays.values():
            if is_within(path, toolchain):
                return toolchain
        home = self.record.home
        shared = [self._project, *_TEMPORARY.values(), *(f"{home}/{name}" for name in _CONTAINERS)]
        return _outermost_apart(path, shared)


def _starts(directories: Iterable[str]) -> tuple[str, ...]:
    """For `str.startswith`, which is much quicker than `within_any`."""
    return tuple(f"{directory}/" for directory in directories)


def _outermost_apart(path: str, others: Collection[str]) -> str:
    """The first directory on the way to `path` that holds none of the others; else the path."""
    reached = ""
    for name in path.split("/")[1:]:
        reached += f"/{name}"
        if not any(is_within(other, reached) for other in others):
            break
    return reached


def _pattern_below(pattern: str) -> str:
    """A regular expression for a path, what is below it, and its backups and locks."""
    return "|".join(fnmatch.translate(pattern + ending) for ending in ("", "/*", ".*"))
