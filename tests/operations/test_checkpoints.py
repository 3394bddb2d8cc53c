"""Checkpoints and restores: the view goes back, and the person's later work stays."""

import os
import sqlite3

import pytest

from support import assert_cause_and_hint, snapshot

LINES = "".join(f"{number}\n" for number in range(1, 31))
GIT_STATE = (
    "git for-each-ref; git rev-parse --symbolic-full-name HEAD; git ls-files -s; git status -s"
)


@pytest.fixture
def repository(box):
    box.write({"a.txt": LINES, "b.txt": LINES, "old/kept": "1\n", ".gitignore": "build/\n"})
    box.commit_all()
    return box


def working_files(box):
    return {path: entry for path, entry in box.view().items() if not path.startswith(".git/")}


def test_a_restore_brings_back_every_kind_of_change(repository):
    box, before = repository, snapshot(repository.project)
    box.jail(
        """echo x >> a.txt; rm -r old; mkdir -p build/empty; seq 100000 > build/large
        ln -s a.txt link; chmod 755 b.txt; echo odd > $'caf\\xe9\\n'; mkfifo build/pipe"""
    )
    kept, changes = box.view(), box.kinds()
    box.shadow("checkpoint", "first try")
    box.jail("rm -rf build link caf*; mkdir -p old link/d; echo 2 > old/new; rm a.txt; mkdir a.txt")
    later = box.view()
    assert "restored" in box.shadow("restore", "first try").stdout
    assert (box.view(), box.kinds()) == (kept, changes)
    box.shadow("undo")
    assert box.view() == later
    assert snapshot(box.project) == before


def test_a_restore_keeps_what_the_person_did_since(repository):
    box = repository
    box.jail("sed -i s/^2$/jail/ a.txt b.txt; echo new > old/new")
    box.shadow("checkpoint", "one")
    box.shadow("discard")
    box.host("sed -i s/^29$/mine/ a.txt; sed -i s/^2$/mine/ b.txt; rm -r old; echo c > c.txt")
    assert (
        "conflict with later changes to the project: b.txt" in box.shadow("restore", "one").stdout
    )
    seen = box.jail("sed -n '2p;29p' a.txt; cat c.txt; ls old").stdout
    assert seen == "jail\nmine\nc\nnew\n"
    assert "conflict" in box.changes()["b.txt"]["flags"]
    box.apply("a.txt", "old")
    assert box.host("sed -n '2p;29p' a.txt b.txt; ls old").stdout == "jail\nmine\nnew\n"


def test_a_file_in_the_place_of_a_directory_deletes_none_of_the_persons_files(repository):
    box = repository
    box.jail("rm -r old; echo file > old")
    box.shadow("checkpoint", "one")
    box.shadow("discard")
    box.write({"old/mine": "2\n"})
    box.shadow("restore", "one")
    assert box.jail("cat old").stdout == "file\n"
    assert "old/mine" not in box.changes() and "conflict" in box.changes()["old"]["flags"]
    box.shadow("discard")
    assert box.jail("ls old").stdout == "kept\nmine\n"


def test_applied_work_stays_after_a_restore(repository):
    box = repository
    box.jail("echo one > one")
    box.shadow("checkpoint", "one")
    first = box.log()[-1]["id"]
    box.jail("echo two > two; echo more >> a.txt")
    box.apply()
    for target in ("one", str(first)):
        box.shadow("restore", target)
        assert box.kinds() == {}


