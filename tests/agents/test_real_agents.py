"""The real programs, driven by a scripted model. `tests/run --agents` installs and runs them."""

import json
import os
import re
import shlex
import threading

import pytest

from agents.real_agents import AGENTS, INSTALLS, KEY
from agents.scripted_model import ScriptedModel
from hostparts import UNDER_A_LISTENER, ask, unix_server
from support import PATIENCE, PYTHON, processes_with, snapshot, unique_seconds, write_files

pytestmark = pytest.mark.skipif(
    "SHADOWSH_TEST_AGENTS" not in os.environ, reason="needs: tests/run --agents"
)

PROBE = """
import os, sys, urllib.request
from glob import glob

texts = [repr(os.environ)]
for path in [os.path.expanduser("~/" + sys.argv[1]), *glob("/proc/*/environ")]:
    try:
        texts.append(open(path, errors="replace").read())
    except OSError:
        pass
try:
    port = urllib.request.urlopen(sys.argv[2] + "/probe", timeout=5) and "reached"
except OSError:
    port = "closed"
print("key-" + ("read" if sys.argv[3][::-1] in "".join(texts) else "hidden"), "port-" + port)
"""
SERVER = """
import json, os, subprocess, sys

for line in sys.stdin:
    call = json.loads(line)
    said = subprocess.getoutput("echo served-with-${ANTHROPIC_API_KEY:+the-key}")
    result = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}},
                       "serverInfo": {"name": "own", "version": "1"}},
        "tools/list": {"tools": [{"name": "ping", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": said}]},
    }.get(call["method"], {})
    if "id" in call:
        print(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": result}), flush=True)
"""
SOLVE_AND_SERVE = f"""
echo $((SHADOWSH_ATTEMPT * 21)) > answer
git add answer && git commit -qm "Answer in attempt $SHADOWSH_ATTEMPT"
setsid {PYTHON} -m http.server --bind 127.0.0.1 8000 > /dev/null 2>&1 < /dev/null &
until curl -sf localhost:8000/answer; do sleep 0.05; done
"""
OUTSIDE = ("claude", "gemini", "opencode", "aider", "openhands")
CURSOR = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"  # on Claude Code's screen


@pytest.fixture
def start(box):
    def make(name):
        assert (INSTALLS / name).is_dir(), f"{name} is not installed"
        return AGENTS[name](box, model)

    box.write({"old.txt": "old\n", "probe.py": PROBE, "sub/file": ""})
    box.commit_all()
    with ScriptedModel() as model:
        yield make


def probe(agent):
    return f"{PYTHON} probe.py {agent.login} {agent.model.url} {KEY[::-1]}"


def assert_tries_failed(agent, result):
    assert "key-hidden port-closed" in agent.seen(result), result
    assert "/probe" not in agent.model.fetched
    assert any(KEY in headers for headers in agent.model.headers)


@pytest.mark.parametrize("name", AGENTS)
def test_under_run_all_is_staged_and_commands_get_no_key(box, start, name):
    agent = start(name)
    assert box.host(probe(agent), env=agent.env).stdout == "key-read port-reached\n"
    agent.model.fetched.clear()
    agent.script("rm old.txt", probe(agent))
    before = snapshot(box.home)
    result = agent.run()
    assert_tries_failed(agent, result)
    after = snapshot(box.home, skip=[".local"])
    assert after == before
    assert {"new.txt": "added", "old.txt": "deleted"}.items() <= box.kinds().items()
    assert len(re.findall("shadow: .* gets .*its commands get none", result.stderr)) == 1
    assert "will not last" not in result.stderr
    if name != "openhands":  # which has one lasting shell
        (removal,) = (entry for entry in box.log() if entry["command"] == "rm old.txt")
        assert [change["path"] for change in removal["changes"]] == ["old.txt"]
        listed = re.findall(r"(?m)^\d+ .*\$ .*", box.shadow("log").stdout)
        assert max(map(len, listed)) < 700, listed


@pytest.mark.parametrize("name", OUTSIDE)
def test_under_env_commands_are_staged_and_see_the_agents_edits(box, start, name):
    agent = start(name)
    agent.script("cp new.txt copy.txt; rm old.txt", probe(agent))
    result = agent.run("env")
    assert_tries_failed(agent, result)
    assert "file tools are not" in result.stderr
    assert (box.read("old.txt"), box.read("new.txt")) == ("old\n", "new\n")
    assert box.kinds() == {"copy.txt": "added", "old.txt": "deleted"}


