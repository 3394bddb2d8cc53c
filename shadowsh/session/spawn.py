"""Starting and stopping a session's supervisor. Whoever holds the session's lock is it."""

import fcntl
import os
import subprocess
import time
from contextlib import suppress

from shadowsh import places
from shadowsh.errors import ShadowError, explain
from shadowsh.linux import frames
from shadowsh.linux.tree import closing, remove_tree
from shadowsh.quoting import quote
from shadowsh.session.client import try_connect
from shadowsh.session.locate import Location
from shadowsh.wire import Kind, decode_error

READY = b"ready"
_VIA_LAUNCHER = "shadow start"  # so that it gets the launcher's AppArmor profile, whoever calls
_STOP_SECONDS = 120
_LONGEST_STATE_PATH = 390  # SQLite opens no path over 512 bytes


def make_state_directory(*below: str) -> None:
    state = places.state_directory()
    if len(os.fsencode(os.path.realpath(state))) > _LONGEST_STATE_PATH:
        raise ShadowError(
            f"the state directory's path is longer than {_LONGEST_STATE_PATH} bytes",
            "set XDG_STATE_HOME to a shorter one",
        )
    try:
        os.makedirs(state, 0o700, exist_ok=True)
        if os.stat(state).st_uid != os.geteuid():
            raise ShadowError(
                f"{quote(state)} belongs to another user",
                "set XDG_STATE_HOME to your own directory",
            )
        os.chmod(state, 0o700)
        for directory in below:
            os.makedirs(directory, 0o700, exist_ok=True)
    except OSError as error:
        failure = explain("make the session's directory", error)
        if failure.hint == "shadow doctor":
            failure.hint = "set XDG_STATE_HOME to a directory that you can write"
        raise failure from None


def remove_directory(location: Location) -> None:
    """Of a session that holds nothing. Left there, it would go on marking a project."""
    with suppress(OSError):
        remove_tree(location.directory)
    with suppress(OSError):
        os.rmdir(os.path.dirname(location.directory))


def try_lock(directory: str) -> int | None:
    """The lock is on the directory itself. None if it is held, or has just been removed."""
    try:
        lock = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except FileNotFoundError:
        return None
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(lock).st_nlink:
            return lock
    except BlockingIOError:
        pass
    os.close(lock)
    return None


def try_spawn(location: Location, *, is_for_a_command: bool) -> bool:
    """Returns once a new supervisor listens; or False at once, if another is starting or ending."""
    make_state_directory(location.directory)
    lock = try_lock(location.directory)
    if lock is None:
        return False
    with closing(lock):
        # Above the standard descriptors, which the caller may have closed.
        with closing(fcntl.fcntl(lock, fcntl.F_DUPFD_CLOEXEC, 3)) as passed:
            purpose = "run" if is_for_a_command else "call"
            command = places.python_command("shadowsh.session.daemon")
            report = subprocess.run(
                [_VIA_LAUNCHER, *command, location.project, location.name, str(passed), purpose],
                executable=f"{places.scripts_directory()}/shadowsh",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[passed],
                start_new_session=True,
                cwd="/",
            ).stdout
        if report.endswith(READY):
            return True
    if report.startswith(b"cannot") or b"\nhint: " in report:
        raise decode_error(report.strip())
    last_line = report.decode(errors="replace").strip().rpartition("\n")[2]
    raise ShadowError(f"cannot start the session: {last_line or 'it was killed'}", "shadow doctor")


def stop(directory: str) -> bool:
    """Returns whether it was running, once all its processes have ended."""
    was_running = False
    deadline = time.monotonic() + _STOP_SECONDS
    while os.path.isdir(directory) and time.monotonic() < deadline:
        if connection := try_connect(directory):
            with connection:
                try:
                    frames.send(connection, Kind.STOP)
                except ConnectionError:
                    continue
                if frames.receive(connection):
                    frames.receive(connection)  # until it has gone
                    return True
            was_running = True
        elif (lock := try_lock(directory)) is not None:
            os.close(lock)
            return was_running
        time.sleep(0.01)
    if os.path.isdir(directory):
        raise ShadowError("the session's supervisor does not answer")
    return was_running
