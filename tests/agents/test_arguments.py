"""What is read from an agent's command line: added directories, and its own sandbox."""

import shlex

import pytest

from shadowsh.agents.arguments import added_directories, is_sandbox_off, with_sandbox_off
from shadowsh.agents.profiles import Profiles
from shadowsh.config.settings import Settings

from agents.made_up import run_as

PROFILES = Profiles(Settings([])).all


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("claude --add-dir ../a ../b -p ../c", "a b"),
        ("claude --add-dir=../a ../b", "a"),
        ("claude --add-dir ../a/ --add-dir ~/b ../a", "a b"),
        ("claude --add-dir ../a 'fix the bug' ../missing ''", "a"),
        ("claude -p -- --add-dir ../a", ""),
        ("claude --add-dir", ""),
        ("codex --add-dir ../a ../b", "a"),
        ("codex --add-dir ../a exec --add-dir=../b", "a b"),
        ("codex --add-dir inner -C ../c", "c/inner"),
        ("codex -C../c --add-dir=inner", "c/inner"),
        ("gemini --include-directories '../a, ../b,' ../c", "a b"),
        ("gemini --includeDirectories=~/a --include-directories ../c", "a c"),
        ("aider --add-dir ../a", ""),
    ],
)
def test_added_directories_are_read_as_each_agent_reads_them(tmp_path, monkeypatch, line, expected):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("project", "a", "b", "c/inner"):
        (tmp_path / name).mkdir(parents=True)
    name, *arguments = shlex.split(line)
    found = added_directories(PROFILES[name], arguments, str(tmp_path / "project"))
    assert found == [str(tmp_path / each) for each in expected.split()]


@pytest.mark.parametrize(
    ("line", "is_off"),
    [
        ("codex exec go", True),
        ("codex -s workspace-write", True),
        ("codex --sandbox=danger-full-access", True),
        ("codex --yolo", True),
        ("codex exec -- -s", True),
        ("codex -s read-only", False),
        ("codex -sread-only", False),
        ("codex --approve-for-me", False),
        ("codex -s danger-full-access exec -s read-only", False),
        ("claude", True),
        ("claude --settings own.json", False),
        ("""claude --settings '{"sandbox": {"enabled": true}}'""", False),
        ("""claude --settings '{"model": "m", "sandbox": {"enabled": false}}'""", True),
        ("gemini --sandbox", True),
        ("cursor", True),
        ("cursor --sandbox enabled", False),
    ],
)
def test_the_sandbox_counts_as_off_only_if_it_is(line, is_off):
    name, *arguments = shlex.split(line)
    assert is_sandbox_off(PROFILES[name], with_sandbox_off(PROFILES[name], arguments)) is is_off


def test_the_banner_says_what_a_sandbox_that_is_left_on_needs(box):
    assert run_as(box, "codex", "").stderr.endswith("its own sandbox is off\n")
    left_on = run_as(box, "codex", "", "-s", "read-only").stderr
    wrapped = box.shadow("run", "--agent", "codex", "--", "true").stderr
    for said in (left_on, wrapped):
        assert "needs --nested" in said and "is off" not in said
