"""The sessions of a project that is no longer at its path, for which no supervisor can start."""

import os
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.client.stop import STOP_SECONDS, stop_if_idle
from shadowsh.errors import ShadowError
from shadowsh.linux.tree import closing
from shadowsh.store.directory import try_lock
from shadowsh.store.location import Location
from shadowsh.store.projects import StoredProject, is_real_directory, stored_projects
from shadowsh.text.quoting import counted, printable, quote


def _command(verb: str, project: str, name: str) -> str:
    words = [
        "shadow",
        verb,
        "--project",
        project,
        *([] if name == "default" else ["--session", name]),
    ]
    return printable(os.fsencode(shlex.join(words)))


def _ways_to_reach(project: str, name: str) -> str:
    return (
        f"copy out the staged files with: {_command('export', project, name)} DIR; "
        f"or drop them with: {_command('discard', project, name)}"
    )


def gone_error(location: Location) -> ShadowError:
    """The error for a verb that needs the project, which says how to reach what is staged."""
    stored = StoredProject.of(location.project)
    names = [name for name, manifest in stored.manifests.items() if manifest.get("staged") != 0]
    hint = "if it was moved, run shadow in its new place"
    if names:
        name = location.name if location.name in names else names[0]
        hint += f"; or {_ways_to_reach(location.project, name)}"
    return ShadowError(f"cannot open the project: {quote(location.project)} is gone", hint)


def find_gone(path: str) -> str | None:
    """The project with sessions that was at a path where there is no directory now.

    It raises if the sessions have already followed the project to a new place.
    """
    parent, name = os.path.split(os.path.abspath(path))
    spellings = (os.path.join(os.path.realpath(parent), name), os.path.abspath(path))
    for project in (*spellings, os.path.realpath(path)):
        if StoredProject.of(project).manifests:
            return project
    for stored in stored_projects():
        if not stored.former_paths.isdisjoint(spellings):
            raise ShadowError(
                f"cannot open the project: {quote(path)} has moved, with its sessions",
                f"name {quote(stored.path)} with --project or SHADOWSH_PROJECT",
            )
    return None


@contextmanager
def own_session(directory: str, project: str) -> Iterator[None]:
    """Hold the lock of a session whose project has left. An idle supervisor is stopped for it."""
    name, deadline = os.path.basename(directory), time.monotonic() + STOP_SECONDS
    while (lock := try_lock(directory)) is None:
        if not os.path.isdir(directory):
            raise ShadowError(f"the session {quote(name)} was moved meanwhile", "try again")
        if not stop_if_idle(directory) or time.monotonic() > deadline:
            raise ShadowError(
                f"{quote(project)} was moved, replaced or deleted while its session "
                f"{quote(name)} ran, and a job or a shell is still using that",
                f"end them, and keep what is staged, with: {_command('stop', project, name)}",
            )
    with closing(lock):
        yield


def _may_have_become(stored: StoredProject, project: str) -> bool:
    if project in stored.former_paths:  # it was set aside
        return True
    pairs = zip(os.path.split(stored.path), os.path.split(project), strict=True)
    # With nothing recorded, go by the name: a move keeps it, and a rename keeps the parent.
    return stored.resembles(project) if stored.identities else any(a == b for a, b in pairs)


def notes_on_gone(project: str) -> Iterator[str]:
    """Say what is staged for each gone project that the person may take this one for."""
    for stored in stored_projects():
        counts = {name: manifest.get("staged") for name, manifest in stored.manifests.items()}
        counts = {name: count for name, count in counts.items() if count != 0}
        if counts and not is_real_directory(stored.path) and _may_have_become(stored, project):
            what = f"{quote(stored.path)}, which is gone"
            if project in stored.former_paths:
                what = "the project that was here before, which gets them back in its new place"
            for name, count in counts.items():
                staged = "may have changes" if count is None else f"has {counted(count, 'change')}"
                yield (
                    f"the session {quote(name)} {staged} staged for {what}; "
                    f"{_ways_to_reach(stored.path, name)}"
                )
