"""shadow sessions"""

import os
import sys
from argparse import Namespace
from contextlib import suppress
from typing import Any

from shadowsh.cli.common import location_of, print_json
from shadowsh.errors import ShadowError
from shadowsh.quoting import quote
from shadowsh.session.client import ask, try_connect
from shadowsh.session.locate import Location
from shadowsh.session.manifest import manifest_paths, read_manifest


def _describe(manifest: dict[str, Any]) -> dict[str, Any]:
    location = Location(manifest["project"], manifest["session"])
    # A supervisor that stops in good order leaves its count behind.
    live = {"staged": manifest.get("staged"), "pid": None}
    connection = try_connect(location.directory)
    if connection or live["staged"] is None:
        with suppress(ShadowError):
            live = ask(location, "count", live)
    if connection:
        connection.close()
    return {
        "project": location.project,
        "session": location.name,
        "backend": manifest["backend"],
        "running": connection is not None,
        "pid": live["pid"] if connection else None,
        "staged": live["staged"],
        "directory": location.directory,
    }


def main(options: Namespace) -> int:
    project = options.project and location_of(options).project
    sessions = []
    for path in manifest_paths():
        try:
            manifest = read_manifest(path)
        except ShadowError as error:
            print(f"shadow: {error}", file=sys.stderr)
            continue
        if project in (None, manifest["project"]) and options.session in (
            None,
            manifest["session"],
        ):
            sessions.append(_describe(manifest))
    sessions.sort(key=lambda session: (session["project"], session["session"]))
    if options.json:
        print_json(None, sessions=sessions)
        return 0
    width = max((len(session["session"]) for session in sessions), default=0)
    print(f"{'SESSION':<{width}}  STATE    STAGED  PROJECT" if sessions else "no sessions")
    for session in sessions:
        state = "running" if session["running"] else "stopped"
        staged = "?" if session["staged"] is None else f"{session['staged']:,}"
        gone = "" if os.path.isdir(session["project"]) else "  (gone)"
        name = quote(session["session"]).ljust(max(width, len("SESSION")))
        print(f"{name}  {state}  {staged:>6}  {quote(session['project'])}{gone}")
    return 0