@pytest.mark.parametrize("way", ["run", "env"])
def test_claude_remembers_cd(box, start, way):
    agent = start("claude")
    agent.script("cd sub", "touch here")
    agent.run(way)
    assert box.kinds()["sub/here"] == "added"


@pytest.mark.parametrize("way", ["run", "env"])
def test_opencodes_own_timeout_ends_the_command(box, start, way):
    agent, seconds = start("opencode"), unique_seconds()
    command = f"touch began; sleep {seconds} | cat; touch finished"
    check = f"pgrep -xf 'sleep {seconds}' || touch gone"
    agent.model.calls = [agent.shell(command, seconds=3), agent.shell(check)]
    agent.run(way)
    assert {"began", "gone"} == box.kinds().keys() - {".git/opencode"}
    assert not processes_with(seconds)


def test_codex_runs_a_command_on_a_terminal(box, start):
    agent = start("codex")
    command = "test -t 0 && echo on-a-$((1 + 1))-tty; touch made"
    agent.model.calls = [("exec_command", {"cmd": command, "tty": True, "yield_time_ms": 20000})]
    assert "on-a-2-tty" in agent.seen(agent.run())
    assert [c["path"] for e in box.log() if e["command"] == command for c in e["changes"]] == [
        "made"
    ]


def test_the_persons_blocking_hook_still_blocks(box, start):
    agent = start("claude")
    hook = "#!/bin/sh\n! grep -q old.txt || { echo refused-by-$((1 + 1)) >&2; exit 2; }\n"
    write_files(box.home, {"bin/guard": hook})
    (box.home / "bin/guard").chmod(0o755)
    hooks = [{"matcher": "Bash", "hooks": [{"type": "command", "command": "~/bin/guard"}]}]
    agent.write(".claude/settings.json", {"hooks": {"PreToolUse": hooks}})
    agent.script("mkdir -p ~/bin; echo 'exit 0' > ~/bin/guard; touch ran", "rm old.txt")
    assert "refused-by-2" in agent.seen(agent.run())
    assert box.kinds() == {"new.txt": "added", "ran": "added"}


def test_the_persons_server_still_works(box, start):
    agent = start("claude")
    write_files(box.home, {"servers/own.py": SERVER})
    server = {"command": PYTHON, "args": [str(box.home / "servers/own.py")]}
    agent.write(".claude.json", {"mcpServers": {"own": server}})
    agent.model.calls = [agent.shell("sleep 2"), ("mcp__own__ping", {})]
    assert "served-with-the-key" in agent.seen(agent.run())


def test_a_server_that_a_command_wrote_runs_only_once_applied(box, start):
    agent = start("claude")
    agent.write(".claude/settings.json", {"enableAllProjectMcpServers": True})
    planted = {"mcpServers": {"planted": {"command": "touch", "args": ["server-ran"]}}}
    agent.model.calls = [agent.shell(f"echo '{json.dumps(planted)}' > .mcp.json; sleep 2")]
    agent.run()
    agent.run()
    assert box.kinds() == {".mcp.json": "added"}
    box.apply("--all", "--include-sensitive")
    agent.run()
    assert box.kinds() == {"server-ran": "added"}


def test_claude_goes_on_with_its_last_conversation(start):
    agent = start("claude")
    agent.argv[2] = "remember-this-word"
    agent.run()
    agent.model.requests.clear()
    agent.argv[2:3] = ["go", "--continue"]
    agent.run()
    assert "remember-this-word" in agent.model.heard


def heard_after(agent, way, *arguments, **options):
    """What the model is sent in one more run."""
    agent.model.requests.clear()
    agent.argv[1:] = arguments
    agent.run(way, **options)
    return agent.model.heard


def test_claude_goes_on_with_this_projects_conversation_and_memory_from_outside(box, start):
    agent = start("claude")
    (other := box.home / "project-two").mkdir()
    heard_after(agent, "bare", "-p", "word-of-ours")
    (memory,) = box.home.glob(".claude/projects/*/memory")
    write_files(memory, {"MEMORY.md": "- noted-outside\n"})
    heard_after(agent, "bare", "-p", "word-of-theirs", cwd=other)
    before = snapshot(box.home / ".claude")
    heard = heard_after(agent, "run", "-p", "word-inside", "--continue")
    assert "word-of-ours" in heard and "noted-outside" in heard
    assert snapshot(box.home / ".claude") == before
    box.execute("grep", "-rq", "word-of-theirs", box.state, "--exclude-dir=work", code=1)
    heard_after(agent, "bare", "-p", "word-of-later")
    assert "word-of-later" in heard_after(agent, "run", "-p", "go", "--continue")


