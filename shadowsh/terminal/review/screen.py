"""The review screen. Its input and output are given to it, so it runs without a terminal too."""

import enum
import os
from collections.abc import Callable
from typing import Any

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.input import Input
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import FormattedTextControl, Layout, Window
from prompt_toolkit.output import ColorDepth, Output
from prompt_toolkit.styles import Style

from shadowsh.display.style import cells, shortened
from shadowsh.terminal.highlight import Fragments
from shadowsh.terminal.review.model import Item, Show, Verdict
from shadowsh.terminal.review.rows import Row, rows_of
from shadowsh.text.quoting import quote

Edit = Callable[[str, bytes], bytes | None]  # lets the person edit a named text

_NARROWEST_WITH_LIST = 60
_WIDEST_LIST = 36
_STYLE = Style.from_dict(
    {
        "added": "ansigreen",
        "removed": "ansired",
        "deleted": "ansired",
        "keyword": "ansimagenta",
        "string": "ansiyellow",
        "number": "ansicyan",
        "name": "ansiblue",
        "comment": "italic",
        "word": "reverse",
        "hunk": "ansicyan",
        "faint": "ansibrightblack",
        "warning": "ansiyellow bold",
        "current": "reverse",
        "bar": "reverse",
    }
)
_KINDS = {"added": "A", "deleted": "D", "modified": "M", "renamed": "R"}
_FOOTER = "y/n hunk  Y/N file  j/k move  c check  Enter apply  q quit  ? help"
HELP = """\
 y  n  u      accept, reject or undecide this hunk
 Y  N  U      the same for the whole file
 A            accept all that is undecided, but for
              conflicts and sensitive changes
 j  k         next and previous hunk
 J  K  Tab    next and previous file (also Right, Left)
 Down  Up     scroll (also Space, b, PgDn, PgUp)
 m  t  e      a conflict: keep mine, take theirs, or edit
 c            run a command on what is accepted, in a
              throw-away jail; it must pass for Enter too
 Enter        apply what is accepted, and leave
 q            leave, and apply nothing

 What you do not accept stays staged. Any key goes back."""


class Ending(enum.Enum):
    """What the person wants done with their decisions."""

    APPLY = enum.auto()
    CHECK = enum.auto()  # and then come back to them
    QUIT = enum.auto()


def _padded(text: str, width: int) -> str:
    text = shortened(text, width)
    return text + " " * (width - cells(text))


