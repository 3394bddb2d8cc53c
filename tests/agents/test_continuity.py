"""An agent has this project's conversations and memory from outside, and nothing flows back."""

import json
import subprocess

import pytest

from shadowsh.agents import continuity
from shadowsh.agents.conversations import claude_name
from shadowsh.agents.home import AgentHome
from shadowsh.agents.profiles import Profiles
from shadowsh.config.settings import Settings

from agents.made_up import run_as
from support import snapshot, write_files


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def transcript(cwd):
    return "not json\n" + lines({"type": "queue-operation"}, {"cwd": str(cwd)})


def folder(directory):
    return f".claude/projects/{claude_name(str(directory))}"


class Homes:
    """The person's home and an agent's, without a jail."""

    def __init__(self, root):
        self.outside, self.own, self.inside = root / "home", root / "own", root / "own/home"
        self.project = self.outside / "a/b"
        self.project.mkdir(parents=True)
        self.folder = folder(self.project)

    def start(self, name="claude", *, is_in_use=False, **environment):
        profile = Profiles(Settings([])).all[name]
        home = AgentHome(str(self.inside), name, profile, environment)
        try:
            copier = continuity.Continuity(str(self.own), profile, home)
            return copier.bring_in(str(self.project), is_in_use=is_in_use)
        finally:
            home.close()

    @property
    def files(self):
        found = (path for path in self.inside.rglob("*") if path.is_file())
        return {str(path.relative_to(self.inside)): path.read_text() for path in found}


