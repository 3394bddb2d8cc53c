"""Showing the questions that wait, and answering them from `shadow watch`."""

import os
import time

from shadowsh.client.control import Control
from shadowsh.display import style
from shadowsh.display.style import Style
from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.questions import Choice, Question
from shadowsh.text.quoting import printable

CHOICES: dict[str, Choice] = {"o": "once", "s": "session", "w": "always", "n": "no"}

_OFFERS = {"o": "[o]nce", "s": "for the [s]ession", "w": "al[w]ays", "n": "[n]o"}
_REPORTS = {
    "o": "allowed {}, once",
    "s": "allowed {}, until the session is stopped",
    "w": "allowed {}, in your config",
    "n": "refused {}",
}
_WIDEST_COMMAND, _WIDEST_WISH = 60, 400
_MOST_LISTED = 3


def described(question: Question) -> str:
    """Who wants what, safe to print. The wish is first, so that a command cannot pose as one."""
    first, *others = question.commands
    command = style.shortened(printable(os.fsencode(first)).replace("\t", " "), _WIDEST_COMMAND)
    times = f" ({question.count} times)" if question.count > 1 else ""
    who = f"{len(question.commands)} commands, first " if others else ""
    wish = style.shortened(str(question.wish), _WIDEST_WISH)
    return f"{wish}{times} is wanted by {who}$ {command}"


class QuestionPrompt:
    """The keys answer the oldest question, and only once it has been on the screen."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._questions: list[Question] = []
        self._shown: tuple[int, float] | None = None  # which question, and since when

    @property
    def offered(self) -> int | None:
        return self._questions[0].id if self._questions else None

    def update(self, questions: list[Question]) -> None:
        self._questions = questions

    def _keys(self) -> list[str]:
        return [key for key in CHOICES if key != "w" or not self._questions[0].wish.method]

    def lines(self, paint: Style, *, has_keys: bool) -> list[str]:
        """The lines to show now."""
        if not self._questions:
            return []
        first, *later = self._questions
        if self._shown is None or self._shown[0] != first.id:
            self._shown = first.id, time.monotonic()
        until = time.strftime("%X", time.localtime(first.expires))
        offers = f"{', '.join(_OFFERS[key] for key in self._keys())} + Enter; " if has_keys else ""
        lines = [paint(f"? {described(first)}", style.YELLOW), f"  {offers}it fails at {until}"]
        lines += [f"  next: {described(each)}" for each in later[:_MOST_LISTED]]
        if len(later) > _MOST_LISTED:
            lines.append(f"  and {len(later) - _MOST_LISTED} more")
        return lines

    def answer(self, key: str, noticed: float) -> str:
        """Answer what was on the screen at that time, if it still is. Returns a report."""
        if not self._questions or key not in self._keys():
            return ""
        first = self._questions[0]
        if not self._shown or self._shown[0] != first.id or self._shown[1] >= noticed:
            return "that was typed before the question could be read, so it is no answer"
        try:
            self._control.call(verbs.Answer(CHOICES[key], id=first.id))
        except ShadowError as error:
            return str(error)
        return _REPORTS[key].format(style.shortened(str(first.wish), _WIDEST_WISH))
