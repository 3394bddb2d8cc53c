"""Copying a project's conversations and memory from the person's home into an agent's.

It goes one way only. The agent outside would follow whatever the jail wrote into them.
"""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from shadowsh.agents.conversations import FINDERS
from shadowsh.agents.home import AgentHome
from shadowsh.agents.records import read_marks, write_marks
from shadowsh.config.profile import Profile
from shadowsh.errors import explain
from shadowsh.linux.tree import split
from shadowsh.logs import logged
from shadowsh.text.quoting import name_some

MOST_BYTES = 512 << 20  # of one project's history, newest first


def _mark(status: os.stat_result | None) -> str:
    return f"{status.st_size} {status.st_mtime_ns}" if status else ""


class Continuity:
    """Keeps the copies in an agent's home up to date, and never replaces what the jail changed.

    `directory` is the session's directory for this agent, which the jail cannot see.
    """

    def __init__(self, directory: str, profile: Profile, home: AgentHome) -> None:
        self._profile, self._home, self._tree = profile, home, home.tree
        self._record, self._partial = f"{directory}/copied", f"{directory}/copying"
        self._stale = f"{directory}/stale-index"  # exists from a copy until the index is removed
        # For each path, the mark of the person's file and of our copy, when it was last looked at.
        self._copied = read_marks(self._record)

    def bring_in(self, project: str, *, is_in_use: bool) -> list[str]:
        """Copy what is new. Returns lines for the person about what was not copied.

        `is_in_use` says that another run of the agent has this home.
        """
        if not self._profile.conversations:
            return []
        history = FINDERS[self._profile.conversations](self._home.on_host, project)
        present = self._on_host(history.memory) | self._on_host(history.conversations)
        before, notes, diverged, room = dict(self._copied), [], [], MOST_BYTES
        try:
            for path, status in present.items():
                room -= status.st_size
                if room < 0:
                    room += status.st_size
                    notes = [f"only {MOST_BYTES >> 20} MiB of the newest conversations are copied"]
                elif not self._update(path, status):
                    diverged.append(b"~/" + path)
            for path in self._copied.keys() - present.keys():
                if self._copied.pop(path)[1] == _mark(self._tree.status(path)):
                    self._tree.remove(path)
            for shared, lines in history.lines.items():
                self._add_lines(os.fsencode(shared), lines)
            if history.index and not is_in_use and os.path.exists(self._stale):
                for index in self._home.matching(history.index):
                    self._tree.remove_all(os.fsencode(index))
                os.unlink(self._stale)
        except OSError as error:
            notes.append(str(explain("copy this project's conversations into the jail", error)))
        if self._copied != before:
            with logged("record the copied conversations"):
                write_marks(self._record, self._copied)
        if diverged:
            notes.append(
                f"{name_some(diverged, 3)} changed both in the jail and outside; "
                f"{self._profile.title} goes on with the jail's version"
            )
        return notes

    def _on_host(self, paths: list[str]) -> dict[bytes, os.stat_result]:
        """Those that are regular files, newest first."""
        found = {}
        for path in paths:
            with suppress(OSError):  # the agent outside has just removed it
                if stat.S_ISREG((status := os.lstat(self._home.on_host(path))).st_mode):
                    found[os.fsencode(path)] = status
        return dict(sorted(found.items(), key=lambda pair: -pair[1].st_mtime_ns))

    def _update(self, path: bytes, outside: os.stat_result) -> bool:
        """Copy a file if the person's has changed. False if the jail's has changed too."""
        seen, copy = self._copied.get(path, ("", ""))
        inside = _mark(self._tree.status(path))
        if seen == _mark(outside):
            return True
        if inside not in ("", copy, _mark(outside)):
            self._copied[path] = [_mark(outside), copy]  # so that it is said once
            return False
        try:
            Path(self._stale).touch()
            shutil.copyfile(self._home.on_host(os.fsdecode(path)), self._partial)
            os.chmod(self._partial, 0o600)
            # The agents find the latest conversation by this time.
            os.utime(self._partial, ns=(outside.st_atime_ns, outside.st_mtime_ns))
            self._copied[path] = [_mark(outside), _mark(os.stat(self._partial))]
            self._tree.clear_way(split(path)[0])
            with self._tree.parent(path) as (directory, name):
                os.rename(self._partial, name, dst_dir_fd=directory)
        except OSError:
            self._copied[path] = [seen, copy]
            with suppress(FileNotFoundError):
                os.unlink(self._partial)
            raise
        return True

    def _add_lines(self, path: bytes, lines: list[bytes]) -> None:
        """Append those that the file lacks. Another run of the agent may be appending too."""
        own = self._tree.read(path, MOST_BYTES) if lines else b""
        known = set((own or b"").split(b"\n"))
        added = b"".join(line + b"\n" for line in lines if line not in known)
        if added and not own:
            self._tree.write(path, added, 0o600)
        elif added and own:
            with open(self._tree.open(path, os.O_WRONLY | os.O_APPEND | os.O_NONBLOCK), "wb") as f:
                f.write(added if own.endswith(b"\n") else b"\n" + added)
