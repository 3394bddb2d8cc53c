"""shadow sessions --remove"""

import sys
from argparse import Namespace

from shadowsh.cli.common import print_json
from shadowsh.client import removal
from shadowsh.client.existing import existing_sessions, no_such_session
from shadowsh.client.locate import choose, locate
from shadowsh.display import summary
from shadowsh.display.style import Style
from shadowsh.errors import EXIT_USAGE, ShadowError
from shadowsh.protocol import verbs
from shadowsh.protocol.names import round_name, round_of
from shadowsh.store.location import Location
from shadowsh.terminal import outside
from shadowsh.terminal.ask import confirm, has_person
from shadowsh.text.quoting import counted


def _named_by(project: str | None, name: str) -> list[Location]:
    """The session of that name, or else the attempts of that round. Raises if there are none."""
    location = choose(project, name)
    if not location.is_gone():
        location = locate(project, name)  # a moved project gets its sessions
    attempts = [
        each
        for each in existing_sessions(location.project)
        if (number := round_of(each.name)) and round_name(number) == name
    ]
    if not (location.exists() or attempts):
        raise no_such_session(location)
    return [location] if location.exists() else attempts


def _in_words(held: removal.Holdings) -> str:
    staged = held.staged or verbs.Listing()
    parts = ["changes that cannot be listed"] if held.staged is None else []
    parts += [summary.count(staged.changes)] if staged.changes else []
    parts += [counted(len(staged.pushes), "push")] if staged.pushes else []
    parts += [counted(held.checkpoints, "checkpoint")] if held.checkpoints else []
    parts += [outside.count(held.outside)] if held.outside else []
    return ", ".join(parts)


def _ask_to_lose(names: list[str], work: dict[str, removal.Holdings]) -> None:
    """Show the work that would go with the sessions, and raise unless the person agrees."""
    if not has_person():
        has = "; ".join(f"the session {name} has {_in_words(held)}" for name, held in work.items())
        cause = f"{has}, and there is no terminal to ask on"
        raise ShadowError(cause, "add --yes; a removal cannot be undone", EXIT_USAGE)
    for name, held in work.items():
        if len(names) > 1:
            sys.stderr.write(f"{name} has {_in_words(held)}\n")
        if held.staged:
            room = max(3, 20 // len(work))
            sys.stderr.write(summary.render(held.staged.changes, Style(2), room=room))
            sys.stderr.write(summary.render_pushes(held.staged.pushes, Style(2), room=3))
        sys.stderr.write(outside.lines(held.outside))
    question = f"remove {', '.join(names)} for good, with that work?"
    if len(names) == 1:
        question = f"remove the session {names[0]} for good, with {_in_words(work[names[0]])}?"
    if not confirm(question):
        raise ShadowError("nothing was removed")


def remove_sessions(options: Namespace) -> None:
    """Nothing is removed until every name is found, and the person has agreed to all."""
    if options.session is not None and set(options.remove) != {options.session}:
        options.parser.error("--remove and --session name different sessions")
    named = {each.name: each for n in options.remove for each in _named_by(options.project, n)}
    held = {} if options.yes else {name: removal.holdings(each) for name, each in named.items()}
    if work := {name: each for name, each in held.items() if not each.is_empty}:
        _ask_to_lose(list(named), work)
    for name, location in named.items():
        removal.remove(location, only_if_empty=not (options.yes or name in work))
        if not options.json:
            print(f"removed the session {name}")
    if options.json:
        print_json(next(iter(named.values())), removed=True, sessions=list(named))
