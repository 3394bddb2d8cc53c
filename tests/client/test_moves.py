"""A project that is moved, or whose path another takes."""

import itertools
import json
import os
from contextlib import ExitStack

import pytest

from shadowsh import Session, ShadowError
from shadowsh.linux import identity

from support import assert_cause_and_hint, processes_with, remove_tree, unique_seconds, write_files

# The client is killed before the rename whose number is in the variable.
CUT_SHORT = """
import itertools, signal

def rename(*arguments, real=os.rename, count=itertools.count()):
    if str(next(count)) == os.environ.get("CUT_AT"):
        os.kill(os.getpid(), signal.SIGKILL)
    real(*arguments)

os.rename = rename
"""


def move(box, name="moved"):
    """Returns the old path."""
    old, box.project = box.project, box.project.rename(box.home / name)
    return old


def stage(box, **options):
    box.write({"file": "old\n"})
    box.jail("echo work >> file", **options)


def staged(box, project, *arguments):
    changes = box.json("status", *arguments, cwd=project)["changes"]
    return [change["path"] for change in changes]


def listed(box):
    sessions = box.json("sessions", cwd="/")["sessions"]
    return [(os.path.basename(s["project"]), s["staged"], s["gone"]) for s in sessions]


def edit_manifests(box, edit):
    for path in box.state.glob("sessions/*/*/session.json"):
        path.write_text(json.dumps(edit(json.loads(path.read_text()))))


def as_first_released(manifest):
    kept = ("version", "project", "session", "backend", "linked", "staged", "last_entry")
    return {key: manifest[key] for key in kept}


@pytest.mark.parametrize(
    ("chosen", "state"),
    [("overlay", "stopped"), ("overlay", "running"), ("overlay", "killed"), ("copy", "running")],
)
def test_changes_commits_undo_and_rollback_follow_a_move(box, chosen, state):
    box.env["SHADOWSH_BACKEND"] = chosen
    box.write(dict.fromkeys(("applied", "committed", "d/edited", "removed"), "old\n"))
    box.commit_all()
    box.jail("echo new > applied")
    box.apply()
    box.jail("echo new > committed; git commit -qm second committed")
    box.jail("echo new > d/edited; rm removed")
    box.jail("echo new > undone")
    before, log = box.json("status"), box.log()
    {"running": list, "stopped": lambda: box.shadow("stop"), "killed": box.kill_supervisor}[state]()
    old = move(box)
    assert box.json("status") == before | {"project": str(box.project)}
    assert box.log() == log
    box.shadow("undo")
    box.apply("--rollback")
    assert box.read("applied") == "old\n"
    box.apply()
    shown = box.host("cat applied committed d/edited; ls; git log --format=%s").stdout.split()
    assert shown == ["new", "new", "new", "applied", "committed", "d", "second", "first"]
    assert listed(box) == [("moved", 0, False)]
    assert_cause_and_hint(box.shadow("status", "--project", old, code=1), str(box.project))


def test_a_renamed_parent_is_noticed_from_below_with_every_session(box):
    box.write({"app/file": "", "app/sub/deep/file": ""})
    for name in ("default", "other"):
        box.shadow("run", "--session", name, "--", "touch", name, cwd=box.project / "app")
    move(box)
    below = box.project / "app/sub/deep"
    assert box.jail("ls ../..", cwd=below).stdout.split() == ["default", "file", "sub"]
    assert staged(box, below, "--session", "other") == ["other"]


def test_many_first_commands_in_the_new_place_share_the_session(box):
    stage(box)
    move(box)
    with ExitStack() as stack:
        argv = [box.scripts / "shadowsh", "-c", "cat file"]
        started = [stack.enter_context(box.started(*argv)) for _ in range(5)]
        assert {each.communicate() for each in started} == {("old\nwork\n", "")}


def test_a_job_holds_the_session_back_until_it_is_stopped(box):
    seconds = unique_seconds()
    box.jail(f"touch work; sleep {seconds} > /dev/null 2>&1 &")
    old = move(box)
    assert_cause_and_hint(box.jail("true", code=125), "a job", f"shadow stop --project {old}")
    assert listed(box) == [("project", None, True)]
    assert processes_with(seconds)
    assert "stopped 1" in box.shadow("stop").stdout
    assert box.kinds() == {"work": "added"}


@pytest.mark.parametrize("is_stopped", [False, True], ids=["running", "stopped"])
def test_an_unrelated_project_at_the_old_path_neither_gets_nor_strands_the_work(box, is_stopped):
    stage(box)
    if is_stopped:
        box.shadow("stop")
    old = move(box)
    write_files(old, {"file": "other\n"})
    assert box.jail("cat file", cwd=old).stdout == "other\n"
    assert f"shadow export --project '{old}~1' DIR" in box.shadow("status", cwd=old).stdout
    assert listed(box) == [("project", 0, False), ("project~1", 1, True)]
    box.shadow("export", "--project", f"{old}~1", box.root / "out")
    assert (box.root / "out/file").read_text() == box.jail("cat file").stdout == "old\nwork\n"
    assert listed(box) == [("moved", 1, False), ("project", 0, False)]


def test_two_projects_that_swap_paths_keep_their_own(box):
    (other := box.home / "other").mkdir()
    box.jail("touch first")
    box.jail("touch second", cwd=other)
    box.host("mv project spare; mv other project; mv spare other", cwd=box.home)
    assert (staged(box, box.project), staged(box, other)) == (["second"], ["first"])


