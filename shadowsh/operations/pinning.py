"""Keeping an apply or a rollback from reaching the project's attempts."""

import os
from collections.abc import Iterator
from contextlib import suppress

from shadowsh.gitrepo.landed import GitStep
from shadowsh.gitrepo.parts import HEAD
from shadowsh.gitrepo.refs import SYMBOLIC, is_head, is_name
from shadowsh.linux.tree import GRAFT, all_above, join
from shadowsh.store.entry import is_file
from shadowsh.store.history import Step
from shadowsh.store.pins import Pin, Pinned, leave_pins, other_pinned_sessions
from shadowsh.view.staging import Staging

_WRITTEN_WITH_REFS = (b"packed-refs", b"refs/stash", b"logs/refs/stash")


def _repositories(staging: Staging, steps: list[Step], git: list[GitStep]) -> set[bytes]:
    """The git directories whose refs move now, or when the person commits what is written."""
    above = all_above(step.path for step in steps)
    found = {join(directory, b".git") for directory in above}
    found |= {GRAFT} if steps and staging.roots.linked else set()
    found = {each for each in found if staging.project.entry(join(each, HEAD))}
    # A new branch that the apply makes by itself disturbs nobody.
    moving = (s for s in git if s.indexes or any(move.name not in s.ours for move in s.moves))
    return found | {step.repository for step in moving}


def _git_files(staging: Staging, directory: bytes, git: list[GitStep]) -> Iterator[bytes]:
    """The files that have a repository's refs and indexes, and those that soon may."""
    repository = staging.repositories.at(directory)
    files = repository.read_host_files()
    heads = list(filter(is_head, files))
    branches = (files[head].strip().removeprefix(SYMBOLIC) for head in heads)
    moved = (move.name for step in git if step.repository == directory for move in step.moves)
    names = {*files, *_WRITTEN_WITH_REFS, *filter(is_name, (*branches, *moved))}
    yield from map(repository.path, names)
    yield from map(repository.index_path, heads)


def pin_for_attempts(staging: Staging, steps: list[Step], git: list[GitStep]) -> None:
    """Give each other pinned session what the project has where these steps are about to write."""
    if not (names := other_pinned_sessions(staging.directory)):
        return
    host, pinned = staging.masked_project, Pinned()
    paths = [step.path for step in steps]
    for directory in _repositories(staging, steps, git):
        paths += _git_files(staging, directory, git)
    for path, entry in zip(paths, host.entries(paths), strict=True):
        kind = host.secret_kind(path) if is_file(entry) else None
        if kind and host.is_exposed(path):  # it has no mask, and a pin may outlast `expose`
            continue
        with suppress(FileNotFoundError):  # the person has just removed it
            kept = staging.contents.capture(host, path, entry)
            # A secret that was saved just now has not been redacted.
            if kept is entry or not kind:
                pinned[path] = Pin.for_entry(kept, kind or "") if kept else None
    if not pinned:
        return
    # Held before the pins are read, and again in case a session trimmed its history in between.
    digests = {entry.content for entry in pinned.values() if entry}
    staging.contents.share(digests, names)
    for name in names:
        leave_pins(f"{os.path.dirname(staging.directory)}/{name}", pinned)
    staging.contents.share(digests, names)