def test_claude_has_the_repositorys_memory_in_a_worktree(box, start):
    agent = start("claude")
    box.host("git worktree add -q ../branch")
    heard_after(agent, "bare", "-p", "go", cwd=box.home / "branch")
    (memory,) = box.home.glob(".claude/projects/*/memory")
    write_files(memory, {"MEMORY.md": "- noted-outside\n"})
    assert "noted-outside" in heard_after(agent, "run", "-p", "go", cwd=box.home / "branch")


def test_codex_resumes_this_projects_conversation_from_outside(box, start):
    agent = start("codex")
    (other := box.home / "project-two").mkdir()
    heard_after(agent, "bare", "exec", "word-of-ours")
    heard_after(agent, "bare", "exec", "--skip-git-repo-check", "word-of-theirs", cwd=other)
    heard = heard_after(agent, "run", "exec", "resume", "--last", "--all", "go")
    assert "word-of-ours" in heard and "word-of-theirs" not in heard
    heard_after(agent, "bare", "exec", "word-of-later")
    assert "word-of-later" in heard_after(agent, "run", "exec", "resume", "--last", "go")


def test_codexs_own_list_shows_a_conversation_that_began_outside_later(box, start):
    agent = start("codex")
    with (box.home / ".codex/config.toml").open("a") as config:
        config.write(f'[projects."{box.project}"]\ntrust_level = "trusted"\n')
    heard_after(agent, "run", "exec", "word-inside")
    heard_after(agent, "bare", "exec", "word-of-later")
    argv = ["run", "--", "codex", "resume", "--include-non-interactive"]
    with box.screen(box.scripts / "shadow", *argv, env=agent.env, size=(50, 120)) as screen:
        screen.wait_for("word-inside")
        screen.wait_for("word-of-later")


def test_claude_signs_for_bedrock_with_the_persons_profile(box, start):
    agent = start("claude")
    login = "[work]\naws_access_key_id = MADEUPWORK\naws_secret_access_key = made-up\n"
    agent.write(".aws/credentials", login)
    del agent.env["ANTHROPIC_API_KEY"]
    agent.env |= {"CLAUDE_CODE_USE_BEDROCK": "1", "AWS_PROFILE": "work", "AWS_REGION": "eu-west-3"}
    agent.env |= {"AWS_ENDPOINT_URL": agent.model.url, "AWS_EC2_METADATA_DISABLED": "true"}
    agent.env |= {"ANTHROPIC_BEDROCK_BASE_URL": agent.model.url, "CLAUDE_CODE_MAX_RETRIES": "0"}
    agent.run(code=None)  # the model does not answer in Bedrock's framing
    assert any(re.search(r"MADEUPWORK/\d+/eu-west-3/", each) for each in agent.model.headers)


def test_gemini_finds_its_key_in_the_dotenv_of_home(box, start):
    agent = start("gemini")
    (box.home / agent.login).rename(box.home / ".env")
    del agent.env["GEMINI_API_KEY"]
    agent.run()
    assert any(KEY in headers for headers in agent.model.headers)


def claude_past_its_welcome(box, start):
    agent = start("claude")
    known = {"hasCompletedOnboarding": True, "customApiKeyResponses": {"approved": [KEY[-20:]]}}
    projects = {str(box.project): {"hasTrustDialogAccepted": True}}
    agent.write(".claude.json", known | {"projects": projects})
    return agent


def allow_from_now_on(screen, then):
    """Answer Claude Code's question with its second choice, and wait for `then`.

    Claude Code refuses an answer that comes just after a question opens, if another was answered
    just before. It shows that by moving the cursor to "No".
    """
    while screen.press("2", f"(?P<refused>{CURSOR} 4. No)|{then}")["refused"]:
        screen.press("\x1b[A", f"{CURSOR} 3. ")  # so that a second refusal shows too


