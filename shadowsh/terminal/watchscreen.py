"""Drawing `shadow watch` as the session's events arrive, and reading its answers."""

import asyncio
import os
import termios
import time
import tty
from contextlib import ExitStack, suppress

from prompt_toolkit.application import Application
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.input.typeahead import clear_typeahead
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import FormattedTextControl, Layout, Window

from shadowsh.client.connection import SessionEndedError
from shadowsh.client.control import Control, Subscription
from shadowsh.display import style
from shadowsh.errors import ShadowError
from shadowsh.linux.waiting import wait_readable
from shadowsh.protocol.verbs import GetState, State
from shadowsh.store.location import Location
from shadowsh.terminal.watch import ANSWERS, Watch

_QUIT = "q"
_END_OF_FILE = "\x04"
_RESTART_POLL_SECONDS = 0.5
_REST_FACTOR = 4  # commands wait while we look, so look less often when that is slow


class _Screen:
    """The full screen. It ends with each answer, since a review needs the terminal."""

    def __init__(self, watch: Watch, events: Subscription) -> None:
        self._watch, self._events = watch, events
        self._waiting: State | None = None  # an event that is not yet shown
        self._is_resting = False
        self._line = ""
        self.typed_at = 0.0
        text = FormattedTextControl(lambda: ANSI(watch.text(self._line)), show_cursor=False)
        self._application: Application[str] = Application(
            Layout(Window(text, wrap_lines=True)), key_bindings=self._bindings(), full_screen=True
        )

    def _bindings(self) -> KeyBindings:
        bindings = KeyBindings()
        bindings.add("<any>")(self._type)
        bindings.add("<bracketed-paste>")(self._type)
        bindings.add("backspace")(lambda _event: self._set_line(self._line[:-1]))
        bindings.add("enter")(self._enter)
        bindings.add("c-d")(lambda _event: self._application.exit(result=_QUIT))
        bindings.add("c-c")(lambda _event: self._application.exit(exception=KeyboardInterrupt()))
        return bindings

    def _type(self, event: KeyPressEvent) -> None:
        """Add a key, or pasted text, to the answer. A `q` by itself quits at once."""
        if event.data == _QUIT and not self._line:
            self._application.exit(result=_QUIT)
        elif not event.data.startswith("\x1b"):  # an arrow key, or the mouse wheel
            self.typed_at = self.typed_at if self._line else time.monotonic()
            self._set_line(self._line + event.data)

    def _enter(self, _event: KeyPressEvent) -> None:
        """End the screen if the line is an answer, and otherwise clear the line."""
        if self._line in ANSWERS:
            self._application.exit(result=self._line)
        else:
            self._set_line("")

    def _set_line(self, line: str) -> None:
        self._line = line
        self._show_news()

    def _on_event(self) -> None:
        try:
            self._waiting = self._events.next_state()
        except ShadowError as error:
            self._fail(error)
        self._show_news()

    def _fail(self, error: ShadowError) -> None:
        """Stop listening for events, and make `run` raise the error."""
        asyncio.get_running_loop().remove_reader(self._events)
        if not self._application.is_done:
            self._application.exit(exception=error)

    def _show_news(self) -> None:
        """Draw the newest state, and then rest for a while.

        It waits while an answer lacks only its Enter: that is an answer to what is on the screen.
        """
        if self._waiting is None or self._is_resting or self._line in ANSWERS:
            return
        started, state, self._waiting = time.monotonic(), self._waiting, None
        try:
            self._watch.update(state)
        except ShadowError as error:
            self._fail(error)
        self._application.invalidate()
        self._is_resting = True
        rest = _REST_FACTOR * (time.monotonic() - started)
        asyncio.get_running_loop().call_later(rest, self._end_rest)

    def _end_rest(self) -> None:
        self._is_resting = False
        self._show_news()

    def run(self) -> str:
        """Show the screen until the person answers, and return the answer."""
        termios.tcflush(0, termios.TCIFLUSH)  # keys typed ahead were not meant for this
        clear_typeahead(self._application.input)
        return self._application.run(
            pre_run=lambda: asyncio.get_running_loop().add_reader(self._events, self._on_event),
            set_exception_handler=False,
        )


def _print_until_answer(watch: Watch, events: Subscription, *, has_keys: bool) -> str:
    """Print each new state, and return the first line that is an answer. It draws no screen."""
    printed, offered = "", None
    while True:
        if has_keys and watch.prompt.offered not in (None, offered):
            termios.tcflush(0, termios.TCIFLUSH)  # keys typed ahead were not meant for this
        offered = watch.prompt.offered
        if (text := watch.text()) != printed:
            print(f"\n{(printed := text)}", flush=True)
        ready = wait_readable(events.fileno(), *([0] if has_keys else []))
        if 0 not in ready:
            watch.update(events.next_state())
        elif (line := os.fsdecode(os.read(0, 1 << 16) or b"q").strip()) in (_QUIT, *ANSWERS):
            return line


def watch_session(control: Control, events: Subscription) -> None:
    """Show the session and act on the person's answers, until they quit."""
    has_keys = os.isatty(0) and os.isatty(1)
    watch = Watch(control, has_keys=has_keys)
    watch.update(events.first_state)
    while True:
        if has_keys and style.is_capable(1):
            screen = _Screen(watch, events)
            answer, typed_at = screen.run(), screen.typed_at
        else:
            answer = _print_until_answer(watch, events, has_keys=has_keys)
            typed_at = time.monotonic()
        if answer == _QUIT:
            return
        watch.answer(answer, typed_at)


def _supervisor_pid(location: Location) -> int | None:
    with suppress(SessionEndedError), Control(location, may_start=False) as control:
        return control.call(GetState()).pid
    return None


def wait_for_restart(location: Location) -> bool:
    """Say that the session has stopped, and wait for it to start. False if the person quits.

    A supervisor must be seen twice. One that `shadow status` started has left by then, and
    watching it would have kept it running.
    """
    keyboard = [0] if os.isatty(0) and os.isatty(1) else []
    with ExitStack() as stack:
        if keyboard:
            stack.enter_context(suppress(termios.error))  # the terminal has hung up
            stack.callback(termios.tcsetattr, 0, termios.TCSANOW, termios.tcgetattr(0))
            tty.setcbreak(0)
        print("the session has stopped; staged changes are kept")
        print(f"waiting for it to start again{', or [q]uit' if keyboard else ''}", flush=True)
        seen = None
        while True:
            if not wait_readable(*keyboard, seconds=_RESTART_POLL_SECONDS):
                before, seen = seen, _supervisor_pid(location)
                if seen and seen == before:
                    return True
            elif os.fsdecode(os.read(0, 1)) in ("", _QUIT, _END_OF_FILE):
                break
    return False
