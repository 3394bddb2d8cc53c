"""`shadow watch --all`: a live table of the project's sessions, from which one can be opened."""

import asyncio
import os
import termios

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import FormattedTextControl, HSplit, Layout, Window

from shadowsh.client.siblings import Glance, ProjectSessions
from shadowsh.display import style
from shadowsh.display.style import Style
from shadowsh.linux.waiting import wait_readable
from shadowsh.terminal import logview, watchquestions
from shadowsh.text.quoting import quote

_POLL_SECONDS = 1.0


def _table(sessions: list[Glance], width: int | None) -> list[str]:
    """A line of titles, and a line for each session."""
    if not sessions:
        return ["no sessions"]
    room = max(len("SESSION"), *(len(quote(each.name)) for each in sessions))
    lines = [f"{'SESSION':<{room}}  STATE    STAGED  LATEST"]
    for name, is_running, staged, latest, questions in sessions:
        state = "asking " if questions else "running" if is_running else "stopped"
        count = "?" if staged is None else f"{staged:,}"
        start = f"{quote(name):<{room}}  {state}  {count:>6}  "
        end = f"  (exit {latest['exit_code']})" if latest and latest["exit_code"] else ""
        title = logview.title(latest) if latest else ""
        if questions:
            title, end = f"? {watchquestions.described(questions[0])}", ""
        if width:
            title = style.shortened(title, max(4, width - len(start + end)))
        lines.append((start + title + end).rstrip())
    return lines


class SessionChooser:
    """Shows the table until the person chooses a session, or quits."""

    def __init__(self, project: str) -> None:
        self._source = ProjectSessions(project, reads_logs=True)
        self._heading = f"watching all sessions of {quote(project)}"
        self._sessions: list[Glance] = []
        self._selected: str | None = None  # by name, since rows come and go
        self._report = ""

    def choose(self, report: str = "") -> str | None:
        """The name of the session to open, or None to quit. `report` is shown below the table."""
        self._report, has_keys = report, os.isatty(0) and os.isatty(1)
        self._update(self._source.look())
        if has_keys and style.is_capable(1):
            return self._run_screen()
        return self._print_until_choice(has_keys=has_keys)

    @property
    def _names(self) -> list[str]:
        return [each.name for each in self._sessions]

    @property
    def _row(self) -> int:
        return self._names.index(self._selected) if self._selected in self._names else 0

    def _update(self, sessions: list[Glance]) -> None:
        row, self._sessions = self._row, sessions
        if self._selected not in self._names:
            self._select(row)

    def _select(self, row: int) -> None:
        names = self._names
        self._selected = names[max(0, min(row, len(names) - 1))] if names else None

    def _print_until_choice(self, *, has_keys: bool) -> str | None:
        """Print the table whenever it changes. It draws no screen."""
        printed, keyboard = "", [0] if has_keys else []
        question = ["a session's name + Enter to open it, or [q]uit"] if has_keys else []
        while True:
            table = _table(self._sessions, Style(1).width)
            text = "\n".join([self._heading, *table, *self._report.splitlines(), *question])
            if text != printed:
                print(f"\n{(printed := text)}", flush=True)
            if wait_readable(*keyboard, seconds=_POLL_SECONDS):
                line = os.fsdecode(os.read(0, 1 << 16) or b"q").strip()
                if line == "q" or line in self._names:
                    return None if line == "q" else line
            self._update(self._source.look())

    def _rows(self) -> ANSI:
        paint, (titles, *rows) = Style(1), _table(self._sessions, style.size(1).columns - 2)
        marked = [
            paint(f"> {row}", style.REVERSE) if number == self._row else f"  {row}"
            for number, row in enumerate(rows)
        ]
        return ANSI("\n".join([f"  {titles}", *marked]))

    def _layout(self) -> Layout:
        paint = Style(1)
        keys = paint("arrows + Enter to open a session, or [q]uit", style.BOLD)
        rows = FormattedTextControl(
            self._rows,
            show_cursor=False,
            get_cursor_position=lambda: Point(0, self._row + 1 if self._sessions else 0),
        )
        top, bottom = (
            Window(FormattedTextControl(ANSI(text), show_cursor=False), dont_extend_height=True)
            for text in (paint(self._heading, style.BOLD), f"{self._report}\n{keys}")
        )
        return Layout(HSplit([top, Window(rows), bottom]))

    def _run_screen(self) -> str | None:
        bindings = KeyBindings()
        application: Application[str | None] = Application(
            self._layout(), key_bindings=bindings, full_screen=True
        )

        def open_selected(_event: object) -> None:
            if self._selected:
                application.exit(result=self._selected)

        async def follow() -> None:
            while True:
                await asyncio.sleep(_POLL_SECONDS)
                self._update(await asyncio.to_thread(self._source.look))
                application.invalidate()

        def start() -> None:
            application.create_background_task(follow())

        for key in ("up", "k"):
            bindings.add(key)(lambda _event: self._select(self._row - 1))
        for key in ("down", "j"):
            bindings.add(key)(lambda _event: self._select(self._row + 1))
        for key in ("q", "c-d"):
            bindings.add(key)(lambda _event: application.exit(result=None))
        bindings.add("c-c")(lambda _event: application.exit(exception=KeyboardInterrupt()))
        bindings.add("enter")(open_selected)
        termios.tcflush(0, termios.TCIFLUSH)  # keys typed ahead were not meant for this
        clear_typeahead(application.input)
        return application.run(pre_run=start, set_exception_handler=False)