@pytest.mark.parametrize("by", ["name", "id"])
def test_refs_and_the_index_go_back(repository, by):
    box = repository
    box.jail("echo 1 >> a.txt; git commit -qam one; git tag v1; echo 2 >> b.txt; git add b.txt")
    kept = box.jail(GIT_STATE).stdout
    box.shadow("checkpoint", "one")
    target = "one" if by == "name" else str(box.log()[-1]["id"])
    box.jail("git checkout -qb other; git commit -qam two; git tag -d v1; git gc -q --prune=now")
    later = box.jail(GIT_STATE).stdout
    box.shadow("restore", target)
    assert box.jail(f"git fsck --no-dangling && {{ {GIT_STATE}; }}").stdout == kept
    box.shadow("undo", str(next(e["id"] for e in box.log() if e["kind"] == "restore")))
    assert box.jail(GIT_STATE).stdout == later
    box.shadow("restore", target)
    box.apply()
    assert box.host(f"git fsck --no-dangling && {{ {GIT_STATE}; }}").stdout == kept


def test_restored_commits_go_on_top_of_the_persons(repository):
    box = repository
    box.jail("echo 1 >> a.txt; git commit -qam jail")
    box.shadow("checkpoint", "one")
    box.shadow("discard")
    box.host("echo 2 >> b.txt; git commit -qam person; git gc -q --prune=now")
    box.shadow("stop")
    box.shadow("restore", "one")
    assert box.jail("git log --format=%s; git status -s").stdout == "jail\nfirst\n"
    box.apply("--all", "--rebase")
    assert box.host("git log --format=%s; git status -s").stdout == "jail\nperson\nfirst\n"


def test_a_checkpoint_from_before_the_jails_commits_follows_the_person(repository):
    box = repository
    box.shadow("checkpoint", "start")
    box.jail("echo 1 >> a.txt; git commit -qam jail")
    box.host("echo 2 >> b.txt; git commit -qam person")
    box.jail("true")
    box.shadow("restore", "start")
    assert box.kinds() == {}
    assert box.jail(GIT_STATE).stdout == box.host(GIT_STATE).stdout
    box.shadow("undo", str(next(e["id"] for e in box.log() if e["kind"] == "restore")))
    assert box.jail("git log --format=%s; git status -s").stdout == "jail\nfirst\n"
    box.apply("--all", "--rebase")
    assert box.host("git log --format=%s; git status -s").stdout == "jail\nperson\nfirst\n"


def test_a_checkpoint_keeps_objects_that_the_person_has_pruned(repository):
    box = repository
    box.host("echo draft >> b.txt; git commit -qam draft")
    box.jail("git checkout -qb work; echo 1 >> a.txt; git commit -qam jail")
    box.shadow("checkpoint", "one")
    box.shadow("discard")
    box.host(
        "git reset -q --hard HEAD~; git reflog expire --expire=now --all; git gc -q --prune=now"
    )
    box.shadow("restore", "one")
    assert box.jail("git log --format=%s work; git archive work >/dev/null").stdout.split() == [
        "jail",
        "draft",
        "first",
    ]


def test_a_session_with_a_base_goes_back_to_its_own_files(repository):
    box = repository
    box.shadow("run", "-q", "--base", "HEAD", "--", "sh", "-c", "echo 1 >> a.txt")
    kept = working_files(box)
    box.shadow("checkpoint", "one")
    box.jail("echo 2 >> b.txt; rm -r old")
    box.host("echo mine >> b.txt; echo mine >> old/kept; echo c > c.txt")
    box.shadow("restore", "one")
    assert (working_files(box), box.kinds()) == (kept, {"a.txt": "modified"})


def test_each_root_goes_back_even_one_that_was_taken_off(box):
    other = box.add_root_elsewhere()
    box.jail(f"echo 1 > one; echo 1 > {other}/one")
    box.shadow("checkpoint", "both")
    box.shadow("discard")
    box.shadow("roots", "--remove", other)
    box.shadow("stop")
    box.shadow("restore", "both")
    box.apply()
    assert (box.read("one"), (other / "one").read_text()) == ("1\n", "1\n")


