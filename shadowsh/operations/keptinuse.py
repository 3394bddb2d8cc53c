"""Keeping the files and directories that jobs use, through a restore of a state that lacks them."""

from shadowsh.linux.tree import all_above, split
from shadowsh.operations.inuse import open_databases
from shadowsh.operations.states import StagedState
from shadowsh.store.entry import Entry, is_directory, is_file
from shadowsh.store.ledger import Row
from shadowsh.view.gitplaces import may_be_gits
from shadowsh.view.staging import Staging


def with_directories(staging: Staging, state: StagedState, paths: list[bytes]) -> StagedState:
    """The state with these directories as they are now, wherever it has nothing at their paths.

    A process whose working directory is removed can create no file in it, even if it is made again.
    """
    rows, now = dict(state.rows), staging.ledger.rows
    for path in sorted({*paths, *all_above(paths)}):  # parents first
        wanted = rows[path].staged if path in rows else staging.masked_project.entry(path)
        if wanted and not is_directory(wanted):
            return state
        if wanted is None and is_directory(staging.view.entry(path)):
            if path in staging.ledger.changed:
                rows[path] = now[path]
            else:
                rows.pop(path, None)
    return state._replace(rows=rows)


def with_open_files(staging: Staging, state: StagedState) -> tuple[StagedState, list[bytes]]:
    """The state with an empty file for each that would go while a job is writing it, and those.

    Once such a file is removed, all that the job writes to it is lost.
    """
    rows, emptied = staging.ledger.rows, []
    later = staging.ledger.changed - state.rows.keys()
    for path in sorted(later) if staging.jailed_processes.are_running() else ():
        staged = rows[path].staged
        is_going = is_file(staged) and staging.masked_project.entry(path) is None
        if not (staged and is_going and staging.upper.is_open_for_writing(path)):
            continue
        if may_be_gits(path) or open_databases(staging, {path}):
            continue
        wider = with_directories(staging, state, [split(path)[0]])
        if wider is not state:
            empty = Entry(staged.mode, 0, 0, 0, 0, staging.contents.put(b""))
            state = wider._replace(rows=wider.rows | {path: Row(None, empty, True)})
            emptied.append(path)
    return state, emptied
