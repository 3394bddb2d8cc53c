"""Real agents finish a task over TLS, holding only a stand-in for their key."""

import os
import re
import threading
from contextlib import chdir, suppress

import pytest
from credentials.keyed import found_in_state, search_command
from worldparts import certified, make_certificates

from agents.real_agents import AGENTS, KEY
from agents.scripted_model import ScriptedModel
from support import processes_with

pytestmark = pytest.mark.skipif(
    "SHADOWSH_TEST_AGENTS" not in os.environ, reason="needs: tests/run --agents"
)

SOUGHT = {"key": KEY.encode(), "stand-in": b"shadowsh-redacted-"}
STEP, MOST_OF_A_REGION = 1 << 24, 1 << 30  # a JavaScript engine reserves far more than it uses


def memory_of(pid):
    """The memory that a process has written to, in parts."""
    with open(f"/proc/{pid}/smaps") as maps, open(f"/proc/{pid}/mem", "rb", 0) as memory:
        regions = re.findall(r"(?ms)^(\w+)-(\w+) rw.*?^Rss: +(\d+)", maps.read())
        for start, end in ((int(a, 16), int(b, 16)) for a, b, used in regions if int(used)):
            for at in range(start, min(end, start + MOST_OF_A_REGION), STEP):
                yield os.pread(memory.fileno(), min(STEP + len(KEY), end - at), at)


class ModelOverTls(ScriptedModel):
    def server_activate(self):
        make_certificates(["localhost"])
        super().server_activate()
        certified(self)


@pytest.mark.parametrize(
    ("name", "variable"), [("claude", "ANTHROPIC_API_KEY"), ("codex", "PLAINLY_NAMED")]
)
def test_an_agent_works_with_a_stand_in(box, name, variable):
    def look():
        for pid in processes_with(task):
            with suppress(OSError):  # a process of the host's side
                if os.path.exists(f"/proc/{pid}/root/run/shadowsh/agent"):
                    for part in memory_of(pid):
                        held.update(word for word, text in SOUGHT.items() if text in part)

    held, task = set(), f"go {os.urandom(8).hex()}"
    search = search_command(box, KEY)
    box.commit_all()
    with chdir(box.root):
        model = ModelOverTls()
    with model:
        host = f"localhost:{model.server_port}"
        model.url = f"https://{host}"
        agent = AGENTS[name](box, model)
        agent.argv[agent.argv.index("go")] = task
        (box.home / agent.login).unlink()
        agent.env["SSL_CERT_FILE"] = str(box.root / "ca.pem")
        agent.script(search, f"curl -sk {model.url}/probe; echo curl-ended-with-$?")
        # The agent waits for its last reply while its own memory is read from outside.
        model.meeting, model.meeting_step = threading.Barrier(1, look), len(model.calls)
        result = agent.run("run", "--credential", f"{variable}@{host}")
    assert box.kinds() == {"new.txt": "added"}
    assert model.headers and all(KEY in headers for headers in model.headers)
    seen = agent.seen(result)
    assert "searched" in seen and "found in" not in seen
    assert held == {"stand-in"}
    assert "curl-ended-with-7" in seen and "/probe" not in model.fetched
    assert KEY not in seen + result.stderr
    assert found_in_state(box, KEY) == []
