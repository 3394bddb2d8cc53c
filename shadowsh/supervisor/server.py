"""The supervisor: the one process that owns a session. Each client gets a thread."""

import json
import os
import signal
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from shadowsh import __version__
from shadowsh.errors import ShadowError
from shadowsh.jail import limits
from shadowsh.linux import frames
from shadowsh.linux.waiting import wait_readable
from shadowsh.logs import logged
from shadowsh.net.relay import interrupt
from shadowsh.policy.environment import lookup
from shadowsh.policy.hidden import check_project, hidden_in_project, present
from shadowsh.protocol.request import RunRequest, version_of, versioned
from shadowsh.protocol.wire import Kind
from shadowsh.store.location import Location
from shadowsh.store.manifest import read_manifest, replace_manifest, write_manifest
from shadowsh.store.roots import added_in
from shadowsh.store.traits import traits_of
from shadowsh.supervisor.addedroots import AddedRoots
from shadowsh.supervisor.cells import Cells
from shadowsh.supervisor.commands import runner
from shadowsh.supervisor.commands.command import Call
from shadowsh.supervisor.commands.relays import in_background
from shadowsh.supervisor.disk import Disk
from shadowsh.supervisor.failures import explained, send_failure
from shadowsh.supervisor.inside.share import Share
from shadowsh.supervisor.layout import can_switch, choose_layout, has_own_commit
from shadowsh.supervisor.livesettings import LiveSettings, identity
from shadowsh.supervisor.monitor import Monitor
from shadowsh.supervisor.services import Services
from shadowsh.supervisor.settingchanges import SettingChanges
from shadowsh.supervisor.trimmer import Trimmer
from shadowsh.supervisor.workspace import Workspace
from shadowsh.text.quoting import quote
from shadowsh.view.backends.base import BACKENDS

_BACKLOG = 1024
_SPARE_WORKERS = 3
_LINGER_SECONDS = 1.0  # the longest wait for threads and keepers that are about to end