def test_an_id_goes_back_through_discards_undos_and_the_persons_edits(repository):
    box = repository
    box.jail("sed -i s/^2$/first/ a.txt")
    first = box.log()[-1]["id"]
    box.jail("sed -i s/^15$/second/ a.txt; echo new > new")
    box.host("sed -i s/^29$/mine/ a.txt")
    box.jail("sed -i s/^8$/third/ a.txt; rm b.txt")
    box.shadow("undo")
    box.shadow("discard")
    box.shadow("restore", str(first))
    assert box.jail("grep '[a-z]' a.txt").stdout == "first\nmine\n"
    assert box.changes()["a.txt"]["flags"] == [] and box.kinds() == {"a.txt": "modified"}


def test_an_id_names_the_build_output_that_was_not_kept(repository):
    box = repository
    box.jail("mkdir build; echo 1 > build/out; echo 1 > source")
    first = box.log()[-1]["id"]
    box.jail("echo 22 > build/out; echo 22 > source; echo 22 > build/new")
    assert "build/out" in box.shadow("restore", str(first)).stdout
    assert box.jail("cat source build/*").stdout == "1\n22\n"


def test_a_checkpoint_outlasts_the_history_and_its_removal_frees_the_space(repository):
    box = repository
    box.configure('keep_size = "1M"\n')
    box.jail("mkdir build; head -c 3000000 /dev/urandom > build/large")
    kept = box.view()
    box.shadow("checkpoint", "one")
    box.jail("rm -r build")
    box.shadow("gc", "--keep-days", "0")
    box.shadow("stop")
    box.shadow("gc", "--keep-days", "0")
    assert_cause_and_hint(box.shadow("restore", "1", code=1), "forgotten")
    box.shadow("restore", "one")
    assert box.view() == kept
    box.jail("rm -r build; touch staged")
    box.shadow("checkpoint", "--remove", "one")
    box.shadow("gc", "--keep-days", "0")
    assert sum(file.stat().st_size for file in box.state.glob("sessions/*/.contents/*")) < 1_000_000


def test_removing_a_checkpoint_leaves_the_others_whole(box):
    views = {}
    for name, script in {"a": "echo 1 >x >y", "b": "echo 2 >z; rm y", "c": "echo 3 >>x"}.items():
        box.jail(script)
        box.shadow("checkpoint", name)
        views[name] = box.view()
    for removed in "ab":
        box.shadow("checkpoint", "--remove", removed)
        del views[removed]
        box.shadow("stop")
        for name, view in views.items():
            box.shadow("restore", name)
            assert box.view() == view
    (listed,) = box.json("checkpoint", "--list")["checkpoints"]
    assert (listed["name"], listed["staged"], listed["by_agent"]) == ("c", 2, False)


def test_a_checkpoint_holds_masks_and_the_secrets_still_land(box):
    box.write({".env": "API_KEY=made-up-secret-value\n"})
    box.jail("echo PORT=1 >> .env")
    box.shadow("checkpoint", "one")
    box.shadow("discard")
    box.shadow("restore", "one")
    assert "made-up" not in box.jail("cat .env").stdout
    box.apply("--all", "--include-sensitive")
    assert box.read(".env") == "API_KEY=made-up-secret-value\nPORT=1\n"


def test_a_job_keeps_its_log_and_its_database(box):
    opening = "import sqlite3; db = sqlite3.connect('db'); db.execute('create table t (x)')"
    adding = "db.execute('insert into t values (1)'); db.commit()"
    box.jail("echo start > log")
    box.shadow("checkpoint", "one")
    script = f"""exec 3>>log; echo more >&3
        python3 -c "{opening}; print(flush=True); input(); {adding}"; echo end >&3"""
    with box.job(script):
        assert "a job has it open: db" in box.shadow("restore", "one").stdout
    box.apply()
    assert box.read("log") == "start\nend\n"
    assert sqlite3.connect(box.project / "db").execute("select x from t").fetchall() == [(1,)]


