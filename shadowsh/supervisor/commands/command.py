"""Running one command for one client."""

import json
import os
import signal
import socket
import time
from collections.abc import Callable
from contextlib import closing, nullcontext, suppress
from typing import NamedTuple

from shadowsh.agents.profiles import unwrap
from shadowsh.changes.commandlog import CommandRecord, Effects
from shadowsh.changes.describe import summarise
from shadowsh.config.durations import seconds_of
from shadowsh.errors import EXIT_TIMED_OUT, ShadowError, explain
from shadowsh.jail.cell import Cell
from shadowsh.jail.limits import Limits
from shadowsh.linux import frames
from shadowsh.linux.waiting import wait_readable
from shadowsh.policy.environment import lookup
from shadowsh.protocol import request as requests
from shadowsh.protocol.blocks import Block, explain_blocks
from shadowsh.protocol.request import RunRequest
from shadowsh.protocol.shapes import CommandSummary
from shadowsh.protocol.wire import Kind, exit_code_of
from shadowsh.store.history import Details
from shadowsh.supervisor.commands import hints, localhints
from shadowsh.supervisor.commands.heldterminal import HeldTerminal
from shadowsh.supervisor.commands.plumbing import Plumbing
from shadowsh.supervisor.credentials.provision import Provision
from shadowsh.supervisor.failures import send_failure
from shadowsh.supervisor.livesettings import RunSettings
from shadowsh.supervisor.services import Services
from shadowsh.text.quoting import name_some, quote

_LARGEST_FROM_CELL = 64
_WAKING_SECONDS = 0.02
_KILLED = int(signal.SIGKILL)  # as a wait status


class Call(NamedTuple):
    """A client and what it asks for. The frame has the command's descriptors."""

    client: socket.socket
    request: RunRequest
    frame: frames.Frame

    def tell(self, kind: int, payload: bytes = b"") -> None:
        with suppress(ConnectionError):  # which the next poll finds
            frames.send(self.client, kind, payload)

    def notify(self, line: str) -> None:
        self.tell(Kind.NOTICE, line.encode("utf-8", "backslashreplace"))