@pytest.fixture
def homes(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    return Homes(tmp_path)


def test_folder_names_follow_claude_codes_rule():
    base = "/tmp/pytest/project/"
    assert claude_name(base + "a.b_c é😀") == "-tmp-pytest-project-a-b-c----"
    assert claude_name("/" + "x" * 300) == "-" + "x" * 199 + "-x8zr69"


def test_claude_gets_this_projects_history_and_no_others(homes):
    project, prompts = homes.project, ".claude/history.jsonl"
    ours = {
        f"{homes.folder}/1.jsonl": transcript(project),
        f"{homes.folder}/1/subagents/agent-1.jsonl": "helper",
        f"{homes.folder}/memory/MEMORY.md": "ours",
        f"{folder(project / 'sub')}/2.jsonl": transcript(project / "sub"),
        ".claude/tasks/1/1.json": "{}",
    }
    others = {
        f"{folder(f'{project}-two')}/3.jsonl": transcript(f"{project}-two"),
        f"{folder(f'{project}-two')}/memory/MEMORY.md": "theirs",
        f"{folder(f'{project}-old')}/memory/MEMORY.md": "theirs",
        f"{homes.folder}/1/tool-results/out.txt": "commands could read this",
        ".claude/tasks/3/1.json": "{}",
        prompts: lines({"project": str(project)}, {"project": f"{project}-two"}, {"project": 1}),
    }
    write_files(homes.outside, ours | others)
    for _ in range(2):
        assert homes.start() == []
        assert homes.files == ours | {prompts: lines({"project": str(project)})}
    first = f"{homes.folder}/1.jsonl"
    assert (homes.inside / first).stat().st_mtime_ns == (homes.outside / first).stat().st_mtime_ns


def test_a_folder_that_two_projects_share_gives_only_our_conversations(homes):
    twin = homes.outside / "a-b"
    assert folder(twin) == homes.folder
    ours = {f"{homes.folder}/1.jsonl": transcript(homes.project)}
    theirs = {f"{homes.folder}/2.jsonl": transcript(twin), f"{homes.folder}/memory/a.md": "mixed"}
    write_files(homes.outside, ours | theirs)
    homes.start()
    assert homes.files == ours


def test_a_worktree_gets_its_repositorys_memory_and_a_mere_git_file_does_not(homes):
    main = homes.outside / "main"
    memory = {f"{folder(main)}/memory/MEMORY.md": "shared"}
    write_files(homes.outside, memory | {f"{folder(main)}/1.jsonl": transcript(main)})
    git = ["git", "-C", main, "-c", "user.name=t", "-c", "user.email=t@example.com"]
    subprocess.run(["git", "init", "-q", main], check=True)
    subprocess.run([*git, "commit", "-qm", "first", "--allow-empty"], check=True)
    (homes.project / ".git").write_text(f"gitdir: {main}/.git\n")
    homes.start()
    assert homes.files == {}
    (homes.project / ".git").unlink()
    subprocess.run([*git, "worktree", "add", "-q", homes.project], check=True)
    homes.start()
    assert homes.files == memory


def test_the_persons_link_to_memory_is_followed_but_none_in_the_project(homes):
    write_files(homes.outside, {"notes/a.md": "notes", f"{homes.folder}/empty.jsonl": ""})
    (homes.project / "memory").symlink_to(homes.outside / "notes")
    (link := homes.outside / homes.folder / "memory").symlink_to(homes.project / "memory")
    homes.start()
    assert homes.files == {}
    link.unlink()
    link.symlink_to(homes.outside / "notes")
    homes.start()
    assert homes.files == {f"{homes.folder}/memory/a.md": "notes"}


def test_copies_follow_the_persons_files_until_the_jail_changes_them(homes):
    names = ["edited", "removed", "both", "ours", "ours-removed"]
    edited, removed, both, ours, kept = paths = [f"{homes.folder}/memory/{n}.md" for n in names]
    write_files(homes.outside, dict.fromkeys(paths, "first"))
    homes.start()
    write_files(homes.inside, dict.fromkeys([both, ours, kept], "inside"))
    write_files(homes.outside, dict.fromkeys([edited, both], "outside"))
    for path in (removed, kept):
        (homes.outside / path).unlink()
    (note,) = homes.start()
    assert "both.md changed both in the jail and outside" in note
    assert homes.start() == []
    assert homes.files == {edited: "outside", both: "inside", ours: "inside", kept: "inside"}


def test_a_link_in_the_agents_home_does_not_lead_a_copy_out(homes):
    write_files(homes.outside, {f"{homes.folder}/memory/a.md": "ours", "target/keep": ""})
    homes.inside.mkdir(parents=True)
    (homes.inside / ".claude").symlink_to(homes.outside / "target")
    homes.start()
    assert [path.name for path in (homes.outside / "target").iterdir()] == ["keep"]
    assert homes.files == {f"{homes.folder}/memory/a.md": "ours"}


def test_a_history_that_is_too_large_is_cut_with_a_word(homes, monkeypatch):
    text = transcript(homes.project)
    write_files(homes.outside, {f"{homes.folder}/{n}.jsonl": text for n in ("new", "old")})
    subprocess.run(
        ["touch", "-d2020-01-01", homes.outside / homes.folder / "old.jsonl"], check=True
    )
    monkeypatch.setattr(continuity, "MOST_BYTES", len(text) + 1)
    (note,) = homes.start()
    assert "newest conversations" in note
    assert homes.files == {f"{homes.folder}/new.jsonl": text}


def test_codex_gets_this_projects_conversations_and_indexes_them_again(homes):
    def rollout(name, cwd):
        first = {"type": "session_meta", "payload": {"id": name, "cwd": str(cwd)}}
        return {f"sessions/2026/01/02/rollout-{name}.jsonl": lines(first)}

    moved, ours = homes.outside / "moved", rollout("a", homes.project)
    write_files(moved, ours | rollout("b", f"{homes.project}2") | {"memories/MEMORY.md": "all"})
    write_files(moved, {"session_index.jsonl": lines({"id": "a"}, {"id": "b"})})
    index = {".codex/state_5.sqlite": "", ".codex/state_5.sqlite-wal": ""}
    expected = {f".codex/{path}": text for path, text in ours.items()}
    expected[".codex/session_index.jsonl"] = lines({"id": "a"})
    for is_in_use, left in (True, index), (False, {}), (False, index):
        write_files(homes.inside, index)
        homes.start("codex", is_in_use=is_in_use, CODEX_HOME=str(moved))
        assert homes.files == expected | left


def test_what_the_jail_adds_stays_in_the_session_and_commands_see_none(box):
    memory = f"{folder(box.project)}/memory/MEMORY.md"
    write_files(box.home, {memory: "outside"})
    before = snapshot(box.home / ".claude")
    program = f"""
        print((home / {memory!r}).read_text(), sh("cat ~/{memory} || echo none"))
        (home / {memory!r}).write_text("inside")
    """
    assert run_as(box, "claude", program).stdout == "outside none\n"
    assert run_as(box, "claude", program).stdout == "inside none\n"
    assert snapshot(box.home / ".claude") == before
