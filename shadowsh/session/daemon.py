"""The program that becomes a session's supervisor. It reports on stdout whether that worked."""

import gc
import os
import resource
import signal
import sys
from contextlib import suppress

from shadowsh.errors import ShadowError
from shadowsh.jail.diagnosis import Layer, setting_up
from shadowsh.jail.policy import check_project
from shadowsh.linux import mounts, namespaces, processes
from shadowsh.session.failures import explained
from shadowsh.session.locate import Location
from shadowsh.session.spawn import READY, remove_directory
from shadowsh.session.supervisor import Supervisor
from shadowsh.wire import encode_error


def _shed_callers_state() -> None:
    """Each command brings its own caller's. The first caller's must not bind us."""
    os.umask(0o022)
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for name in ("NOFILE", "FSIZE", "CPU", "AS", "DATA", "NPROC"):
        limit = getattr(resource, f"RLIMIT_{name}")
        _, hard = resource.getrlimit(limit)
        with suppress(ValueError, OSError):
            resource.setrlimit(limit, (hard, hard))


def _start(location: Location) -> Supervisor:
    check_project(location.project)
    _shed_callers_state()
    with setting_up(Layer.NAMESPACES):
        namespaces.enter_new(namespaces.MOUNT)
        mounts.stop_propagation()
    processes.adopt_orphans()
    return Supervisor(location)


def _detach_output(location: Location) -> None:
    """The caller waits for its pipe to close."""
    try:
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
        log = os.open(f"{location.directory}/supervisor.log", flags, 0o600)
    except OSError:
        log = os.open(os.devnull, os.O_WRONLY)
    with suppress(BrokenPipeError):
        os.write(1, READY)
    os.dup2(log, 1)
    os.dup2(log, 2)
    os.close(log)


def main() -> None:
    project, name, lock = sys.argv[1:]
    os.set_inheritable(int(lock), False)
    if os.fork():
        os._exit(0)  # so that we are no part of the caller's process tree
    location = Location(project, name)
    is_new = set(os.listdir(location.directory)) <= {"exchange"}
    try:
        with explained("start the session"):
            supervisor = _start(location)
    except ShadowError as error:
        if is_new:
            remove_directory(location)
        os.write(1, encode_error(ShadowError(error.message, error.hint or "shadow doctor")))
        os._exit(1)
    _detach_output(location)
    gc.freeze()
    supervisor.serve()
    os._exit(0)


if __name__ == "__main__":
    main()
