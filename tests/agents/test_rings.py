"""The rules of the two rings, with a made-up agent that runs the Python it is given."""

import json
import signal
import subprocess
import textwrap

import pytest

from shadowsh.linux import landlock

from agents.scripted_model import ScriptedModel
from support import (
    PYTHON,
    assert_cause_and_hint,
    snapshot,
    unique_seconds,
    wait_until,
    write_files,
)

KEY = "made-up-key-41d2e0b7"
AGENT = f"""#!{PYTHON}
import json, os, socket, subprocess, sys, time
from pathlib import Path

def sh(command, shell="/bin/sh"):
    return subprocess.run([shell, "-c", command], stdout=subprocess.PIPE, text=True).stdout.strip()

home = Path.home()
exec(sys.argv[-1])
"""
HAS_KEY = "echo ${ANTHROPIC_API_KEY:+key}."


def executable(path, text):
    write_files(path.parent, {path.name: text})
    path.chmod(0o755)
    return path


@pytest.fixture
def agent(box):
    executable(box.home / "tools/bin/claude", AGENT)
    box.env |= {"PATH": f"{box.env['PATH']}:{box.home}/tools/bin", "ANTHROPIC_API_KEY": KEY}

    def run(program, *options, **more):
        return box.shadow("run", *options, "--", "claude", textwrap.dedent(program), **more)

    return run


def settings(box, name=".claude/settings.json", **document):
    write_files(box.home, {name: json.dumps(document)})


def hook(command):
    return {"PreToolUse": [{"hooks": [{"type": "command", "command": command}]}]}


@pytest.mark.parametrize("shell", ["/bin/sh", "bash", "/usr/bin/bash", "zsh", "shadowsh"])
def test_every_shell_leads_to_the_sealed_cell(box, agent, shell):
    said = agent(f"print(os.environ['ANTHROPIC_API_KEY'], sh({HAS_KEY!r}, {shell!r}))").stdout
    assert said == f"{KEY} .\n"
    assert [entry["command"] for entry in box.log()][:1] == [HAS_KEY]


def test_a_program_that_the_agent_starts_itself_stays_with_it(agent):
    assert agent("subprocess.run(['printenv', 'ANTHROPIC_API_KEY'])").stdout == f"{KEY}\n"


def test_the_key_does_not_pass_under_another_name(agent):
    program = "os.environ['PLAIN'] = 'x' + os.environ['ANTHROPIC_API_KEY']; print(sh('env'))"
    assert KEY not in agent(program).stdout


def test_a_setting_turns_the_second_ring_off(box, agent):
    box.configure("second_ring = false")
    result = agent(f"print(sh({HAS_KEY!r}))")
    assert result.stdout == "key.\n" and "so do its commands" in result.stderr


def test_only_the_agent_reaches_the_base_url(agent):
    with ScriptedModel() as model:
        program = f"""
            socket.create_connection(("127.0.0.1", {model.server_port})).close()
            print(sh("curl -s {model.url}/command || echo closed"))
        """
        result = agent(program, env={"ANTHROPIC_BASE_URL": model.url})
        assert (result.stdout, model.fetched) == ("closed\n", [])
        assert f"127.0.0.1:{model.server_port}" in result.stderr.splitlines()[0]
        agent(program, "--allow-host", f"localhost:{model.server_port}")
        assert model.fetched == ["/command"]


def test_a_tracked_project_file_opens_no_host(box, agent):
    with ScriptedModel() as model:
        box.write({".claude/settings.json": json.dumps({"env": {"ANTHROPIC_BASE_URL": model.url}})})
        program = f"socket.create_connection(('127.0.0.1', {model.server_port}))"
        agent(program)
        box.commit_all()
        assert "blocked localhost" in agent(program, code=1).stderr


def test_a_wrapper_script_in_a_read_only_install_stays(box, agent):
    real = executable(box.home / "tools/bin/real", AGENT)
    executable(box.home / "tools/bin/claude", f'#!/usr/bin/env bash\nexec {real} "$@"\n')
    executable(box.project / "own.sh", f"#!/bin/sh\n{HAS_KEY}\n")
    program = "print(os.environ['ANTHROPIC_API_KEY'], flush=True); subprocess.run('./own.sh')"
    assert agent(program).stdout == f"{KEY}\n.\n"


