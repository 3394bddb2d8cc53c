"""One review from start to end: list the changes, show the screen, and carry out the decisions."""

import os
import subprocess
import tempfile
import termios
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.input.typeahead import clear_typeahead

from shadowsh.client.check import CheckError, configured_check, try_out
from shadowsh.client.control import Control
from shadowsh.client.landing import land
from shadowsh.display import style
from shadowsh.errors import EXIT_HELD, EXIT_USAGE, ShadowError
from shadowsh.protocol import verbs
from shadowsh.store.location import Location
from shadowsh.terminal import outcome
from shadowsh.terminal.check import ShownCheck
from shadowsh.terminal.progress import showing_progress
from shadowsh.terminal.review.model import Decision, Show, decision_of, items_for, push_items
from shadowsh.terminal.review.screen import Ending, ReviewScreen

Say = Callable[[str], object]


def _edit(name: str, text: bytes) -> bytes | None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    suffix = Path(name).suffix
    with tempfile.TemporaryDirectory(prefix="shadow-") as directory:
        path = Path(directory, "conflict" + (suffix if suffix[1:].isalnum() else ""))
        path.write_bytes(text)
        has_failed = subprocess.run(["sh", "-c", f'{editor} "$0"', path]).returncode
        return None if has_failed or not path.exists() else path.read_bytes()


def _shown_by(control: Control, snapshot: int) -> Show:
    def commits(ids: list[str]) -> bytes:
        descriptor = control.call(verbs.ShowCommits(snapshot=snapshot, ids=ids)).descriptor
        assert descriptor is not None
        with open(descriptor, "rb") as patches:
            return patches.read()

    return Show(lambda path: control.call(verbs.Show(snapshot, path)), commits)


def _request_for(decision: Decision, snapshot: int) -> verbs.Apply:
    return verbs.Apply(
        decision.apply,
        is_exact=True,
        sensitive=decision.sensitive,
        snapshot=snapshot,
        parts=decision.parts,
    )


def _read_line(prompt: str, default: str = "") -> str:
    """A line that the person types after seeing the prompt. Empty after Ctrl-C or Ctrl-D."""
    session: PromptSession[str] = PromptSession()
    termios.tcflush(0, termios.TCIFLUSH)
    try:
        return session.prompt(prompt, default=default, set_exception_handler=False).strip()
    except (KeyboardInterrupt, EOFError):
        return ""
    finally:
        clear_typeahead(session.input)


def _ask_for_check(location: Location, check: str | bool) -> str:
    """Ask which command to run, and offer the one that would guard the apply."""
    offered = check if isinstance(check, str) else ""
    if check is True:
        with suppress(ShadowError):  # the apply reports it
            offered = configured_check(location.project)[0] or ""
    return _read_line("check with: ", offered)


def _try(control: Control, request: verbs.Apply, command: str) -> str:
    """Run a check, and apply nothing. Returns how it went, once the person has read its output."""
    try:
        reply = try_out(control, request, ShownCheck(command))
    except CheckError as failure:
        said = f"the check failed with exit code {failure.returncode}"
    except ShadowError as error:
        said = error.message
    else:
        if not reply.applied:
            return (outcome.held_back(reply) or ["nothing is accepted, so nothing was checked"])[0]
        said = "the check passed"
    _read_line(f"{said}; Enter goes back to the review ")
    return said


def _carry_out(
    control: Control, decision: Decision, snapshot: int, check: str | bool, say: Say
) -> None:
    request = _request_for(decision, snapshot)
    with showing_progress():
        reply = land(control, request, check=check, make_check=ShownCheck)
    if decision.discard and not reply.conflicts:
        discarded = control.call(verbs.Discard(decision.discard))
        # After an edit, what is dropped is only the jail's side of what has just been merged.
        if not decision.parts.keys() >= set(decision.discard):
            say(outcome.discarded(discarded))
    say(outcome.applied(reply))
    if why := outcome.held_back(reply):
        raise ShadowError(*why, EXIT_HELD)


def review(location: Location, say: Say, check: str | bool = True) -> None:
    """`say` gets each line of the outcome, once the screen has closed. `check` is as for `land`."""
    if not (os.isatty(0) and style.is_capable(1)):
        hint = "use `shadow diff` and `shadow apply PATH`"
        raise ShadowError("review needs a terminal that can draw a screen", hint, EXIT_USAGE)
    if not location.exists():
        say("nothing staged")
        return
    with Control(location) as control:
        listing = control.call(verbs.Overview())
        if not (items := items_for(listing.changes) + push_items(listing.pushes)):
            say("nothing staged")
            return
        screen = ReviewScreen(items, _shown_by(control, listing.snapshot), _edit)
        message = ""
        while True:
            termios.tcflush(0, termios.TCIFLUSH)  # keys typed ahead were not meant for this
            ending, message = screen.run(message), ""
            decision = decision_of(items, listing.changes)
            if ending is not Ending.CHECK:
                break
            if command := _ask_for_check(location, check):
                check = command
                message = _try(control, _request_for(decision, listing.snapshot), command)
        if ending is Ending.APPLY:
            _carry_out(control, decision, listing.snapshot, check, say)
        else:
            say("nothing applied")