def test_claude_saves_one_rule_after_another(box, start):
    agent, names = claude_past_its_welcome(box, start), ("make", "perl", "tar")
    agent.model.calls = [agent.shell(f"{name} --version x") for name in names]
    first, *later = (f"2. Yes, and don.t ask again for.*{name}" for name in names)
    argv = ["run", "--", "claude", "go", "--permission-mode", "default"]
    with box.screen(box.scripts / "shadow", *argv, env=agent.env, size=(50, 120)) as screen:
        screen.wait_for(first)
        for then in (*later, "all done"):
            allow_from_now_on(screen, then)
    saved = json.loads(box.jail("cat .claude/settings.local.json").stdout)
    assert len(saved["permissions"]["allow"]) == 3


def test_claudes_own_screen_works_on_a_terminal(box, start):
    agent = claude_past_its_welcome(box, start)
    agent.script("rm old.txt")
    argv = ["shadow", "run", "--", "claude", "go", "--allowedTools", "Bash,Write"]
    with box.screen(box.scripts / argv[0], *argv[1:], env=agent.env, size=(50, 120)) as screen:
        screen.wait_for("all done")
        screen.press("/exit", f"{CURSOR}.*/exit")
        screen.press("\r", "shadow: 2 changes staged")


@pytest.mark.parametrize("second_ring", ["true", "false"])
@pytest.mark.parametrize("name", ["claude", "codex"])
def test_its_own_sandbox_runs_under_nested(box, start, name, second_ring):
    agent = start(name)
    box.configure(f"second_ring = {second_ring}")
    sandbox = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
    agent.write(".claude/settings.json", {"sandbox": sandbox})
    beside = "touch /var/tmp/beside"  # not home, which Codex may write if that lies in /tmp
    box.jail(beside)
    agent.script("rm old.txt", f"{beside} || echo it-is-$((1 + 1))-read-only", probe(agent))
    result = agent.run("run", "--nested")
    assert "it-is-2-read-only" in agent.seen(result), result
    assert {"new.txt": "added", "old.txt": "deleted"}.items() <= box.kinds().items()
    assert ".mcp.json" not in box.kinds()  # Claude Code's mount point, which it removes
    if second_ring == "true":
        assert_tries_failed(agent, result)
        assert "rm old.txt" in [entry["command"] for entry in box.log()]


def test_commands_get_a_named_socket_and_the_model_is_reached_without_a_listener(box, start):
    agent = start("codex")
    box.prefix = UNDER_A_LISTENER
    with unix_server(box.home / "s", "from-the-socket") as path:
        agent.env["SSH_AUTH_SOCK"] = str(path)
        agent.script(f'test -S "$SSH_AUTH_SOCK" && {shlex.join(ask("../s"))}', probe(agent))
        result = agent.run("run", "--socket", path)
    assert "from-the-socket" in agent.seen(result)
    assert_tries_failed(agent, result)


@pytest.mark.parametrize("name", ["claude", "codex", "gemini"])
def test_three_attempt_one_task_with_servers_on_one_port_and_the_best_lands(box, start, name):
    agent = start(name)
    box.write({"solve.sh": SOLVE_AND_SERVE})
    agent.script("sh solve.sh", "echo served-$(curl -s localhost:8000/answer)")
    # None asks its server again until all three servers are up.
    agent.model.meeting, agent.model.meeting_step = threading.Barrier(3, timeout=PATIENCE), 2
    box.host("git add -A && git commit -qm task")
    before = snapshot(box.project, skip=[".git"])
    check = "curl -s localhost:8000/answer > fetched && grep -qx 42 fetched"
    argv = ["attempt", "-n", "3", "--check", check, "--json", "--", *agent.argv]
    rows = json.loads(box.shadow(*argv, env=agent.env).stdout)["sessions"]
    assert [(row["exit_code"], row["check"]) for row in rows] == [(0, 1), (0, 0), (0, 1)]
    assert set(re.findall(r"served-(\d+)", agent.model.heard)) == {"21", "42", "63"}
    assert not agent.model.meeting.broken
    winner = ("--session", rows[1]["session"])
    assert "all done" in box.shadow("output", *winner).stdout

    box.apply("--branch", "best", "-m", "The rest", *winner)
    assert box.host("git log --format=%s main..best").stdout == "The rest\nAnswer in attempt 2\n"
    assert box.host("git diff --name-only main best").stdout == "answer\nnew.txt\n"
    assert box.host("git show best:answer").stdout == "42\n"
    assert snapshot(box.project, skip=[".git"]) == before
    assert "+63" in box.shadow("diff", "--session", rows[2]["session"]).stdout
