"""Which files of the project are secrets: by name, by a link, by identity or by content."""

import os
import re
import stat
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from shadowsh import places
from shadowsh.config.schema import parse_table, read_file
from shadowsh.config.settings import PROJECT_FILE
from shadowsh.errors import ShadowError
from shadowsh.linux.survey import Remembered, Survey
from shadowsh.linux.tree import (
    GRAFT,
    ROOT,
    Tree,
    ancestors,
    closing,
    has_graft_name,
    is_under,
    join,
    top_of,
)
from shadowsh.policy.maskpatterns import patterns_in
from shadowsh.secrets.contents import LARGEST_EXAMINED, kind_by_content
from shadowsh.secrets.credentials import Credentials
from shadowsh.secrets.filenames import Kind, is_template, kind_by_name, original_names
from shadowsh.store.roots import Roots
from shadowsh.view.gitplaces import is_in_usual_git_directory
from shadowsh.view.masking.homesettings import settings_in_home

Fingerprint = tuple[int, int, int]  # what a link or a rename keeps

_SHORTEST_COPY = 16  # shorter files may be equal by chance
_SHORTEST_LINE = 6
_NOT_LITERAL = re.compile(rb"\[.*\]|\.\.|[*?/\\ \x80-\xff]")
_SUFFIX = re.compile(rb"[._~-]|\Z")
# Installed packages hold keys for their own tests, and there are very many such files.
_NOT_EXAMINED = re.compile(
    rb"""(?x) (?:^|/) (?: node_modules | site-packages | __pycache__ | \.git | \.\. | \.\w*_?cache
    | lib/python3[.\d]* | vendor/bundle | pkg/mod | \.cargo/registry | \.rustup | \.npm ) /
    | \0\.git/"""
)


def fingerprint(status: os.stat_result) -> Fingerprint:
    """Identify a file by what a link or a rename keeps: its inode, size and modification time."""
    return status.st_ino, status.st_size, status.st_mtime_ns


class _InProject(NamedTuple):
    """The person's credentials that lie in the project."""

    paths: tuple[bytes, ...] = ()
    inodes: frozenset[tuple[int, int]] = frozenset()


def _is_at_or_copy_of(path: bytes, place: bytes) -> bool:
    """Whether it lies in that place, or in a backup of it, such as .aws.old."""
    if not path.startswith(place):
        return False
    name = place.rpartition(b"/")[2]
    return name in original_names(name + path[len(place) :].partition(b"/")[0])


def _shares_a_line(one: bytes, other: bytes) -> bool:
    shared = set(one.splitlines()).intersection(other.splitlines())
    return any(len(line) >= _SHORTEST_LINE for line in shared)


