"""Starting a session's supervisor, and handing it the session's lock."""

import fcntl
import os
import subprocess

from shadowsh import places
from shadowsh.client.locate import claim
from shadowsh.errors import ShadowError
from shadowsh.linux.tree import closing
from shadowsh.protocol.wire import READY, decode_error
from shadowsh.store.directory import make_state_directory, try_lock
from shadowsh.store.location import Location

_VIA_LAUNCHER = "shadow start"  # so that it gets the launcher's AppArmor profile, whoever calls


def try_spawn(location: Location, *, is_for_a_command: bool, may_create: bool) -> bool:
    """Start a supervisor and wait until it listens.

    False if another process holds the lock, or if the session is missing and may not be created.
    """
    claim(location)  # it may have been moved or replaced since it was located
    if may_create:
        make_state_directory(location.directory)
    lock = try_lock(location.directory)
    if lock is None:
        return False
    with closing(lock):
        if not (may_create or location.exists()):
            return False
        # Above the standard descriptors, which the caller may have closed.
        with closing(fcntl.fcntl(lock, fcntl.F_DUPFD_CLOEXEC, 3)) as passed:
            purpose = "run" if is_for_a_command else "call"
            command = places.python_command("shadowsh.supervisor.daemon")
            environment = dict(os.environ, SHADOWSH_BACKEND=location.backend or "")
            report = subprocess.run(
                [_VIA_LAUNCHER, *command, location.project, location.name, str(passed), purpose],
                executable=f"{places.scripts_directory()}/shadowsh",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                pass_fds=[passed],
                start_new_session=True,
                cwd="/",
                env=environment if location.backend else None,
            ).stdout
        if report.endswith(READY):
            return True
    if report.startswith(b"cannot") or b"\nhint: " in report:
        raise decode_error(report.strip())
    last_line = report.decode(errors="replace").strip().rpartition("\n")[2]
    raise ShadowError(f"cannot start the session: {last_line or 'it was killed'}", "shadow doctor")
