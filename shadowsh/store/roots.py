"""The directories of the host whose changes a session stages.

In memory, one path names both a root and a place in it: it starts with the root's name. The
project's paths have no such start, so they are the ones that a person would type.
"""

import os
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, Literal, NamedTuple

from shadowsh import places
from shadowsh.linux.identity import lasting_identity
from shadowsh.linux.tree import GRAFT, ROOT, as_named, graft_name, top_of
from shadowsh.places import is_within
from shadowsh.store.traits import resembles

PROJECT, LINKED_GIT = 0, 1
LINKED_SUFFIX = "-git"

_homes = cache(places.homes)


class Root(NamedTuple):
    """`git` is the git directory of a linked worktree or a submodule. The person has added the
    kinds `also` and `home`. The last holds a home directory, and is too large to read whole."""

    number: int  # its key in the ledger
    kind: Literal["project", "git", "also", "home"]
    directory: str
    name: bytes  # how its paths start in memory, and in the history
    suffix: str  # of its directories in the session, such as upper-git
    backend: str
    traits: Mapping[str, Any] = {}  # by which an added one is recognised; see traits.py

    @property
    def is_added(self) -> bool:
        return self.number > LINKED_GIT

    @property
    def is_present(self) -> bool:
        """Whether the host has it, and by no link, which could lead anywhere."""
        return os.path.isdir(self.directory) and os.path.realpath(self.directory) == self.directory

    def is_recognised(self) -> bool:
        """Whether what has its path is the same directory, or by the look of it a new clone."""
        if not self.traits or self.traits["identity"] == lasting_identity(self.directory):
            return True
        return resembles(dict(self.traits), self.directory)


def holds_home(directory: str) -> bool:
    return any(is_within(home, directory) for home in _homes())


def added_root(
    number: int, directory: str, backend: str, traits: Mapping[str, Any] | None = None
) -> Root:
    name, is_home = graft_name(directory), holds_home(directory)
    return Root(
        number, "home" if is_home else "also", directory, name, f"-{number}", backend, traits or {}
    )


def added_in(manifest: Mapping[str, Any]) -> list[Root]:
    return [added_root(**row) for row in manifest.get("roots", ())]


class Roots:
    def __init__(
        self,
        project: str,
        linked: str | None = None,
        backend: str = "overlay",
        added: Iterable[Root] = (),
    ) -> None:
        self.project, self.linked = project, linked
        self.all: list[Root] = []
        self._by_name: dict[bytes, Root] = {}
        self._by_number: dict[int, Root] = {}
        self.add(Root(PROJECT, "project", project, ROOT, "", backend))
        if linked:
            self.add(Root(LINKED_GIT, "git", linked, GRAFT, LINKED_SUFFIX, backend))
        for root in added:
            self.add(root)

    def add(self, root: Root) -> None:
        self._by_name[root.name] = self._by_number[root.number] = root
        self.all = [*self.all, root]  # a new list, since other threads read it

    @property
    def added(self) -> list[Root]:
        return [root for root in self.all if root.is_added]

    def holding(self, path: bytes) -> Root | None:
        """The root of a path. None if the history names one that the session no longer has."""
        return self._by_name.get(top_of(path))

    def key(self, path: bytes) -> tuple[int, bytes]:
        """The number of the root that holds a path, and the path within that root."""
        if (top := top_of(path)) == ROOT:
            return PROJECT, path
        return self._by_name[top].number, path[len(top) + 1 :] or ROOT

    def path_of(self, number: int, inner: bytes) -> bytes:
        """The reverse of `key`. Raises KeyError for a root that the session lacks."""
        if number == PROJECT:
            return inner
        name = self._by_number[number].name
        return name if inner == ROOT else name + b"/" + inner

    def real(self, path: bytes) -> str:
        """The absolute path on the host, and in the jail."""
        if self.linked and top_of(path) == GRAFT:
            return self.linked + os.fsdecode(path[len(GRAFT) :])
        return (
            self.project
            if path == ROOT
            else os.path.join(self.project, os.fsdecode(as_named(path)))
        )

    def spelled(self, path: bytes) -> str:
        """The path as a person sees it: relative to the project, with ../ if it lies beside it."""
        if top_of(path) == ROOT:
            return os.fsdecode(path)
        return os.path.relpath(self.real(path), self.project)

    def locate(self, spelled: str) -> bytes | None:
        """The reverse of `spelled`, also for an absolute path. None if it lies in no root."""
        whole = os.path.normpath(os.path.join(self.project, spelled))
        around = [root for root in self.all if is_within(whole, root.directory)]
        if not around:
            return None
        root = max(around, key=lambda each: len(each.directory))
        return self.path_of(root.number, os.fsencode(whole[len(root.directory) + 1 :]) or ROOT)

    def at_or_below(self, spelled: str) -> list[bytes]:
        """As `locate`, with the top of each root that lies below the path."""
        whole = os.path.normpath(os.path.join(self.project, spelled))
        tops = (root.name for root in self.all if is_within(root.directory, whole))
        return list(dict.fromkeys(filter(None, [self.locate(spelled), *tops])))
