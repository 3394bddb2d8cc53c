"""Several sessions of one project: naming them in a status, removing them, and keeping them."""

import json
import os
import subprocess

import pexpect
import pytest

from support import PATIENCE, PYTHON, assert_cause_and_hint, stopped, wait_until


def jail(box, name, script):
    return box.jail(script, env={"SHADOWSH_SESSION": name}).stdout


def sessions(box):
    return {each["session"]: each for each in box.json("sessions")["sessions"]}


def test_a_bare_status_names_the_other_sessions_that_have_work(box):
    for name, script in {"live": "touch a b", "stopped": "touch c", "idle": "true"}.items():
        jail(box, name, script)
    box.shadow("fork", "new", "--session", "stopped")
    box.api("stopped").stop()
    logs = {path: path.stat().st_mtime_ns for path in box.state.glob("sessions/*/*/supervisor.log")}
    said = "work: live (2 staged), new (1 staged), stopped (1 staged); "
    wait_until(lambda: said in box.shadow("status").stdout)
    assert logs == {p: p.stat().st_mtime_ns for p in box.state.glob("sessions/*/*/supervisor.log")}
    assert "other" not in box.shadow("status", "--session", "idle").stdout

    with stopped(sessions(box)["live"]["pid"]):
        assert "live (not counted)" in box.shadow("status").stdout


def test_a_session_without_work_is_removed_unasked_with_its_jobs(box):
    jail(box, "kept", "echo kept > file")
    with box.started("shadowsh", "-c", "echo; sleep 1000", env={"SHADOWSH_SESSION": "a"}) as job:
        job.stdout.readline()
        assert box.shadow("sessions", "--remove", "a").stdout == "removed the session a\n"
        assert job.wait(60) != 0
    assert list(sessions(box)) == ["kept"] and jail(box, "kept", "cat file") == "kept\n"
    assert_cause_and_hint(box.shadow("sessions", "--remove", "a", code=1), "no session a")
    assert_cause_and_hint(box.shadow("sessions", "--remove", "..", code=2), "cannot name")
    script = "import shadowsh; s = shadowsh.Session(name='kept'); print(s.remove(), s.remove())"
    assert box.execute(PYTHON, "-c", script).stdout == "True False\n"
    assert os.listdir(box.state / "sessions") == [] and os.listdir(box.project) == []


@pytest.mark.parametrize(
    ("script", "named"),
    [
        ("touch new", "1 change"),
        ("git commit -q --allow-empty -m x", "1 commit"),
        ("echo work > ~/notes.txt", "1 file outside"),
        ("true", "1 checkpoint"),
    ],
)
def test_a_session_with_work_needs_a_yes(box, script, named):
    box.commit_all()
    jail(box, "a", script)
    if script == "true":
        box.api("a").checkpoint("mine")
    for _state in ("running", "stopped"):
        assert_cause_and_hint(box.shadow("sessions", "--remove", "a", code=2), named, "--yes")
        box.api("a").stop()
    box.shadow("sessions", "--remove", "a", "--yes")
    assert sessions(box) == {}


def test_at_a_terminal_it_shows_the_work_and_asks(box):
    box.jail("touch new")
    box.kill_supervisor()
    for answer, ending in (("n", "nothing was removed"), ("y", "removed the session default")):
        with box.terminal("shadow", "sessions", "--remove", "default") as child:
            child.expect(r"added.* new.*for good, with 1 change\? \[y/N\] ")
            child.sendline(answer)
            child.expect(ending)
            child.expect(pexpect.EOF)


def test_a_damaged_session_can_be_removed(box):
    box.jail("touch new")
    box.api().stop()
    next(box.state.glob("sessions/*/default/session.json")).write_text("{")
    refusal = box.shadow("sessions", "--remove", "default", code=2)
    assert_cause_and_hint(refusal, "cannot be listed")
    box.shadow("sessions", "--remove", "default", "--yes")
    assert os.listdir(box.state / "sessions") == []


