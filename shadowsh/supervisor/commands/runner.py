"""Deciding where a request from the host runs: the sealed cell, a widened one, or an agent's."""

import os
import shutil
from contextlib import ExitStack

from shadowsh.config.profile import Profile
from shadowsh.config.settings import PROJECT_FILE
from shadowsh.errors import ShadowError
from shadowsh.jail import layers
from shadowsh.places import is_within
from shadowsh.policy.environment import lookup
from shadowsh.protocol import request as requests
from shadowsh.protocol.request import RunRequest
from shadowsh.supervisor.commands.command import Call, Command
from shadowsh.supervisor.livesettings import LiveSettings, RunSettings
from shadowsh.supervisor.services import Services
from shadowsh.text.quoting import quote


def _find_program(call: Call) -> str | None:
    """On the host, so that nothing staged can pass for it."""
    program, cwd = os.fsdecode(call.request.program), os.fsdecode(call.request.cwd)
    path = lookup(call.request.environment, b"PATH") or os.defpath
    entries = (os.path.join(cwd, entry) for entry in path.split(":"))
    found = shutil.which(
        os.path.join(cwd, program) if "/" in program else program, path=":".join(entries)
    )
    return found and os.path.normpath(found)


def _choose_agent(call: Call, run: RunSettings, project: str) -> tuple[str, str] | None:
    """The profile's name and the program's path."""
    is_shell, chosen = call.request.flags & requests.IS_SHELL, run.options.get("agent")
    wanted = chosen or (None if is_shell else run.config.agent)
    if wanted == "none" or (is_shell and not wanted):
        return None
    profiles, program = run.profiles, os.fsdecode(call.request.program)
    name = profiles.checked_name(wanted) if wanted else profiles.name_for_command(program)
    found = name and _find_program(call)
    if name and chosen and not found:
        raise ShadowError(
            f"cannot start {quote(program)} as an agent: it is not installed outside the jail",
            "install it, or apply it first",
        )
    if not name or not found:
        return None
    is_in_project = any(is_within(each, project) for each in (found, os.path.realpath(found)))
    return None if is_in_project and not chosen else (name, found)


def _stage_added_directories(services: Services, call: Call, profile: Profile) -> None:
    """Make a root of each directory that an agent's own flags add. A refusal is only told."""
    from shadowsh.agents.arguments import added_directories

    arguments = [*map(os.fsdecode, requests.split_strings(call.request.argv)[1:])]
    for directory in added_directories(profile, arguments, os.fsdecode(call.request.cwd)):
        try:
            services.added_roots.take_up([directory], call.notify)
        except ShadowError as refusal:
            call.notify(f"{refusal.message}; {refusal.hint}")


def needs_a_terminal(live: LiveSettings, request: RunRequest) -> bool:
    """Whether the configuration has `tty`, and this `shadow run` was started without it."""
    is_wanted = live.config.tty and request.flags & requests.IS_RUN
    return bool(is_wanted) and "tty" not in live.for_run(request.settings).options


def run_command(services: Services, call: Call) -> None:
    request, run = call.request, services.live.for_run(call.request.settings)
    added = services.added_roots
    added.take_up(run.options.get("also", ()), call.notify)
    if request.flags & requests.IS_RUN and not request.starts_in_project:
        request.cwd = request.cwd if added.is_shown(os.fsdecode(request.cwd)) else request.project
    if not request.flags & requests.IS_SHELL and (keys := run.settings.untrusted):
        call.notify(f"{PROJECT_FILE} is not trusted, so {', '.join(keys)} is ignored: shadow trust")
    for layer in layers.missing(run.config.allow_missing):
        call.notify(f"running without {layer}, as allow_missing permits")

    environment = services.cells.prepare(request.environment, run.config)
    credentials = services.cells.credentials
    provision = credentials.find(run, request.environment)
    for note in credentials.notes(provision, only_new=bool(request.flags & requests.IS_SHELL)):
        call.notify(note)
    if agent := _choose_agent(call, run, services.location.project):
        from shadowsh.supervisor.commands.agentrun import AgentRun

        _stage_added_directories(services, call, run.profiles.all[agent[0]])
        AgentRun(services, run, *agent).run(call, environment, provision)
        return
    caller = lookup(request.environment, b"SHADOWSH_AGENT")  # set by `shadow env`
    known_caller = caller if caller and caller in run.profiles.all else None
    with ExitStack() as lease:
        cell = lease.enter_context(services.cells.for_run(run, request.environment, call.notify))
        root = services.cells.root()
        provision = credentials.put_in_force(provision, cell, request.environment, root)
        command = Command(call, run, services, provision, known_caller)
        command.run(cell, provision.environment(environment), before_exit=lease.close)
