"""An agent's own key as a credential, with a made-up agent."""

import pytest
from credentials.keyed import KEY, found_in_state, keyed_world

from agents.made_up import run_as

OTHER_KEY = "made-up-key-for-commands"
PROGRAM = """
    import urllib.request

    own = os.environ["ANTHROPIC_API_KEY"]
    request = urllib.request.Request("https://api.test/page", headers={"X-Api-Key": own})
    print(urllib.request.urlopen(request).read().decode(), own)
    print(sh("echo ${ANTHROPIC_API_KEY:-unset}"))
    Path("stand-in").write_text(own)
    print(sh('curl -s -H "X-Api-Key: $(cat stand-in)" https://api.test/page'))
    print(sh('curl -s -H "X-Api-Key: $TOKEN" https://other.test/page'))
"""


@pytest.mark.parametrize("is_configured", [False, True], ids=["flag", "config"])
def test_the_agent_uses_its_key_and_its_commands_cannot(box, is_configured):
    entry = "ANTHROPIC_API_KEY@api.test"
    entries = ["TOKEN@other.test", entry] if is_configured else ["TOKEN@other.test"]
    box.configure(f'allow_host = ["api.test"]\ncredential = {entries}')
    box.env |= {"ANTHROPIC_API_KEY": KEY, "TOKEN": OTHER_KEY}
    with keyed_world(box) as world:
        world.accept(KEY, OTHER_KEY)
        options = [] if is_configured else ["--credential", entry]
        result = run_as(box, "claude", PROGRAM, options=options)
        stand_in = result.stdout.split()[1]
        assert result.stdout == f"served {stand_in}\nunset\nwho are you?\nserved\n"
        assert [each["key"] for each in world.heard] == [KEY, stand_in, OTHER_KEY]
    assert "a stand-in for ANTHROPIC_API_KEY" in result.stderr
    assert found_in_state(box) == []


def test_an_agent_that_reads_its_key_from_a_dotenv_file_finds_the_stand_in(box):
    box.write({".env": f"OPENAI_API_KEY={KEY}\n"})
    program = 'print(Path(".env").read_text(), os.environ["OPENAI_API_KEY"], sep="")'
    result = run_as(box, "aider", program, options=["--credential", "OPENAI_API_KEY@api.test"])
    line, stand_in = result.stdout.split()
    assert line == f"OPENAI_API_KEY={stand_in}" and stand_in != KEY
