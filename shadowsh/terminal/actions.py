"""What the keys of the shell's prompt and of `watch` do. Each returns a report for the person."""

import subprocess

from shadowsh import places
from shadowsh.client.check import CheckError
from shadowsh.client.control import Control
from shadowsh.client.landing import land
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Blocked
from shadowsh.terminal import outcome
from shadowsh.terminal.check import ShownCheck, as_text
from shadowsh.terminal.progress import showing_progress

KEYS = "adr"
ALLOW_KEY = "h"
NAMES = {"a": "apply", "d": "discard", ALLOW_KEY: "allow the host"}  # review alone does nothing

_REPEATED_LINES, _WIDEST_LINE = 8, 200


def question(staged: int) -> str:
    return f"[a]pply {'it' if staged == 1 else f'all {staged:,}'}, [d]iscard, [r]eview"


def allowable(blocked: list[Blocked]) -> str | None:
    """The last host that a key can allow."""
    return next((each["host"] for each in reversed(blocked) if each["host"]), None)


def offer(host: str) -> str:
    return f"allow [h]ost {host}"


def allow(control: Control, host: str) -> str:
    try:
        control.call(verbs.Allow([host]))
    except ShadowError as error:
        return str(error)
    return f"allowed {host}, until the session is stopped"


def _apply(control: Control, snapshot: int) -> str:
    with showing_progress():
        reply = land(control, verbs.Apply(snapshot=snapshot), make_check=ShownCheck)
    lines = [outcome.applied(reply)] if reply.applied or not outcome.held_back(reply) else []
    if why := outcome.held_back(reply):
        lines.append(str(ShadowError(*why)))
    return "\n".join(lines)


def _review(control: Control) -> str:
    """In a process of its own, since the screen takes over signals and the terminal."""
    location = control.location
    where = [f"--project={location.project}", f"--session={location.name}"]
    subprocess.run([f"{places.scripts_directory()}/shadow", "review", *where])
    return ""


def perform(control: Control, key: str, snapshot: int, *, is_redrawn: bool = True) -> str:
    """If the screen `is_redrawn` afterwards, the report repeats the end of a failed check."""
    try:
        if key == "a":
            return _apply(control, snapshot)
        if key == "d":
            return outcome.discarded(control.call(verbs.Discard(snapshot=snapshot)))
        return _review(control)
    except CheckError as error:
        lines = as_text(error.output).splitlines()[-_REPEATED_LINES:] if is_redrawn else []
        return "\n".join([*(line[:_WIDEST_LINE] for line in lines), str(error)])
    except ShadowError as error:
        return str(error)
