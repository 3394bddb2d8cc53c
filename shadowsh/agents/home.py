"""An agent's home in the jail. Nothing in it is ever written back to the person's.

Its history lasts with the session, and its login across projects. Its configuration is the
person's again at each start, so whatever it planted there is gone.
"""

import fnmatch
import glob
import json
import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from string import Template
from typing import Any

from shadowsh import places
from shadowsh.agents.documents import Key, copy_key, split_keys
from shadowsh.agents.setup import LARGEST, parse_document
from shadowsh.config.profile import Profile
from shadowsh.errors import ShadowError, explain
from shadowsh.linux.tree import ROOT, Tree, all_above, is_under, join
from shadowsh.store.location import locked

_XDG = {
    ".config": "$XDG_CONFIG_HOME",
    ".cache": "$XDG_CACHE_HOME",
    ".local/share": "$XDG_DATA_HOME",
    ".local/state": "$XDG_STATE_HOME",
}

Version = tuple[int, bytes]  # of a file: when it was written, and what it holds


def read_host(path: str) -> Version | None:
    """Read a regular file of the host. None if it is missing, unreadable or too large."""
    with suppress(OSError):
        status = os.stat(path)
        if stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST:
            with open(path, "rb") as file:
                return status.st_mtime_ns, file.read()
    return None


def _read(tree: Tree, path: bytes) -> Version | None:
    status, data = tree.status(path), tree.read(path, LARGEST)
    if not status or data is None:
        return None
    # Cap the time at the ctime, or a future mtime would outrank the person's next login.
    return min(status.st_mtime_ns, status.st_ctime_ns), data