class ReviewScreen:
    def __init__(
        self,
        items: list[Item],
        show: Show,
        edit: Edit,
        input: Input | None = None,
        output: Output | None = None,
    ) -> None:
        self._items, self._show, self._edit = items, show, edit
        self._at = self._hunk = self._top = self._list_top = 0
        self._is_helping = self._has_stray_keys = False
        self._message = ""
        self._rendered: tuple[object, list[Row]] = None, []
        self._application: Application[Ending] = Application(
            Layout(Window(FormattedTextControl(self._draw, show_cursor=False))),
            key_bindings=self._bindings(),
            style=_STYLE,
            color_depth=ColorDepth.MONOCHROME if os.environ.get("NO_COLOR") else None,
            full_screen=True,
            input=input,
            output=output,
        )

    def run(self, message: str = "") -> Ending:
        """Show the screen where it was left, with a message in its last line."""
        self._item.load(self._show)
        self._message = message
        ending = self._application.run(set_exception_handler=False)
        clear_typeahead(self._application.input)  # such as the rest of `cat`, typed by mistake
        return ending

    @property
    def _item(self) -> Item:
        return self._items[self._at]

    def _measure(self) -> tuple[int, int, int]:
        """The widths of the list and of the diff, and the height of both."""
        rows, columns = self._application.output.get_size()
        listed = min(_WIDEST_LIST, columns // 3) if columns >= _NARROWEST_WITH_LIST else 0
        return listed, columns - listed - bool(listed), max(1, rows - 2 - len(self._warnings()))

    def _rows(self) -> list[Row]:
        state = self._at, self._measure()[1], self._item.resolution
        if state != self._rendered[0]:
            self._rendered = state, rows_of(self._item, state[1])
        return self._rendered[1]

    def _bindings(self) -> KeyBindings:
        actions: dict[str, Callable[[], object]] = {
            "y": lambda: self._decide_hunk(Verdict.ACCEPTED),
            "n": lambda: self._decide_hunk(Verdict.REJECTED),
            "u": lambda: self._decide_hunk(Verdict.UNDECIDED),
            "Y": lambda: self._decide_file(Verdict.ACCEPTED),
            "N": lambda: self._decide_file(Verdict.REJECTED),
            "U": lambda: self._decide_file(Verdict.UNDECIDED),
            "m": lambda: self._decide_conflict(Verdict.MINE),
            "t": lambda: self._decide_conflict(Verdict.ACCEPTED),
            "e": self._edit_conflict,
            "A": self._accept_the_rest,
            "j": lambda: self._move(1),
            "k": lambda: self._move(-1),
            "J tab right": lambda: self._go_to(self._at + 1),
            "K s-tab left": lambda: self._go_to(self._at - 1),
            "down": lambda: self._scroll(1),
            "up": lambda: self._scroll(-1),
            "space pagedown": lambda: self._scroll(self._measure()[2] - 1),
            "b pageup": lambda: self._scroll(1 - self._measure()[2]),
            "?": lambda: setattr(self, "_is_helping", True),
            "c": lambda: self._application.exit(result=Ending.CHECK),
            "enter": self._finish,
            "q c-c": lambda: self._application.exit(result=Ending.QUIT),
            "<any> <bracketed-paste>": self._note_stray_key,
        }
        bindings = KeyBindings()
        for keys, action in actions.items():
            for key in keys.split():
                bindings.add(key)(self._handler(action))
        return bindings

    def _handler(self, action: Callable[[], object]) -> Callable[[Any], None]:
        def handle(_event: Any) -> None:
            self._message = ""
            if self._is_helping:
                self._is_helping = False
            else:
                action()

        return handle

    def _note_stray_key(self) -> None:
        self._has_stray_keys = True

    def _finish(self) -> None:
        """A command line typed here by mistake, such as `yarn`, must not accept and apply."""
        if self._has_stray_keys:
            self._has_stray_keys = False
            self._message = "some keys meant nothing here; Enter again to apply, q to leave"
        else:
            self._application.exit(result=Ending.APPLY)

    def _go_to(self, at: int) -> None:
        if 0 <= at < len(self._items):
            self._at, self._hunk, self._top = at, 0, 0
            self._item.load(self._show)

    def _move(self, by: int) -> None:
        if 0 <= self._hunk + by < len(self._item.hunks):
            self._hunk += by
        elif 0 <= self._at + by < len(self._items):
            self._go_to(self._at + by)
            self._hunk = 0 if by > 0 else len(self._item.hunks) - 1
        own = [number for number, row in enumerate(self._rows()) if row.hunk == self._hunk]
        if own[0] < self._top or own[-1] >= self._top + self._measure()[2]:
            self._top = own[0]

    def _scroll(self, by: int) -> None:
        rows, height = self._rows(), self._measure()[2]
        self._top = max(0, min(self._top + by, max(self._top, len(rows) - height)))
        visible = rows[self._top : self._top + height]
        self._hunk = min(max(self._hunk, visible[0].hunk), visible[-1].hunk)

    def _decide_hunk(self, verdict: Verdict) -> None:
        if self._item.verdict is Verdict.MINE:
            self._item.decide(Verdict.UNDECIDED)
        self._item.hunks[self._hunk].verdict = verdict
        if verdict is not Verdict.UNDECIDED:
            self._move(1)

    def _decide_file(self, verdict: Verdict) -> None:
        self._item.decide(verdict)
        if verdict is not Verdict.UNDECIDED:
            self._go_to(self._at + 1)

    def _decide_conflict(self, verdict: Verdict) -> None:
        if self._item.is_conflict:
            self._decide_file(verdict)
        else:
            self._note_stray_key()

    def _accept_the_rest(self) -> None:
        for item in self._items:
            for hunk in item.hunks:
                if hunk.verdict is Verdict.UNDECIDED and not (item.is_conflict or item.reason):
                    hunk.verdict = Verdict.ACCEPTED

    def _edit_conflict(self) -> None:
        item = self._item
        text = item.merged if item.resolution is None else item.resolution

        def edit(text: bytes) -> None:
            edited = self._edit(item.name, text)
            if edited is None or b"\n<<<<<<< mine\n" in b"\n" + edited:
                item.merged = edited or item.merged
                self._message = "the conflict is not resolved yet"
                return
            try:
                item.take_resolution(edited)
            except UnicodeError:
                item.merged = edited
                self._message = f"not resolved: save it as UTF-8, and it lands as {item.encoding}"
            else:
                self._hunk = self._top = 0

        if text is None:
            self._note_stray_key()
            self._message = "only a conflict between two texts can be edited"
        else:
            run_in_terminal(lambda: edit(text))

    def _warnings(self) -> list[str]:
        item = self._item
        conflict = "conflict: changed in the project too; [m]ine, [t]heirs or [e]dit"
        conflict = next(
            (f"conflict: {c['conflict']}" for c in item.changes if "conflict" in c), conflict
        )
        reasons = {"sensitive": item.reason, "caution": item.caution}
        return [conflict] * item.is_conflict + [
            f"{n}: it {why}" for n, why in reasons.items() if why
        ]

    def _list_row(self, at: int, width: int) -> Fragments:
        if at >= len(self._items):
            return [("", " " * width)]
        item = self._items[at]
        kind = item.changes[0]["kind"]
        letter = (
            "C"
            if item.is_conflict
            else "!"
            if item.reason
            else "?"
            if item.caution
            else "*"
            if item.group
            else _KINDS[kind]
        )
        style = "warning" if letter in "C!?" else "" if item.group else f"{kind}"
        name = _padded(quote(item.name), width - 6)
        current = "current" if at == self._at else ""
        return [("", f"[{item.verdict.value}] "), (style, f"{letter} "), (current, name)]

    def _diff_row(self, row: Row) -> Fragments:
        if not row.is_heading:
            return row.fragments
        pointer = ">" if row.hunk == self._hunk else " "
        box = f"{pointer}[{self._item.hunks[row.hunk].verdict.value}]"
        return [("current" if row.hunk == self._hunk else "", box), ("", " "), *row.fragments]

    def _draw(self) -> StyleAndTextTuples:
        listed, _, height = self._measure()
        columns = self._application.output.get_size().columns
        accepted = sum(i.verdict in (Verdict.ACCEPTED, Verdict.PARTLY) for i in self._items)
        place = f"{self._at + 1}/{len(self._items)}, {accepted} accepted "
        title = _padded(f" {quote(self._item.name)}", max(4, columns - len(place)))
        lines: list[Fragments] = [[("bar", title + place)]]
        lines += [[("warning", shortened(text, columns))] for text in self._warnings()]

        self._list_top = max(min(self._list_top, self._at), self._at - height + 1)
        rows, help_lines = self._rows()[self._top :], HELP.splitlines()
        for number in range(height):
            line: Fragments = []
            if self._is_helping:
                line = [("", "".join(help_lines[number : number + 1]))]
            else:
                if listed:
                    line = [*self._list_row(self._list_top + number, listed), ("faint", "│")]
                line += self._diff_row(rows[number]) if number < len(rows) else []
            lines.append(line)
        more = f"{len(rows) - height} more below " if len(rows) > height else ""
        footer = self._message or (_FOOTER if columns > len(_FOOTER + more) + 1 else "? help")
        lines.append([("bar", _padded(f" {footer}", max(4, columns - len(more))) + more)])
        fragments = [fragment for line in lines for fragment in (*line, ("", "\n"))][:-1]
        return [
            (f"class:{names.replace(' ', ',')}" if names else "", text) for names, text in fragments
        ]
