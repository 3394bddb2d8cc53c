"""Running one command for one client."""

import json
import os
import select
import signal
import socket
import time
from contextlib import closing, suppress

from shadowsh.changes.commandlog import Logged
from shadowsh.changes.describe import describe_steps
from shadowsh.errors import EXIT_TIMED_OUT, ShadowError, explain
from shadowsh.jail.cell import Cell
from shadowsh.linux import frames
from shadowsh.quoting import name_some, quote
from shadowsh.session import request as requests
from shadowsh.session.cells import Cells
from shadowsh.session.plumbing import Plumbing
from shadowsh.session.request import Request
from shadowsh.session.workspace import Workspace
from shadowsh.wire import Kind, exit_code_of

_LARGEST_FROM_CELL = 64
_LONGEST_POLL_MS = 2**31 - 1
_KILLED = int(signal.SIGKILL)  # as a wait status


class Command:
    def __init__(self, client: socket.socket, request: Request, workspace: Workspace) -> None:
        self._client, self._request, self._workspace = client, request, workspace
        self._has_timed_out = self._has_stopped = False

    def _tell(self, kind: int, payload: bytes = b"") -> None:
        with suppress(ConnectionError):  # which the next poll finds
            frames.send(self._client, kind, payload)

    def run(self, cells: Cells, frame: frames.Frame) -> None:
        request = self._request
        request.environment = cells.prepare(request.environment)
        network = bool(request.flags & requests.ALLOW_NETWORK)
        with cells.cell(network=network) as cell, closing(Plumbing(cell)) as plumbing:
            with cell.new_keeper() as keeper:
                entry, exit_code = self._begin(), None
                try:
                    self._start(cell, keeper, plumbing, frame)
                    status = self._follow(cell, keeper, plumbing)
                    exit_code = EXIT_TIMED_OUT if self._has_timed_out else exit_code_of(status)
                    if network:
                        cell.end_processes(gently=True)
                    lost_output = plumbing.finish()
                    self._workspace.record_before_exit()
                finally:
                    if entry:
                        self._workspace.commands.end(entry, exit_code)
            self._report(status, lost_output)
            self._take_leave(entry)

    def _take_leave(self, entry: Logged | None) -> None:
        """Until the client goes, it may be reading the terminal's last output."""
        while frame := frames.receive(self._client, _LARGEST_FROM_CELL):
            if frame.kind == Kind.CALL:
                with self._workspace.turn() as staging:
                    steps = entry.steps if entry else []
                    report = describe_steps(staging, steps)
                    staged = len(staging.ledger.changed)
                reply = json.dumps({"changes": report, "staged": staged}) if report else ""
                frames.send_long(self._client, Kind.REPLY, reply.encode())

    def _begin(self) -> Logged | None:
        with self._workspace.turn() as staging:
            staging.sync(retry=True)
            stale = sorted(staging.unrepaired)
            request, entry = self._request, None
            if not request.flags & requests.LOGS_ITSELF:
                commands = self._workspace.commands
                entry = commands.begin(request.command_line(), is_shell=request.has_only_options)
        if stale:
            notice = (
                f"the jail's view of {name_some(stale)} is stale, since a process there holds a "
                "directory that was moved or replaced; leave it, or run: shadow stop"
            )
            self._tell(Kind.NOTICE, notice.encode())
        return entry

    def _start(
        self, cell: Cell, keeper: socket.socket, plumbing: Plumbing, frame: frames.Frame
    ) -> None:
        request = self._request
        for number, descriptor in zip(request.numbers, frame.descriptors, strict=True):
            plumbing.connect(number, descriptor)
        is_in_project = (request.cwd + b"/").startswith(request.project + b"/")
        if not is_in_project and not cell.has_directory(request.cwd):
            notice = (
                f"{quote(request.cwd)} is not in the jail; starting in {quote(request.project)}"
            )
            self._tell(Kind.NOTICE, notice.encode())
            request.cwd = request.project
        request.numbers, request.terminal = list(plumbing.inner), plumbing.terminal
        if plumbing.master is not None:
            frames.send(self._client, Kind.HANDLES, descriptors=[plumbing.master])
            frames.receive(self._client)  # it has set the terminal up
        frames.send(keeper, Kind.RUN, request.encode(), list(plumbing.inner.values()))
        plumbing.release()
        frame.close_descriptors()

    def _follow(self, cell: Cell, keeper: socket.socket, plumbing: Plumbing) -> int:
        """Returns the command's wait status."""
        started = frames.receive(keeper, _LARGEST_FROM_CELL)
        if started is None or started.kind != Kind.STARTED:
            raise ShadowError(
                "cannot start the command: the jail could not make a process",
                "end its background jobs with: shadow stop",
            )
        keeper_pid = started.number
        timeout_ms = self._request.timeout_ms
        deadline = time.monotonic() + timeout_ms / 1000
        waiting = select.poll()
        waiting.register(self._client, select.POLLIN)
        waiting.register(keeper, select.POLLIN)
        while True:
            left = max(0.0, deadline - time.monotonic()) * 1000
            ready = dict(waiting.poll(min(left, _LONGEST_POLL_MS) if timeout_ms else None))
            if keeper.fileno() in ready:
                frame = frames.receive(keeper, _LARGEST_FROM_CELL)
                if frame is None:
                    return _KILLED
                frame.close_descriptors()
                if frame.kind == Kind.EXITED:
                    return frame.number
                self._has_stopped = True
                self._tell(Kind.STOPPED, frame.payload)
            elif ready:
                frame = frames.receive(self._client, _LARGEST_FROM_CELL)
                if frame is None:
                    plumbing.restore_terminal()
                    cell.end_processes(keeper_pid, gently=False)
                    return _KILLED
                with suppress(ConnectionError):
                    frames.send(keeper, Kind.SIGNAL, frame.payload)
            elif time.monotonic() >= deadline:
                self._has_timed_out = True
                cell.end_processes(keeper_pid, gently=True)
                return _KILLED

    def _report(self, status: int, lost_output: OSError | None) -> None:
        if self._has_stopped:  # the client stopped with it, but it may have been woken from inside
            with suppress(OSError):
                if pid := frames.peer_of(self._client)[0]:
                    os.kill(pid, signal.SIGCONT)
        if lost_output:
            raise explain("write the command's output", lost_output)
        if self._has_timed_out:
            self._tell(Kind.TIMED_OUT)
        else:
            self._tell(Kind.EXITED, status.to_bytes(4, "little"))
