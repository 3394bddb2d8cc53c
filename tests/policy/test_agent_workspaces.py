"""A project that an agent has put inside its own profile, such as ~/.codex/worktrees."""

import pytest

from support import PYTHON, assert_cause_and_hint, write_files

SECRET = "made-up-secret"
AGENT = f"""#!{PYTHON}
import os, subprocess
print(open(os.path.expanduser("~/.codex/auth.json")).read(), flush=True)
open("by-agent", "w").close()
subprocess.run("cat a.txt ~/.codex/auth.json; touch by-command", shell=True)
"""


def move_to_worktree(box, place):
    box.write({"a.txt": "text\n"})
    box.commit_all()
    box.host(f"git worktree add -q -b work {box.home / place}")
    box.project = box.home / place


@pytest.mark.parametrize(
    ("profile", "below"),
    [
        (".codex", "worktrees/ab12/app"),
        (".cursor", "worktrees/app/xyz"),
        (".gemini", "antigravity/scratch/app"),
        (".local/share/opencode", "worktree/1f/app"),
        ("moved", "worktrees/ab12/app"),
    ],
)
def test_work_there_lands_and_the_profile_stays_hidden(box, profile, below):
    move_to_worktree(box, f"{profile}/{below}")
    top = box.home / profile
    private = ["auth.json", "sessions/one", "bin/tool", "lib/data"]
    write_files(top, dict.fromkeys(private, SECRET))
    (top / "bin/tool").chmod(0o755)
    box.env["PATH"] += f":{top}/bin:{top}"
    if profile == "moved":
        box.env["CODEX_HOME"] = str(top)
    search = f"grep -rl {SECRET} {top}"
    assert len(box.host(search).stdout.split()) == len(private)
    assert box.jail(search, code=1).stdout == ""
    box.jail("echo more >> a.txt; git commit -qam second")
    box.apply()
    assert box.host("git log -1 --format=%s; cat a.txt").stdout == "second\ntext\nmore\n"


@pytest.mark.parametrize(
    "place", [".codex", ".codex/worktrees", ".codex/sessions/a", ".ssh/worktrees/a"]
)
def test_the_rest_of_a_profile_is_no_project(box, place):
    (box.home / place).mkdir(parents=True)
    (box.home / ".claude").mkdir()
    (box.home / ".claude/worktrees").symlink_to(box.home / ".codex")
    refused = box.shadow("run", "--project", box.home / place, "--", "true", code=125)
    assert_cause_and_hint(refused, "hidden from the jail")


def test_a_missing_file_of_the_project_is_not_called_a_credential(box):
    move_to_worktree(box, ".codex/worktrees/ab12/app")
    assert "credentials are hidden" in box.jail("cat ~/.codex/auth.json", code=1).stderr
    assert "shadowsh:" not in box.jail(f"cat {box.project}/missing", code=1).stderr


def test_the_agent_itself_runs_there_and_its_commands_lack_its_login(box):
    move_to_worktree(box, ".codex/worktrees/ab12/app")
    write_files(box.home, {".codex/auth.json": SECRET, "tools/bin/agent": AGENT})
    (program := box.home / "tools/bin/agent").chmod(0o755)
    for _ in range(2):  # the second run clears the agent's home
        said = box.shadow("run", "--agent", "codex", "--", program).stdout
        assert said == f"{SECRET}\ntext\n"
        assert box.kinds() == {"by-agent": "added", "by-command": "added"}
    assert not (box.project / "by-agent").exists()
