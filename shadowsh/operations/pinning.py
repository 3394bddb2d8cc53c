"""Keeping an apply or a rollback from reaching the project's attempts."""

import os
from collections.abc import Iterator
from contextlib import suppress

from shadowsh.gitrepo.landed import GitStep
from shadowsh.gitrepo.parts import Part, part_of
from shadowsh.store.history import Step
from shadowsh.store.pins import Pinned, leave_pins, other_pinned_sessions
from shadowsh.view.staging import Staging

_WRITTEN_WITH_REFS = (b"packed-refs", b"refs/stash", b"logs/refs/stash")


def _git_files(staging: Staging, step: GitStep) -> Iterator[bytes]:
    """The files that have a repository's refs and index. A ref can be spread over several."""
    if step.indexes or any(move.name not in step.ours for move in step.moves):
        repository = staging.repositories.at(step.repository)
        moved = (move.name for move in step.moves if part_of(move.name) is Part.REFS)
        yield from map(repository.path, {*repository.read_host_files(), *moved})
        yield from map(repository.path, _WRITTEN_WITH_REFS)
        yield from map(repository.index_path, step.indexes)


def pin_for_attempts(staging: Staging, steps: list[Step], git: list[GitStep]) -> None:
    """Give each other pinned session what the project has where these steps are about to write."""
    if not (names := other_pinned_sessions(staging.directory)):
        return
    host, pinned = staging.masked_project, Pinned()
    paths = [
        *(step.path for step in steps),
        *(p for each in git for p in _git_files(staging, each)),
    ]
    for path, entry in zip(paths, host.entries(paths), strict=True):
        if path not in host.masks:
            with suppress(FileNotFoundError):  # the person has just removed it
                pinned[path] = staging.contents.capture(host, path, entry)
    if not pinned:
        return
    # Held before the pins are read, and again in case a session trimmed its history in between.
    digests = {entry.content for entry in pinned.values() if entry}
    staging.contents.share(digests, names)
    for name in names:
        leave_pins(f"{os.path.dirname(staging.directory)}/{name}", pinned)
    staging.contents.share(digests, names)
