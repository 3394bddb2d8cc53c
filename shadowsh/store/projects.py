"""The sessions of one project, which share a directory and so move together."""

import glob
import itertools
import os
from contextlib import suppress
from typing import Any, NamedTuple

from shadowsh.errors import ShadowError
from shadowsh.linux.durable import sync_directory
from shadowsh.linux.identity import lasting_identity
from shadowsh.store.location import project_directory, sessions_directory
from shadowsh.store.manifest import read_manifest, replace_manifest
from shadowsh.store.rounds import move_count
from shadowsh.store.traits import resembles


def is_real_directory(path: str) -> bool:
    """Whether a project could be at this path. A link that was left in its place is not one."""
    return os.path.isdir(path) and os.path.realpath(path) == path


class StoredProject(NamedTuple):
    directory: str
    manifests: dict[str, dict[str, Any]]  # those that can be read, by the session's name

    @classmethod
    def read(cls, directory: str) -> "StoredProject":
        manifests = {}
        for path in sorted(glob.glob(f"{glob.escape(directory)}/*/session.json")):
            with suppress(ShadowError, OSError):  # whoever opens that session reports it
                manifests[os.path.basename(os.path.dirname(path))] = read_manifest(path)
        return cls(directory, manifests)

    @classmethod
    def of(cls, project: str) -> "StoredProject":
        return cls.read(project_directory(project))

    def _values(self, key: str) -> set[str]:
        return {manifest[key] for manifest in self.manifests.values() if manifest.get(key)}

    @property
    def path(self) -> str:
        """Where the project was last seen. There must be a manifest."""
        return self.destination or min(self._values("project"))

    @property
    def destination(self) -> str | None:
        """The path to which an interrupted move was taking the sessions."""
        paths = self._values("project")
        return next((path for path in paths if project_directory(path) != self.directory), None)

    @property
    def identities(self) -> set[str]:
        """Several, if a new clone took the project's place and only some sessions ran since."""
        return self._values("identity")

    @property
    def former_paths(self) -> set[str]:
        return self._values("moved_from")

    @property
    def is_in_place(self) -> bool:
        """Whether the very directory that the sessions worked on is still at their path."""
        if not self.identities or self.destination:
            return False
        return is_real_directory(self.path) and lasting_identity(self.path) in self.identities

    @property
    def is_gone(self) -> bool:
        """Whether their path holds neither the project nor, by the look of it, a new clone."""
        if not self.manifests or not is_real_directory(self.path):
            return True
        return bool(self.identities) and not (self.is_in_place or self.resembles(self.path))

    def has_seen(self, directory: str) -> bool:
        """Whether a ledger shows that a session worked on this very directory."""
        from shadowsh.store.sightings import has_seen

        return any(has_seen(f"{self.directory}/{name}", directory) for name in self.manifests)

    def resembles(self, directory: str) -> bool:
        return any(resembles(manifest, directory) for manifest in self.manifests.values())

    def move_to(self, project: str) -> None:
        """Give the sessions to another path, which must have none. The caller holds their locks.

        The manifests change first. So after a crash they name the `destination`.
        """
        for name, manifest in self.manifests.items():
            if manifest["project"] != project:
                moved = {"project": project, "moved_from": manifest["project"]}
                replace_manifest(f"{self.directory}/{name}/session.json", manifest | moved)
        os.rename(self.directory, project_directory(project))
        sync_directory(sessions_directory())
        move_count(self.directory, project_directory(project))


def stored_projects() -> list[StoredProject]:
    """Every project that has a session."""
    directories = sorted(glob.glob(f"{glob.escape(sessions_directory())}/*"))
    return [stored for stored in map(StoredProject.read, directories) if stored.manifests]


def unused_path(project: str) -> str:
    """A name, PATH~1 or the like, for the sessions of a project whose path another has taken."""
    paths = (f"{project}~{number}" for number in itertools.count(1))
    return next(
        p for p in paths if not (os.path.lexists(p) or os.path.exists(project_directory(p)))
    )
