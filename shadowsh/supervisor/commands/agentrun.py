"""One run of an agent: the agent in its cell, and each shell that it starts in the sealed one."""

import os
import socket
import threading
from contextlib import ExitStack, suppress

from shadowsh.agents import ownsandbox, rings
from shadowsh.agents.arguments import is_sandbox_off, with_sandbox_off
from shadowsh.errors import ShadowError
from shadowsh.jail.cell import Cell
from shadowsh.linux import frames
from shadowsh.net.relay import interrupt
from shadowsh.policy.environment import as_mapping, from_mapping, lookup
from shadowsh.protocol import request as requests
from shadowsh.protocol.request import RunRequest
from shadowsh.protocol.wire import Kind
from shadowsh.supervisor.commands.agentcell import AgentCell
from shadowsh.supervisor.commands.command import Call, Command
from shadowsh.supervisor.commands.relays import in_background
from shadowsh.supervisor.credentials.provision import Provision
from shadowsh.supervisor.failures import explained, send_failure
from shadowsh.supervisor.livesettings import RunSettings
from shadowsh.supervisor.services import Services

MAX_CALLS = 256  # at one time

_PATIENCE_SECONDS = 10  # for a request
_MOST_WORDS = 100_000
_LONGEST_WORD = 128 << 10  # the kernel's own limit
_LOGIN_SECONDS = 5
_HELPER_VARIABLE = b"SHADOWSH_HELPER"  # marks all that descends from a hook
_PACKAGE_RUNNERS = ("npx", "npm", "pnpm", "pnpx", "yarn", "bunx")


def _words(joined: bytes) -> list[str]:
    return [os.fsdecode(word) for word in requests.split_strings(joined)]


def _checked(request: RunRequest) -> RunRequest:
    words = (request.argv + request.environment).split(b"\0", _MOST_WORDS)
    paths = request.cwd + request.program
    if len(words) > _MOST_WORDS or max(map(len, (*words, paths))) > _LONGEST_WORD or b"\0" in paths:
        raise ValueError
    if not request.argv.endswith(b"\0") or min(request.numbers, default=0) < 0:
        raise ValueError
    return request


