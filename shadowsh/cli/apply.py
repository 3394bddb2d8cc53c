"""shadow apply"""

import sys
from argparse import Namespace
from functools import partial

from msgspec.structs import replace

from shadowsh.cli.common import check_of, location_of, paths_of, print_json
from shadowsh.client.check import CheckError
from shadowsh.client.control import Control
from shadowsh.client.landing import apply_request, branch_request, land, roll_back
from shadowsh.display import summary
from shadowsh.display.style import Style
from shadowsh.errors import EXIT_HELD, EXIT_USAGE, ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.shapes import Change
from shadowsh.store.location import Location
from shadowsh.terminal import outcome, outside
from shadowsh.terminal.ask import confirm, has_person
from shadowsh.terminal.check import ShownCheck
from shadowsh.text.quoting import quote


def _roll_back(location: Location, options: Namespace) -> int:
    restaged = roll_back(location)
    if options.json:
        print_json(location, rolled_back=restaged or [])
    elif restaged is None:
        print("nothing to roll back")
    else:
        print(f"rolled back {summary.count(restaged)}, now staged again")
    return 0


def _write(
    control: Control, request: verbs.Apply | verbs.MakeBranch, options: Namespace
) -> verbs.ApplyOutcome:
    shown = partial(ShownCheck, may_use_stdout=not options.json)
    return land(control, request, check=check_of(options), make_check=shown)


def _ask(offered: list[Change], question: str) -> None:
    if not has_person():
        raise ShadowError("there is no terminal to ask on", "add --yes", EXIT_USAGE)
    sys.stderr.write(summary.render(offered, Style(2), room=20))
    if not confirm(question):
        raise ShadowError("nothing was applied")


def _apply(control: Control, options: Namespace) -> verbs.ApplyOutcome:
    request = apply_request(
        control,
        paths_of(control.location, options),
        include_sensitive=options.include_sensitive,
        force=options.force,
        rebase=options.rebase,
        sign=options.sign,
    )
    if options.yes:
        return _write(control, request, options)
    preview = land(control, replace(request, is_preview=True))
    if not (offered := preview.applied):
        return preview
    _ask(offered, f"apply {summary.count(offered)}?")
    approved = summary.paths_of(offered)
    reply = _write(
        control, replace(request, paths=approved, is_exact=True, snapshot=preview.snapshot), options
    )
    return replace(reply, held=preview.held + reply.held)


def _make_branch(control: Control, options: Namespace) -> verbs.ApplyOutcome:
    name, wanted = options.branch, options.include_sensitive
    request = branch_request(
        control, name, options.message, include_sensitive=wanted, sign=options.sign
    )
    if not options.yes:
        preview = control.call(replace(request, is_preview=True))
        if not preview.applied:
            return preview
        _ask(preview.applied, f"make the branch {quote(name)}?")
        request.snapshot = preview.snapshot
    return _write(control, request, options)


def _check_usage(options: Namespace) -> None:
    refuse, is_branch = options.parser.error, options.branch is not None
    if [options.all or is_branch, bool(options.paths), options.rollback].count(True) != 1:
        refuse("give one of --all, some paths, --branch NAME, or --rollback")
    if options.rollback and (options.force or options.include_sensitive):
        refuse("--rollback takes neither --force nor --include-sensitive")
    if options.rollback and options.sign:
        refuse("--rollback does not take --sign")
    if isinstance(check_of(options), str) and options.rollback:
        refuse("--rollback does not take --check")
    if is_branch and (options.force or options.rebase):
        refuse("--branch takes neither --force nor --rebase")
    if options.rebase and not options.all:
        refuse("--rebase needs --all")
    if options.message is not None and not is_branch:
        refuse("-m needs --branch")


def _print_json(location: Location, reply: verbs.ApplyOutcome) -> None:
    changes = {"applied": reply.applied, "held": reply.held, "conflicts": reply.conflicts}
    checked = {} if reply.check is None else {"check": reply.check}
    print_json(location, **changes, outside=reply.outside, **checked)
    sys.stderr.writelines(f"shadow: {note}\n" for note in reply.notes)


def main(options: Namespace) -> int:
    _check_usage(options)
    location = location_of(options)
    if options.rollback:
        return _roll_back(location, options)
    reply = verbs.ApplyOutcome()
    if location.exists():
        with Control(location) as control:
            try:
                reply = (_apply if options.branch is None else _make_branch)(control, options)
            except CheckError as failure:
                if options.json:
                    _print_json(location, verbs.ApplyOutcome(check=failure.returncode))
                raise
    if options.json:
        _print_json(location, reply)
    elif reply.applied and options.branch is not None:
        print(outcome.branch_made(options.branch, reply))
    elif reply.applied or not (reply.held or reply.conflicts):
        print(outcome.applied(reply))
    else:
        print(outside.report(reply.outside), end="")
    if why := (outcome.held_back if options.branch is None else outcome.branch_held)(reply):
        raise ShadowError(*why, EXIT_HELD)
    return 0
