"""A whole task through the official client, and the tools that show and rewind it."""

from shadowsh.mcp.output import MOST_BYTES
from shadowsh.operations.checkpoint import MOST_BY_AGENTS

from mcp_server.editor import connected
from support import snapshot

SECRET = "made-up-7c1e90b2d4f6"


def test_it_has_exactly_the_documented_tools(editor):
    tools = editor.portal.call(editor.client.list_tools).tools
    assert {tool.name: tool.input_schema.get("required", []) for tool in tools} == {
        "run": ["command"],
        "read_file": ["path"],
        "write_file": ["path", "content"],
        "edit_file": ["path", "old", "new"],
        "status": [],
        "diff": [],
        "checkpoint": ["name"],
        "restore": ["name"],
    }
    assert "Unknown tool" in editor.call("apply", fails=True)


def test_a_task_is_staged_and_the_project_is_untouched(box):
    box.write({"greet.sh": "echo helo\n", "old.txt": "old\n"})
    box.commit_all()
    before = snapshot(box.project)
    with connected(box) as editor:
        assert editor.call("status").startswith("nothing staged")
        assert editor.call("diff") == "no staged changes to files"
        editor.call("write_file", path="tests/check.sh", content='[ "$(sh greet.sh)" = hello ]\n')
        editor.run("sh tests/check.sh", fails=True)
        editor.call("edit_file", path="greet.sh", old="helo", new="hello")
        editor.run("sh tests/check.sh && git add -A && git commit -qm 'Fix the greeting'")
        editor.call("checkpoint", name="passing")
        editor.run("rm -r greet.sh old.txt tests")
        assert "deleted   old.txt" in editor.call("status")
        editor.call("restore", name="passing")
        status = editor.call("status")
        assert "Fix the greeting" in status and "old.txt" not in status
        assert "-echo helo\n+echo hello\n" in editor.call("diff")
        assert "greet.sh b/" not in editor.call("diff", paths=["tests"])
    assert snapshot(box.project) == before
    box.apply()
    box.host("sh tests/check.sh")


def test_no_tool_shows_a_secret_or_another_session(shared_box, editor):
    shared_box.write({".env": f"API_TOKEN={SECRET}\n"})
    shared_box.shadow("run", "--session", "rival", "--", "touch", "rivals-file")
    shared_box.api("rival").checkpoint("rivals-mark")
    editor.run("echo PORT=1 >> .env")
    shown = [editor.call("read_file", path=".env"), editor.call("diff"), editor.run("cat .env")]
    assert all("API_TOKEN=" in text for text in shown)
    shown += [editor.call("status"), editor.refusal("edit_file", path=".env", old=SECRET, new="")]
    assert [text for text in shown if SECRET in text or "rival" in text] == []
    editor.refusal("restore", name="rivals-mark")


def test_a_command_cannot_apply(shared_box, editor):
    editor.run("touch wanted; shadow apply --all --yes", fails=True)
    assert not (shared_box.project / "wanted").exists()


def test_diff_is_capped_and_keeps_to_the_view(editor):
    editor.run("seq 100000 > numbers")
    patch = editor.call("diff")
    assert "truncated: output is capped" in patch and len(patch) < MOST_BYTES + 500
    for path in ("../other", "/etc/passwd"):
        assert "outside the view" in editor.refusal("diff", paths=[path])


def test_its_checkpoints_count_as_the_agents(shared_box, editor):
    session = shared_box.api()
    for number in range(MOST_BY_AGENTS):
        editor.call("checkpoint", name=f"step-{number}")
    assert all(each["by_agent"] for each in session.checkpoints())
    assert f"at most {MOST_BY_AGENTS}" in editor.refusal("checkpoint", name="one-more")
    session.checkpoint("the-persons")
    session.remove_checkpoint("step-0")
    editor.call("checkpoint", name="one-more")


def test_the_settings_that_switch_off_an_agents_tools_are_sensitive(shared_box, editor):
    for path in (".roomodes", ".roo/mcp.json", ".cursor/hooks.json", ".cursor/mcp.json"):
        editor.call("write_file", path=path, content="{}")
        assert "sensitive" in shared_box.changes()[path]["flags"]


def test_a_bad_checkpoint_name_is_refused(editor):
    for name in ("../outside", "", "a\0b"):
        editor.refusal("checkpoint", name=name)
        editor.refusal("restore", name=name)