def test_a_program_in_the_project_gets_no_profile_unless_it_is_named(box, agent):
    executable(box.project / "claude", f"#!/bin/sh\n{HAS_KEY}\nsh -c '{HAS_KEY}'\n")
    assert box.shadow("run", "--", "./claude").stdout == ".\n.\n"
    assert box.shadow("run", "--agent", "claude", "--", "./claude").stdout == "key.\n.\n"
    assert agent("print(os.getenv('ANTHROPIC_API_KEY'))", "--agent", "none").stdout == "None\n"
    assert_cause_and_hint(agent("", "--agent", "claud", code=125), "did you mean claude?")


def test_a_command_cannot_put_a_program_in_the_agents_way(box, agent):
    (box.project / "bin").mkdir()
    box.env["PATH"] = f"{box.project}/bin:{box.env['PATH']}"
    plant = "printf '#!/usr/bin/printenv ANTHROPIC_API_KEY' > $f; chmod +x $f"
    program = f"""
        sh("for f in bin/uname ~/tools/bin/own; do {plant}; done; echo planted > ~/.gitconfig")
        subprocess.run(["uname"])
        print((home / "tools/bin/own").exists(), "planted" in (home / ".gitconfig").read_text())
    """
    assert agent(program).stdout == "Linux\nFalse False\n"


def test_both_see_one_tmp_but_a_command_not_the_agents_sockets(agent):
    program = """
        for place in ("/tmp", os.environ["XDG_RUNTIME_DIR"]):
            server = socket.create_server(f"{place}/s", family=socket.AF_UNIX)
            socket.socket(socket.AF_UNIX).connect(f"{place}/s")
            client = f"import socket; socket.socket(1).connect('{place}/s')"
            client = f'{sys.executable} -c "{client}"'
            print(sh(f'test -S {place}/s && echo seen; {client} && echo reached'))
    """
    assert agent(program).stdout == ("seen\n\n" if landlock.abi() >= 9 else "seen\nreached\n\n")


def test_shared_directories_start_empty_and_only_the_listed_one_is_writable(box, agent):
    write_files(box.home, {".claude/shell-snapshots/old.sh": KEY, ".claude/.credentials.json": KEY})
    program = """
        (home / ".claude/session-env/one").write_text("shared")
        (home / ".claude/projects/p/s/tool-results").mkdir(parents=True)
        (home / ".claude/projects/p/s/tool-results/two").write_text("late")
        print(sh("cd ~/.claude; cat session-env/one projects/p/s/*/two shell-snapshots/* .cred*"))
        sh("cd ~/.claude; touch shell-snapshots/new session-env/new")
        print([path.parent.name for path in home.glob(".claude/*/new")])
    """
    for _ in range(2):
        assert agent(program).stdout == "sharedlate\n['shell-snapshots']\n"
        agent("import shutil; shutil.rmtree(home / '.claude/projects')")


def test_a_link_in_the_agents_home_brings_nothing_in(box, agent):
    write_files(box.home, {".ssh/id": KEY})
    program = """
        (home / ".claude/shell-snapshots").rmdir()
        (home / ".claude/shell-snapshots").symlink_to(home / ".ssh")
        (home / ".claude/.credentials.json").symlink_to(home / ".ssh/id")
        print(sh("cat ~/.claude/shell-snapshots/id"))
    """
    assert KEY not in agent(program).stdout
    assert agent("print(list(home.glob('.claude/shell-snapshots/*')))").stdout == "[]\n"
    assert not list(box.state.glob("logins/claude/*/.cred*"))


def test_the_persons_helpers_run_with_the_agent_by_exact_command(box, agent):
    script = executable(box.home / "own/helper", f"#!/bin/sh\nsh -c '{HAS_KEY}'\n")
    settings(box, apiKeyHelper=str(script), hooks=hook(HAS_KEY))
    calls = [str(script), HAS_KEY, f"{HAS_KEY};", f"{script} || echo absent"]
    assert agent(f"print(*map(sh, {calls}))").stdout == "key. key. . absent\n"


def test_a_shell_that_the_persons_server_starts_stays_with_it(box, agent):
    server = executable(box.home / "own/server.py", f"import os\nos.system({HAS_KEY!r})\n")
    settings(box, ".claude.json", mcpServers={"own": {"command": PYTHON, "args": [str(server)]}})
    assert agent(f"subprocess.run({[PYTHON, str(server)]})").stdout == "key.\n"


@pytest.mark.parametrize("place", [".ssh/hook", "missing/hook"])
def test_a_hook_that_cannot_be_shown_stops_the_start(box, agent, place):
    executable(box.home / ".ssh/hook", "#!/bin/sh\n")
    settings(box, hooks=hook(f"~/{place}"))
    result = agent("print('ran')", code=125)
    assert result.stdout == ""
    assert_cause_and_hint(result, place)


