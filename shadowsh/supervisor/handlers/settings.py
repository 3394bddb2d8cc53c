"""The verbs about the settings of a live session."""

from shadowsh.config.hosts import parse_rules
from shadowsh.errors import ShadowError, not_live
from shadowsh.protocol import verbs
from shadowsh.protocol.questions import Question
from shadowsh.supervisor.conversation import Conversation, handler


@handler
def allow(conversation: Conversation, request: verbs.Allow) -> verbs.Allowed:
    """Allow hosts until the session's processes are stopped, and say yes to what waits for them.

    A host for which only HTTP requests wait is not added: they are what the person is answering.
    """
    live, asking = conversation.services.live, conversation.services.cells.asking
    if request.hosts and not conversation.services.cells.has_started:
        raise not_live()
    rules = live.rules({})()
    for host in request.hosts:
        if any(isinstance(r.host, str) and rules.denies(r.host, r.port) for r in parse_rules(host)):
            raise ShadowError(f"{host} is a denied host", "take it out of deny_host")
    answered: dict[int, Question] = {}
    for host in request.hosts:
        waiting = asking.waiting_for(host)
        answered |= {question.id: question for question in waiting}
        is_for_requests = waiting and all(question.wish.method for question in waiting)
        if not is_for_requests and host not in live.allowed:
            live.allowed.append(host)
    asking.questions.answer(answered, is_allowed=True)
    conversation.commands.blocks.forget(request.hosts)
    return verbs.Allowed(live.allowed, [*answered.values()])


@handler
def give_the_answer(conversation: Conversation, request: verbs.Answer) -> verbs.Questions:
    asking = conversation.services.cells.asking
    ids = {request.id, *(each.id for host in request.hosts for each in asking.waiting_for(host))}
    if not (chosen := [each for each in asking.questions.listed() if each.id in ids]):
        what = f"nothing is waiting for {', '.join(request.hosts) or 'that answer'}"
        raise ShadowError(what, "to see what waits: shadow status")
    if request.choice == "always" and any(each.wish.method for each in chosen):
        hint = "allow it for the session, or change the credential's ask rules"
        raise ShadowError("an HTTP request cannot be allowed always", hint)
    for question in chosen:
        asking.answer(question, request.choice)
    return verbs.Questions(chosen)


@handler
def list_roots(conversation: Conversation, request: verbs.Roots) -> verbs.AddedRoots:
    added = conversation.services.added_roots
    for directory in request.remove:
        added.forget(directory)
    return verbs.AddedRoots(added.listed())


@handler
def explain_settings(
    conversation: Conversation, request: verbs.ExplainSettings
) -> verbs.SettingNotes:
    changes = conversation.services.setting_changes
    conversation.services.live.refresh()
    changes.take_up(conversation.staging)
    conversation.staging.sync()
    return verbs.SettingNotes(changes.waiting(), changes.failed(), list(changes.notes()))
