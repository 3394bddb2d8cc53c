"""Real agents with their own tools off, through `shadow mcp`. `tests/run --agents` runs them."""

import json
import os

import pytest

from agents.real_agents import Claude, Cline
from agents.scripted_model import ScriptedModel
from support import snapshot, write_files

pytestmark = pytest.mark.skipif(
    "SHADOWSH_TEST_AGENTS" not in os.environ, reason="needs: tests/run --agents"
)

TASK = [
    ("read_file", {"path": "greet.sh"}),
    ("edit_file", {"path": "greet.sh", "old": "helo", "new": "hello"}),
    ("write_file", {"path": "docs/new.txt", "content": "new\n"}),
    ("checkpoint", {"name": "good"}),
    ("run", {"command": "rm -r greet.sh docs"}),
    ("restore", {"name": "good"}),
    ("run", {"command": "sh greet.sh | tr a-z A-Z"}),
    ("read_file", {"path": "../private"}),
    ("status", {}),
    ("diff", {}),
]


@pytest.fixture
def model(box):
    box.write({"greet.sh": "echo helo\n"})
    write_files(box.home, {"private": "private text"})
    box.commit_all()
    with ScriptedModel() as model:
        yield model


def do_the_task(agent, prefix, *last_calls):
    """The model first tries the agent's own tools, which would write to the project."""
    box, model = agent.box, agent.model
    model.calls = [agent.edit(), agent.shell("touch unjailed")]
    model.calls += [(prefix + name, arguments) for name, arguments in TASK]
    model.calls += last_calls
    before = snapshot(box.project)
    agent.run("bare")
    assert snapshot(box.project) == before
    assert box.kinds() == {"greet.sh": "modified", "docs": "added", "docs/new.txt": "added"}
    for heard in ("HELLO", "outside the view", "modified  greet.sh", "+echo hello"):
        assert heard in model.heard
    assert "private text" not in model.heard


def test_claude_code_does_a_task_and_the_project_is_untouched(box, model):
    agent = Claude(box, model)
    box.execute("claude", "mcp", "add", "shadow", "--", "shadow", "mcp", env=agent.env)
    agent.argv = ["claude", "-p", "go", "--tools", "", "--allowedTools", "mcp__shadow"]
    # Or its first turn may start before the server has.
    agent.env |= dict.fromkeys(["CLAUDE_CODE_MCP_STARTUP_WAIT_MS", "MCP_TIMEOUT"], "100000")
    do_the_task(agent, "mcp__shadow__")
    offered = {tool["name"] for request in model.requests for tool in request.get("tools", ())}
    offered.discard("DeferredToolPlaceholder")
    assert offered == {f"mcp__shadow__{name}" for name, _ in TASK}


def test_cline_does_a_task_and_the_project_is_untouched(box, model):
    agent = Cline(box, model)
    server = {
        "command": str(box.scripts / "shadow"),
        "args": ["mcp", "--project", str(box.project)],
    }
    own = ["run_commands", "editor", "apply_patch", "read_files", "search_codebase"]
    own += ["fetch_web_content", "spawn_agent"]
    agent.write(".cline/data/settings/global-settings.json", {"disabledTools": own})
    agent.write(
        ".cline/data/settings/cline_mcp_settings.json",
        {"mcpServers": {"shadow": server | {"timeout": 600}}},
    )
    ending = {"summary": "The work that was asked for is done.", "verified": True}
    do_the_task(agent, "shadow__", ("submit_and_exit", ending))
    assert '"run_commands"' not in json.dumps([request.get("tools") for request in model.requests])
