"""Several attempts at one task, at once. One process drives them all, with a thread for each."""

import os
import signal
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from typing import Any, cast

from shadowsh.api.arguments import argv_of, run_settings
from shadowsh.api.attempt import Attempt
from shadowsh.api.results import Arguments, AttemptOptions, Stream
from shadowsh.client.attemptforks import make_attempt_sessions
from shadowsh.client.backend import with_backend
from shadowsh.client.check import chosen_check
from shadowsh.client.comparing import Standing
from shadowsh.config.options import RUN_OPTIONS
from shadowsh.config.settings import Settings
from shadowsh.errors import EXIT_USAGE, ShadowError
from shadowsh.linux.tee import tee
from shadowsh.store.location import Location

MOST_ATTEMPTS = 32  # each supervisor takes a few of the 128 inotify instances that a user may have
GRACE_SECONDS = 5  # between a signal and the kill

_TICK_SECONDS = 0.1

Observer = Callable[[Sequence[Attempt]], None]


def _source_of(stdin: Stream) -> int | None:
    """The descriptor that the attempts' input comes from. They cannot share a terminal."""
    descriptor = stdin if stdin is None or isinstance(stdin, int) else stdin.fileno()
    return None if descriptor is None or descriptor < 0 or os.isatty(descriptor) else descriptor


class Attempts:
    """One round of attempts. Its arguments are checked before any session is made."""

    def __init__(
        self, parent: Location, args: Arguments, count: int, options: AttemptOptions
    ) -> None:
        if unknown := options.keys() - AttemptOptions.__optional_keys__:
            raise TypeError(f"attempt() got an unexpected keyword argument {min(unknown)!r}")
        if options.get("input") is not None and options.get("stdin") is not None:
            raise ValueError("stdin and input may not both be used")
        if not isinstance(count, int) or not 1 <= count <= MOST_ATTEMPTS:
            cause = f"the number of attempts must be from 1 to {MOST_ATTEMPTS}"
            raise ShadowError(cause, "shadow attempt --help", EXIT_USAGE)
        words = argv_of(args, shell=False)
        settings = run_settings(parent, options) | {"timeout": options.get("timeout")}
        given = {key: value for key, value in settings.items() if value is not None}
        in_force = Settings.load(parent.project).with_options(given)
        self.config = in_force.config

        self._parent, self._words, self._count = parent, words, count
        self._options = cast(dict[str, Any], dict(options))
        check = self._options.pop("check", None)
        self._check, self.warning = chosen_check(parent.project, check is None or check, "run")
        self._base = self._options.pop("base", None)
        self._backend = self._options.pop("backend", None)
        self._source = _source_of(self._options.pop("stdin", None))
        for key, row in RUN_OPTIONS.items():  # an iterator would serve only the first attempt
            if row.is_list and key in settings:
                self._options[row.argument or key] = settings[key]
        self._signals: list[int] = []
        self._first_signal_time = 0.0
        self.failures: list[tuple[str, ShadowError]] = []  # of shadowsh itself, by session

    @property
    def stopped_by(self) -> int | None:
        """The signal that `stop` was first given."""
        return self._signals[0] if self._signals else None

    def stop(self, number: int = signal.SIGTERM) -> None:
        """Pass a signal to every attempt. What outlives it, or a second call, is killed.

        Any thread may call this, and so may a signal handler.
        """
        self._first_signal_time = self._first_signal_time or time.monotonic()
        self._signals.append(number)

    def run(self, observe: Observer | None = None) -> list[Standing]:
        """Make the sessions, and wait for every attempt. `observe` is called as they go on."""
        parent = self._parent
        if self._base is None:
            parent = with_backend(parent, self._backend)
        else:
            parent = Location(parent.project, parent.name, self._backend)
        attempts = [
            Attempt(location, number, self._words, self._check, self._options)
            for number, location in enumerate(
                make_attempt_sessions(parent, self._count, self._base), 1
            )
        ]
        with ExitStack() as stack:
            inputs: Sequence[int | None] = [None] * self._count
            if self._source is not None:
                inputs = stack.enter_context(tee(self._source, self._count))
            pool = stack.enter_context(ThreadPoolExecutor(self._count))
            running: list[Future[None]] = []
            try:
                self._pass_on_signal(attempts)
                running += map(pool.submit, (each.run for each in attempts), inputs)
                self._wait(attempts, running, observe)
            except BaseException as error:
                self.stop(signal.SIGINT if isinstance(error, KeyboardInterrupt) else signal.SIGTERM)
                self._wait(attempts, running, None)
                raise
        for each in running:
            each.result()
        self.failures = [(a.location.name, failure) for a in attempts for failure in a.failures]
        return [each.standing for each in attempts]

    def _wait(
        self, attempts: list[Attempt], running: list[Future[None]], observe: Observer | None
    ) -> None:
        is_running = True
        while is_running:
            is_running = not all(each.done() for each in running)
            if observe:
                observe(attempts)
            self._pass_on_signal(attempts)
            wait(running, _TICK_SECONDS)

    def _pass_on_signal(self, attempts: list[Attempt]) -> None:
        if not self._signals:
            return
        has_waited = time.monotonic() > self._first_signal_time + GRACE_SECONDS
        for attempt in attempts:
            attempt.send_signal(self._signals[0])
            if has_waited or len(self._signals) > 1:
                attempt.kill()
