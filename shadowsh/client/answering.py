"""Allowing hosts in a live session, and answering its questions. None of it starts a session."""

from collections.abc import Sequence

from shadowsh.client.control import ask
from shadowsh.client.running import try_connect
from shadowsh.config.hosts import host_of, parse_rules
from shadowsh.errors import EXIT_USAGE, ShadowError, not_live
from shadowsh.protocol import verbs
from shadowsh.protocol.questions import Choice, Question
from shadowsh.store.location import Location


def _checked(hosts: Sequence[str], verb: str) -> list[str]:
    try:
        for host in hosts:
            parse_rules(host)
    except ValueError as error:
        raise ShadowError(str(error), f"shadow {verb} --help", EXIT_USAGE) from None
    return [*map(host_of, hosts)]


def _is_live(location: Location) -> bool:
    if connection := try_connect(location.directory):
        connection.close()
    return bool(connection)


def allow_hosts(location: Location, hosts: Sequence[str]) -> verbs.Allowed:
    request = verbs.Allow(_checked(hosts, "allow"))
    if _is_live(location):
        return ask(location, request)
    if hosts:
        raise not_live()
    return verbs.Allowed()


def open_questions(location: Location) -> list[Question]:
    return ask(location, verbs.ListQuestions()).questions if _is_live(location) else []


def send_answer(location: Location, answer: verbs.Answer) -> list[Question]:
    """Returns the questions that it has answered. Raises ShadowError if there are none."""
    if not _is_live(location):
        raise ShadowError("nothing is waiting: the session is not running", "shadow sessions")
    return ask(location, answer).questions


def answer_hosts(location: Location, hosts: Sequence[str], choice: Choice) -> list[Question]:
    checked = _checked(hosts, "deny" if choice == "no" else "allow")
    return send_answer(location, verbs.Answer(choice, hosts=checked))
