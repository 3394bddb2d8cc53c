"""shadow status"""

import sys
from argparse import Namespace
from typing import Any

from shadowsh.api.session import Session
from shadowsh.cli.common import print_json
from shadowsh.client.control import ask
from shadowsh.client.listing import session_status
from shadowsh.client.locate import DEFAULT_NAME
from shadowsh.display import summary
from shadowsh.display.style import Style
from shadowsh.linux.seccomp import answers_probe
from shadowsh.protocol import verbs
from shadowsh.terminal import outside, watchquestions
from shadowsh.text.quoting import counted, quote

_MOST_NAMED = 8


def _policy(session: Session) -> list[dict[str, Any]]:
    from shadowsh.config.settings import Settings
    from shadowsh.jail import layers
    from shadowsh.secrets.variables import redact_setting

    settings = Settings.load(session.project)
    if allowed := session.allow():
        settings = settings.with_options({"allow_host": allowed}, "shadow allow")
    missing = {"key": "missing", "source": "this kernel", "in_force": True}
    lacking = layers.missing(settings.config.allow_missing)
    live = ask(session.location, verbs.ExplainSettings())
    sys.stderr.writelines(f"shadow: {note}\n" for note in live.notes)
    rules = list(settings.explained())
    for rule in rules:
        if rule["in_force"] and rule["key"] in live.waiting:
            rule |= {"in_force": False, "waits": True}
        elif rule["in_force"] and (rule["key"], rule["value"]) in live.failed:
            rule |= {"in_force": False, "failed": True}
        is_variable = rule["key"] == "env"
        rule["value"] = (
            rule["value"].partition("=")[0] if is_variable else redact_setting(rule["value"])
        )
    running = {"source": "the running jail", "in_force": True}
    rules += [{"key": key, "value": value} | running for key, value in live.waiting.items()]
    return [*rules, *(missing | {"value": layer} for layer in lacking)]


def _print_policy(rules: list[dict[str, Any]]) -> None:
    for rule in rules:
        value = rule["value"]
        shown = quote(value) if isinstance(value, str) else str(value).lower()
        shown = "unset" if value is None else shown
        note = "" if rule["in_force"] else "; ignored until: shadow trust"
        if "waits" in rule:
            note = "; not in force until: shadow stop"
        elif "failed" in rule:
            note = "; not in force, since it failed"
        print(f"{rule['key']:<18} {shown:<24} ({quote(rule['source'])}{note})")


def _note_on_other_sessions(session: Session) -> str | None:
    """Name the project's other sessions that have staged work, or that may have."""
    from shadowsh.client.siblings import ProjectSessions

    others = ProjectSessions(session.project).look(skipped=session.name)
    named = [
        quote(name) + (" (not counted)" if staged is None else f" ({staged:,} staged)")
        for name, _, staged, *_ in others
        if staged != 0
    ]
    if len(named) > _MOST_NAMED:
        named[_MOST_NAMED:] = [f"and {len(named) - _MOST_NAMED:,} more"]
    hint = "to see one: shadow status --session NAME"
    return f"other sessions have work: {', '.join(named)}; {hint}" if named else None


def main(options: Namespace) -> int:
    session = Session(options.project, options.session)
    if options.policy and not options.json:
        _print_policy(_policy(session))
        return 0
    if options.json:
        status = session.status()
        print_json(
            session.location, **status, **{"policy": _policy(session)} if options.policy else {}
        )
        return 0
    listing, elsewhere, questions = session_status(session.location)
    where, changes, pushes = quote(session.project), listing.changes, listing.pushes
    if session.name != DEFAULT_NAME:
        where += f" (session {session.name})"
    if changes:
        print(f"{summary.count(changes)} staged in {where}")
        print(summary.render(changes, Style(1)), end="")
    elif not pushes:
        print(f"nothing staged in {where}")
    if pushes:
        print(f"{counted(len(pushes), 'push')} staged in {where}; to send: shadow push")
        print(summary.render_pushes(pushes, Style(1)), end="")
    print(outside.report(elsewhere), end="")
    if questions:
        how = "shadow watch, shadow allow HOST or shadow deny HOST"
        print(f"{counted(len(questions), 'request')} waiting; to answer: {how}")
        sys.stdout.writelines(f"  {watchquestions.described(each)}\n" for each in questions)
    sys.stdout.writelines(f"note: {note}\n" for note in listing.notes)
    if answers_probe():  # the jail must learn nothing of other sessions
        return 0
    if options.session is None and (note := _note_on_other_sessions(session)):
        print(f"note: {note}")
    if not (changes or pushes):
        from shadowsh.client.gone import notes_on_gone

        sys.stdout.writelines(f"note: {note}\n" for note in notes_on_gone(session.project))
    return 0
