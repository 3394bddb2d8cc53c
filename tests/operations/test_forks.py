"""Forks: each side goes on alone, and an attempt does not see what another session applies."""

import subprocess
import sys

import pytest

from support import assert_cause_and_hint, snapshot, write_files

LINES = "".join(f"{number}\n" for number in range(1, 31))
LISTING = (
    "find . -name .git -prune -o -printf '%p %M %l\\n' | sort; grep -r --exclude-dir=.git '' | sort"
)
GIT_STATE = "git for-each-ref; git log --format=%s; git status -s"
PINNED_FORKS = """
import sys, shadowsh
from shadowsh.client.control import Control
from shadowsh.protocol.verbs import Fork
with Control(shadowsh.Session().location) as control:
    control.call(Fork(sys.argv[1:], is_pinned=True))
"""


@pytest.fixture
def repository(box):
    box.write({"a.txt": LINES, "b.txt": LINES, "old/kept": "1\n", ".gitignore": "build/\n"})
    box.commit_all()
    return box


def run_in(box, session, script):
    return box.jail(script, env={"SHADOWSH_SESSION": session}).stdout


def diff_of(box, session):
    return box.shadow("diff", "--session", session).stdout


def make_attempts(box, *names, **options):
    return box.execute(sys.executable, "-c", PINNED_FORKS, *names, **options)


def test_a_fork_starts_alike_and_then_goes_its_own_way(repository):
    box, before = repository, snapshot(repository.project)
    box.jail(
        "echo 1 >> a.txt; git commit -qam one; rm -r old; mkdir build; seq 99999 > build/large"
    )
    state = f"{LISTING}; {GIT_STATE}; stat -c %y build/large"
    with box.job("exec 3>>log; echo first >&3; echo; read; echo second >&3"):
        kept = box.jail(state).stdout
        box.shadow("fork", "other")
    box.jail("echo parent >> build/large")
    assert run_in(box, "other", state) == kept
    run_in(box, "other", "echo fork >> build/large; git commit -qam two")
    assert box.jail("tail -n2 build/large; cat log; git log --format=%s").stdout.split() == [
        *("99999", "parent", "first", "second", "one", "first")
    ]
    assert snapshot(box.project) == before
    box.apply("--all", "--session", "other")
    assert box.host("git log --format=%s; git fsck --no-dangling").stdout == "two\none\nfirst\n"


def test_a_fork_at_a_checkpoint_or_an_entry(box):
    box.jail("echo 1 > file")
    box.shadow("checkpoint", "one")
    box.jail("echo 2 > file")
    second = box.log()[-1]["id"]
    box.jail("echo 3 > file")
    box.shadow("fork", "first", "--at", "one")
    box.shadow("fork", "second", "--at", str(second))
    seen = [run_in(box, name, "cat file") for name in ("first", "second", "default")]
    assert seen == ["1\n", "2\n", "3\n"]
    entry = box.json("log", "--session", "first")["entries"][0]
    assert (entry["kind"], entry["source"]) == ("fork", "default")
    assert [change["path"] for change in entry["changes"]] == ["file"]
    assert "nothing to undo" in box.shadow("undo", "--session", "first").stdout


def test_a_fork_that_has_not_started_outlives_its_parent(box):
    box.write({"shared": LINES})
    box.jail("seq 200000 > large; seq 20000 > middle; sed -i s/^2$/jail/ shared")
    box.jail("echo more >> large; echo more >> middle")
    kept = box.jail("cat large middle | cksum").stdout
    box.shadow("fork", "other")
    box.shadow("discard")
    box.host("sed -i s/^29$/mine/ shared")
    box.shadow("stop")
    box.shadow("gc", "--keep-days", "0", "--session", "default")
    assert run_in(box, "other", "cat large middle | cksum") == kept
    assert run_in(box, "other", "grep '[a-z]' shared") == "jail\nmine\n"


def test_a_fork_has_the_roots_and_what_was_installed_in_home(box):
    other = box.add_root_elsewhere()
    write_files(box.home, {"private": "made-up\n"})
    box.jail(
        f"""echo 1 > {other}/one; mkdir -p ~/.local/tools ~/.cache; echo 2 > ~/.local/tools/two
        echo 3 > /tmp/three; echo 4 > ~/.cache/four; ln -s ~/private ~/link"""
    )
    box.shadow("fork", "other")
    script = (
        f"cat {other}/one ~/.local/tools/two /tmp/three ~/.cache/four ~/link; echo 5 >/tmp/three"
    )
    assert run_in(box, "other", script) == "1\n2\n3\n"
    assert box.jail("cat /tmp/three").stdout == "3\n"


