"""The verbs about the settings of a live session."""

from shadowsh.config.hosts import parse_rules
from shadowsh.errors import ShadowError, not_live
from shadowsh.protocol import verbs
from shadowsh.supervisor.conversation import Conversation, handler


@handler
def allow(conversation: Conversation, request: verbs.Allow) -> verbs.Allowed:
    """Allow hosts until the session's processes are stopped."""
    live = conversation.services.live
    if request.hosts and not conversation.services.cells.has_started:
        raise not_live()
    rules = live.rules({})()
    for host in request.hosts:
        if any(isinstance(r.host, str) and rules.denies(r.host, r.port) for r in parse_rules(host)):
            raise ShadowError(f"{host} is a denied host", "take it out of deny_host")
    live.allowed += [host for host in request.hosts if host not in live.allowed]
    conversation.commands.blocks.forget(request.hosts)
    return verbs.Allowed(live.allowed)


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
