"""Keeping the directories that a command is in, when it restores a state that lacks them."""

from shadowsh.linux.tree import all_above
from shadowsh.operations.states import StagedState
from shadowsh.store.entry import is_directory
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
