"""shadow undo"""

import os
from argparse import Namespace

from shadowsh.cli.common import location_of
from shadowsh.client.control import ask
from shadowsh.display import summary
from shadowsh.display.style import Style
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import LogEntry
from shadowsh.store.location import Location
from shadowsh.terminal import logview
from shadowsh.text.quoting import name_some


def _paths(entry: LogEntry) -> set[str]:
    changes = entry["changes"]
    return {path for each in changes for path in (each["path"], each.get("from", each["path"]))}


def _note_on_applied(location: Location, undone: LogEntry, undo: LogEntry) -> str | None:
    """What to tell the person if the undo stages the reverse of work that they have applied."""
    count = undo["id"] - undone["id"] + 1

    def applies(*, with_changes: bool) -> list[LogEntry]:
        entries = ask(location, verbs.Log(count, with_changes)).entries
        return [each for each in entries if each["kind"] == "apply" and not each["reverted"]]

    if not applies(with_changes=False):  # describing changes is slow, and seldom needed
        return None
    later, paths = applies(with_changes=True), _paths(undo)
    ids = [each["id"] for each in later if _paths(each) & paths]
    if not ids:
        return None
    rollback = f"`shadow undo {undo['id']}` and then `shadow apply --rollback`"
    if (times := sum(each["id"] >= ids[0] for each in later)) > 1:
        rollback += f" {times} times, once for each apply"
    return (
        f"your real files are unchanged: entry {ids[0]} applied this work, "
        "and the undo only stages its reverse\n"
        f"hint: to revert the real files, apply that; or run {rollback}"
    )


def main(options: Namespace) -> int:
    location = location_of(options)
    if options.id is not None and not location.exists():
        raise ShadowError(f"the log has no entry {options.id}", "shadow log")
    reply = ask(location, verbs.Undo(options.id))
    if reply.undone is None or reply.entry is None:
        print("nothing to undo")
        return 0
    print(f"undid {reply.undone['id']}: {logview.title(reply.undone)}")
    print(summary.render(reply.entry["changes"], Style(1), room=10), end="")
    if reply.left:
        print(f"left build output as it is: {name_some([*map(os.fsencode, reply.left)])}")
    if in_use := [*map(os.fsencode, reply.in_use)]:
        print(f"left as it is what a job is still writing: {name_some(in_use)}")
    if emptied := [*map(os.fsencode, reply.emptied)]:
        print(f"emptied and kept what a job is still writing: {name_some(emptied)}")
    if conflicts := [*map(os.fsencode, reply.conflicts)]:
        print(f"these conflict with later changes to the project: {name_some(conflicts)}")
    print(f"`shadow undo {reply.entry['id']}` brings it back")
    if note := _note_on_applied(location, reply.undone, reply.entry):
        print(note)
    return 0
