"""Storing a file that a job is writing, as it was at one moment."""

import os
import time
from contextlib import suppress
from operator import itemgetter

from msgspec.structs import replace

from shadowsh.changes.change import StagedChange
from shadowsh.git.picture import Picture
from shadowsh.linux.tree import closing
from shadowsh.linux.writers import has_writer
from shadowsh.operations.snapshot import LARGEST_SHOWN
from shadowsh.store import content
from shadowsh.store.entry import Entry, is_file, is_untouched
from shadowsh.view import databases
from shadowsh.view.staging import Staging

_PAUSE_SECONDS = 0.002
_LATELY_NS, _MOST_PINNED = 300 * 10**9, 8


def _starts_with(opened: int, entry: Entry) -> bool:
    is_long_enough = os.fstat(opened).st_size >= entry.size
    return is_long_enough and content.digest(opened, entry.size) == entry.content


def _only_adds(staging: Staging, change: StagedChange, opened: int) -> bool:
    """Whether the open file is the project's own and more, as a log is."""
    host = change.host
    if not (host and is_file(host) and host.size):
        return False
    staging.masked_project.identify(change.path, host)
    return _starts_with(opened, host)


def at_one_moment(staging: Staging, change: StagedChange, deadline: float) -> Entry | None:
    """Store a file as it is between two writers, or else as far as it has grown.

    One that may be half rewritten is watched until `deadline`. None if it did more than grow.
    """
    start, size, only_grows = None, 0, True
    while True:
        with closing(staging.upper.tree.open_regular(change.path)) as opened:
            # Without a writer, it keeps still for as long as we have it open.
            is_written, now = has_writer(opened), Entry.of(os.fstat(opened))
            is_log = False
            if not is_written or start is None:
                start = staging.contents.capture(staging.upper, change.path, now) or now
                if not is_written and start is now:
                    return start
                is_log = _only_adds(staging, change, opened)
            only_grows, size = only_grows and now.size >= size, now.size
            if is_log or time.monotonic() > deadline:
                is_emptied = not start.size and change.host and change.host.size
                is_whole = only_grows and not is_emptied and _starts_with(opened, start)
                return start if is_whole else None
        time.sleep(_PAUSE_SECONDS)


def is_at_rest(staging: Staging, change: StagedChange) -> bool:
    """Store a change's file. False if a job is writing it, or has since it was listed."""
    path, staged, upper = change.path, change.staged, staging.upper
    if staging.contents.capture(upper, path, staged) is not staged:
        return False
    if staged and not staged.inode:  # a merge made it, and no job has it
        return True
    return not upper.is_open_for_writing(path) and is_untouched(staged, upper.entry(path))


def may_be_database(staging: Staging, change: StagedChange) -> bool:
    entry = change.staged or change.host
    is_text = entry and entry.binary is False and databases.main_file(change.path) == change.path
    return is_file(entry) and not is_text and staging.databases.has_file(change.path)


def pin_growing(staging: Staging, picture: Picture, changes: list[StagedChange]) -> None:
    """Store the files that jobs have written lately, so that they can land as they were listed."""
    if not staging.jailed_processes.are_running():
        return
    since = time.time_ns() - _LATELY_NS
    recent = [
        (staged.mtime, change)
        for change in changes
        if (staged := change.staged) and is_file(staged) and change.repository is None
        if staged.mtime > since and staged.size <= LARGEST_SHOWN and not staged.content
    ]
    for _, change in sorted(recent, key=itemgetter(0))[-_MOST_PINNED:]:
        with suppress(OSError):  # it has gone, and the apply will say so
            if not may_be_database(staging, change):
                change.staged = at_one_moment(staging, change, 0) or change.staged
                pin_stored(picture, [change])


def pin_stored(picture: Picture, changes: list[StagedChange]) -> None:
    """Make a picture have the moments at which files that jobs are writing were stored."""
    for change in changes:
        row = picture.rows.get(change.path)
        if row and is_file(row.staged) and change.is_file_change:
            picture.rows[change.path] = replace(row, staged=change.staged)