class Command:
    """`agent` names the profile of the agent that asks for it; or that it is, with `is_agent`."""

    def __init__(
        self,
        call: Call,
        run: RunSettings,
        services: Services,
        provision: Provision,
        agent: str | None = None,
        *,
        is_agent: bool = False,
        is_from_the_jail: bool = False,
        line: bytes | None = None,  # for the log, if not the request's
    ) -> None:
        self._call, self._client, self._request = call, call.client, call.request
        self._run, self._workspace, self._monitor = run, services.workspace, services.monitor
        self._setting_changes = services.setting_changes
        self._pointer_hints = services.cells.pointer_hints
        self._is_agent, self._cells = is_agent, services.cells
        self._is_from_the_jail = is_from_the_jail
        self._provision = provision
        self._limits = Limits(run.config)
        self._has_timed_out = self._has_stopped = False
        self._held: HeldTerminal | None = None
        self._callers_environment = call.request.environment
        # The caller's own shell may have expanded a credential's variable.
        call.request.argv = provision.conceal(call.request.argv)
        line, is_housekeeping = line or call.request.command_line(), False
        if agent and not is_agent:
            line, is_housekeeping = unwrap(run.profiles.all[agent], line)
        self._details = Details(time.time(), line, agent=agent, is_housekeeping=is_housekeeping)

    def run(self, cell: Cell, environment: bytes, before_exit: Callable[[], object]) -> None:
        """`before_exit` is called when the command has ended, and the client does not yet know."""
        line = None if self._request.flags & requests.LOGS_ITSELF else self._details.command
        self._request.environment = hints.without_retries(line, cell, environment)
        # Other commands cannot read the line of one that the person gave a cell of its own.
        is_apart = self._cells.is_own(cell) and not self._is_from_the_jail
        self._details.is_open_to_jail = not is_apart
        shell = self._workspace.commands.shell_apart() if is_apart and not line else nullcontext()
        with closing(Plumbing(cell)) as plumbing, closing(self._limits), shell:
            entry, exit_code = self._begin(cell), None
            try:
                with self._limits.entrance() as entrance:
                    self._request.inherited = self._limits.lower(self._request.inherited, cell)
                    keeper = cell.new_keeper(entrance)
                with keeper:
                    started = time.monotonic()
                    self._start(cell, keeper, plumbing)
                    status = self._follow(cell, keeper, plumbing, entry)
                plumbing.await_last_writers()
                if self._held:
                    self._held.finish()
                exit_code = EXIT_TIMED_OUT if self._has_timed_out else exit_code_of(status)
                if exit_code and entry:
                    self._find_blocks(cell, entry, started, exit_code)
                before_exit()
                lost_output = plumbing.finish()
                self._workspace.record_before_exit()
                if exit_code and entry:
                    self._explain_blocks()
            finally:
                if entry:
                    self._workspace.commands.end(entry, exit_code)
                self._monitor.wake()
            self._report(status, lost_output)
            self._await_client_close(entry)

    def _find_blocks(self, cell: Cell, entry: CommandRecord, started: float, code: int) -> None:
        cell.gateway.report_unanswered(entry.keeper or 0)
        self._workspace.commands.claim(entry)
        line, masks = (
            self._details.command or b"",
            self._workspace.staging.masked_project.masks.copy(),
        )
        found = self._limits.blocks(cell, entry.keeper)
        if self._has_timed_out and not self._request.timeout_ms:
            why = f"the limit is {self._seconds_allowed():g} s"
            found.append(Block("time", "running longer", why, "a higher timeout in the config"))
        with suppress(OSError):
            found += localhints.other_cells_servers(cell, self._cells.kinds(), started)
            found += hints.host_services(cell, started)
            if not self._is_agent and not self._run.options.get("expose"):
                found += hints.hidden_paths(line, self._request, cell, masks)
                pointed = self._pointer_hints.blocks(
                    line, self._request, cell, code, is_agents=bool(self._details.agent)
                )
                named = {block.target for block in found}
                found += (block for block in pointed if block.target not in named)
        if not self._is_agent:
            found += hints.read_masks(
                line, self._workspace.commands.mask_reads.since(started), masks
            )
        found += hints.dropped_variables(line, self._callers_environment, self._request.environment)
        found += self._provision.blocks(line, self._details.blocked)
        for block in found:
            self._workspace.commands.blocks.note(block, cell, entry.keeper or 0)
        self._workspace.commands.claim(entry)

    def _explain_blocks(self) -> None:
        if blocks := self._details.blocked:
            trust = "; or, if .shadowsh.toml allows it: shadow trust"
            self._call.notify(explain_blocks(blocks) + trust * bool(self._run.settings.untrusted))

    def _await_client_close(self, entry: CommandRecord | None) -> None:
        """Until the client goes, it may be reading the terminal's last output."""
        while frame := self._receive_after_exit():
            frame.close_descriptors()
            if frame.kind == Kind.CALL:
                self._has_stopped, report = False, self._summary(entry)
                reply = json.dumps(report).encode() if report else b""
                frames.send_long(self._client, Kind.REPLY, reply)
            elif frame.kind == Kind.SUMMARY:
                self._has_stopped, report = False, self._summary(entry)
                text = self._in_words(report, frame.number) if report else ""
                self._call.tell(Kind.SUMMARY, text.encode())

    def _in_words(self, report: CommandSummary, columns: int) -> str:
        from shadowsh.display.style import CallersStyle
        from shadowsh.display.summary import after_command

        variables = (lookup(self._callers_environment, name) for name in (b"TERM", b"NO_COLOR"))
        paint = CallersStyle(columns, *variables)
        return paint.fresh_line + after_command(report, paint)

    def _receive_after_exit(self) -> frames.Frame | None:
        """The client stops when the command does, which may then be woken from inside. One
        SIGCONT is not enough, since the client may be only about to stop."""
        client = self._client.fileno()
        while self._has_stopped and not wait_readable(client, seconds=_WAKING_SECONDS):
            with suppress(OSError):
                if pid := frames.peer_of(self._client)[0]:
                    os.kill(pid, signal.SIGCONT)
        return frames.receive(self._client, _LARGEST_FROM_CELL)

    def _summary(self, entry: CommandRecord | None) -> CommandSummary | None:
        if entry is None or self._run.config.quiet or self._is_from_the_jail:
            return None
        with self._workspace.turn() as staging:
            told = entry.details.blocked if entry.details.exit_code else []
            report = summarise(staging, [*entry.within, entry])
            report["blocked"] = [each for each in report["blocked"] if Block(**each) not in told]
        has_news = report["changes"] or report["blocked"] or report["home"] or report["pushes"]
        return report if has_news else None

    def _begin(self, cell: Cell) -> CommandRecord | None:
        with self._workspace.turn() as staging:
            self._setting_changes.take_up(staging)
            staging.sync(retry=True)
            flags = self._request.flags
            is_for_a_person = not flags & requests.IS_SHELL or bool(flags & requests.LOGS_ITSELF)
            notes = self._setting_changes.new_notes(is_for_a_person=is_for_a_person)
            for mistake in staging.masked_project.secrets.mistakes.values():
                raise ShadowError(mistake.message, mistake.hint)
            stale = sorted(staging.unrepaired)
            if bare := [path for path in stale if path in staging.masked_project.masks]:
                raise ShadowError(
                    f"cannot mask {name_some(bare)} in the jail",
                    "free some space, or run: shadow stop",
                )
            entry = None
            if not self._request.flags & requests.LOGS_ITSELF:
                entry = self._workspace.commands.begin(self._details, is_agent=self._is_agent)
                entry.cell = cell
                if not (self._request.flags & requests.IS_SHELL or self._run.config.quiet):
                    entry.meanwhile = Effects()
        for note in notes:
            self._call.notify(note)
        if stale:
            self._call.notify(
                f"the jail's view of {name_some(stale)} is stale, since a process there holds a "
                "directory that was moved or replaced; leave it, or run: shadow stop"
            )
        return entry

    def _start(self, cell: Cell, keeper: socket.socket, plumbing: Plumbing) -> None:
        request, frame = self._request, self._call.frame
        for number, descriptor in zip(request.numbers, frame.descriptors, strict=True):
            plumbing.connect(number, descriptor)
        if not request.starts_in_project and not cell.has_directory(request.cwd):
            self._call.notify(
                f"{quote(request.cwd)} is not in the jail; starting in {quote(request.project)}"
            )
            request.cwd = request.project
        request.numbers, request.terminal = list(plumbing.inner), plumbing.terminal
        if plumbing.master is not None:
            plumbing.leave_out_others_modes(frames.peer_of(self._client)[0])
            self._serve_terminal(plumbing.master, is_exclusive=plumbing.is_terminal_exclusive)
        request.settings = b""
        with suppress(ConnectionError):  # there is no keeper, as `_follow` will find
            frames.send(keeper, Kind.RUN, request.encode(), list(plumbing.inner.values()))
        plumbing.release()
        frame.close_descriptors()

    def _serve_terminal(self, master: int, *, is_exclusive: bool) -> None:
        if self._request.flags & requests.DEFERS_TERMINAL:
            self._held = HeldTerminal(master, self._client, is_exclusive=is_exclusive)
            return
        frames.send(self._client, Kind.HANDLES, descriptors=[master])
        if answer := frames.receive(self._client, _LARGEST_FROM_CELL):  # its relay is set up
            answer.close_descriptors()

    def _seconds_allowed(self) -> float | None:
        """The configured limit is for commands, and not for an agent or a person's shell."""
        request = self._request
        is_shell = request.flags & requests.IS_SHELL and request.terminal >= 0
        is_lasting = request.flags & requests.LOGS_ITSELF or (is_shell and request.has_only_options)
        usual = None if is_lasting or self._is_agent else self._run.config.timeout
        return request.timeout_ms / 1000 or (seconds_of(usual) if usual else None)

    def _follow(
        self, cell: Cell, keeper: socket.socket, plumbing: Plumbing, entry: CommandRecord | None
    ) -> int:
        """Returns the command's wait status."""
        started = frames.receive(keeper, _LARGEST_FROM_CELL)
        if started is None or started.kind != Kind.STARTED:
            raise ShadowError(
                "cannot start the command: the jail could not make a process",
                "end its background jobs with: shadow stop",
            )
        if entry and not self._is_agent:
            entry.keeper = started.number
        self._monitor.wake()
        if most := self._limits.uncounted_pids:
            self._monitor.limit_processes((cell, started.number), most)
        request = self._request
        if self._is_agent or request.flags & requests.LOGS_ITSELF or request.has_only_options:
            with cell.lasting(started.number, starts_jobs=not self._is_agent):
                return self._wait(cell, keeper, started.number, plumbing)
        return self._wait(cell, keeper, started.number, plumbing)

    def _wait(self, cell: Cell, keeper: socket.socket, keeper_pid: int, plumbing: Plumbing) -> int:
        seconds = self._seconds_allowed()
        deadline = time.monotonic() + (seconds or 0)
        while True:
            if self._held and not self._held.holds_until(self._client.fileno(), keeper.fileno()):
                self._hand_over_terminal()
            left = deadline - time.monotonic() if seconds else None
            ready = wait_readable(self._client.fileno(), keeper.fileno(), seconds=left)
            if keeper.fileno() in ready:
                frame = frames.receive(keeper, _LARGEST_FROM_CELL)
                if frame is None:
                    return _KILLED
                frame.close_descriptors()
                if frame.kind == Kind.EXITED:
                    return frame.number
                if cell.has_stopped_by_itself(keeper_pid):
                    self._has_stopped = True
                    self._hand_over_terminal()
                    self._call.tell(Kind.STOPPED, frame.payload)
            elif ready:
                frame = frames.receive(self._client, _LARGEST_FROM_CELL)
                if frame is None:
                    plumbing.restore_terminal()
                    cell.end_processes(keeper_pid, gently=False)
                    return _KILLED
                frame.close_descriptors()
                if frame.kind == Kind.SIGNAL:  # and not the word of a relay that has taken over
                    with suppress(ConnectionError):
                        frames.send(keeper, Kind.SIGNAL, frame.payload)
            elif time.monotonic() >= deadline:
                self._has_timed_out = True
                cell.end_processes(keeper_pid, gently=True)
                return _KILLED

    def _hand_over_terminal(self) -> None:
        held, self._held = self._held, None
        if held:
            held.hand_over()

    def _report(self, status: int, lost_output: OSError | None) -> None:
        if lost_output:
            send_failure(self._client, explain("write the command's output", lost_output))
        elif self._has_timed_out:
            self._call.tell(Kind.TIMED_OUT)
        else:
            self._call.tell(Kind.EXITED, status.to_bytes(4, "little"))
