"""Asking for an apply or a branch, and signing its commits on the way if the person wants that."""

import os
import time

from msgspec.structs import replace

from shadowsh.client.control import Control, Progress, ask
from shadowsh.errors import EXIT_HELD, EXIT_USAGE, ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Change, Use
from shadowsh.protocol.uses import say_uses
from shadowsh.store.location import Location
from shadowsh.text.quoting import quote

DEFAULT_MESSAGE = "Uncommitted changes from shadowsh"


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
        request.sensitive = control.call(verbs.ListSensitive(is_for_a_branch=True)).paths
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


def roll_back(location: Location, progress: Progress | None = None) -> list[Change] | None:
    """Revert the last apply. Returns what is staged again, or None if there was no apply."""
    reply = ask(location, verbs.RollBack(), progress)
    if reply.in_use:
        _name_host_processes(location.project, reply.in_use)
        hint = "stop that process first; nothing was changed"
        raise ShadowError(f"cannot roll back: {say_uses(reply.in_use)}", hint, EXIT_HELD)
    return reply.changes


def land(
    control: Control, request: verbs.Apply | verbs.MakeBranch, progress: Progress | None = None
) -> verbs.ApplyOutcome:
    """Carry a request out, and name the processes whose files it holds back."""
    reply = control.call(request, progress)
    if reply.to_sign:
        reply = _sign_and_repeat(control, request, reply, progress)
    uses = [change["in_use"] for change in reply.held if "in_use" in change]
    _name_host_processes(control.location.project, uses)
    return reply


def _sign_and_repeat(
    control: Control,
    request: verbs.Apply | verbs.MakeBranch,
    reply: verbs.ApplyOutcome,
    progress: Progress | None,
) -> verbs.ApplyOutcome:
    """Signing happens here, where the person's key can ask for its secret."""
    from shadowsh.gitrepo.rewrite import sign
    from shadowsh.gitrepo.run import host_git
    from shadowsh.hostgit import git_environment

    project = control.location.project
    signed: dict[str, str] = {}
    for directory, commits in reply.to_sign.items():
        signed |= sign(host_git(project, directory), commits, git_environment(project))
    reply = control.call(replace(request, signed=signed, snapshot=reply.snapshot), progress)
    if reply.to_sign:
        raise ShadowError("the commits changed while they were signed", "try again", EXIT_HELD)
    return reply
