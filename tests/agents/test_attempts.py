"""Several attempts by a made-up agent at once."""

import os

from shadowsh.agents.home import AgentHome
from shadowsh.config.profile import Profile

from agents.test_rings import AGENT, HAS_KEY, KEY, executable
from support import write_files


def test_each_agent_has_its_key_and_neither_its_commands_nor_the_check_do(box):
    program = executable(box.home / "tools/bin/mine", AGENT)
    script = f"""
print(os.environ["ANTHROPIC_API_KEY"], sh({HAS_KEY!r}), sh("echo $SHADOWSH_ATTEMPT"))
(home / ".claude/.credentials.json").write_text(os.environ["SHADOWSH_ATTEMPT"] * 1000)
"""
    write_files(box.home, {".claude/.credentials.json": "first"})
    argv = ["attempt", "-n", "2", "--agent", "claude", "--check", HAS_KEY, "--", program, script]
    box.shadow(*argv, env={"ANTHROPIC_API_KEY": KEY})
    for number in (1, 2):
        session = box.api(f"attempt-1.{number}")
        assert session.output().decode().endswith(f"{KEY} . {number}\n")
        assert session.output(check=True) == b".\n"
    kept = (box.state / "logins/claude/.claude/.credentials.json").read_text()
    assert kept in ("1" * 1000, "2" * 1000)


def test_an_older_login_that_is_saved_late_does_not_replace_a_newer(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    homes = {}
    for written, name in enumerate(("older", "newer"), 1_000_000):
        homes[name] = AgentHome(str(tmp_path / name), "mine", Profile(login=("login",)), {})
        write_files(tmp_path / name, {"login": name})
        os.utime(tmp_path / name / "login", (written, written))
    for name in ("newer", "older"):
        assert homes[name].save_login() is None
        homes[name].close()
    assert (tmp_path / "state/shadowsh/logins/mine/login").read_text() == "newer"
