"""The person and the jail work on the same files and directories at the same time."""

import os
import subprocess
from contextlib import suppress

import pytest

from shadowsh.linux.tree import Tree
from shadowsh.store.entry import Entry
from shadowsh.view.write import make_directory

from support import snapshot

WRITE_BACK = 'old=$(cat file); echo; read; echo "$old" jail > file'
STALE_JOBS = {
    "command": WRITE_BACK,
    "background": f"exec 3<&0; ({WRITE_BACK}) <&3 &",
    "rename": "sed s/-/jail/ file > /tmp/new; cp /tmp/new new; sleep .05; echo; read; mv new file",
    "deletion": "echo; read; rm file",
}


def conflicts(box):
    return [path for path, change in box.changes().items() if "conflict" in change["flags"]]


@pytest.mark.parametrize("other", ["true", "cat file"])
@pytest.mark.parametrize("job", STALE_JOBS)
def test_a_job_that_never_saw_a_save_reverts_nothing_whatever_else_runs(box, job, other):
    box.write({"file": "top\n-\n-\n"})
    with box.job(STALE_JOBS[job]):
        box.host("sed -i s/top/mine/ file")
        box.jail(other)
    assert "may not have seen the project's last edit" in box.shadow("status").stdout
    box.apply(code=3)
    assert box.read("file") == "mine\n-\n-\n"


def test_that_holds_if_the_save_reaches_the_view_only_by_a_discard(box):
    box.write({"file": "top\n"})
    box.jail("echo staged > file")
    with box.job(WRITE_BACK):
        box.host("echo mine > file; shadow discard")
    assert conflicts(box) == ["file"]


def test_that_holds_after_an_undo_and_its_undo(box):
    box.write({"file": "top\n"})
    with box.job(WRITE_BACK):
        box.host("echo mine > file; shadow status")
    box.shadow("undo")
    assert box.kinds() == {}
    box.shadow("undo", str(box.log()[-1]["id"]))
    assert conflicts(box) == ["file"]


def test_that_holds_for_a_job_of_a_lasting_shell(box):
    box.write({"file": "top\n"})
    job = '(old=$(cat file); echo; cat /tmp/go; echo "$old" jail > file) &'
    with box.started("shadowsh", stdin=subprocess.PIPE) as shell:
        print("mkfifo /tmp/go;", job, file=shell.stdin, flush=True)
        shell.stdout.readline()
        box.host("echo mine > file; shadow status")
        shell.communicate(": > /tmp/go; wait\n")
    assert conflicts(box) == ["file"]


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_new_command_builds_on_a_save_beside_a_job_that_is_quiet_or_over(box, has_ended):
    box.write({"file": "old\n"})
    with box.job("echo; read; echo noise") as job:
        box.host("echo mine > file; shadow status")
        if has_ended:
            job.communicate("\n")
        box.jail("sed -i s/mine/ours/ file")
        box.apply()
    assert box.read("file") == "ours\n"


def test_a_new_command_can_move_a_saved_file_beside_a_job_that_sleeps(box):
    until_asleep = "until grep -q sleeping /proc/$pid/status; do :; done"
    with box.job("echo $$ $PPID > /tmp/pids; echo; read"):
        # Between its `echo` and its `read` the job is awake, and so rightly a suspect.
        box.jail(f"for pid in $(cat /tmp/pids); do {until_asleep}; done")
        box.write({"d/file": "mine"})
        box.jail("mv d e")
        assert conflicts(box) == []


def test_an_edit_under_one_name_shows_under_the_files_other_names(box):
    box.host("echo old > one; ln one other")
    box.jail("touch other")
    box.host("echo new > one")
    assert box.jail("cat other").stdout == "new\n"


def test_a_deleted_directory_goes_again_once_the_persons_file_in_it_has(box):
    box.write({"d/e/file": ""})
    box.jail("rm -r d")
    staged = box.kinds()
    box.write({"d/e/.file.swp": ""})
    assert box.kinds() == {"d/e/file": "deleted"}
    (box.project / "d/e/.file.swp").unlink()
    assert box.kinds() == staged


