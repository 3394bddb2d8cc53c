"""The paths of the roots that the host runs by itself, whatever they are called."""

import fnmatch
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial

from shadowsh.guards import autorun, names
from shadowsh.guards.tracing import Findings, Tops, Tracer
from shadowsh.linux.survey import Remembered, Survey
from shadowsh.linux.tree import (
    GRAFT,
    ROOT,
    all_above,
    ancestors,
    has_graft_name,
    join,
    split,
    top_of,
)
from shadowsh.secrets.filenames import is_installed
from shadowsh.store.ledger import Ledger
from shadowsh.store.roots import Roots


def _is_in_files(path: bytes) -> bool:
    """Whether it lies strictly inside a root. The linked git directory has rules of its own."""
    return top_of(path) not in (path, GRAFT)


class Reach:
    """The paths of the roots that the host runs, each with the reason, from many findings."""

    def __init__(self, roots: Roots, findings: Iterable[Findings]) -> None:
        def inside(table: dict[str, str]) -> dict[bytes, str]:
            located = ((roots.locate(real), reason) for real, reason in table.items())
            return {path: reason for path, reason in located if path and _is_in_files(path)}

        self._files: dict[bytes, str] = {}
        self._trees: dict[bytes, str] = {}
        self._patterns: dict[str, str] = {}
        self._aliases: list[tuple[bytes, bytes]] = []
        self._roots = roots
        for found in findings:  # the first reason found for a path wins
            self._files = inside(found.files) | self._files
            self._trees = inside(found.trees) | self._trees
            self._patterns |= found.patterns
            for real, alias in found.aliases.items():
                path = roots.locate(real)
                if path and path != os.fsencode(alias) and top_of(path) != GRAFT:
                    self._aliases.append((join(path, b""), os.fsencode(f"{alias}/")))
        self._starts = tuple(path + b"/" for path in self._trees)
        self._above = all_above([*self._files, *self._trees])

    def reason(self, path: bytes, *, is_link: bool) -> str:
        """Why a change there is sensitive, if it is. `is_link` says that it becomes a symlink."""
        if reason := self._files.get(path) or self._trees.get(path):
            return reason
        if path.startswith(self._starts):
            return next(self._trees[above] for above in ancestors(path) if above in self._trees)
        for start, alias in self._aliases:
            if (
                path.startswith(start)
                and top_of(path) == top_of(start)
                and (named := names.reason_by_name(alias + path[len(start) :]))
            ):
                return named
        for pattern, reason in self._patterns.items():
            whole = self._roots.real(path)
            is_as_deep = "**" in pattern or whole.count("/") == pattern.count("/")
            if is_as_deep and fnmatch.fnmatchcase(whole, pattern):
                return reason
        return (
            "is a link on the way to what the host runs" if is_link and path in self._above else ""
        )


def _is_starting_point(path: bytes) -> bool:
    """Whether tracing starts here: at a nested repository, or an outermost sensitive name."""
    if path.endswith(b"/.git"):
        return not is_installed(path)
    if not (names.reason_by_name(path) or names.holds_settings(path)):
        return False
    above = split(path)[0]
    is_inner = names.reason_by_name(above) or names.holds_settings(above)
    return not (is_inner or is_installed(path) or b"/.git/" in b"/" + path)


