"""Taking the project from one state to another.

Every new file is first written whole under a temporary name, so that a full disk strikes before
anything is replaced. An old file is set aside and not destroyed, and looked at once more there, so
that an edit at any moment is noticed. Both sides of every step are in the content store.
"""

import errno
import os
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from shadowsh.errors import EXIT_HELD, ShadowError
from shadowsh.linux.tree import Tree, ancestors, join, split
from shadowsh.operations.originals import keep_original
from shadowsh.operations.swaps import Swaps, is_in_the_way
from shadowsh.store.entry import Entry, is_directory, is_file
from shadowsh.store.files import equal
from shadowsh.store.history import Step
from shadowsh.text.quoting import quote
from shadowsh.view import write
from shadowsh.view.staging import Staging

_SYNC_SECONDS = 0.2


def _git_order(step: Step) -> int:
    """Sort key that puts objects first and refs last, so no ref names a missing object."""
    path = b"/" + step.path + b"/"
    if b"/objects/" in path:
        return 0
    if b"/refs/" in path or path.endswith(b"HEAD/"):
        return 2
    return 1


@contextmanager
def _syncing_meanwhile(tree: Tree) -> Iterator[None]:
    """Flush the tree to disk in the background, so that the final sync has little left to do."""
    is_done = threading.Event()

    def sync() -> None:
        while not is_done.wait(_SYNC_SECONDS):
            tree.sync()

    with ThreadPoolExecutor(1) as thread:
        syncing = thread.submit(sync)
        try:
            yield
        finally:
            is_done.set()
    syncing.result()  # the kernel reports a failed write only once


class ChangedMeanwhileError(ShadowError):
    """The person has edited or opened a file that an operation was about to replace."""

    def __init__(self, path: bytes) -> None:
        self.cause = f"{quote(path)} changed in the project meanwhile"
        super().__init__(f"{self.cause}, so nothing was changed", "shadow status", EXIT_HELD)


class Transition:
    """Writes one operation's steps, in tree order, to the project."""

    def __init__(self, staging: Staging, swaps: Swaps, *, minds_writers: bool) -> None:
        """With `minds_writers`, a file that is open for writing counts as edited."""
        self._staging, self._project, self._tree = staging, swaps.project, swaps.project.tree
        self._swaps, self._steps, self._minds_writers = swaps, swaps.steps, minds_writers
        self._replaced = {step.path for step in self._steps if step.after and is_in_the_way(step)}

    def _prepare(self) -> list[tuple[Step, bytes]]:
        """Write all that is new under temporary names, and return each step with its name.

        A new directory is filled under its temporary name, so its contents move with it and are not
        returned.
        """
        new_directories: dict[bytes, bytes] = {}
        prepared = []
        for number, step in enumerate(self._staging.turn.steps(self._steps, "writing")):
            after = step.after
            if after is None or (is_directory(after) and is_directory(step.before)):
                continue
            parent, name = split(step.path)
            if parent in new_directories:
                temporary = join(new_directories[parent], name)
            else:
                temporary = self._swaps.temporary(step)
                prepared.append((step, temporary))
            if is_directory(after):
                new_directories[step.path] = temporary
            self._swaps.make(step, after, temporary)
            self._drain_events(number)
        return prepared

    def _drain_events(self, number: int) -> None:
        """Read the project's events now and then, since an overflow would force a full scan."""
        if number % 1000 == 999:
            self._staging.recorder.host_watcher.peek()

    def perform(self) -> None:
        """Write the steps to the project. If this raises, revert them."""
        with _syncing_meanwhile(self._tree):
            prepared = self._prepare()
        self._tree.sync()

        for step in reversed(self._steps):
            if step.path in self._replaced or self._is_below_replaced(step):
                self._remove(step)
        for step in self._steps:
            if step.after and is_directory(step.after) and is_directory(step.before):
                self._expect(step)
                write.make_directory(self._tree, step.path, step.after)
        prepared.sort(key=lambda pair: _git_order(pair[0]))
        for number, (step, temporary) in enumerate(self._staging.turn.steps(prepared, "landing")):
            self._put_in_place(step, temporary)
            self._swaps.written.add(step.path)
            self._drain_events(number)
        # Last, so that git never lacks a loose object before it has the pack that replaces it.
        for step in self._staging.turn.steps(self._steps[::-1], "removing"):
            if step.after is None and not self._is_below_replaced(step):
                self._remove(step)
        self._drop_old_files()
        self._swaps.remove_closed_directories()
        self._tree.sync()

    def _is_below_replaced(self, step: Step) -> bool:
        return (
            step.after is None
            and bool(self._replaced)
            and not self._replaced.isdisjoint(ancestors(step.path))
        )

    def _put_in_place(self, step: Step, temporary: bytes) -> None:
        try:
            if step.before is None or is_in_the_way(step):
                write.move_to_free(self._tree, temporary, step.path)
                return
            found = self._expect(step)
            if not write.exchange(self._tree, temporary, step.path):
                if not self._is_intact(step.path, found):
                    raise ChangedMeanwhileError(step.path)
                write.move(self._tree, temporary, step.path)
            elif self._is_intact(temporary, found):
                self._swaps.set_aside[step.path] = found
            else:
                self._swaps.bring_back(step, temporary)
                raise ChangedMeanwhileError(step.path)
        except (FileExistsError, FileNotFoundError):
            raise ChangedMeanwhileError(step.path) from None

    def _remove(self, step: Step) -> None:
        found, aside = self._expect(step), self._swaps.aside(step)
        try:
            if is_directory(found):
                with self._tree.parent(step.path) as (directory, name):
                    os.rmdir(name, dir_fd=directory)
                return
            write.move(self._tree, step.path, aside)
        except OSError as error:
            if error.errno in (errno.ENOTEMPTY, errno.ENOENT, errno.ENOTDIR):
                raise ChangedMeanwhileError(step.path) from None
            error.filename = step.path
            raise
        if not self._is_intact(aside, found):
            self._swaps.bring_back(step, aside)
            raise ChangedMeanwhileError(step.path)
        self._swaps.set_aside[step.path] = found

    def _expect(self, step: Step) -> Entry:
        """Return the project's entry at the step's path, or raise if it is not as it was."""
        host, found = self._project, self._project.entry(step.path)
        # By content too, since replacing one hard link changes the ctime of the others.
        if found and equal(step.path, (host, step.before), (host, found)):
            return found
        raise ChangedMeanwhileError(step.path)

    def _is_intact(self, aside: bytes, found: Entry) -> bool:
        """Whether what was set aside is the file that was found, and nobody is writing it."""
        if self._minds_writers and is_file(found) and self._project.is_open_for_writing(aside):
            return False
        now = self._tree.status(aside)
        return now is not None and found.is_renamed_as(Entry.of(now))

    def _drop_old_files(self) -> None:
        """Remove what was set aside, unless a writer who had just looked one up has got to it."""
        swaps = self._swaps
        steps = [step for step in self._steps if step.path in swaps.set_aside]
        for step in steps:
            if not self._is_intact(swaps.aside(step), swaps.set_aside[step.path]):
                raise ChangedMeanwhileError(step.path)
        for number, step in enumerate(steps):
            if swaps.is_apply:
                keep_original(self._staging, self._tree, step, swaps.aside(step))
            self._tree.remove(swaps.aside(step))
            self._drain_events(number)