class AgentRun:
    def __init__(self, services: Services, run: RunSettings, name: str, program: str) -> None:
        self._services, self._run, self._name, self._program = services, run, name, program
        self._profile = run.profiles.all[name]
        self._usual = services.live.usual
        self._widened: Cell | None = None
        self._callers_environment = b""
        self._own_keys: set[str] = set()  # which its commands cannot use, if they are credentials
        self._mark = os.urandom(12).hex()
        self._calls = threading.BoundedSemaphore(MAX_CALLS)
        self._has_ended = threading.Event()
        # The agent may itself be a shell script, or be started by one as `npx` does.
        is_run_by_shell = os.path.basename(program) in _PACKAGE_RUNNERS
        self._is_first_shell_the_agent = is_run_by_shell or (
            rings.starts_a_shell(program)
            and (rings.is_shell(program) or program.startswith(f"{services.location.project}/"))
        )

    def run(self, call: Call, filtered: bytes, provision: Provision) -> None:
        """`filtered` is the environment that a command would get."""
        services, run, request = self._services, self._run, call.request
        self._callers_environment = request.environment
        command = Command(call, run, services, provision, self._name, is_agent=True)
        first, *arguments = _words(request.argv)
        with ExitStack() as stack:
            environment = as_mapping(provision.concealed_environment(request.environment))
            argv = [self._program, *arguments]
            agent = self._agent = AgentCell(
                stack,
                services,
                run,
                self._name,
                argv,
                environment,
                provision.variables,
                call.notify,
            )
            own_keys = filter(agent.grants.is_own_key, {*agent.grants.keys, *run.credentials})
            self._own_keys = set(own_keys).difference(run.config.env)
            self._open_commands_cell(stack, call)
            # Its commands inherit the variables that name the bundle, so their root needs it too.
            provision = services.cells.credentials.put_in_force(
                provision, agent.cell, request.environment, agent.root, services.cells.root()
            )
            self._listen(stack)
            can_nest = ownsandbox.can_keep_sandbox(self._profile, run.config, agent.grants.path)
            if run.profiles.name_for_command(self._program) == self._name and not can_nest:
                arguments = with_sandbox_off(self._profile, arguments)
            request.program = os.fsencode(self._program)
            request.argv = requests.join_strings([*map(os.fsencode, (first, *arguments))])
            banner = agent.grants.line(
                has_second_ring=run.config.second_ring,
                is_sandbox_off=is_sandbox_off(self._profile, arguments),
                can_nest=can_nest,
            )
            for line in (banner, *agent.notes):
                call.notify(line)
            variables = from_mapping(agent.grants.for_agent(as_mapping(filtered)))
            variables = provision.environment(variables)
            command.run(agent.cell, services.cells.with_shadow(variables), before_exit=stack.close)

    def _open_commands_cell(self, stack: ExitStack, call: Call) -> None:
        """Choose the cell for the agent's commands: one that lacks the agent's own credentials."""
        cells, usual = self._services.cells, self._services.live.usual
        entries = self._run.options.get("credential", ())
        others = [entry for entry in entries if entry.partition("@")[0] not in self._own_keys]
        run = self._run
        if len(others) < len(entries):
            run = RunSettings(usual.settings, run.options | {"credential": others})
        is_apart = not self._own_keys.isdisjoint(usual.credentials)
        cell = stack.enter_context(
            cells.for_run(run, call.request.environment, call.notify, is_apart=is_apart)
        )
        self._widened = cell if cells.is_own(cell) else None
        own = [self._widened] if self._widened else []
        reserved = (*self._run.credential_hosts, *self._agent.grants.withheld_rules)
        self._agent.cell.share_localhost(lambda: own + cells.shared(), reserved)

    def _provide(self, run: RunSettings, cell: Cell) -> Provision:
        """Put credentials in force for a command. No value is taken from the agent's request."""
        cells, environment = self._services.cells, self._callers_environment
        provision = cells.credentials.find(run, environment)
        roots = self._agent.root, cells.root()
        cells.credentials.put_in_force(provision, self._agent.cell, environment, *roots)
        provision = provision.withholding(self._own_keys)
        return cells.credentials.put_in_force(provision, cell, environment, cells.root())

    def _listen(self, stack: ExitStack) -> None:
        listener = stack.enter_context(frames.listen_in(self._agent.socket_directory, MAX_CALLS))
        stack.callback(self._end_calls)
        threads = [threading.Thread(target=self._accept, args=(listener,), daemon=True)]
        threads.append(threading.Thread(target=self._keep_login, daemon=True))
        for thread in threads:
            thread.start()
            stack.callback(thread.join)
        stack.callback(interrupt, listener)
        stack.callback(self._has_ended.set)

    def _end_calls(self) -> None:
        """Before the cells close, since each call is still using them."""
        self._agent.cell.end_processes(gently=True)
        for _ in range(MAX_CALLS):
            if not self._calls.acquire(timeout=_PATIENCE_SECONDS):
                return

    def _keep_login(self) -> None:
        """Its provider may replace the token at any time, and a crash must not lose the new one."""
        while not self._has_ended.wait(_LOGIN_SECONDS):
            self._agent.home.save_login()

    def _accept(self, listener: socket.socket) -> None:
        while not self._has_ended.is_set():
            if not self._calls.acquire(timeout=0.1):
                continue
            try:
                client, _ = listener.accept()
                in_background(self._attend, client)
            except (OSError, RuntimeError):
                self._calls.release()
                self._has_ended.wait(0.01)

    def _attend(self, client: socket.socket) -> None:
        """All that comes here is untrusted, and can do no more than start a command."""
        try:
            while self._serve(client):
                pass
        except Exception as error:
            send_failure(client, error)
        finally:
            client.close()
            self._calls.release()
            self._services.workspace.settle()

    def _serve(self, client: socket.socket) -> bool:
        """Returns whether another frame is to come."""
        client.settimeout(_PATIENCE_SECONDS)
        with suppress(TimeoutError):
            frame = frames.receive(client)
            client.settimeout(None)
            if frame is None:
                return False
            try:
                request = _checked(RunRequest.decode(frame.payload))
                if frame.kind == Kind.WHERE:
                    return self._say_where(client, request)
                if frame.kind != Kind.RUN or len(request.numbers) != len(frame.descriptors):
                    raise ValueError
                with explained("run the command"):
                    self._run_command(Call(client, request, frame))
            except ValueError:
                raise ShadowError(
                    "the request is malformed, or too large", "use the shell as it is"
                ) from None
            finally:
                frame.close_descriptors()
        return False

    def _is_helper(self, client: socket.socket, request: RunRequest) -> bool:
        programs = self._agent.grants.programs
        if lookup(request.environment, _HELPER_VARIABLE) == self._mark:
            return True
        if programs.is_called(_words(request.argv)):
            return True
        # Neither the shell itself, nor the agent and its keeper.
        for pid in self._agent.cell.lineage(frames.peer_of(client)[0])[1:-2]:
            with suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
                if programs.is_server(_words(file.read(1 << 16) + b"\0")):
                    return True
        return False

    def _say_where(self, client: socket.socket, request: RunRequest) -> bool:
        is_agent, self._is_first_shell_the_agent = self._is_first_shell_the_agent, False
        if is_agent:
            frames.send(client, Kind.STAY)
            return False
        if not self._is_helper(client, request):
            frames.send(client, Kind.ACCEPTED)
            return True
        with explained("run the agent's hook"):
            if failure := self._agent.guard():
                raise failure
        frames.send(client, Kind.STAY, b"%b=%b" % (_HELPER_VARIABLE, self._mark.encode()))
        return False

    def _current_run(self) -> RunSettings:
        """The settings as they are now, with the run's options and the profiles it began with."""
        live = self._services.live
        live.refresh()
        if (usual := live.usual) is not self._usual:
            run = RunSettings(usual.settings, self._run.options)
            run.profiles = self._run.profiles
            self._run, self._usual = run, usual
        return self._run

    def _run_command(self, call: Call) -> None:
        services, request, agent = self._services, call.request, self._agent
        request.flags = requests.IS_SHELL | request.flags & requests.DEFERS_TERMINAL
        request.timeout_ms = 0
        request.project = os.fsencode(services.location.project)
        frames.send(call.client, Kind.ACCEPTED)
        run = self._current_run()
        services.added_roots.take_up((), call.notify)
        cell = self._widened or services.cells.sealed()
        agent.share_with(cell)
        line = None
        if run.config.nested and (sandbox := ownsandbox.sandbox_call(_words(request.argv))):
            agent.lend_mount_points(cell, sandbox)
            line = os.fsencode(ownsandbox.inner_command(sandbox))
        provision = self._provide(run, cell)
        command = Command(
            call, run, services, provision, self._name, is_from_the_jail=True, line=line
        )
        variables = agent.grants.for_command(as_mapping(request.environment), run.config.env)
        environment = services.cells.filtered(from_mapping(variables), run.config)
        command.run(cell, provision.environment(environment), before_exit=self._guard)

    def _guard(self) -> None:
        with suppress(OSError):
            if not self._has_ended.is_set():
                self._agent.guard()
                self._agent.cell.follow_servers()