class GuardedPaths:
    """Keeps track of which paths of the project the host runs.

    Give `update` every path at which the project changes. The host is looked at only when a change
    is to be judged, and only where it has changed since the last time.
    """

    def __init__(self, roots: Roots) -> None:
        self._roots = roots
        self._listed: set[bytes] = set()  # directories of home whose entries have been noted
        self._starting_points: set[bytes] = set()
        self._in_home = Remembered(autorun.settings_in_home)
        self._sources: dict[object, Remembered[Findings]] = {}
        self._reach: tuple[int, Reach] | None = None  # for that generation of the ledger

    def update(self, changed: Iterable[bytes]) -> None:
        """Note the changed paths from which tracing must start."""
        self._starting_points.update(filter(_is_starting_point, changed))

    def _is_in_home(self, path: bytes) -> bool:
        return (root := self._roots.holding(path)) is not None and root.kind == "home"

    def _look_around(self, changed: set[bytes]) -> None:
        """Note what lies beside the changes in home, which is not surveyed at the start."""
        if not any(root.kind == "home" for root in self._roots.all):
            return
        for directory in set(filter(self._is_in_home, all_above(changed))) - self._listed:
            self._listed.add(directory)
            with suppress(OSError):  # only the jail has it
                held = os.listdir(os.fsencode(self._roots.real(directory)))
                self.update(join(directory, name) for name in held)

    def nested_repositories(self) -> list[str]:
        """The top directory of each repository but the project's. Any thread may ask."""
        found = (path for path in self._starting_points.copy() if path.endswith(b"/.git"))
        return sorted(self._roots.real(split(path)[0]) for path in found)

    def expire(self) -> None:
        """Drop the cached answer. Call it before each operation, since home sends no events."""
        self._reach = None

    def _top_around(self, path: bytes) -> str:
        return self._roots.real(top_of(path) if has_graft_name(path) else ROOT)

    def _named(self, survey: Survey, tops: Tops, path: bytes) -> Findings:
        real = self._roots.real(path)
        tracer = Tracer(survey, tops, os.path.dirname(real))
        tracer.guard_by_name(real, os.path.relpath(real, self._top_around(path)))
        return tracer.found

    def _tops(self) -> Tops:
        return self._roots.project, *(root.directory for root in self._roots.added)

    def _finders(self, tops: Tops) -> Iterator[tuple[object, Callable[[Survey], Findings]]]:
        yield "start-up", partial(autorun.start_up_files, tops=tops)
        yield "repository", partial(autorun.repository, tops=tops, directory=tops[0])
        for path in sorted(self._starting_points):
            real = self._roots.real(path)
            if not os.path.lexists(real):
                self._starting_points.remove(path)
            elif path.endswith(b"/.git"):
                yield path, partial(autorun.repository, tops=tops, directory=os.path.dirname(real))
            else:
                yield path, partial(self._named, tops=tops, path=path)
        for setting in self._in_home():
            yield setting, partial(autorun.linked_settings, tops=tops, path=setting)

    def _on_host(self) -> list[Findings]:
        known, tops = self._sources, self._tops()
        finders = (((tops, key), find) for key, find in self._finders(tops))
        self._sources = {key: known.get(key) or Remembered(find) for key, find in finders}
        return [source() for source in self._sources.values()]

    def _once_applied(self, ledger: Ledger, on_host: list[Findings]) -> Findings:
        """What staged links would lead to, and the hooks of staged repositories."""
        tracer = Tracer(Survey(), self._tops(), self._roots.project)
        reach = Reach(self._roots, on_host)
        hook_directories = {each for found in on_host for each in found.hook_directories}
        for path in ledger.changed:
            if not (staged := ledger.rows[path].staged) or stat.S_ISREG(staged.mode):
                continue
            parent = os.path.dirname(self._roots.real(path))
            if split(path)[1] == b".git":
                for directory in hook_directories:
                    autorun.guard_hooks(tracer, os.path.join(parent, directory), parent)
            if stat.S_ISLNK(staged.mode) and not is_installed(path):
                # The jail chose the target, so it is resolved as text and never read.
                target = os.path.normpath(os.path.join(parent, os.fsdecode(staged.content)))
                reason = names.reason_by_name(path) or reach.reason(path, is_link=False)
                if reason or parent.endswith(".git/hooks"):
                    tracer.found.trees[target] = reason or autorun.IS_A_HOOK
                elif names.holds_settings(path):
                    tracer.found.aliases[target] = os.fsdecode(path)
        return tracer.found

    def reach(self, ledger: Ledger) -> Reach:
        """What the host runs now, and what it would run once the staged changes are applied."""
        if self._reach is None or self._reach[0] != ledger.generation:
            self._look_around(ledger.changed)
            on_host = self._on_host()
            findings = [*on_host, self._once_applied(ledger, on_host)]
            self._reach = ledger.generation, Reach(self._roots, findings)
        return self._reach[1]
