"""What a checkpoint, a restore and a fork tell the person."""

import os
import time
from collections.abc import Iterator

from shadowsh.display import summary
from shadowsh.display.style import Style
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import CheckpointInfo
from shadowsh.text.quoting import counted, name_some, quote


def _note(words: str, paths: list[str]) -> str:
    return f"{words}: {name_some([*map(os.fsencode, paths)])}\n" if paths else ""


def _unsteady(paths: list[str]) -> str:
    return _note("a job kept writing these, so they may be from different moments", paths)


def _left(paths: list[str]) -> str:
    return _note("this build output is as it is now, since only a checkpoint keeps it", paths)


def _masked(paths: list[str]) -> str:
    return _note("the edits of these are left out, since the files are masked now", paths)


def checkpoint_made(reply: verbs.CheckpointMade) -> str:
    assert reply.checkpoint is not None
    name, count = quote(reply.checkpoint["name"]), counted(reply.checkpoint["staged"], "change")
    said = f"checkpoint {name} has {count}; `shadow restore {name}` goes back to it\n"
    return said + _unsteady(reply.unsteady)


def checkpoint_lines(checkpoints: list[CheckpointInfo]) -> Iterator[str]:
    if not checkpoints:
        yield "no checkpoints\n"
        return
    yield "MADE              AFTER  STAGED  BY     NAME\n"
    for each in checkpoints:
        made = time.strftime("%Y-%m-%d %H:%M", time.localtime(each["time"]))
        by = "agent" if each["by_agent"] else "you"
        entry, name = each["last_entry"] or "-", quote(each["name"])
        yield f"{made}  {entry:>5}  {each['staged']:>6,}  {by:<5}  {name}\n"


def restored(reply: verbs.Restored, paint: Style) -> str:
    assert reply.entry is not None
    source, changes = reply.entry.get("source", ""), reply.entry["changes"]
    target = f"entry {source}" if source.isdigit() else quote(source)
    notes = _left(reply.left) + _note("left as it is, since a job has it open", reply.in_use)
    notes += _note("emptied, since a job is writing it", reply.emptied) + _masked(reply.masked)
    if not changes:
        return f"restored {target}; no file differed\n{notes}"
    notes += _note("these conflict with later changes to the project", reply.conflicts)
    back = f"`shadow undo {reply.entry['id']}` takes the restore back\n"
    return f"restored {target}\n{summary.render(changes, paint, room=10)}{notes}{back}"


def forked(reply: verbs.Forked, name: str) -> str:
    said = f"made the session {name}; use it with --session {name}\n"
    return said + _unsteady(reply.unsteady) + _left(reply.left) + _masked(reply.masked)
