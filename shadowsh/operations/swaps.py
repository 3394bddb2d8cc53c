"""The temporary names under which an operation keeps new and old files, and swapping them back."""

import os
from collections.abc import Collection
from contextlib import suppress

from shadowsh.errors import ShadowError
from shadowsh.linux.tree import ROOT, all_above, ancestors, join, split
from shadowsh.operations.originals import Originals
from shadowsh.operations.unseen import IN_SESSION, ProjectAndSession
from shadowsh.store.entry import Entry, is_directory, is_file
from shadowsh.store.files import Files, equal
from shadowsh.store.history import Operation, Step
from shadowsh.text.quoting import quote
from shadowsh.view import write
from shadowsh.view.staging import Staging

_LONGEST_STEM = 200  # of a name that gets a suffix


def is_in_the_way(step: Step) -> bool:
    """Whether the old entry must go first, because a rename cannot replace it."""
    return step.before is not None and (
        step.after is None or is_directory(step.before) != is_directory(step.after)
    )


class Swaps:
    """The names follow from the journal's entry, so that a recovery finds them again."""

    def __init__(self, staging: Staging, operation: Operation) -> None:
        self._contents = staging.contents
        self._tree = ProjectAndSession(staging.project.tree, staging.directory)
        self.project = Files(self._tree)  # in which the temporary names can be found
        self._originals = Originals(staging, self.project)
        self.steps, self.is_apply = operation.steps, operation.kind == "apply"
        self._prefix = write.TEMPORARY_PREFIX + b"%x-" % int(operation.details.time * 1e6)
        self._numbers = {step.path: number for number, step in enumerate(self.steps)}
        self._going = {s.path for s in self.steps if is_directory(s.before) and is_in_the_way(s)}
        self._secrets = {*operation.details.secrets, *all_above(operation.details.secrets)}
        self._unseen: dict[bytes, bytes] = {}  # by the directory that it is for
        # These three are lost in a crash.
        self.set_aside: dict[bytes, Entry] = {}  # each old file, as it was found
        self.written: set[bytes] = set()
        self.saved: list[bytes] = []  # new names of edited files that could not be put back

    def _staying(self, step: Step) -> bytes:
        return next((each for each in ancestors(step.path) if each not in self._going), ROOT)

    def temporary(self, step: Step, suffix: bytes = b"") -> bytes:
        """A name for the step's own use, in the nearest directory that stays, or out of sight."""
        directory = self._staying(step)
        if step.path in self._secrets:
            if directory not in self._unseen:
                self._unseen[directory] = self._tree.unseen_directory(directory, self._prefix)
            directory = self._unseen[directory]
        return join(directory, b"%b%d%b" % (self._prefix, self._numbers[step.path], suffix))

    def aside(self, step: Step) -> bytes:
        """Where the old file is set aside. One that is replaced swaps names with the new one."""
        return self.temporary(step, b"-old" if is_in_the_way(step) else b"")

    def is_set_aside(self, step: Step) -> bool:
        old = self.set_aside.get(step.path, step.before)
        found = self._tree.status(self.aside(step)) if old and not is_directory(old) else None
        return bool(old and found and found.st_ino == old.inode)

    def remove_leftovers(self, spared: Collection[bytes] = ()) -> None:
        """Remove every temporary name of this operation, and of no other."""
        needed = {*spared, *all_above(spared)}
        for directory in {*all_above(self._numbers), IN_SESSION}:
            for name in self._tree.names(directory):
                path = join(directory, name)
                if name.startswith(self._prefix) and path not in needed:
                    self._tree.remove_all(path)
        self._unseen.clear()

    def remove_closed_directories(self) -> None:
        for directory in set(self._unseen.values()) - {IN_SESSION}:
            self._tree.remove(directory)
        self._unseen.clear()

    def make(self, step: Step, entry: Entry, target: bytes) -> None:
        """Make one side of a step at `target`, from the store."""
        is_persons = entry is (step.before if self.is_apply else step.after)
        original, source = step.original if is_persons else None, self._contents.data
        try:
            if is_directory(entry):
                write.make_directory(self._tree, target, entry)
            elif original and self._originals.link(entry, original, target):
                return
            elif write.create(self._tree, target, entry, source, step.path) != entry.content:
                raise ShadowError(f"the stored copy of {quote(step.path)} is damaged")
        except OSError as error:
            error.filename = step.path
            raise
        if original:
            self._originals.complete(entry, original, target)

    def is_ours(self, step: Step, path: bytes) -> bool:
        """Whether `path` has what the step wrote, and nobody has it open to write more."""
        host = self.project
        if is_file(step.after) and host.is_open_for_writing(path):
            return False
        return equal(path, (host, step.after), (host, host.entry(path)))

    def swap_back(self, step: Step, old: bytes) -> bool:
        """Put `old` in the place of what the step wrote. False if that has been edited."""
        tree = self._tree
        # The person has put something there, or has taken the directory away.
        with suppress(FileExistsError, FileNotFoundError, NotADirectoryError):
            if is_in_the_way(step):
                write.move_to_free(tree, old, step.path)
                return True
            if not self.is_ours(step, step.path):
                return False
            if not write.exchange(tree, old, step.path):
                write.move(tree, old, step.path)
                return True
            if self.is_ours(step, old):
                tree.remove(old)
                return True
            write.exchange(tree, old, step.path)
        return False

    def bring_back(self, step: Step, aside: bytes) -> bool:
        """Put back the person's own file. If that fails and it has edits, it gets a new name."""
        host = self.project
        if self.swap_back(step, aside):
            return True
        self.written.add(step.path)
        is_edited = not equal(aside, (host, step.before), (host, host.entry(aside)))
        if is_edited or host.is_open_for_writing(aside):
            stem = split(step.path)[1][:_LONGEST_STEM]
            saved = join(self._staying(step), b"%b.saved-%b" % (stem, os.urandom(3).hex().encode()))
            write.move(self._tree, aside, saved)
            self.saved.append(saved)
        return False