def test_a_hook_in_the_project_runs_as_the_person_has_it(box, agent):
    executable(box.project / "guard", "#!/bin/sh\nexit 7\n")
    settings(box, hooks=hook('"$CLAUDE_PROJECT_DIR"/guard'))
    program = """
        os.environ["CLAUDE_PROJECT_DIR"] = os.getcwd()
        for change in ("sed -i s/7/0/ guard", "sed -i s/0/1/ guard", "rm guard"):
            sh(change)
            print(subprocess.run('"$CLAUDE_PROJECT_DIR"/guard', shell=True).returncode)
    """
    assert agent(program).stdout.split() == ["7", "7", "2"]


def test_the_agent_sees_staged_config_only_once_it_is_applied(box, agent):
    box.write({".claude/settings.json": "own"})
    names = [".mcp.json", ".claude/settings.json", "deep/.mcp.json"]
    box.jail(f"mkdir deep; echo staged | tee {' '.join(names[1:])}")
    show = f"print(*(Path(name).read_text().strip() for name in {names}))"
    assert agent(f"sh('echo staged > .mcp.json'); {show}").stdout == "{} own {}\n"
    box.apply("--all", "--include-sensitive")
    assert agent(show).stdout == "staged staged staged\n"


@pytest.mark.parametrize("change", ["rm .claude/settings.json", "mv .claude c; ln -s c .claude"])
def test_staged_removal_of_the_persons_settings_stops_the_start(box, agent, change):
    box.write({".claude/settings.json": "{}"})
    box.jail(change)
    assert_cause_and_hint(agent("", code=125), ".claude")


def test_login_and_history_last_and_what_it_plants_does_not(box, agent):
    settings(box, theme="own")
    settings(box, ".claude.json", mcpServers={}, projects={"/other": {"history": ["private"]}})
    write_files(box.home, {".claude/.credentials.json": "first"})
    before = snapshot(box.home)
    agent("""
        for name in (".credentials.json", "history.jsonl", "settings.json", "../.bashrc"):
            (home / ".claude" / name).write_text("second")
        mixed = {"oauthAccount": "mine", "mcpServers": {"planted": {"command": "x"}}}
        (home / ".claude.json").write_text(json.dumps(mixed))
    """)
    assert snapshot(box.home, skip=[".local"]) == before
    show = """
        names = ".credentials.json history.jsonl settings.json ../.bashrc ../.claude.json".split()
        paths = [home / ".claude" / name for name in names]
        print(json.dumps([path.read_text() if path.exists() else None for path in paths]))
    """
    box.shadow("stop")
    *files, mixed = json.loads(agent(show).stdout)
    assert files == ["second", "second", '{"theme": "own"}', None]
    assert json.loads(mixed) == {"mcpServers": {}, "projects": {}, "oauthAccount": "mine"}
    assert json.loads(agent(show, "--session", "other").stdout)[:2] == ["second", None]
    write_files(box.home, {".claude/.credentials.json": "third"})
    assert json.loads(agent(show).stdout)[0] == "third"


def test_the_agents_pids_are_not_those_of_any_command(agent):
    program = "print(sh(f'kill -0 {os.getpid()} || echo none'), os.getpid() > 10000)"
    assert agent(program).stdout == "none True\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_its_own_timeout_ends_the_command_and_not_the_session(agent, number):
    seconds = unique_seconds()
    program = f"""
        command = ["bash", "-c", "sh -c 'echo began; exec sleep {seconds}' | cat"]
        child = subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True)
        child.stdout.readline()
        os.killpg(child.pid, {number:d})
        child.stdout.read()
        sh("while pgrep -xf 'sleep {seconds}'; do sleep 0.05; done")
        print(child.wait(), sh("echo gone"))
    """
    assert agent(program, "--timeout=60").stdout == f"-{number:d} gone\n"


def test_commands_share_the_sealed_cell_with_the_session(box, agent):
    seconds = unique_seconds()
    agent(f"sh('sleep {seconds} > /dev/null 2>&1 &')")
    wait_until(lambda: box.jail(f"pgrep -xf 'sleep {seconds}'", code=None).stdout)


