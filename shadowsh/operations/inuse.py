"""The changes that an apply must hold back, since a process is using their files.

Replacing a file that the host is writing sends its later writes to a deleted file. A database that
the jail has open is whole only in that process's eyes. Any other file that a job is writing lands
as it was at one moment.
"""

import os
import time

from shadowsh.changes.change import StagedChange
from shadowsh.linux.tree import is_under
from shadowsh.operations.moments import at_one_moment, is_at_rest, may_be_database
from shadowsh.operations.selection import Choice
from shadowsh.protocol.shapes import Use
from shadowsh.store.entry import Entry, is_file, is_untouched
from shadowsh.store.files import equal
from shadowsh.view import databases
from shadowsh.view.staging import Staging

_PATIENCE_SECONDS = 0.5  # of one apply, for files that may be in the middle of being rewritten


def _spread(staging: Staging, used: dict[bytes, Use], paths: set[bytes]) -> dict[bytes, Use]:
    """Each of `paths` that is used, or that belongs to one database with a file that is."""
    found = {path: used[path] for path in paths & used.keys()}
    directories = {}
    for path, use in used.items():
        if staging.databases.has_file(path):
            found = (
                dict.fromkeys(paths.intersection(databases.with_its_companions(path)), use) | found
            )
        if directory := staging.databases.directory_of(path):
            directories[directory] = use
    for directory, use in directories.items():
        found = {path: use for path in paths if is_under(path, directory)} | found
    return found


def written_on_host(staging: Staging, sides: dict[bytes, Entry | None]) -> dict[bytes, Use]:
    """The paths that a process of the host is using. `sides` has the project's entry at each."""
    asked = {path for path, entry in sides.items() if is_file(entry)}
    # A database's writer has the main file open too, so it need not be staged to count.
    asked |= {databases.main_file(path) for path in sides} - sides.keys()
    used: dict[bytes, Use] = {
        path: {"where": "host", "path": staging.roots.spelled(path)}
        for path in sorted(asked)
        if staging.project.is_open_for_writing(path)
    }
    return _spread(staging, used, set(sides))


def _open_in_jail(staging: Staging) -> dict[bytes, Use]:
    """The files of the view that a jailed process has open."""
    found: dict[bytes, Use] = {}
    for real, (pid, name) in staging.jailed_processes.open_files().items():
        path = staging.roots.locate(os.fsdecode(real)) if real.startswith(b"/") else None
        if path and is_file(staging.view.entry(path)):
            spelled, process = staging.roots.spelled(path), os.fsdecode(name)
            found[path] = {"where": "jail", "path": spelled, "pid": pid, "process": process}
    return found


def _databases_among(staging: Staging, opened: dict[bytes, Use]) -> dict[bytes, Use]:
    known = staging.databases
    return {p: use for p, use in opened.items() if known.has_file(p) or known.directory_of(p)}


def open_databases(staging: Staging, paths: set[bytes]) -> dict[bytes, Use]:
    """Those of `paths` that are part of a database which a jailed process has open.

    To change them under that process would damage the database.
    """
    return _spread(staging, _databases_among(staging, _open_in_jail(staging)), paths)


def _is_as_listed(staging: Staging, path: bytes, listed: dict[bytes, StagedChange]) -> bool:
    """Whether a file of a database is as it was listed, and no job is writing it."""
    now = staging.upper.entry(path)
    now = now if is_file(now) else None
    if path in listed:
        is_same = equal(path, (staging.upper, listed[path].staged), (staging.upper, now))
    else:
        row = staging.ledger.rows.get(path)
        is_same = now is None or bool(row and not row.changed and is_untouched(row.staged, now))
    return is_same and not staging.upper.is_open_for_writing(path)


def _take_from_jobs(
    staging: Staging, changes: list[StagedChange], *, is_shown: bool
) -> tuple[dict[bytes, Use], set[bytes]]:
    """Store the staged files, which jobs may be writing. Each change gets what was stored.

    Returns the paths that cannot land for now, and those that have gone. With `is_shown`, no change
    gets other bytes than it has.
    """
    listed = {change.path: change for change in changes}
    opened, gone = _open_in_jail(staging), set()
    busy = _databases_among(staging, opened)

    def hold(path: bytes) -> None:
        busy[path] = opened.get(path) or {"where": "jail", "path": staging.roots.spelled(path)}

    held, moved = _spread(staging, busy, set(listed)), set()
    for change in (c for c in changes if c.path not in held and is_file(c.staged)):
        try:
            moved |= set() if is_at_rest(staging, change) else {change.path}
        except FileNotFoundError:
            gone.add(change.path)
    # After storing them, so that no transaction can fall between a database's files.
    stored = {c.path for c in changes if c.path not in held and may_be_database(staging, c)}
    for member in {each for path in stored for each in databases.with_its_companions(path)}:
        if not _is_as_listed(staging, member, listed):
            hold(member)
    deadline = time.monotonic() + _PATIENCE_SECONDS
    for change in (listed[path] for path in moved - stored):
        try:
            if is_shown:
                gone |= set() if staging.contents.has(change.staged) else {change.path}
            elif kept := at_one_moment(staging, change, deadline):
                change.staged = kept
            else:
                hold(change.path)
        except FileNotFoundError:
            gone.add(change.path)
    return _spread(staging, busy, set(listed)), gone - stored


def mark_used(
    staging: Staging, choice: Choice, approved: set[bytes], *, is_shown: bool, force: bool
) -> set[bytes]:
    """Set `use` on the approved changes that cannot land for now, unless `force` is given.

    A new file that a job has removed again is taken off the choice. Returns the paths of the other
    changes whose files have gone.
    """
    changes = [c for c in choice.staged if c.path in approved and c.is_file_change]
    used = {} if force else written_on_host(staging, {c.path: c.host for c in changes})
    gone: set[bytes] = set()
    if staging.jailed_processes.are_running():
        plain = [c for c in changes if c.path not in used and c.repository is None]
        in_jail, gone = _take_from_jobs(staging, plain, is_shown=is_shown)
        used |= {} if force else in_jail
    for change in changes:
        change.use = used.get(change.path) or used.get(change.partner or b"")
    fresh = (c for c in changes if not (is_shown or c.host or c.partner))
    vanished = gone.intersection(change.path for change in fresh)
    choice.staged[:] = [change for change in choice.staged if change.path not in vanished]
    choice.named.difference_update(vanished)
    return gone - vanished