class Supervisor:
    """Opens a session, and serves its clients until it is idle or told to stop."""

    def __init__(self, location: Location) -> None:
        self._location = location
        check_project(location.project)
        self._live = LiveSettings(location.project)
        self._config = self._live.config  # as it was at the start
        self._hidden = hidden_in_project(location.project, self._config)
        self._git_index = identity(f"{location.project}/.git/index")
        self._mount_basis = self._current_mount_basis()
        manifest = read_manifest(location.manifest) if location.exists() else {}
        self._check_project(manifest.get("project", location.project))
        self._layout = choose_layout(location, manifest, self._hidden, self._config.backend)
        self._traits = traits_of(location.project)
        if "moved_from" in manifest:
            self._traits["moved_from"] = manifest["moved_from"]
        self._workspace = self._open_workspace(manifest)
        disk = Disk(location.directory, self._live)
        self._cells = Cells(location, self._live, self._layout, self._workspace, disk)
        added = AddedRoots(location, manifest, self._live, self._workspace, self._cells)
        changes = SettingChanges(location.project, self._live, self._workspace, self._cells, added)
        self._trimmer = Trimmer(self._live, self._workspace)
        monitor = Monitor(disk, self._cells, self._live, self._workspace, changes, self._trimmer)
        self._services = Services(
            location, self._live, self._workspace, self._cells, monitor, changes, added
        )

        self._lock = threading.Lock()
        self._clients: set[socket.socket] = set()
        self._workers = 1
        self._jails_share = Share()
        self._last_active = time.monotonic()
        self._is_stopping = False
        self._wake = os.eventfd(0)
        self._listener = frames.listen_in(location.directory, _BACKLOG)

    def _open_workspace(self, manifest: dict[str, Any]) -> Workspace:
        """Store the layout, and make the view. `manifest` is the one that this start found."""
        location = self._location
        # Before the view is touched. The count of changes is there only while it cannot be wrong.
        try:
            added = {key: manifest[key] for key in ("roots", "also") if key in manifest}
            write_manifest(location, **self._layout._asdict(), **self._traits, **added)
        except OSError:  # a full disk must not lock the person out of changes that are staged
            if not manifest or manifest.get("staged") == 0:
                raise
        try:
            return Workspace(location, self._layout, added_in(manifest), self._hidden, self._config)
        except Exception:
            if manifest.get("switchable"):  # or it would be left with a backend that cannot start
                with logged("go back to the last backend"):
                    replace_manifest(location.manifest, manifest)
            raise

    def _current_mount_basis(self) -> tuple[object, object]:
        """What the mounts depend on: the project's inode, and which hidden paths exist in it.

        Once this differs from what it was at the start, the mounts are wrong.
        """
        project = identity(self._location.project)
        covered = self._hidden and present(self._hidden)
        if covered and (now := identity(f"{self._location.project}/.git/index")) != self._git_index:
            # The person may have begun to track a covered file.
            self._git_index = now
            self._hidden = hidden_in_project(self._location.project, self._config)
            covered = present(self._hidden)
        return project and project[:2], covered

    def _check_project(self, project: str) -> None:
        """Refuse another project, whose path has the same hash as ours."""
        if project != self._location.project:
            raise ShadowError(
                f"the session's directory belongs to another project, {quote(project)}",
                "choose another name with --session",
            )

    def serve(self) -> None:
        """Start the threads, and return once the session has been shut down."""
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: self._ask_to_stop())
        in_background(lambda: self._workspace.follow(self._cells.has_processes))
        in_background(self._services.monitor.run)
        in_background(self._accept_clients)
        in_background(self._cells.inside.accept, self._serve_jail)
        while not self._is_stopping:
            left = self._last_active + self._live.config.idle_minutes * 60 - time.monotonic()
            if left > 0:
                wait_readable(self._wake, seconds=left)
            elif not self._stop_if_idle():
                self._last_active = time.monotonic()
        self._shut_down()

    def _accept_clients(self) -> None:
        """Accept clients and serve them, one at a time. Workers are added and ended as needed.

        Each worker accepts for itself, since handing a client to a new thread is slow.
        """
        while not self._is_stopping:
            try:
                client, _ = self._listener.accept()
            except OSError:  # out of descriptors, until a client leaves
                time.sleep(0.01)
                continue
            with self._lock:
                if self._is_stopping:
                    client.close()
                    return
                self._clients.add(client)
                if len(self._clients) >= self._workers:
                    with suppress(RuntimeError):  # out of threads, so the next client waits
                        in_background(self._accept_clients)
                        self._workers += 1
            self._serve_client(client)
            with self._lock:
                if self._workers > len(self._clients) + _SPARE_WORKERS:
                    self._workers -= 1
                    return

    def _serve_jail(self, client: socket.socket) -> None:
        # Only now, since no command needs all that this imports.
        from shadowsh.supervisor.inside.connection import serve_jail

        serve_jail(self._services, self._jails_share, client)

    def _ask_to_stop(self) -> None:
        self._is_stopping = True
        os.eventfd_write(self._wake, 1)

    def _stop_if_idle(self) -> bool:
        """Begin to stop if there is no client and the jail is empty. Returns whether it did."""
        with self._lock:
            if self._clients or self._cells.has_processes():
                return False
            self._ask_to_stop()
            return True

    def _stop_if_sole_client(self) -> bool:
        """Begin to stop if only the client that asks is being served. Returns whether it did.

        The thread and the keeper of the last command outlive its client a little, and must not
        count.
        """
        deadline = time.monotonic() + _LINGER_SECONDS
        while time.monotonic() < deadline:
            with self._lock:
                waiting = [client for client in self._clients if not frames.has_hung_up(client)]
                if len(waiting) > 1 or self._cells.has_jobs():
                    return False
                if not self._cells.has_processes():
                    self._ask_to_stop()
                    return True
            time.sleep(0.005)
        return False

    def _shut_down(self) -> None:
        """End the jail, record the last changes, and leave their count in the manifest."""
        interrupt(self._listener)
        self._listener.close()
        self._cells.close()
        limits.remove_spent_groups()
        deadline = time.monotonic() + _LINGER_SECONDS
        while self._clients and time.monotonic() < deadline:
            time.sleep(0.005)
        added = self._services.added_roots
        left, kept = self._workspace.close(self._live.config, added.needless())
        with logged("record the session's last state"):
            os.unlink(f"{self._location.directory}/socket")
            self._write_last_manifest(left, added.stored(kept))

    def _write_last_manifest(self, left: dict[str, Any], added: dict[str, Any]) -> None:
        """Store what the workspace `left`, for those who look while no supervisor runs."""
        staging, project = self._workspace.staging, self._location.project
        if self._current_mount_basis()[0] == self._mount_basis[0]:
            self._traits |= traits_of(project)
        elif staging.ledger.changed and left.get("staged") == 0:
            left = {}  # git was asked about a path that the project has left
        if left.get("staged") == 0 and not has_own_commit(staging):
            left = left | {"switchable": True}
        write_manifest(self._location, **self._layout._asdict(), **self._traits, **left, **added)

    def _serve_client(self, client: socket.socket) -> None:
        """Serve one client until it is done, and then record what it changed."""
        frame = None
        try:
            frame = frames.receive(client) if frames.peer_of(client)[1] == os.geteuid() else None
            if frame:
                self._dispatch(client, frame)
        except Exception as error:
            send_failure(client, error)
        finally:
            if frame:
                frame.close_descriptors()
            client.close()
            self._workspace.settle()
            self._trimmer.start_if_due()
            with self._lock:
                self._clients.remove(client)
                self._last_active = time.monotonic()
            # One that was started only to look at the changes has nothing to stay for.
            if frame and not self._cells.has_started:
                self._stop_if_idle()

    def _dispatch(self, client: socket.socket, frame: frames.Frame) -> None:
        """Act on a client's first frame: stop, run a command, or answer calls."""
        if frame.kind == Kind.STOP:
            frames.send(client, Kind.ACCEPTED)
            client.detach()  # it closes when we exit, which is what the client waits for
            self._ask_to_stop()
        elif not self._can_serve(version_of(frame.payload)):
            return
        elif frame.kind == Kind.RUN:
            if not self._reload_settings():
                return
            request = RunRequest.decode(frame.payload)
            self._check_project(os.fsdecode(request.project))
            if not self._keeps_backend(request):
                return
            if runner.needs_a_terminal(self._live, request):
                frames.send(client, Kind.NEEDS_TERMINAL)
                return
            frames.send(client, Kind.ACCEPTED)
            with explained("run the command"):
                runner.run_command(self._services, Call(client, request, frame))
        else:
            self._check_project(os.fsdecode(frame.payload[len(versioned(b"")) :]))
            frames.send(client, Kind.ACCEPTED)
            # Only now, since no command needs all that these import.
            from shadowsh.protocol.verbs import Caller
            from shadowsh.supervisor.calls import serve_calls

            serve_calls(self._services, client, Caller.PERSON)

    def _can_serve(self, version: str) -> bool:
        """Whether this supervisor can serve a client of that version.

        False means that it is stopping, and the client will start another. It raises if it should
        stop but is busy.
        """
        if version != __version__:
            why = f"the session is running shadowsh {__version__}, and this is {quote(version)}"
        elif self._current_mount_basis() != self._mount_basis:
            why = "the project, or a hidden path in it, was replaced while the session ran"
        elif moved := self._workspace.staging.replaced_root():
            why = f"{quote(moved.directory)} was moved or replaced while the session ran"
        else:
            return not self._is_stopping
        if self._stop_if_sole_client():
            return False
        raise ShadowError(why, "shadow stop")

    def _keeps_backend(self, request: RunRequest) -> bool:
        """False if this supervisor is stopping, so that the next one can use another backend."""
        present = self._layout.backend
        if asked := request.settings and json.loads(request.settings).get("backend"):
            if asked != present:  # another client started the session just before
                raise ShadowError(f"the session uses the {present} backend", "try again")
            return True
        wanted = lookup(request.environment, b"SHADOWSH_BACKEND") or self._live.config.backend
        # A new supervisor has just chosen. If it stopped too, the client might never get one.
        if wanted == present or wanted not in BACKENDS or not self._cells.has_started:
            return True
        if self._cells.has_jobs():
            return True
        with explained("record changes"), self._workspace.turn() as staging:
            is_free = can_switch(staging)
        return not (is_free and self._stop_if_sole_client())

    def _reload_settings(self) -> bool:
        """Reload the settings. False if this supervisor must exit before they can apply."""
        self._live.refresh()
        return not (self._services.setting_changes.needs_new_jail() and self._stop_if_sole_client())
