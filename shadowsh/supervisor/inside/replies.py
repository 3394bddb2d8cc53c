"""Taking out of a reply or a failure all that the jail is not to know."""

import os
import sqlite3
from collections.abc import Iterator

from msgspec import Struct

from shadowsh import places
from shadowsh.errors import ShadowError
from shadowsh.gitrepo.run import GitFailed
from shadowsh.policy.hidden import state_directories
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import LogEntry
from shadowsh.store.history import History
from shadowsh.text.quoting import quote

WITHHELD = "(not shown in the jail)"


def _narrow_entry(entry: LogEntry, history: History) -> None:
    operation = history.get(entry["id"])
    if not (operation and operation.details.is_open_to_jail):
        entry["command"] = entry["command"] and WITHHELD
        entry["home"] = []
    elif entry["agent"]:
        return
    # A block or a connection can say what the host has. Only an agent knows of its own already.
    entry["blocked"], entry["connections"], entry["credentials"] = [], [], []


def narrow(reply: Struct, history: History) -> None:
    """Change a reply in place. Call it in the session's turn.

    Patches and changes need nothing here, since they are made from the masked project.
    """
    if isinstance(reply, verbs.Listing):
        for push in reply.pushes:  # its URL is from the host's config, and may hold a login
            push["url"] = push["url"] and WITHHELD
    for name in reply.__struct_fields__:
        if name == "entries":
            for entry in getattr(reply, name):
                _narrow_entry(entry, history)
        elif name == "entry" and (entry := getattr(reply, name)):
            _narrow_entry(entry, history)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = error.__context__


def narrowed_failure(error: ShadowError) -> ShadowError:
    """The error itself if it is about the request. One that may name a file of the host, as any
    from the system, git or the database may, keeps only its errno."""
    from_below = [e for e in _causes(error) if isinstance(e, OSError | sqlite3.Error | GitFailed)]
    ours = {places.state_directory(), *state_directories()}
    spellings = (each for path in ours for each in (path, quote(path).strip('"')))
    if not from_below and not any(each in str(error) for each in spellings):
        return error
    numbers = (each.errno for each in from_below if isinstance(each, OSError) and each.errno)
    why = next((f": {os.strerror(number)}" for number in numbers), "")
    return ShadowError(
        f"the session could not do that{why}",
        "to learn why, run it in a terminal outside the jail",
        error.exit_code,
    )