def test_restored_sources_are_newer_than_what_was_built_from_others(box):
    box.jail("echo 1 > source")
    box.shadow("checkpoint", "one")
    box.jail("echo 2 > source; cp source /tmp/built")
    box.shadow("restore", "one")
    box.jail("test ! source -ot /tmp/built")


@pytest.mark.parametrize(
    "name", ["", "12", "../x", "a\nb", "\x1b[2J", os.fsdecode(b"\xff"), "x" * 65]
)
def test_a_bad_name_is_refused(shared_box, name):
    result = shared_box.shadow("checkpoint", name, code=2)
    assert_cause_and_hint(result, "cannot name a checkpoint")
    assert "\x1b" not in result.stderr + shared_box.shadow("restore", name, code=1).stderr


def test_a_name_is_not_taken_twice(box):
    box.shadow("checkpoint", "one")
    assert_cause_and_hint(box.shadow("checkpoint", "one", code=1), "already", "--remove")
    assert_cause_and_hint(box.shadow("restore", "two", code=1), "no checkpoint two")
    assert_cause_and_hint(box.shadow("checkpoint", "--remove", "two", code=1), "no checkpoint")
    assert_cause_and_hint(box.shadow("checkpoint", code=2), "NAME")


def test_a_log_that_a_job_has_begun_since_is_emptied_and_goes_on(box):
    box.shadow("checkpoint", "start")
    with box.job("mkdir logs; exec 3>>logs/dev; echo early >&3; echo; read; echo late >&3"):
        assert "a job is writing it: logs/dev" in box.shadow("restore", "start").stdout
    assert box.jail("cat logs/dev").stdout == "late\n"


def test_a_bare_undo_passes_over_what_a_running_server_has_logged(box):
    with box.job("exec 3>>log; echo; read; echo request >&3; echo; read") as server:
        box.shadow("checkpoint", "start")
        box.jail("echo work > work")
        box.shadow("restore", "start")
        server.stdin.write("\n")
        server.stdin.flush()
        server.stdout.readline()
        box.shadow("undo")
        assert box.jail("cat work log").stdout == "work\nrequest\n"


@pytest.mark.parametrize("by", ["name", "id"])
def test_a_file_that_was_masked_since_does_not_come_back_readable(box, by):
    box.write({"notes.txt": "made-up-password\n", ".env": "API_KEY=made-up-key-1\n\n\nA=1\n"})
    box.configure('expose = [".env"]\n')
    assert "made-up-key" in box.jail("echo 2 >> notes.txt; echo B=2 >> .env; cat .env").stdout
    target = "one" if by == "name" else str(box.log()[-1]["id"])
    box.shadow("checkpoint", "one")
    box.shadow("discard")
    box.configure('mask = ["notes.txt"]\n')
    for verb in (("restore", target), ("fork", "other", "--at", target)):
        assert "masked now: notes.txt\n" in box.shadow(*verb).stdout
    for session in ("default", "other"):
        seen = box.jail("cat notes.txt .env", env={"SHADOWSH_SESSION": session}).stdout
        assert "made-up" not in seen and "B=2" in seen


@pytest.mark.parametrize("how", ["before", "during", "undone", "fork"])
def test_a_change_that_another_branch_has_too_is_not_lost(repository, how):
    box, session = repository, "other" if how == "fork" else "default"
    box.host("git checkout -qb same; echo x >> a.txt; git commit -qam same; git checkout -q main")
    box.shadow("checkpoint", "empty")
    box.jail("echo x >> a.txt")
    box.shadow("checkpoint", "before")
    box.host("git checkout -q same")
    assert box.kinds() == {}
    box.shadow("checkpoint", "during")
    if how == "fork":
        box.shadow("fork", "other")
    else:
        box.jail("echo y > later")
        box.shadow("restore", "empty")
        box.shadow(*(["undo"] if how == "undone" else ["restore", how]))
    box.host("git checkout -q main")
    assert box.jail("tail -1 a.txt", env={"SHADOWSH_SESSION": session}).stdout == "x\n"
