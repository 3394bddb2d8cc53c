"""The interactive shell: a summary and a question after each command that changed something.

The shell in the jail marks where its commands start and end (shellrc/), and waits for our answer
to each mark. A mark can be forged, so it decides only when we draw.
"""

import os
import termios
import time
import tty
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial

from shadowsh.client.connection import SessionEndedError, start_command
from shadowsh.client.control import Control
from shadowsh.display import style, summary
from shadowsh.display.style import Style
from shadowsh.errors import ShadowError
from shadowsh.places import SHELLRC
from shadowsh.policy.environment import lookup
from shadowsh.protocol import request as requests
from shadowsh.protocol import verbs
from shadowsh.protocol.request import RunRequest
from shadowsh.protocol.wire import exit_code_of
from shadowsh.store.location import Location
from shadowsh.terminal import actions, keys
from shadowsh.terminal.foreground import Foreground, wait_at_keyboard
from shadowsh.terminal.relay import TerminalRelay
from shadowsh.text.quoting import counted

# Plain colours and characters, and no scrolling region, whatever the jail left: it must not be
# able to hide what we draw.
_LEGIBLE = b"\x1b[m\x1b(B\x0f\x1b7\x1b[r\x1b8"
_STOPPED = "the session was stopped; staged changes are kept, see `shadow status`"


def _add_hooks(request: RunRequest, key: str) -> bool:
    """Returns whether the shell is one that we have hooks for."""
    name = os.path.basename(os.fsdecode(request.program))
    arguments, variables = [], [f"SHADOWSH_MARKS={key}"]
    if name == "bash":
        arguments = ["--rcfile", f"{SHELLRC}/bashrc"]
    elif name == "fish":
        arguments = ["--init-command", f"source {SHELLRC}/init.fish"]
    elif name == "zsh":
        own = lookup(request.environment, b"ZDOTDIR")
        variables += [f"SHADOWSH_ZDOTDIR={own}", f"ZDOTDIR={SHELLRC}/zsh"]
    else:
        return False
    kept = requests.split_strings(request.environment)
    kept = [entry for entry in kept if name != "zsh" or not entry.startswith(b"ZDOTDIR=")]
    request.environment = requests.join_strings([*kept, *map(os.fsencode, variables)])
    request.argv += requests.join_strings([*map(os.fsencode, arguments)])
    request.flags |= requests.LOGS_ITSELF
    return True