def _listing(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    return GitIgnoreSpec.from_lines(map(str.lower, patterns)).match_file


class SecretFiles:
    """Knows which files are secrets. Give `update` every path at which the project changes."""

    def __init__(self, tree: Tree, roots: Roots) -> None:
        self._tree, self._roots = tree, roots
        self.patterns: tuple[str, ...] = ()
        self._listings: list[Callable[[str], bool]] = []
        self.known: dict[Fingerprint, Kind] = {}  # each secret, under whatever name
        self.applied: dict[bytes, Fingerprint] = {}  # the jail's own files, until they are examined
        self._found: dict[bytes, tuple[Kind, bytes]] = {}  # secrets not told by their path
        self._contents: dict[int, Kind] = {}  # by the hash of the bytes, to recognise a copy
        self._links: set[bytes] = set()  # symlinks that have a secret's name
        self._aliases: dict[bytes, list[bytes]] = {}  # the links that lead to each path
        self._credentials = _InProject()
        self._in_home: dict[bytes, Kind] = {}
        self._own_listings: dict[bytes, Callable[[str], bool]] = {}  # of added roots' own settings
        self.mistakes: dict[bytes, ShadowError] = {}  # in those settings
        self._look_afresh()

    def _look_afresh(self) -> None:
        self.read_own_patterns()
        self._current_credentials = Remembered(self._find_credentials)
        self._current_in_home = Remembered(partial(settings_in_home, roots=self._roots))

    def add_patterns(self, patterns: tuple[str, ...]) -> None:
        """Mask further files. The patterns are as in a .gitignore, but ignore case."""
        if patterns:
            self.patterns += patterns
            self._listings.append(_listing(patterns))

    def read_own_patterns(self, changed: Container[bytes] | None = None) -> bool:
        """Take up the `mask` in each added root's settings file, or in those that have `changed`.

        Returns whether any was read. If one has a mistake, its last patterns stay.
        """
        tops = (root for root in self._roots.added if root.kind == "also")
        name = os.fsencode(PROJECT_FILE)
        due = [root for root in tops if changed is None or join(root.name, name) in changed]
        for root in due:
            path = f"{root.directory}/{PROJECT_FILE}"
            try:
                entries = parse_table(path, read_file(path, follow=False)).get("mask", ())
            except ShadowError as mistake:
                self.mistakes[root.name] = mistake
                continue
            self.mistakes.pop(root.name, None)
            self._own_listings.pop(root.name, None)
            if entries:
                self._own_listings[root.name] = _listing(patterns_in(root.directory, entries))
        return bool(due)

    @property
    def words(self) -> set[bytes]:
        """Each path that a pattern matches has one of these in it, in lower case."""
        patterns = (os.fsencode(each).lower() for each in self.patterns if each[:1] != "!")
        return {max(_NOT_LITERAL.split(pattern), key=len) for pattern in patterns}

    def replace_patterns(self, patterns: tuple[str, ...]) -> None:
        """Mask by these patterns alone. `update` everything afterwards."""
        added, removed = set(patterns) - set(self.patterns), set(self.patterns) - set(patterns)
        self.patterns, self._listings = (), []
        self.add_patterns(patterns)
        if removed or any(pattern.startswith("!") for pattern in added):
            self.known = {file: k for file, k in self.known.items() if k is not Kind.LISTED}
            self._contents = {data: k for data, k in self._contents.items() if k is not Kind.LISTED}
            self._found = {p: seen for p, seen in self._found.items() if seen[0] is not Kind.LISTED}

    def _relative(self, real: str) -> bytes | None:
        path = self._roots.locate(real)
        return path if path and path != top_of(path) and top_of(path) != GRAFT else None

    def _find_credentials(self, survey: Survey) -> _InProject:
        found = Credentials(survey, places.homes(), os.environ)
        paths = filter(None, map(self._relative, found.paths))
        return _InProject(tuple(sorted(paths)), frozenset(found.inodes))

    def note_new_root(self) -> None:
        """Look for the person's credentials in it, before its paths are given to `update`."""
        self._look_afresh()
        self.have_credentials_moved()

    def have_credentials_moved(self) -> bool:
        """Whether the person's credentials in the project have changed since the last call.

        If so, `update` everything. A link made in home causes no event in the project.
        """
        before, self._credentials = self._credentials, self._current_credentials()
        return before != self._credentials

    def is_asked_for(self, path: bytes) -> bool:
        """Whether `mask` lists it, or one of the person's credential paths leads to it."""
        if path.startswith(stores := self._credentials.paths):
            return any(_is_at_or_copy_of(path, place) for place in stores) or self._is_listed(path)
        return bool(self._listings or self._own_listings) and self._is_listed(path)

    def _is_listed(self, path: bytes) -> bool:
        if is_in_usual_git_directory(path):
            return False
        own = self._own_listings.get(top_of(path))
        if own and own(os.fsdecode(path.partition(b"/")[2]).lower()):
            return True
        return any(is_listed(self._roots.spelled(path).lower()) for is_listed in self._listings)

    def _kind_in_home(self, path: bytes) -> Kind | None:
        """That of a start-up file, or of a backup that an installer makes, as .bashrc.pre-nix."""
        if not self._in_home or not has_graft_name(path):
            return None
        cuts = (match.start() for match in _SUFFIX.finditer(path, path.rfind(b"/") + 2))
        return next(filter(None, map(self._in_home.get, (path[:cut] for cut in cuts))), None)

    def _kind_by_own_path(self, path: bytes) -> Kind | None:
        kind = kind_by_name(path) or self._kind_in_home(path)
        if kind in (Kind.GIT, Kind.DOTENV) or not self.is_asked_for(path):
            return kind
        return Kind.LISTED if self._is_listed(path) else Kind.WHOLE

    def kind_by_path(self, path: bytes) -> Kind | None:
        """The kind of secret that a path is, by its own name or that of a link that leads to it."""
        kind = self._kind_by_own_path(path)
        if kind or not self._aliases:
            return kind
        targets = (each for each in (path, *ancestors(path)) if each in self._aliases)
        others = (link + path[len(each) :] for each in targets for link in self._aliases[each])
        return next(filter(None, map(self._kind_by_own_path, others)), None)

    def kind_of(self, path: bytes, status: os.stat_result) -> Kind | None:
        """The kind of secret that a file is, if any, by its path or by an earlier `update`."""
        if kind := self.kind_by_path(path):
            return kind
        if path in self._found:  # also if it has just changed, and is not yet examined again
            return self._found[path][0]
        return self.known.get(fingerprint(status)) if self.known else None

    def update(self, changed: list[bytes], skipped: set[bytes], *, is_all: bool) -> set[bytes]:
        """Examine changed paths, and return those that may have become secrets or ceased to be.

        The content of those in `skipped` is not looked at. `is_all` says that `changed` is the
        whole project.
        """
        if is_all or any(map(has_graft_name, changed)):
            before, self._in_home = self._in_home, self._current_in_home()
            changed = [*changed, *(path for path, _ in before.items() ^ self._in_home.items())]
        by_path = set(filter(self.kind_by_path, changed))
        affected = self._follow_links(changed, by_path)
        named = sorted(by_path | affected)
        unmatched, has_other_names = set(self.known if is_all else ()), False
        others = (p for p in changed if p not in skipped and not _NOT_EXAMINED.search(p))
        affected.update(named, self._found.keys() & changed)
        for paths in (named, sorted(set(others).difference(named))):  # a copy after its original
            for path, status in zip(paths, self._tree.statuses(paths), strict=True):
                if not (status and stat.S_ISREG(status.st_mode)):
                    self._found.pop(path, None)
                    continue
                if self._examine(path, status):
                    affected.add(path)
                    has_other_names |= status.st_nlink > 1
                unmatched.discard(fingerprint(status))
        self.applied.clear()
        if has_other_names or unmatched:
            affected.update(self._find_known(unmatched))
        return affected

    def _follow_links(self, changed: list[bytes], by_path: set[bytes]) -> set[bytes]:
        """Update the targets of links with a secret's name, since those are secrets too.

        Returns the paths for which that has changed.
        """
        named = [
            path
            for path in changed
            if path in self._links
            or path in by_path
            or path.endswith(b".envs")
            or (self._listings and self._is_listed(path + b"/any"))
        ]
        for path, status in zip(named, self._tree.statuses(named), strict=True):
            if status and stat.S_ISLNK(status.st_mode):
                self._links.add(path)
            else:
                self._links.discard(path)
        aliases: dict[bytes, list[bytes]] = {}
        for link in sorted(self._links):
            if target := self._relative(os.path.realpath(self._roots.real(link))):
                aliases.setdefault(target, []).append(link)
        moved = {t for t in {*aliases, *self._aliases} if aliases.get(t) != self._aliases.get(t)}
        self._aliases = aliases
        return moved.union(*map(self._tree.descendants, moved))

    def _read(self, path: bytes, status: os.stat_result) -> bytes:
        """A file's bytes. Empty if it is too large to examine, or is gone or unreadable."""
        with suppress(OSError):
            if 0 < status.st_size <= LARGEST_EXAMINED:
                with closing(self._tree.open_listed(path)[0]) as opened:
                    return os.read(opened, LARGEST_EXAMINED)
        return b""

    def _examine(self, path: bytes, status: os.stat_result) -> bool:
        """Decide whether a regular file is a secret, and remember it if so."""
        data, before = self._read(path, status), self._found.pop(path, None)
        if kind := self.kind_by_path(path):
            if len(data) >= _SHORTEST_COPY and kind is not Kind.GIT:
                self._contents[hash(data)] = kind
        elif kind := self._kind_by_identity(path, status, data, before):
            self._found[path] = kind, data
        if kind:
            self.known[fingerprint(status)] = kind
        return kind is not None

    def _kind_by_identity(
        self, path: bytes, status: os.stat_result, data: bytes, before: tuple[Kind, bytes] | None
    ) -> Kind | None:
        """Recognise a secret without its name: by inode, earlier version, copy or content."""
        if kind := self.known.get(fingerprint(status)):
            return kind
        if (status.st_dev, status.st_ino) in self._credentials.inodes:
            return Kind.WHOLE
        if before and before[0] not in (Kind.OWN, Kind.SETTINGS, Kind.SCRIPT):
            is_same_file = status.st_nlink > 1 or status.st_size > LARGEST_EXAMINED
            if is_same_file or _shares_a_line(before[1], data):
                return before[0]
        if not data:
            return None
        if hash(data) in self._contents and not is_template(path):
            return self._contents[hash(data)]
        kind = kind_by_content(path, data)
        return Kind.OWN if kind and self.applied.get(path) == fingerprint(status) else kind

    def _find_known(self, unmatched: set[Fingerprint]) -> Iterator[bytes]:
        """Every name of each known secret. Those of `unmatched` that have none are forgotten."""
        everything = list(self._tree.descendants(ROOT))
        for path, status in zip(everything, self._tree.statuses(everything), strict=True):
            if status and fingerprint(status) in self.known:
                unmatched.discard(fingerprint(status))
                self._examine(path, status)
                yield path
        for each in unmatched:
            del self.known[each]

    def found_below(self, directories: Iterable[bytes]) -> list[bytes]:
        """The secrets and links that we knew in directories that have since come or gone."""
        tops = list(directories)
        ours = (*self._found, *self._links) if tops else ()
        return [path for path in ours if any(is_under(path, top) for top in tops)]
