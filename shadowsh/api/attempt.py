"""One attempt: its command, then its check, and what is kept of both."""

import os
import subprocess
import threading
import time
from typing import Any, cast

from shadowsh.api.process import Process, process_for
from shadowsh.api.results import Arguments, RunOptions
from shadowsh.client.comparing import standing_of
from shadowsh.client.control import Control
from shadowsh.client.stop import stop
from shadowsh.errors import EXIT_SANDBOX, EXIT_TIMED_OUT, ShadowError, explain
from shadowsh.protocol import verbs
from shadowsh.protocol.names import BEFORE_CHECK
from shadowsh.store.attempts import KeptOutput, Result, output_path, write_result
from shadowsh.store.location import Location

_NOT_FOR_THE_CHECK = ("agent", "input", "publish", "tty")
_RECENT_BYTES = 1024


class Attempt:
    """Runs in a thread of its own. Other threads may read its public fields, and stop it."""

    def __init__(
        self,
        location: Location,
        number: int,
        args: Arguments,
        check: str | None,
        options: dict[str, Any],
    ) -> None:
        self.location, self._args, self._check = location, args, check
        variables = os.environ if (given := options.get("env")) is None else given
        self._options = options | {"env": {**variables, "SHADOWSH_ATTEMPT": str(number)}}
        self._lock = threading.Lock()
        self._process: Process | None = None
        self._stopped_by = 0  # a signal
        self._checkpoint: str | None = None  # of the work, before the check could write
        self._result = Result()
        self.stage = "running"  # then "checking", and at last "ended"
        self.started = time.monotonic()
        self.recent_output = b""
        self.failures: list[ShadowError] = []  # of shadowsh, and not of the command
        self.standing = standing_of(location.name, self._result, verbs.Statistics())

    def send_signal(self, number: int) -> None:
        """Pass a signal to what runs now, and start nothing more. Only the first one counts."""
        with self._lock:
            if self._process and not self._stopped_by:
                self._process.send_signal(number)
            self._stopped_by = self._stopped_by or number

    def kill(self) -> None:
        """End what a signal did not."""
        with self._lock:
            if self._process:
                self._process.cancel()

    def run(self, stdin: int | None) -> None:
        """Run the command and the check. It closes `stdin`, and notes failures in `failures`."""
        result = self._result
        try:
            try:
                write_result(self.location, result)
                code = self._execute(self._args, self._options | self._input(stdin))
            finally:
                if stdin is not None:
                    os.close(stdin)
            result.exit_code, result.seconds = code, round(time.monotonic() - self.started, 3)
            could_not_run = code == EXIT_SANDBOX and self.failures
            if self._check and not (result.was_stopped or could_not_run):
                self._run_check(self._check)
        except (ShadowError, OSError) as error:
            self._note(error)
            if result.exit_code is None:
                result.exit_code = EXIT_SANDBOX
        try:
            self._finish()
        except (ShadowError, OSError) as error:
            self._note(error)
        self.stage = "ended"

    def _input(self, stdin: int | None) -> dict[str, int]:
        if self._options.get("input") is not None:
            return {}
        return {"stdin": subprocess.DEVNULL if stdin is None else stdin}

    def _note(self, error: ShadowError | OSError) -> ShadowError:
        failure = explain("run the attempt", error) if isinstance(error, OSError) else error
        self.failures.append(failure)
        return failure

    def _run_check(self, check: str) -> None:
        """It runs in the attempt's own session, for the servers and the home that are there."""
        self.stage, self.recent_output, self._result.check = "checking", b"", EXIT_SANDBOX
        name = BEFORE_CHECK + os.urandom(4).hex()  # the command may have made checkpoints too
        with Control(self.location, may_create=False) as control:
            control.call(verbs.Checkpoint(name))
        self._checkpoint = name
        options = {k: value for k, value in self._options.items() if k not in _NOT_FOR_THE_CHECK}
        options |= {"shell": True, "stdin": subprocess.DEVNULL}
        self._result.check = self._execute(check, options, is_check=True)

    def _execute(self, args: Arguments, options: dict[str, Any], *, is_check: bool = False) -> int:
        """Run one command, and keep its output. Returns its exit code, as `shadow run` would."""
        with KeptOutput(output_path(self.location, of_check=is_check)) as output:

            def keep(data: bytes) -> None:
                output.write(data)
                self.recent_output = (self.recent_output + data[-_RECENT_BYTES:])[-_RECENT_BYTES:]

            streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            try:
                process = process_for(
                    self.location, args, cast(RunOptions, options | streams), keep
                )
                with self._lock:
                    self._process = None if self._stopped_by else process
                code = process.run().returncode if self._process else 0
            except subprocess.TimeoutExpired:
                code = EXIT_TIMED_OUT
            except (ShadowError, OSError) as error:
                code = EXIT_SANDBOX
                if not self._stopped_by:
                    keep(f"shadow: {self._note(error)}\n".encode(errors="backslashreplace"))
        if output.failure:
            self._note(output.failure)
        if self._stopped_by:  # one that handles the signal and exits with 0 has still not passed
            self._result.was_stopped = True
            return 128 + self._stopped_by
        return 128 - code if code < 0 else code

    def _finish(self) -> None:
        """End the jobs, so that the work holds still. Then take back what the check wrote."""
        name, result = self.location.name, self._result
        self.standing = standing_of(name, result, verbs.Statistics())
        stop(self.location.directory)
        if not self.location.exists():
            raise ShadowError("the session was removed meanwhile", "shadow sessions")
        write_result(self.location, result)
        with Control(self.location, may_create=False) as control:
            if self._checkpoint:
                control.call(verbs.Restore(self._checkpoint))
                control.call(verbs.RemoveCheckpoint(self._checkpoint))
            self.standing = standing_of(name, result, control.call(verbs.CountWork()))