def test_gc_keeps_checkpoints_and_a_fork_that_has_never_started(box):
    box.jail("echo work > file")
    session = box.api()
    session.checkpoint("mine")
    session.fork("new")
    session.discard()
    jail(box, "spent", "true")
    box.shadow("stop", "--all")
    box.shadow("gc", "--keep-days", "0")
    assert {name: each["staged"] for name, each in sessions(box).items()} == {
        "default": 0,
        "new": 1,
    }
    box.shadow("restore", "mine")
    assert jail(box, "new", "cat file") == box.jail("cat file").stdout == "work\n"


CHURN = """
import shadowsh
for number in range(6):
    made = [shadowsh.Session().fork(f"brief-{number}-{each}") for each in range(4)]
    made[0].changes()
    assert all([each.remove() for each in made])
"""


# One process makes every call, since starting Python would leave little time for a race.
LOOKING = """
import os, sys
from shadowsh.cli.dispatch import dispatch
while not os.path.exists("../done"):
    assert dispatch(sys.argv[1:]) == 0
"""


@pytest.mark.parametrize(
    "verb",
    ["sessions", "compare", *(pytest.param(v, marks=pytest.mark.long) for v in ("gc", "status"))],
)
def test_sessions_that_come_and_go_fail_no_listing_and_stay_removed(box, verb):
    box.jail("touch kept")
    with box.started(PYTHON, "-c", LOOKING, verb, stdout=subprocess.DEVNULL) as looking:
        box.execute(PYTHON, "-c", CHURN)
        (box.home / "done").touch()
        assert (looking.communicate(timeout=PATIENCE)[1], looking.returncode) == ("", 0)
    assert [path.name for path in box.state.glob("sessions/*/[!.]*")] == ["default"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        *((line, 0) for line in ("apply --all --yes --json", "diff", "status", "discard", "stop")),
        *((line, 1) for line in ("fork new", "attempt -n 1 true", "restore 1", "compare")),
    ],
)
def test_a_mistyped_session_is_named_with_those_that_exist(shared_box, line, code):
    jail(shared_box, "feature", "touch file")
    verb, *rest = line.split()
    said = shared_box.shadow(verb, "--session", "featrue", *rest, code=code).stderr
    assert "no session featrue" in said and "the project has feature\n" in said
    assert list(sessions(shared_box)) == ["feature"]


def test_several_sessions_are_removed_together_or_not_at_all(box):
    for name, script in {"a": "true", "b": "touch work", "c": "true"}.items():
        jail(box, name, script)
    both = ["sessions", "--remove", "a", "--remove", "b"]
    assert_cause_and_hint(box.shadow(*both, "--remove", "typo", "--yes", code=1), "typo")
    assert_cause_and_hint(box.shadow(*both, code=2), "b has 1 change")
    assert list(sessions(box)) == ["a", "b", "c"]
    with box.terminal("shadow", *both) as child:
        child.expect(r"b has 1 change.*work.*remove a, b for good.*\[y/N\] ")
        child.sendline("y")
        child.expect("removed the session a.*removed the session b")
    assert list(sessions(box)) == ["c"]


def test_a_round_is_removed_whole_and_its_number_is_not_used_again(box):
    def round_of(count):
        argv = ["attempt", "--json", "--base", "HEAD", "-n", str(count), "--", "touch", "work"]
        return [row["session"] for row in json.loads(box.shadow(*argv).stdout)["sessions"]]

    box.commit_all()
    first = round_of(2)
    assert box.json("sessions", "--remove", "attempt-1", "--yes")["sessions"] == first
    assert sessions(box) == {} and round_of(1) == ["attempt-2.1"]
    jail(box, "attempt-20.1", "true")
    box.shadow("sessions", "--remove", "attempt-2", "--yes")
    assert list(sessions(box)) == ["attempt-20.1"]
