"""`shadow watch`: the live summary of a session that someone else is using."""

import os
import time
from collections import deque

from shadowsh.client.control import Control
from shadowsh.display import style, summary
from shadowsh.display.style import Style
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import LogEntry
from shadowsh.terminal import actions, logview
from shadowsh.terminal.watchquestions import CHOICES, QuestionPrompt
from shadowsh.text.quoting import counted, printable, quote

ANSWERS = (*actions.KEYS, actions.ALLOW_KEY, *CHOICES)

_REACTION_SECONDS = 0.3  # an answer is to what was on the screen this long before it
_RECENT_COMMANDS = 3
_HEIGHT_OFF_A_TERMINAL = 40


class Watch:
    """What is shown, and what an answer does. watchscreen.py draws it and reads the keys."""

    def __init__(self, control: Control, *, has_keys: bool) -> None:
        self._control, self._has_keys = control, has_keys
        self._paint = Style(1)
        self._state = verbs.State(generation=-1)
        self._listing = verbs.Listing()
        self._entries: list[LogEntry] = []
        self._snapshots: deque[tuple[float, int]] = deque(maxlen=4)  # since when each is shown
        self._offered: tuple[float, str | None] = 0.0, None  # since when, and which host
        self._report = ""
        self.prompt = QuestionPrompt(control)

    def update(self, state: verbs.State) -> None:
        is_first = not self._snapshots
        if state.generation != self._state.generation:
            self._listing = self._control.call(verbs.Overview())
            self._snapshots.append((0.0 if is_first else time.monotonic(), self._listing.snapshot))
        if (host := actions.allowable(state.blocked[-_RECENT_COMMANDS:])) != self._offered[1]:
            self._offered = 0.0 if is_first else time.monotonic(), host
        if state.last_id != self._state.last_id:
            log = verbs.Log(count=_RECENT_COMMANDS, with_changes=False)
            self._entries = self._control.call(log).entries
        self.prompt.update(state.questions)
        self._state = state

    def answer(self, key: str, typed_at: float) -> None:
        """Carry out one of ANSWERS, which the person began to type at that time."""
        noticed = typed_at - _REACTION_SECONDS
        seen = [snapshot for since, snapshot in self._snapshots if since < noticed]
        since, host = self._offered
        if key == "r":
            self._review()
        elif key in CHOICES:
            self._report = self.prompt.answer(key, noticed)
        elif key == actions.ALLOW_KEY and host and since < noticed:
            self._report = actions.allow(self._control, host)
        elif key != actions.ALLOW_KEY and seen:
            self._report = actions.perform(self._control, key, seen[-1])
        self._state.generation = -1
        self.update(self._control.call(verbs.GetState()))

    def _review(self) -> None:
        from shadowsh.terminal.review.run import review

        said: list[str] = []
        try:
            review(self._control.location, said.append)
        except ShadowError as error:
            said.append(str(error))
        self._report = "\n".join(said)

    def _question(self, typed: str) -> str:
        staged, host = len(self._listing.changes), self._offered[1]
        offers = [actions.question(staged)] if staged else []
        offers += [actions.offer(host)] if host else []
        answers = f"{', '.join(offers)} + Enter, or " if offers else ""
        return self._paint(f"{answers}[q]uit ", style.BOLD) + printable(os.fsencode(typed[-20:]))

    def text(self, typed: str = "") -> str:
        """The whole screen, with the line that is being typed."""
        paint, changes, location = self._paint, self._listing.changes, self._control.location
        heading = f"watching {quote(location.project)} ({location.name})"
        lines = [paint(style.shortened(heading, paint.width or len(heading)), style.BOLD)]
        lines += [logview.heading(e, paint) for e in self._entries if not logview.is_routine(e)]
        blocked = self._state.blocked[-_RECENT_COMMANDS:]
        lines += summary.render_stopped(blocked, [], paint).splitlines()
        ending = self._report.splitlines()
        ending.append(f"{counted(len(changes), 'change')} staged" if changes else "nothing staged")
        ending += self.prompt.lines(paint, has_keys=self._has_keys)
        if self._has_keys:
            ending.append(self._question(typed))
        height = style.size(1).lines if os.isatty(1) else _HEIGHT_OFF_A_TERMINAL
        wrapped = sum(len(line) // paint.width for line in ending) if paint.width else 0
        free = height - len(lines) - len(ending) - wrapped - 3
        fitting = (n for n in range(free, 1, -1) if len(summary.lines_for(changes, n)) <= free)
        return "\n".join([*lines, "", summary.render(changes, paint, next(fitting, 1)), *ending])
