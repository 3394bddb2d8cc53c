"""Keeping sessions with their project when that is moved, or when another takes its path."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from shadowsh.client.gone import own_session
from shadowsh.errors import ShadowError, explain
from shadowsh.linux.identity import lasting_identity
from shadowsh.store.location import locked, project_directory, sessions_directory
from shadowsh.store.projects import StoredProject, is_real_directory, stored_projects, unused_path


@contextmanager
def _moving() -> Iterator[None]:
    """Take the lock under which sessions move."""
    try:
        with locked(sessions_directory()):
            yield
    except OSError as error:
        raise explain("move the project's sessions", error) from None


def _move(stored: StoredProject, project: str) -> None:
    with ExitStack() as stack:
        for name in sorted(os.listdir(stored.directory)):
            if not name.startswith(".") and os.path.isdir(f"{stored.directory}/{name}"):
                was = stored.path if stored.manifests else project
                stack.enter_context(own_session(f"{stored.directory}/{name}", was))
        StoredProject.read(stored.directory).move_to(project)  # a stop has rewritten them


def _set_aside(project: str) -> None:
    """Free a path for other sessions. Those that it had count as a gone project's from now on."""
    if os.path.isdir(project_directory(project)):
        _move(StoredProject.of(project), unused_path(project))


def _finish_interrupted() -> list[StoredProject]:
    """Finish each move that a crash cut short. Returns all projects, as they are then."""
    projects = stored_projects()
    interrupted = [stored for stored in projects if stored.destination]
    for stored in interrupted:
        is_taken = os.path.exists(project_directory(stored.path))
        _move(stored, unused_path(stored.path) if is_taken else stored.path)
    return stored_projects() if interrupted else projects


def _owner_of(directory: str, strayed: list[StoredProject]) -> StoredProject | None:
    """The sessions that worked on this very directory while it had another path."""
    identity = lasting_identity(directory)
    for stored in strayed:
        if stored.path != directory and (
            identity in stored.identities if stored.identities else stored.has_seen(directory)
        ):
            return stored
    return None


def _strayed(projects: list[StoredProject]) -> list[StoredProject]:
    """Those that may be somewhere else now. Without an identity, that shows only by being gone."""
    return [
        stored
        for stored in projects
        if not (stored.is_in_place if stored.identities else is_real_directory(stored.path))
    ]


def moved_to(directories: list[str]) -> tuple[str, StoredProject] | None:
    """The first of these directories that is a moved project, with the sessions that it left."""
    if not directories or not os.access(sessions_directory(), os.W_OK):
        return None
    with _moving():
        strayed = _strayed(_finish_interrupted())
    for directory in directories:
        if not StoredProject.of(directory).is_in_place and (owner := _owner_of(directory, strayed)):
            return directory, owner
    return None


def reunite(project: str) -> None:
    """Give a directory the sessions that are its own, and take away those of an unrelated project.

    It stops the supervisors of those that move, and raises if one is in use.
    """
    if StoredProject.of(project).is_in_place or not os.access(sessions_directory(), os.W_OK):
        return
    with _moving():
        strayed = _strayed(_finish_interrupted())
        present = StoredProject.of(project)
        if present.is_in_place:
            return
        owner = _owner_of(project, strayed)
        for stored in strayed:
            # A move to another file system, which left a link at the old path.
            if stored.path != project == os.path.realpath(stored.path) and owner is None:
                if not present.manifests and stored.resembles(project):
                    owner = stored
                else:  # no option could name it any more
                    with suppress(ShadowError):  # it is in use, and is tried again later
                        _set_aside(stored.path)
        if owner:
            _set_aside(project)
            _move(owner, project)
        elif present.manifests and present.is_gone:
            _set_aside(project)


def reunite_all() -> None:
    """As `reunite`, wherever a project was, and as far as no session is in use."""
    for stored in stored_projects():
        with suppress(ShadowError):
            if os.path.isdir(stored.path):
                reunite(os.path.realpath(stored.path))
            elif stored.destination:
                with _moving():
                    _finish_interrupted()
