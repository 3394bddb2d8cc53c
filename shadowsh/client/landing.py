"""Asking for an apply or a branch, with its check and the signing of its commits on the way."""

import os
import time
from collections.abc import Callable

from msgspec.structs import replace

from shadowsh.client.check import Check, chosen_check, try_out
from shadowsh.client.control import Control, ask
from shadowsh.errors import EXIT_HELD, EXIT_USAGE, ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Change, Use
from shadowsh.protocol.uses import say_uses
from shadowsh.store.location import Location
from shadowsh.text.quoting import quote

DEFAULT_MESSAGE = "Uncommitted changes from shadowsh"

_Landing = verbs.Apply | verbs.MakeBranch | verbs.LandChecked


def apply_request(
    control: Control,
    paths: verbs.Paths,
    *,
    include_sensitive: bool,
    force: bool,
    rebase: bool,
    sign: bool,
) -> verbs.Apply:
    request = verbs.Apply(paths, force=force, rebase=rebase, signed={} if sign else None)
    if include_sensitive:
        request.sensitive = control.call(
            verbs.ListSensitive(paths, force=force and not rebase)
        ).paths
    return request


def branch_request(
    control: Control, name: str, message: str | None, *, include_sensitive: bool, sign: bool
) -> verbs.MakeBranch:
    from shadowsh.gitrepo.refs import BRANCHES, is_name

    if not is_name(BRANCHES + os.fsencode(name)) or name.startswith("-") or name in ("HEAD", "@"):
        cause = f"{quote(name)} is not a valid branch name"
        raise ShadowError(cause, "man git-check-ref-format", EXIT_USAGE)
    request = verbs.MakeBranch(name, message or DEFAULT_MESSAGE, int(time.time()))
    request.signed = {} if sign else None
    if include_sensitive:
        request.sensitive = control.call(verbs.ListSensitive(branch=name)).paths
    return request


def _name_host_processes(project: str, uses: list[Use]) -> None:
    """Say which process writes each file. The supervisor's namespace may not look at them."""
    on_host = [
        (os.fsencode(f"{project}/{use['path']}"), use) for use in uses if use["where"] == "host"
    ]
    if on_host:
        from shadowsh.linux.writers import find_writers

        writers = find_writers({os.path.normpath(path) for path, _ in on_host})
        for path, use in on_host:
            if found := writers.get(os.path.normpath(path)):
                use["pid"], use["process"] = found[0], os.fsdecode(found[1])


def roll_back(location: Location) -> list[Change] | None:
    """Revert the last apply. Returns what is staged again, or None if there was no apply."""
    reply = ask(location, verbs.RollBack())
    if reply.in_use:
        _name_host_processes(location.project, reply.in_use)
        hint = "stop that process first; nothing was changed"
        raise ShadowError(f"cannot roll back: {say_uses(reply.in_use)}", hint, EXIT_HELD)
    return reply.changes


def land(
    control: Control,
    request: verbs.Apply | verbs.MakeBranch,
    *,
    check: str | bool = True,
    make_check: Callable[[str], Check] = Check,
) -> verbs.ApplyOutcome:
    """Carry a request out, and name the processes whose files it holds back.

    `check` is a command that must pass first; or True for the settings' one, or False for none.
    """
    command, warning = chosen_check(control.location.project, not request.is_preview and check)
    last: _Landing = request
    if command is None:
        reply = control.call(request)
    elif (reply := try_out(control, request, make_check(command))).applied:
        reply = control.call(last := verbs.LandChecked(request.signed))
    if reply.to_sign:
        reply = _sign_and_repeat(control, last, reply)
    if warning:
        reply.notes.append(warning)
    uses = [change["in_use"] for change in reply.held if "in_use" in change]
    _name_host_processes(control.location.project, uses)
    return reply


def _sign_and_repeat(
    control: Control,
    request: _Landing,
    reply: verbs.ApplyOutcome,
) -> verbs.ApplyOutcome:
    """Signing happens here, where the person's key can ask for its secret."""
    from shadowsh.gitrepo.rewrite import sign
    from shadowsh.gitrepo.run import host_git
    from shadowsh.hostgit import git_environment

    project = control.location.project
    signed: dict[str, str] = {}
    for directory, commits in reply.to_sign.items():
        signed |= sign(host_git(project, directory), commits, git_environment(project))
    if not isinstance(request, verbs.LandChecked):
        request = replace(request, snapshot=reply.snapshot)
    reply = control.call(replace(request, signed=signed))
    if reply.to_sign:
        raise ShadowError("the commits changed while they were signed", "try again", EXIT_HELD)
    return reply
