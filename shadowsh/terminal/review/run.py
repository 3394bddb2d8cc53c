"""One review from start to end: list the changes, show the screen, and carry out the decisions."""

import os
import subprocess
import tempfile
import termios
from collections.abc import Callable
from pathlib import Path

from shadowsh.client.control import Control
from shadowsh.client.landing import land
from shadowsh.errors import EXIT_HELD, EXIT_USAGE, ShadowError
from shadowsh.protocol import verbs
from shadowsh.store.location import Location
from shadowsh.terminal import outcome, style
from shadowsh.terminal.progress import progress_bar
from shadowsh.terminal.review.model import Decision, Show, decision_of, items_for, push_items
from shadowsh.terminal.review.screen import ReviewScreen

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


def _carry_out(control: Control, decision: Decision, snapshot: int, say: Say) -> None:
    request = verbs.Apply(
        decision.apply,
        is_exact=True,
        sensitive=decision.sensitive,
        snapshot=snapshot,
        parts=decision.parts,
    )
    with progress_bar("applying") as progress:
        reply = land(control, request, progress)
    if decision.discard and not reply.conflicts:
        discarded = control.call(verbs.Discard(decision.discard))
        # After an edit, what is dropped is only the jail's side of what has just been merged.
        if not decision.parts.keys() >= set(decision.discard):
            say(outcome.discarded(discarded))
    say(outcome.applied(reply))
    if why := outcome.held_back(reply):
        raise ShadowError(*why, EXIT_HELD)


def review(location: Location, say: Say) -> None:
    """`say` is given each line of the outcome, once the screen has closed."""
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
        termios.tcflush(0, termios.TCIFLUSH)  # keys typed ahead were not meant for this
        if screen.run():
            _carry_out(control, decision_of(items, listing.changes), listing.snapshot, say)
        else:
            say("nothing applied")