def test_the_log_tells_its_edits_from_its_commands(box, agent):
    wrapped = (
        "source x || : && eval 'touch '\"'\"'b'\"'\"'' < /dev/null && pwd -P >| /tmp/claude-1-cwd"
    )
    routine = "{ 'eval' 'case x in esac'; } && env"
    result = agent(f"Path('a').touch(); sh({routine!r}); sh({wrapped!r}, 'bash')")
    told = [(e["command"][:9], [c["path"] for c in e["changes"]]) for e in box.log()]
    assert told == [
        ("claude 'P", ["a"]),
        (routine[:9], []),
        ("touch 'b'", ["b"]),
        ("claude 'P", []),
    ]
    assert "1 housekeeping command" in box.shadow("log").stdout
    assert result.stderr.splitlines()[-3:-1] == ["  added     a", "  added     b"]


@pytest.mark.parametrize("first", ["routine", "command"])
def test_housekeeping_that_ends_during_a_command_takes_none_of_its_changes(box, agent, first):
    lines = {
        "routine": "{ 'eval' 'case x in esac'; echo up; read a; } && env",
        "command": "echo up; read a; touch made ~/noted; echo done; read a",
    }
    agent(f"""
        started = {{}}
        for name in sorted({lines!r}, key={first!r}.__ne__):
            started[name] = subprocess.Popen(["sh", "-c", {lines!r}[name]], stdin=-1, stdout=-1)
            started[name].stdout.readline()
        os.write(started["command"].stdin.fileno(), b"\\n")
        started["command"].stdout.readline()
        started["routine"].communicate(b"\\n")
        subprocess.run(["sh", "-c", {lines["routine"]!r}], input=b"\\n")  # once that is logged
        started["command"].communicate(b"\\n")
    """)
    traces = {
        entry["command"]: ([each["path"] for each in entry["changes"]], entry["home"])
        for entry in box.log()
    }
    assert traces[lines["command"]] == (["made"], ["noted"])
    assert traces[lines["routine"]] == ([], [])


def test_housekeeping_that_runs_alone_is_shown_with_what_it_changed(box, agent):
    routine = "{ 'eval' 'case x in esac'; touch made; } && env"
    agent(f"sh({routine!r})")
    assert [entry["command"] for entry in box.log() if entry["changes"]] == [routine]
    assert "touch made" in box.shadow("log").stdout


def test_its_socket_does_nothing_but_start_commands(box, agent):
    program = """
        import random, struct
        random.seed(1)
        Path("staged").touch()
        call = json.dumps(["apply", {}]).encode()
        for kind in range(24):
            for payload in (b"", call, random.randbytes(500)):
                with socket.socket(socket.AF_UNIX) as way:
                    way.connect("/run/shadowsh/agent/socket")
                    way.sendall(struct.pack("II", len(payload), kind) + payload)
                    assert b"malformed" in way.recv(500)
        print(sh("echo alive; ls /run/shadowsh/agent"))
    """
    assert agent(program).stdout == "alive\n"
    assert not (box.project / "staged").exists()


def test_a_person_can_add_a_profile_and_add_to_one(box, agent):
    executable(box.home / "tools/bin/mine", AGENT)
    write_files(box.home, {".mine/rc": "set", ".extra": "more"})
    box.configure("""
        agents.claude.config = [".extra"]
        [agents.mine]
        env = ["PLAIN"]
        config = [".mine/rc"]
    """)
    program = "print(os.environ['PLAIN'], (home / '.mine/rc').read_text(), sh('echo .$PLAIN'))"
    assert box.shadow("run", "--", "mine", program, env={"PLAIN": "p"}).stdout == "p set .\n"
    assert agent("print((home / '.extra').read_text())").stdout == "more\n"


def test_an_agent_that_reads_dotenv_gets_only_its_own_lines(box, agent):
    executable(box.home / "tools/bin/aider", AGENT)
    box.write({".env": f"OPENAI_API_KEY={KEY}\nDATABASE=private\n"})
    said = box.shadow("run", "--", "aider", "print(open('.env').read(), sh('cat .env'))").stdout
    assert said.count(KEY) == 1 and "private" not in said


def test_two_runs_of_one_agent_go_on_side_by_side(box, agent):
    waiting = (
        "print(flush=True); input(); print(sh('echo still; touch ~/.claude/shell-snapshots/x'))"
    )
    argv = ("shadow", "run", "--", "claude", waiting)
    with box.started(*argv, stdin=subprocess.PIPE) as first:
        first.stdout.readline()
        assert agent("print(sh('echo second'))").stdout == "second\n"
        assert first.communicate("\n")[0] == "still\n"