def test_a_stash_and_its_return_make_no_conflict_with_a_job_that_appends(box):
    box.commit_all()
    box.write({"log": "1\n"})
    with box.job("echo 2 >> log; echo; read; echo 3 >> log"):
        box.kinds()
        box.host("git stash -uq")
        assert box.changes()["log"]["cause"] == "changed in the jail, and deleted in the project"
        box.host("git stash pop -q; shadow status")
    box.apply()
    assert box.read("log") == "1\n2\n3\n"


@pytest.mark.parametrize("way_back", ["shadow discard", "shadow undo", "shadowsh -c 'rm d'"])
def test_what_the_person_put_under_a_staged_file_shows_once_that_is_gone(box, way_back):
    box.write({"d/file": "1"})
    box.jail("rm -r d; touch d")
    box.host("mkdir d/sub; echo mine > d/sub/mine")
    assert conflicts(box) == ["d"]
    box.host(way_back)
    assert box.jail("cat d/sub/mine").stdout == "mine\n"
    assert box.kinds() == ({"d/file": "deleted"} if "rm d" in way_back else {})


def test_a_file_in_a_directory_that_the_person_has_just_made_is_an_addition(box):
    loop = "for n in $(seq 20); do until [ -e d$n ]; do :; done; touch d$n/jail; echo; done"
    with box.job(f"echo; {loop}") as job:
        for number in range(1, 21):
            (box.project / f"d{number}").mkdir()
            job.stdout.readline()
    assert conflicts(box) == []
    assert box.kinds() == {f"d{number}/jail": "added" for number in range(1, 21)}


def test_when_both_make_one_directory_it_has_the_files_of_both(box):
    loop = "for n in $(seq 150); do mkdir -p d$n; echo $0 > d$n/$0; sleep .002; done"
    with box.job(f"echo; bash -c '{loop}' jail") as job:
        box.execute("bash", "-c", loop, "host")
        assert job.communicate() == ("", "")
    assert box.kinds() == {f"d{number}/jail": "added" for number in range(1, 151)}
    assert box.view().keys() >= snapshot(box.project).keys()


def test_a_repair_keeps_a_directory_that_a_job_makes_at_the_same_moment(tmp_path):
    class Overtaken(Tree):
        def status(self, path):
            found = super().status(path)
            (tmp_path / "d").mkdir()
            self.jobs = os.open(tmp_path / "d", os.O_PATH)
            return found

    with Overtaken(str(tmp_path)) as tree:
        with suppress(FileExistsError):  # the next refresh tries again
            make_directory(tree, b"d", Entry.of(tmp_path.stat()))
        os.mknod("file", dir_fd=tree.jobs)
        os.close(tree.jobs)
    assert (tmp_path / "d/file").exists()


def test_a_rollback_leaves_a_directory_whole_that_a_job_is_in(box):
    box.jail("mkdir -p new/sub; echo work | tee new/file new/sub/file")
    staged = box.view()
    box.apply()
    box.shadow("stop")
    with box.job("cd new/sub; echo; read"):
        box.shadow("apply", "--rollback")
        assert box.view() == staged


def test_a_directory_that_the_person_removes_under_a_job_is_right_or_named(box):
    box.write({"d/old": ""})
    with box.job("cd d; touch staged; echo; read"):
        box.kinds()
        box.host("rm -r d")
        for _ in range(2):
            seen = box.jail("ls d", code=None)
            assert seen.stdout == "staged\n" or "is stale" in seen.stderr
    assert box.view().keys() == {"d", "d/staged"}


BRANCH_WORK = "rm -r gone; sed -i s/^2$/fix/ whole part; echo new > added"