class AgentHome:
    """Fills an agent's home from the person's, as its profile says, and saves its login."""

    def __init__(
        self, directory: str, name: str, profile: Profile, environment: Mapping[str, str]
    ) -> None:
        self._profile, self._environment = profile, environment
        logins = self._logins_directory = f"{places.state_directory()}/logins/{name}"
        for path in (directory, logins):
            os.makedirs(path, 0o700, exist_ok=True)
        self.tree, self._logins = Tree(directory), Tree(logins)
        self._saved: dict[bytes, bytes] = {}
        self.directories: dict[str, str] = {}  # config directories: path in home to host path
        self.filled: dict[str, bytes] = {}  # each file of settings, as this run was given it
        self.documents: list[Any] = []  # the person's own files, parsed

    def close(self) -> None:
        self.tree.close()
        self._logins.close()

    @property
    def moving_variables(self) -> set[str]:
        """The environment variables that relocate the agent's files.

        They must not pass into the jail, where everything is in its usual place.
        """
        templates = (*self._profile.moved_by.values(), *_XDG.values())
        return {name for each in templates for name in Template(each).get_identifiers()}

    def on_host(self, path: str) -> str:
        """Where the host keeps a path that is relative to home, given the person's variables."""
        for place, template in (*self._profile.moved_by.items(), *_XDG.items()):
            moved = Template(template).safe_substitute(self._environment)
            if places.is_within(path, place) and moved.startswith("/") and "$" not in moved:
                return moved + path[len(place) :]
        return os.path.join(places.home(), path)

    def matching(self, pattern: str) -> Iterator[str]:
        """Expand a pattern, against both the person's home and the agent's."""
        directory, name = os.path.split(pattern)
        names = {name}
        if "*" in name:
            names = set(glob.glob(name, root_dir=self.on_host(directory)))
            own = self.tree.names(os.fsencode(directory) or ROOT)
            names.update(fnmatch.filter(map(os.fsdecode, own), name))
        return (os.path.join(directory, each) for each in sorted(names))

    def clear(self) -> None:
        """Remove all but what is meant to last. Call it only while the agent is not running."""
        profile = self._profile
        kept = {os.fsencode(path) for path in (*profile.state, *profile.login, *profile.mixed)}
        state = [os.fsencode(path) for path in profile.state]
        above = {
            path for path in all_above(kept) if not any(is_under(path, each) for each in state)
        }
        for directory in above:
            for name in self.tree.names(directory):
                if join(directory, name) not in kept | above:
                    self.tree.remove_all(join(directory, name))
        if not kept:
            self.tree.empty(ROOT)
        for path in (*profile.shared, *profile.shared_writable):
            if "*" not in path:
                self.tree.remove_all(os.fsencode(path))

    def fill(self, project: str) -> None:
        """Give the agent the person's configuration and the newest login."""
        profile = self._profile
        for path in (*profile.state, *profile.shared, *profile.shared_writable):
            if "*" not in path:
                self.tree.clear_way(os.fsencode(path))
        for path in (each for pattern in profile.config for each in self.matching(pattern)):
            self._take_config(path)
        for path in profile.login:
            self._take_login(path)
        for path, keys in profile.mixed.items():
            self._fill_mixed(path, split_keys(keys, project), project)

    def _write_settings(self, path: str, content: bytes) -> None:
        self.tree.write(os.fsencode(path), content, 0o600)
        self.filled[path] = content

    def _take_config(self, path: str) -> None:
        """Copy a file of configuration, note a directory to mount, or remove what is stale."""
        source = self.on_host(path)
        if os.path.isdir(source):
            self.directories[path] = source
        elif version := read_host(source):
            self._write_settings(path, version[1])
            if not path.endswith(".md"):
                self.documents.append(parse_document(version[1]))
        elif path in self._profile.shared:  # which another run may have mounted
            self.tree.empty(os.fsencode(path))
        else:
            self.tree.remove_all(os.fsencode(path))

    def _take_login(self, path: str) -> None:
        """Use the newest copy of a login, since a provider may have revoked the older tokens."""
        own = os.fsencode(path)
        if on_host := read_host(self.on_host(path)):
            self.documents.append(parse_document(on_host[1]))
        versions = (on_host, _read(self._logins, own), _read(self.tree, own))
        if newest := max(filter(None, versions), default=None):
            self.tree.write(own, newest[1], 0o600, min(newest[0], time.time_ns()))
            if newest in (on_host, versions[1]):
                self._saved[own] = newest[1]

    def save_login(self) -> ShadowError | None:
        """Keep the agent's login files for other projects, if they have changed.

        Returns why one could not be kept. The next call tries again.
        """
        failure = None
        for path in map(os.fsencode, self._profile.login):
            try:
                version = _read(self.tree, path)
                if version and version[1] != self._saved.get(path):
                    with locked(self._logins_directory):  # other sessions save theirs too
                        kept = _read(self._logins, path)
                        if not kept or kept[0] <= version[0]:
                            self._logins.write(path, version[1], 0o600, version[0])
                    self._saved[path] = version[1]
            except OSError as error:
                error.filename = path
                failure = explain(f"keep the new login of {self._profile.title}", error)
        return failure

    def _fill_mixed(self, path: str, keys: list[Key], project: str) -> None:
        """Write the person's JSON file, with the listed keys as the agent last left them."""
        on_host, last = read_host(self.on_host(path)), _read(self.tree, os.fsencode(path))
        mixed = parse_document(on_host[1]) if on_host else {}
        mixed = mixed if isinstance(mixed, dict) else {}
        for table in {key[0] for key in keys if key[1:2] == (project,)}:
            if isinstance(by_project := mixed.get(table), dict):  # leave out the other projects
                mixed[table] = {name: each for name, each in by_project.items() if name == project}
        self.documents.append(json.loads(json.dumps(mixed)))
        if last:
            left, is_newer = parse_document(last[1]), not on_host or last[0] > on_host[0]
            for key in keys:
                copy_key(left, mixed, key, overwrite=is_newer)
        if on_host or last:
            self._write_settings(path, json.dumps(mixed, indent=2).encode())

    def shared(self, pattern: str) -> list[bytes]:
        """The directories in the agent's home that match `pattern` now."""
        found = [ROOT]
        for part in os.fsencode(pattern).split(b"/"):
            found = [
                join(directory, name)
                for directory in found
                for name in (
                    fnmatch.filter(self.tree.names(directory), part) if b"*" in part else [part]
                )
            ]
        return [p for p in found if (s := self.tree.status(p)) and stat.S_ISDIR(s.st_mode)]
