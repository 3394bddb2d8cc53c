"""The program that becomes a session's supervisor. It reports on stdout whether that worked."""

import gc
import logging
import os
import resource
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from shadowsh.errors import ShadowError, explain
from shadowsh.jail.diagnosis import Layer, setting_up
from shadowsh.jail.spare import start_builder_ahead
from shadowsh.linux import mounts, namespaces, processes
from shadowsh.policy import systemdata
from shadowsh.protocol.wire import READY, encode_error
from shadowsh.store.directory import remove_directory
from shadowsh.store.location import Location


def _reset_inherited_state() -> None:
    """Reset the umask, signals and limits that we inherited. Each command brings its own."""
    os.umask(0o022)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for name in ("NOFILE", "FSIZE", "CPU", "AS", "DATA", "NPROC"):
        limit = getattr(resource, f"RLIMIT_{name}")
        _, hard = resource.getrlimit(limit)
        with suppress(ValueError, OSError):  # if the kernel refuses, the soft limit stays
            resource.setrlimit(limit, (hard, hard))


def _start(location: Location, *, is_for_a_command: bool) -> Callable[[], None]:
    """Enter the supervisor's namespaces and open the session. Returns what will serve it."""
    _reset_inherited_state()
    systemdata.survey()  # while files still show who owns them
    with setting_up(Layer.NAMESPACES):
        namespaces.enter_new(namespaces.MOUNT)
        mounts.stop_propagation()
    processes.adopt_orphans()
    if is_for_a_command:
        start_builder_ahead()
    from shadowsh.supervisor.failures import explained
    from shadowsh.supervisor.server import Supervisor

    with explained("start the session"):
        return Supervisor(location).serve


def _open_log(location: Location) -> int:
    """Open the session's supervisor.log, or /dev/null if it cannot be written."""
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
        return os.open(f"{location.directory}/supervisor.log", flags, 0o600)
    except OSError:
        return os.open(os.devnull, os.O_WRONLY)


def main() -> None:
    """Detach from the caller, start the session, report the outcome, and serve."""
    project, name, lock, purpose = sys.argv[1:]
    os.set_inheritable(int(lock), False)
    if os.fork():
        os._exit(0)  # so that we are no part of the caller's process tree
    gc.set_threshold(100_000)  # or it goes over a large ledger again and again
    location = Location(project, name)
    is_new = set(os.listdir(location.directory)) <= {"exchange"}
    # The caller waits for its pipe to close, so no child of ours may get it.
    report, log = os.dup(1), _open_log(location)
    os.dup2(log, 1)
    os.dup2(log, 2)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        serve = _start(location, is_for_a_command=purpose == "run")
    except Exception as error:
        if is_new:
            remove_directory(location)
        os.write(report, encode_error(_as_failure(error)))
        os._exit(1)
    with suppress(BrokenPipeError):  # the caller has gone, but other clients may come
        os.write(report, READY)
    os.close(report)
    gc.freeze()
    serve()
    os._exit(0)


def _as_failure(error: Exception) -> ShadowError:
    """Turn any error of the start into one with a message and a hint."""
    if isinstance(error, ShadowError):
        return ShadowError(error.message, error.hint or "shadow doctor")
    if isinstance(error, OSError):
        return explain("start the session", error)
    return ShadowError(f"cannot start the session: {error!r}", "shadow doctor")


if __name__ == "__main__":
    main()
