"""The verb table, and a client's calls through it."""

import pytest

from shadowsh.errors import ShadowError
from shadowsh.protocol import verbs
from shadowsh.supervisor import handlers  # noqa: F401
from shadowsh.supervisor.conversation import HANDLERS, answer

from support import PYTHON

MESSAGE = """
class Count(Request[State]):
    ending: str
"""
HANDLER = """
@handler
def count(conversation: Conversation, request: verbs.Count) -> verbs.State:
    changed = conversation.staging.ledger.changed
    return verbs.State(staged=sum(path.endswith(request.ending.encode()) for path in changed))
"""
CLIENT = """
from shadowsh.client.control import Subscription, ask
from shadowsh.client.locate import locate
from shadowsh.protocol import verbs
"""
LISTENER = f"""{CLIENT}
events = Subscription(locate())
print(events.first_state.staged, flush=True)
while not (state := events.next_state()).staged:
    pass
print(state.staged)
"""


def test_a_new_verb_is_one_message_and_one_handler(box):
    box.use_altered_install(
        {"protocol/verbs.py": MESSAGE, "supervisor/handlers/looking.py": HANDLER}
    )
    box.jail("touch a.py b.py c.txt")
    box.shadow("status")
    script = f"{CLIENT}print(ask(locate(), verbs.Count('.py')).staged)"
    assert box.execute(box.scripts / "python", "-c", script).stdout == "2\n"


def test_each_verb_has_a_handler_and_an_empty_reply():
    assert set(HANDLERS) == set(verbs.verb_table().values())
    for verb in set(HANDLERS) - {verbs.EndLine}:  # a shell that prompts has a session
        empty = verb.reply_type()()
        assert verbs.decode_reply(verbs.encode(empty), verb.reply_type()) == empty


def test_the_jail_may_only_look_and_rewind():
    table = verbs.verb_table()
    open_to_it = {name for name, verb in table.items() if verbs.Caller.JAIL in verb.callers}
    looking = {"Status", "Diff", "CountLines", "Log", "ShowCommits", "ShowEntry"}
    rewinding = {"Checkpoint", "ListCheckpoints", "RemoveCheckpoint", "Restore"}
    assert open_to_it == looking | rewinding
    with pytest.raises(ShadowError, match="inside the jail"):
        answer(None, verbs.Allow(["example.test"]), verbs.Caller.JAIL)


def test_a_name_that_is_not_utf8_survives():
    request = verbs.Diff(["caf\udce9"])
    assert verbs.decode_request(verbs.encode_request(request)) == request


@pytest.mark.parametrize(
    "payload",
    [b"", b"3", b'["Nothing", {}]', b'["Show", {}]', b'["Diff", {"paths": 1}]', b"[[],1]"],
)
def test_what_is_no_request_is_refused(payload):
    with pytest.raises(ValueError):
        verbs.decode_request(payload)


def test_a_subscriber_hears_of_a_change_while_its_command_still_runs(box):
    box.jail("true")
    with box.started(PYTHON, "-c", LISTENER) as listener:
        assert listener.stdout.readline() == "0\n"
        with box.started("shadowsh", "-c", "touch new; sleep 100"):
            assert listener.stdout.readline() == "1\n"
