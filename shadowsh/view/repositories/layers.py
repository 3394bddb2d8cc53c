"""The parts of a session that a repository is read from and written through."""

import stat
import time
from collections.abc import Iterable
from contextlib import suppress

from shadowsh.linux.tree import ROOT, ancestors, split
from shadowsh.store.contents import Budget
from shadowsh.store.entry import Entry, is_directory, is_file
from shadowsh.store.files import Files
from shadowsh.store.ledger import Row
from shadowsh.store.roots import Roots
from shadowsh.store.session import SessionStore
from shadowsh.view.backends.base import Backend
from shadowsh.view.pinned import PinnedFiles
from shadowsh.view.record import Recorder
from shadowsh.view.repair import Repairer

PLAIN_FILE = stat.S_IFREG | 0o644


def is_same_to_git(one: Entry | None, other: Entry | None) -> bool:
    """Whether git would see no difference. Of a mode it knows only the executable bit."""
    if one is None or other is None:
        return one is other
    kept = stat.S_IFMT(one.mode) | stat.S_IFMT(other.mode) | stat.S_IXUSR
    return one.mode & kept == other.mode & kept and one.content == other.content


class Layers:
    """`host` is the masked project. `repairer` is set once the view is mounted."""

    repairer: Repairer

    def __init__(
        self,
        directory: str,
        roots: Roots,
        backend: Backend,
        host: PinnedFiles,
        store: SessionStore,
        recorder: Recorder,
    ) -> None:
        self.directory, self.roots, self.backend = directory, roots, backend
        self.host, self.upper, self.recorder = host, Files(backend.upper), recorder
        self.ledger, self.contents = store.ledger, store.contents
        self.transaction = store.transaction

    def entry_for(self, data: bytes, mode: int = PLAIN_FILE) -> Entry:
        """An entry for a file or a link that we are about to write, with its bytes stored."""
        content = data if stat.S_ISLNK(mode) else self.contents.put(data)
        return Entry(mode, len(data), time.time_ns(), 0, 0, content)

    def read_view(self, path: bytes, limit: int) -> bytes | None:
        """A file as the jail has it, read without the mount."""
        return (self.upper if path in self.ledger.rows else self.host).read(path, limit)

    def is_locked_by_jail(self, path: bytes) -> bool:
        """Whether a git in the jail holds the file's lock. The view shows the host's locks too."""
        lock = path + b".lock"
        row = self.ledger.rows.get(lock)
        is_hosts = row and not row.changed and self.repairer.is_as_recorded(lock)
        return is_file(self.upper.entry(lock)) and not is_hosts

    def unstage(self, path: bytes) -> None:
        """Let the view follow the host here again, from the next refresh on."""
        if row := self.ledger.rows.get(path):
            self.transaction.mark_clean(path, row.staged, row.staged)
        self.recorder.stale.add(path)

    def rebase_row(self, path: bytes, staged: Entry | None, *, is_conflict: bool = False) -> None:
        """Record what the view has as a change from the host's present entry, if it differs."""
        host = self.host.entry(path)
        self.contents.capture_within(Budget(), self.host, path, host)
        self.transaction.put(path, Row(host, staged, True, is_conflict, covers=True))
        self.recorder.examine([path, *ancestors(path)])

    def write(self, path: bytes, entry: Entry | None, *, is_conflict: bool = False) -> bool:
        """Give the view a stored entry, or remove the path. It is part of no command.

        False if that gave way to a write by the jail, or if something else is in the way.
        """
        view = self.backend.view
        try:
            if entry is None:
                if not self.repairer.is_as_recorded(path):
                    return False
                self.recorder.prepare_own_write(path)
                view.remove(path)
            else:
                view.make_directories(split(path)[0])
                if self.repairer.put(path, entry, self.contents.data) is None:
                    return False
        except OSError:
            return False
        self.rebase_row(path, entry, is_conflict=is_conflict)
        shown = row.staged if (row := self.ledger.rows.get(path)) else None
        if entry and shown and is_file(entry) and shown.stamp[:3] == entry.stamp[:3]:
            shown.content = entry.content  # by which it is found again, once the jail replaces it
            self.transaction.keep_digests(path)
        return True

    def stored(self, files: Files, path: bytes, entry: Entry | None) -> Entry | None:
        """The entry with its bytes in the store. A directory is no file, and so is None."""
        with suppress(FileNotFoundError):  # it has just gone
            return None if is_directory(entry) else self.contents.capture(files, path, entry)
        return None

    def host_file(self, path: bytes) -> Entry | None:
        return self.stored(self.host, path, self.host.entry(path))

    def check_out(self, wanted: Iterable[tuple[bytes, Entry | None]]) -> None:
        """Make the view have these files, each as a change from what the host has now."""
        for path, entry in sorted(wanted, key=lambda pair: pair[1] is not None):
            row = self.ledger.rows.get(path)
            shown = self.stored(self.upper, path, row.staged) if row else self.host_file(path)
            if not is_same_to_git(shown, entry):
                if self.write(path, entry) and entry is None:
                    self.remove_empty_parents(path)
            elif row and row.changed:
                self.rebase_row(path, row.staged)

    def remove_empty_parents(self, path: bytes, below: bytes = ROOT) -> None:
        """Remove the directories that a removal has left empty, as a checkout does."""
        view = self.backend.view
        for directory in ancestors(path):
            if directory == below or view.status(directory) is None or view.names(directory):
                break
            with suppress(OSError):  # a job has just put something there
                view.remove(directory)
            self.recorder.examine([directory, *self.ledger.below(directory)])
