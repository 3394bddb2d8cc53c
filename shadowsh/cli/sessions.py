"""shadow sessions"""

import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

from shadowsh.cli.common import location_of, print_json
from shadowsh.client import removal
from shadowsh.client.control import ask
from shadowsh.client.locate import choose, locate
from shadowsh.client.moves import reunite_all
from shadowsh.client.running import try_connect
from shadowsh.client.stop import stop_if_idle
from shadowsh.errors import EXIT_USAGE, ShadowError
from shadowsh.protocol import verbs
from shadowsh.store.location import Location
from shadowsh.store.manifest import manifest_paths, read_manifest
from shadowsh.store.projects import StoredProject
from shadowsh.terminal import outside, summary
from shadowsh.terminal.ask import confirm, has_person
from shadowsh.terminal.style import Style
from shadowsh.text.quoting import counted, quote


def _describe(manifest: dict[str, Any]) -> dict[str, Any] | None:
    """None if the session has been removed meanwhile."""
    location = Location(manifest["project"], manifest["session"])
    is_gone = StoredProject.of(location.project).is_gone
    if is_gone:
        # Its supervisor answers no question, but can still stop.
        with suppress(ShadowError, FileNotFoundError):
            stop_if_idle(location.directory)
            manifest = read_manifest(location.manifest)
    # A supervisor that stops in good order leaves its count behind.
    staged, pid = manifest.get("staged"), None
    connection = try_connect(location.directory)
    if (connection or staged is None) and not is_gone:
        with suppress(ShadowError):  # a damaged session is still listed, with no count
            state = ask(location, verbs.GetState())
            staged, pid = state.staged, state.pid
    if connection:
        connection.close()
    if not location.exists():
        return None
    return {
        "project": location.project,
        "session": location.name,
        "backend": manifest["backend"],
        "running": connection is not None,
        "pid": pid if connection else None,
        "staged": staged,
        "directory": location.directory,
        "gone": is_gone,
    }


def _in_words(held: removal.Holdings) -> str:
    staged = held.staged or verbs.Listing()
    parts = ["changes that cannot be listed"] if held.staged is None else []
    parts += [summary.count(staged.changes)] if staged.changes else []
    parts += [counted(len(staged.pushes), "push")] if staged.pushes else []
    parts += [counted(held.checkpoints, "checkpoint")] if held.checkpoints else []
    parts += [outside.count(held.outside)] if held.outside else []
    return ", ".join(parts)


def _ask_to_lose(name: str, held: removal.Holdings) -> None:
    """Show the work that would go with a session, and raise unless the person agrees."""
    if not has_person():
        cause = f"the session {name} has {_in_words(held)}, and there is no terminal to ask on"
        raise ShadowError(cause, "add --yes; a removal cannot be undone", EXIT_USAGE)
    if held.staged:
        sys.stderr.write(summary.render(held.staged.changes, Style(2), room=20))
        sys.stderr.write(summary.render_pushes(held.staged.pushes, Style(2), room=3))
    sys.stderr.write(outside.lines(held.outside))
    if not confirm(f"remove the session {name} for good, with {_in_words(held)}?"):
        raise ShadowError("nothing was removed")


def _remove(options: Namespace) -> None:
    if options.session not in (None, options.remove):
        options.parser.error("--remove and --session name different sessions")
    location = locate(options.project, options.remove, may_be_gone=True)
    may_lose_work = options.yes
    if (
        location.exists()
        and not may_lose_work
        and not (held := removal.holdings(location)).is_empty
    ):
        _ask_to_lose(location.name, held)
        may_lose_work = True
    if not removal.remove(location, only_if_empty=not may_lose_work):
        raise ShadowError(f"the project has no session {location.name}", "shadow sessions")
    if options.json:
        print_json(location, removed=True)
    else:
        print(f"removed the session {location.name}")


def main(options: Namespace) -> int:
    if options.remove is not None:
        _remove(options)
        return 0
    if options.yes:
        options.parser.error("--yes goes with --remove")
    with suppress(ShadowError):  # we may be in a project that was moved, or in none
        location_of(options)
    reunite_all()
    project = options.project and choose(options.project, options.session).project
    described = []
    for path in manifest_paths():
        try:
            manifest = read_manifest(path)
        except FileNotFoundError:  # it has just been removed
            continue
        except ShadowError as error:
            print(f"shadow: {error}", file=sys.stderr)
            continue
        if project in (None, manifest["project"]) and options.session in (
            None,
            manifest["session"],
        ):
            described.append(_describe(manifest))
    sessions = [each for each in described if each]
    sessions.sort(key=lambda session: (session["project"], session["session"]))
    if options.json:
        print_json(None, sessions=sessions)
        return 0
    width = max((len(session["session"]) for session in sessions), default=0)
    print(f"{'SESSION':<{width}}  STATE    STAGED  PROJECT" if sessions else "no sessions")
    for session in sessions:
        state = "running" if session["running"] else "stopped"
        staged = "?" if session["staged"] is None else f"{session['staged']:,}"
        gone = "  (gone)" if session["gone"] else ""
        name = quote(session["session"]).ljust(max(width, len("SESSION")))
        print(f"{name}  {state}  {staged:>6}  {quote(session['project'])}{gone}")
    if any(session["gone"] and session["staged"] != 0 for session in sessions):
        print(
            "note: a moved project gets its sessions back when you run shadow in its new place; "
            "export and discard also take a gone one, with --project and --session"
        )
    return 0