def with_a_branch(box):
    """The branch `other` has most of what is staged. Returns the view."""
    box.host("mkdir gone; seq 20 | tee whole part gone/file")
    box.commit_all()
    box.host(f"git checkout -qb other; {BRANCH_WORK}; git add -A; git commit -qm other")
    box.host("git checkout -q main")
    box.jail(f"{BRANCH_WORK}; sed -i s/^15$/more/ part")
    return box.changes(), box.jail("grep -r '' * | sort").stdout


@pytest.mark.parametrize("meanwhile", ["true", "shadow stop", "shadow gc; shadow stop"])
def test_staged_changes_survive_a_visit_to_a_branch_that_has_them(box, meanwhile):
    before = with_a_branch(box)
    for _ in range(2):
        box.host("git checkout -q other")
        assert box.kinds() == {"part": "modified"}
        box.host(f"{meanwhile}; git checkout -q main")
        assert (box.changes(), box.jail("grep -r '' * | sort").stdout) == before


def test_they_come_back_on_top_of_later_work_on_both_sides(box):
    with_a_branch(box)
    box.host("git checkout -q other")
    box.jail("sed -i s/^8$/later/ whole")
    box.host("git checkout -q main; sed -i s/^19$/mine/ whole")
    box.apply()
    assert [line for line in box.read("whole").split() if line.isalpha()] == [
        "fix",
        "later",
        "mine",
    ]


@pytest.mark.parametrize("script", ["shadow discard", "shadowsh -c 'seq 20 | tee whole part'"])
def test_what_was_dropped_on_the_visit_does_not_come_back(box, script):
    with_a_branch(box)
    box.host(f"git checkout -q other; {script}; git checkout -q main")
    assert box.kinds().keys().isdisjoint(["whole", "part"])


@pytest.mark.parametrize("script", ["echo more >> d/file", "mv d/file d/moved", "chmod +x d/file"])
def test_an_inode_number_stays_when_the_person_saves_another_file(box, script):
    box.write({"d/file": "1"})
    before = box.jail(f"{script}; stat -c %i d/*").stdout
    box.write({"other": "", "d/.hidden": ""})
    assert box.jail("stat -c %i d/*").stdout == before


@pytest.mark.parametrize("script", ["mv file other", "ln file other", "mv d e; ln -s e/in other"])
def test_the_persons_file_has_its_own_bytes_under_a_new_name(box, script):
    box.write({"file": "mine\n", "d/in": "mine\n"})
    box.jail("echo jail | tee -a file d/in")
    box.host(script)
    assert box.jail("cat other").stdout == "mine\n"


@pytest.mark.parametrize("then", ["shadow stop", "touch other", "touch a/a/file"])
@pytest.mark.parametrize("script", ["mv a/a a/b/moved", "mkdir new; mv a/a/file new"])
def test_listing_a_moved_tree_does_not_change_it(box, script, then):
    box.host("mkdir -p a/a a/b; echo 1 > a/a/file")
    box.jail(script)
    box.host(then, code=None)
    box.jail("tar cf /tmp/all.tar .")


@pytest.mark.parametrize("script", ["mv a c", "mv d e", "mv a c; rm b", "cp a c; chmod +x c; rm a"])
def test_every_count_of_the_staged_changes_is_the_same(box, script):
    box.write({"a": "same", "b": "size", "d/file": "in"})
    summary = box.shadow("run", "--", "sh", "-c", script).stderr.splitlines()[-1]
    count = len(box.changes())
    assert f"{count} change" in summary and box.session["staged"] == count
    box.shadow("stop")
    assert box.session["staged"] == count
    assert box.apply().stdout.startswith(f"applied {count} change")


def test_a_merge_that_fails_stores_nothing(box):
    box.write({".gitignore": "log", "log": os.urandom(500_000).hex() + "\n"})
    box.jail("echo jail >> log")

    def stored():
        box.shadow("stop")
        return int(box.execute("du", "-sb", box.state).stdout.split()[0])

    before = stored()
    for number in range(5):
        box.write({"log": f"{os.urandom(500_000).hex()}\n{number}\n"})
        assert conflicts(box) == ["log"]
    assert stored() < before + 500_000
