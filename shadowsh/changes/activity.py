"""What a session did last, for a table of several."""

import os

from shadowsh.changes.commandlog import CommandLog
from shadowsh.protocol.names import BASE_OF_ATTEMPTS, BEFORE_CHECK
from shadowsh.protocol.shapes import EntryKind, Headline
from shadowsh.store.history import Details
from shadowsh.view.staging import Staging

_MOST_SEARCHED = 50  # entries
_LONGEST_COMMAND = 500


def _is_internal(details: Details) -> bool:
    is_ours = (details.source or "").startswith((BEFORE_CHECK, BASE_OF_ATTEMPTS))
    return is_ours or details.is_housekeeping


def latest_activity(staging: Staging, commands: CommandLog) -> Headline | None:
    """The newest command that is running, or else the last entry that somebody asked for."""
    running = sorted(commands.in_progress(), key=lambda details: -details.time)
    found: list[tuple[EntryKind, Details]] = [("command", details) for details in running]
    for kind, details in found + staging.history.newest_details(_MOST_SEARCHED):
        if _is_internal(details):
            continue
        line = details.command and commands.redacted(details.command)[:_LONGEST_COMMAND]
        headline = Headline(
            kind=kind,
            command=None if line is None else os.fsdecode(line),
            exit_code=details.exit_code,
            agent=details.agent,
            reverts=details.reverts,
        )
        if details.source is not None:
            headline["source"] = details.source
        return headline
    return None