def test_a_fork_of_a_linked_worktree_with_a_base(repository):
    box, linked = repository, repository.home / "linked"
    box.host(f"git worktree add -q {linked}; cd {linked}; echo 2 >> b.txt; git commit -qam second")
    box.shadow("run", "-q", "--base", "HEAD~", "--", "sh", "-c", "echo 1 >> a.txt", cwd=linked)
    state = f"{LISTING}; git log --format=%s; git status -s"
    kept = box.jail(state, cwd=linked).stdout
    box.shadow("fork", "other", cwd=linked)
    box.host("echo 3 >> old/kept; echo 3 > new", cwd=linked)
    assert box.jail(state, cwd=linked, env={"SHADOWSH_SESSION": "other"}).stdout == kept


def test_a_secret_that_was_renamed_stays_masked_in_a_fork(box):
    box.write({".env": "API_KEY=made-up-secret-value\n"})
    box.jail("true")
    box.host("mv .env notes")
    assert "made-up" not in box.jail("cat notes").stdout
    box.shadow("fork", "other")
    assert "made-up" not in run_in(box, "other", "cat notes")


def test_a_name_that_is_taken_makes_no_fork(box):
    run_in(box, "taken", "echo mine > file")
    assert_cause_and_hint(box.shadow("fork", "taken", code=1), "already")
    assert_cause_and_hint(box.shadow("fork", "default", code=1), "already")
    assert_cause_and_hint(box.shadow("fork", "../x", code=2), "cannot name")
    assert_cause_and_hint(box.shadow("fork", "new", "--at", "none", code=1), "no checkpoint")
    make_attempts(box, "new", "taken", code=None, stderr=subprocess.DEVNULL)
    assert {each.name for each in box.state.glob("sessions/*/[!.]*")} == {"default", "taken"}
    assert run_in(box, "taken", "cat file") == "mine\n"


@pytest.mark.parametrize("is_running", [True, False])
@pytest.mark.parametrize("commit", ["true", "git add -A; git commit -qm work"])
def test_an_apply_leaves_the_other_attempts_as_they_were(repository, is_running, commit):
    box, state = repository, f"{LISTING}; {GIT_STATE}"
    make_attempts(box, "one", "two", "idle")
    won = "sed -i s/^2$/one/ a.txt; echo 1 >> b.txt; rm -r old; mkdir new; echo s | tee new/f same"
    run_in(box, "one", f"{won}; {commit}")
    run_in(box, "two", f"sed -i s/^29$/two/ a.txt; echo s > same; {commit}")
    kept = {name: (run_in(box, name, state), diff_of(box, name)) for name in ("two", "idle")}
    if not is_running:
        box.shadow("stop", "--all")
    box.apply("--all", "--session", "one")
    box.shadow("gc", "--keep-days", "0", "--session", "one")
    assert {name: (run_in(box, name, state), diff_of(box, name)) for name in kept} == kept
    box.apply("--all", "--rebase", "--session", "two")
    assert box.host("grep '[a-z]' a.txt; ls").stdout == "one\ntwo\na.txt\nb.txt\nnew\nsame\n"
    box.shadow("stop", "--all")
    assert (run_in(box, "idle", state), diff_of(box, "idle")) == kept["idle"]
    box.shadow("discard", "--session", "idle")
    assert run_in(box, "idle", state) == box.host(state).stdout


def test_an_attempts_later_edit_of_an_applied_file_merges(repository):
    box = repository
    make_attempts(box, "one", "two")
    run_in(box, "one", "sed -i s/^2$/one/ a.txt b.txt")
    box.apply("--all", "--session", "one")
    run_in(box, "two", "sed -i s/^29$/two/ a.txt; sed -i s/^2$/two/ b.txt")
    assert "one" not in diff_of(box, "two")
    assert "b.txt" in box.apply("--all", "--session", "two", code=3).stderr
    box.apply("a.txt", "--session", "two")
    assert box.host("grep -h '[a-z]' a.txt b.txt").stdout == "one\ntwo\none\n"


def test_a_pin_holds_no_secret(box):
    box.write({".env": "API_KEY=made-up-secret-value\n"})
    make_attempts(box, "one", "two")
    run_in(box, "one", "echo PORT=1 >> .env")
    box.apply("--all", "--include-sensitive", "--session", "one")
    assert "made-up" not in run_in(box, "two", "cat .env") + diff_of(box, "two")


def test_listing_the_sessions_does_not_start_a_fork(repository):
    box = repository
    box.jail("echo jail >> a.txt")
    box.shadow("fork", "other")
    box.host("sed -i s/^1$/made-up-password/ a.txt")
    listed = box.json("sessions", "--session", "other")["sessions"]
    assert [(each["staged"], each["running"]) for each in listed] == [(1, False)]
    box.configure('mask = ["a.txt"]\n')
    assert "made-up" not in run_in(box, "other", "cat a.txt")