@pytest.mark.parametrize(
    "again",
    [
        "git clone -q project origin; rm -rf project; cd origin; git mv file renamed; "
        "git commit -qm renamed; cd ..; git clone -q origin project",
        "rm -rf project/.git; cp -r project backup; rm -r project; mv backup project",
    ],
    ids=["a new clone", "a restored copy"],
)
def test_the_same_project_made_again_at_its_path_keeps_the_session(box, again):
    box.write({"file": "old\n"})
    box.commit_all()
    box.jail("touch work")
    box.shadow("stop")
    box.host(f"set -e; {again}", cwd=box.home)
    assert box.kinds() == {"work": "added"}


def test_a_reused_inode_number_is_not_the_project(box):
    stage(box)
    box.shadow("stop")
    old, number = box.project, box.project.stat().st_ino
    box.project = box.home / "new"
    box.project.mkdir()
    remove_tree(old)
    # Which number the file system hands out is its own affair, so the record is made to match.
    new = str(box.project.stat().st_ino)
    edit_manifests(box, lambda m: m | {"identity": m["identity"].replace(str(number), new, 1)})
    assert box.kinds() == {}
    assert listed(box) == [("project", 1, True)]


def test_a_file_handle_serves_where_there_is_no_birth_time(tmp_path, monkeypatch):
    monkeypatch.setattr(identity, "_by_birth", lambda _: None)
    (first := tmp_path / "first").mkdir()
    before = identity.lasting_identity(first)
    assert before and identity.lasting_identity(first.rename(tmp_path / "second")) == before
    (tmp_path / "second").rmdir()
    first.mkdir()
    assert identity.lasting_identity(first) != before


def test_a_copy_takes_nothing_but_says_where_the_work_is(box):
    stage(box)
    box.shadow("stop")
    copy = box.copy_of_project()
    assert box.shadow("status", cwd=copy).stdout == f"nothing staged in {copy}\n"
    remove_tree(box.project)
    assert f"shadow export --project {box.project} DIR" in box.shadow("status", cwd=copy).stdout
    assert "note" not in box.shadow("status", cwd=box.home).stdout
    copy.rename(box.project)
    assert box.kinds() == {"file": "modified"}


def test_a_copy_to_which_the_old_path_links_gets_the_session(box):
    stage(box)
    box.shadow("stop")
    copy = box.copy_of_project()
    remove_tree(box.project)
    box.project.symlink_to(copy)
    assert box.jail("cat file; pwd -P").stdout == f"old\nwork\n{copy}\n"


@pytest.mark.parametrize("since", ["true", "touch new"])
def test_a_session_without_an_identity_is_recognised_by_its_ledger(box, since):
    stage(box)
    box.shadow("stop")
    edit_manifests(box, as_first_released)
    copy = box.copy_of_project().rename(box.home / "copy")
    old = move(box)
    box.host(since)
    assert f"shadow export --project {old} DIR" in box.shadow("status", cwd=copy).stdout
    assert box.kinds() == {"file": "modified"}


def test_trust_does_not_follow_a_move(box):
    box.write({".shadowsh.toml": "allow_network = true"})
    box.shadow("trust")
    stage(box)
    move(box)
    status = box.json("status", "--policy")
    assert [rule["key"] for rule in status["policy"] if not rule["in_force"]] == ["allow_network"]
    assert len(status["changes"]) == 1


@pytest.mark.parametrize(
    ("moving", "place"),
    [
        ("git -C project/main worktree move ../tree ../other", "project/other"),
        ("mv project/tree project/other", "project/other"),
        ("mv project moved", "moved/tree"),
    ],
    ids=["by git", "by mv", "with its repository"],
)
def test_a_linked_worktree_keeps_its_commits(box, moving, place):
    box.write({"main/file": "old\n"})
    box.host("cd main; git init -q; git add .; git commit -qm first; git worktree add -q ../tree")
    box.jail("echo new > file; git commit -qam second", cwd=box.project / "tree")
    box.host(moving, cwd=box.home)
    box.project = box.home / place
    if moving.startswith("mv"):
        assert_cause_and_hint(box.shadow("status", code=1), "git worktree repair")
        box.host(f"git -C ../main worktree repair {box.project}")
    box.apply()
    assert box.host("cat file; git log --format=%s; git status -s").stdout == "new\nsecond\nfirst\n"


@pytest.mark.long
@pytest.mark.parametrize("then", ["stays", "goes back"])
def test_a_move_of_sessions_can_be_cut_short_at_each_step(box, then):
    box.use_altered_install({"store/projects.py": CUT_SHORT})
    for name in ("default", "other"):
        box.shadow("run", "--session", name, "--", "touch", name)
    for step in itertools.count():
        (taken := box.home / f"place{step}").mkdir()
        box.jail(f"touch resident{step}", cwd=taken)
        box.shadow("stop", "--all")
        away = taken.rename(box.home / f"away{step}")
        old = move(box, taken.name)
        if box.shadow("status", env={"CUT_AT": str(step)}, code=None).returncode == 0:
            break
        if then == "goes back":
            move(box, old.name)
        for name in ("default", "other"):
            assert staged(box, box.project, "--session", name) == [name]
        assert staged(box, away) == [f"resident{step}"]
    assert step == 7


def test_a_python_session_says_that_its_project_has_left(box, monkeypatch):
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    session = Session(box.project)
    session.run(["touch", "work"])
    old = move(box)
    with pytest.raises(ShadowError, match=f"shadow export --project {old}"):
        session.run(["true"])
    assert [change["path"] for change in Session(box.project).changes()] == ["work"]