class InteractiveShell:
    def __init__(self, location: Location, request: RunRequest, *, quiet: bool = False) -> None:
        self._location, self._request = location, request
        self._is_always_quiet = quiet
        self._key = os.urandom(8).hex()
        self._paint = Style(1)
        self._started = 0.0
        self._commands = ""  # those of our letters that are commands in this shell
        self._is_mid_line = False

    def run(self, program: str) -> int:
        """Returns the shell's wait status."""
        with ExitStack() as stack:
            self._control = stack.enter_context(Control(self._location))
            has_hooks = _add_hooks(self._request, self._key)
            if has_hooks:
                self._answers = self._open_answers(stack)
            numbers = self._request.numbers
            with start_command(self._location, self._request, numbers) as connection:
                on_mark = self._on_mark if has_hooks else None
                self._foreground = Foreground(connection, numbers, program, on_mark)
                status = self._foreground.wait()
                self._is_mid_line = self._foreground.is_mid_line
            with suppress(ShadowError, OSError, termios.error):  # the terminal may have gone
                try:
                    self._end(os.WEXITSTATUS(status))
                    self._on_exit()
                except SessionEndedError:
                    status = exit_code_of(status) << 8  # or the calling shell would add "Killed"
                    print(f"\n{program}: {_STOPPED}", flush=True)
        return status

    def _open_answers(self, stack: ExitStack) -> int:
        directory = f"{self._location.directory}/shells"
        os.makedirs(directory, 0o700, exist_ok=True)
        os.mkfifo(f"{directory}/{self._key}", 0o600)
        stack.callback(os.unlink, f"{directory}/{self._key}")
        answers = os.open(f"{directory}/{self._key}", os.O_RDWR | os.O_NONBLOCK)
        stack.callback(os.close, answers)
        return answers

    def _on_mark(self, relay: TerminalRelay, mark: str) -> None:
        key, id_, kind, text = (*mark.split(";", 3), "", "", "")[:4]
        if key != self._key or not (id_.isascii() and id_.isdigit() and len(id_) < 32):
            return
        staged = 0
        try:
            if kind == "start":
                self._started = time.monotonic()
                reply = self._control.call(verbs.BeginLine(text))
                staged = reply.staged
                _say(relay, "".join(f"shadow: {note}\n" for note in reply.notes))
            else:
                text, _, self._commands = text.partition(" ")
                code = int(text) if text.isascii() and text.isdigit() and len(text) < 4 else None
                staged = self._after_command(relay, self._end(code))
        except SessionEndedError:
            return  # the shell is about to be ended, and `run` says why
        except ShadowError as error:
            _say(relay, f"shadow: {error}\n")
        with suppress(BlockingIOError):
            os.write(self._answers, f"{id_} {staged or ''}\n".encode())

    def _end(self, exit_code: int | None) -> verbs.LineEnded:
        """Close the command's log entry, and take up the settings as they are now."""
        ended = self._control.call(verbs.EndLine(exit_code))
        self._is_quiet = self._is_always_quiet or ended.is_quiet
        self._when = "never" if self._is_quiet else ended.prompt
        return ended

    def _after_command(self, relay: TerminalRelay, ended: verbs.LineEnded) -> int:
        """Returns how many changes are staged in the end."""
        report, staged = ended.summary, ended.summary["staged"]
        if not (report["changes"] or report["blocked"] or report["home"]) or self._is_quiet:
            return staged
        if style.is_capable(1):
            relay.write(relay.escapes.tidy_up() + _LEGIBLE)
        _say(relay, "\n" * (not relay.escapes.is_at_line_start))
        relay.escapes.is_at_line_start = True
        _say(relay, summary.after_command(report, self._paint))
        host, is_changed = actions.allowable(report["blocked"]), bool(report["changes"] and staged)
        if self._when != "command" or not (host or is_changed):
            return staged
        offers = [actions.question(staged)] * is_changed + ([actions.offer(host)] if host else [])
        choices = actions.KEYS * is_changed + actions.ALLOW_KEY * bool(host)
        was_typing = relay.last_key_time if relay.last_key_time > self._started else 0.0
        try:
            keys.collect_typeahead(self._foreground.wait_for_keys, relay.type, was_typing)
            self._is_mid_line = relay.is_mid_line
            question = self._question(", ".join(offers), "keep" if is_changed else "go on")
            wait, show = self._foreground.wait_for_keys, partial(_say, relay)
            key, for_the_shell = self._ask(wait, show, question, choices)
            relay.type(for_the_shell)
        except (InterruptedError, OSError):
            key = ""
        _say(relay, "\n")
        if host and key == actions.ALLOW_KEY:
            _say(relay, actions.allow(self._control, host) + "\n")
        if key in ("", actions.ALLOW_KEY):
            return staged
        with self._foreground.borrowing_terminal(relay):
            self._perform(key, ended.snapshot)
        return self._control.call(verbs.GetState()).staged

    def _question(self, offers: str, otherwise: str = "keep") -> str:
        return self._paint(f"{offers} + Enter, or Enter to {otherwise}? ", style.BOLD)

    def _ask(
        self, wait: keys.Wait, show: Callable[[str], None], question: str, choices: str
    ) -> tuple[str, bytes]:
        """The answer, or else the keys that were meant for the shell. A letter must be confirmed
        if it may be the end of a line typed ahead, as in `cd`, or is a command by itself."""
        show(question)
        wait(None)
        key, typed = keys.read_answer(wait, show, choices)
        if key in actions.NAMES and (self._is_mid_line or key in self._commands):
            show(f"\nthat may be for the shell; type yes if you mean {actions.NAMES[key]}: ")
            wait(None)
            confirmation = keys.read_answer(wait, show, ["yes"])
            if not confirmation.answer:
                return "", typed + confirmation.typed
        return key, b"" if key else typed

    def _perform(self, key: str, snapshot: int) -> None:
        if report := actions.perform(self._control, key, snapshot, is_redrawn=False):
            print(report, flush=True)

    def _on_exit(self) -> None:
        overview = self._control.call(verbs.Overview())
        staged = len(overview.changes)
        if not staged or self._is_quiet:
            return
        print(summary.render(overview.changes, self._paint, room=10), end="", flush=True)
        key = ""
        if self._when != "never" and os.tcgetpgrp(0) == os.getpgrp():
            key = self._ask_on_exit(staged)
        if key:
            self._perform(key, overview.snapshot)
        else:
            print(f"shadow: {counted(staged, 'change')} left staged; see `shadow status`")

    def _ask_on_exit(self, staged: int) -> str:
        def wait(seconds: float | None) -> bool:
            ready = wait_at_keyboard(self._control.fileno(), seconds=seconds)
            if self._control.fileno() in ready:
                raise SessionEndedError
            return bool(ready)

        def show(text: str) -> None:
            print(text.replace("\n", "\r\n"), end="", flush=True)

        modes = termios.tcgetattr(0)
        tty.setraw(0, termios.TCSANOW)
        key = ""
        try:
            # Keys typed ahead are for the shell that started us. Unread, they stay its own.
            if not wait(keys.PAUSE_SECONDS / 2):
                question = self._question(actions.question(staged))
                key, other = self._ask(wait, show, question, actions.KEYS)
                keys.swallow_line(wait, show, other)
                show("\n")
        except InterruptedError:
            show("\n")
        finally:
            termios.tcsetattr(0, termios.TCSANOW, modes)
        return key


def _say(relay: TerminalRelay, text: str) -> None:
    relay.write(text.replace("\n", "\r\n").encode())
