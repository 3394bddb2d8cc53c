"""shadow sessions"""

import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

from shadowsh.cli.common import location_of, print_json
from shadowsh.cli.removing import remove_sessions
from shadowsh.client.control import ask
from shadowsh.client.locate import choose
from shadowsh.client.moves import reunite_all
from shadowsh.client.running import try_connect
from shadowsh.client.stop import stop_if_idle
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.store.location import Location
from shadowsh.store.manifest import manifest_paths, read_manifest
from shadowsh.store.projects import StoredProject
from shadowsh.text.quoting import quote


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


def main(options: Namespace) -> int:
    if options.remove:
        remove_sessions(options)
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
