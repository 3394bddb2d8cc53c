"""`--also` stages more directories, each as the project is staged."""

import os
import subprocess

import pytest

from support import assert_cause_and_hint, snapshot, write_files

TOKEN = "ghp_" + "k3Xv9Qm2Lr8Tz5Wb7Nc4Hd6Jf1Gs0Ay2Pe9U"


@pytest.fixture
def lib(box):
    write_files(box.home, {"lib/a.py": "1\n2\n3\n4\n5\n", "lib/old": "old\n"})
    return box.home / "lib"


def also(box, directory, script="true", **options):
    return box.shadow("run", "-q", "--also", directory, "--", "bash", "-c", script, **options)


def test_changes_are_staged_shown_applied_and_rolled_back_with_the_projects(box, lib):
    before = snapshot(lib)
    also(box, "../lib", "echo new > own; cd ../lib; sed -i s/1/one/ a.py; rm old; mkdir d; : > d/e")
    staged = {"own": "added", "../lib/a.py": "modified", "../lib/old": "deleted"}
    staged |= {"../lib/d": "added", "../lib/d/e": "added"}
    assert box.kinds() == staged and snapshot(lib) == before
    assert "--- a/../lib/a.py\n+++ b/../lib/a.py\n" in box.shadow("diff").stdout
    assert "../lib/a.py" in box.shadow("diff", "--stat").stdout
    box.apply()
    assert (lib / "a.py").read_text()[:4] == "one\n" and box.read("own") == "new\n"
    assert box.kinds() == {}
    box.shadow("apply", "--rollback")
    assert box.kinds() == staged and snapshot(lib) == before


@pytest.mark.parametrize("meanwhile", ["true", "shadow stop", "shadow stop; shadow gc"])
def test_it_stays_a_root_and_merges_the_persons_edits(box, lib, meanwhile):
    also(box, lib, "sed -i s/1/jail/ ../lib/a.py")
    box.host(f"{meanwhile}; sed -i s/5/mine/ ../lib/a.py; echo later > ../lib/later")
    assert box.jail("cat ../lib/{a.py,later}").stdout == "jail\n2\n3\n4\nmine\nlater\n"


def test_a_conflict_in_one_root_stops_the_apply_in_all(box, lib):
    also(box, lib, "echo jail | tee own > ../lib/old")
    (lib / "old").write_text("mine\n")
    assert "../lib/old" in box.apply(code=3).stderr
    assert not (box.project / "own").exists()


@pytest.mark.parametrize(
    ("named", "left"),
    [
        (".", {"../lib/old", "../lib/new"}),
        ("../lib", {"own"}),
        ("~/lib/old", {"own", "../lib/new"}),
        ("..", set()),
    ],
)
@pytest.mark.parametrize("verb", ["apply", "discard"])
def test_a_path_names_only_what_lies_below_it(box, lib, verb, named, left):
    also(box, lib, "echo jail | tee own ../lib/old ../lib/new")
    box.shadow(verb, "--yes", named)
    assert box.kinds().keys() == left


def test_undo_reverts_a_command_in_both(box, lib):
    also(box, lib, "echo first > ../lib/old")
    box.jail("rm ../lib/old; touch own")
    box.shadow("undo")
    assert box.kinds() == {"../lib/old": "modified"}
    assert box.jail("cat ../lib/old").stdout == "first\n"


def test_a_file_moves_between_roots_and_a_directory_within_one(box, lib):
    write_files(lib, {"d/file": "in"})
    also(box, lib, "mv ../lib/a.py .; perl -e 'rename q(../lib/d), q(../lib/e) or die'")
    assert box.changes()["a.py"]["from"] == "../lib/a.py"
    box.apply()
    assert snapshot(lib).keys() == {"old", "e", "e/file"}


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("name", [".env", "notes/deploy.sh", "listed.txt", "sub/x.private"])
def test_its_secrets_are_masked_and_keep_their_values(box, lib, name, when):
    box.configure('mask = ["../lib/listed.txt", "*.private"]')
    text = "plain words\n" if name.endswith(("txt", "private")) else f"export GH_TOKEN={TOKEN}\n"
    if when == "after":
        also(box, lib)
    write_files(lib, {name: text})
    assert also(box, lib, f"cat ../lib/{name}").stdout != text
    assert box.kinds() == {}
    shown = box.shadow("run", "-q", "--expose", lib / name, "--", "cat", lib / name)
    assert shown.stdout == text


def test_what_the_host_runs_there_is_sensitive(box, lib):
    box.commit_all()
    box.write({".git/hooks/pre-commit": "#!/bin/sh\n. ../lib/check.sh\n"})
    box.host("cd ../lib; git init -q; git config core.hooksPath hooks; mkdir hooks; : > check.sh")
    also(box, lib, "cd ../lib; echo x | tee .envrc hooks/pre-push check.sh a.py")
    sensitive = {path for path, change in box.changes().items() if "sensitive" in change["flags"]}
    assert sensitive == {"../lib/.envrc", "../lib/hooks/pre-push", "../lib/check.sh"}


@pytest.mark.parametrize("is_worktree", [False, True])
def test_its_commits_land_and_its_ignore_rules_count(box, lib, is_worktree):
    box.host("cd ../lib; echo out > .gitignore; git init -qb main; git add .; git commit -qm first")
    box.host("git -C ../lib remote add origin https://me:s3cretpass@example.test/lib")
    box.host("git -C ../lib config commit.gpgsign true")
    if is_worktree:
        box.host("git -C ../lib worktree add -qb side ../side")
    top = "../side" if is_worktree else "../lib"
    seen = also(box, top, f"cd {top}; echo 6 | tee out >> a.py; git commit -qam six; git remote -v")
    assert "s3cretpass" not in seen.stdout and "example.test" in seen.stdout
    assert [commit["subject"] for commit in box.json("status")["commits"]] == ["six"]
    assert box.changes()[f"{top}/out"]["flags"] == ["ignored"]
    assert "+6" in box.shadow("diff", "--commits").stdout
    box.apply()
    assert box.host(f"cd {top}; git log -1 --format=%s; git status -s; git fsck").stdout == "six\n"


def test_a_branch_takes_only_the_projects_changes(box, lib):
    box.commit_all()
    also(box, lib, "echo jail | tee own ../lib/old")
    made = box.shadow("apply", "--yes", "--branch", "work")
    assert "lib" in made.stdout + made.stderr
    assert box.host("git ls-tree -r --name-only work").stdout == "own\n"


def test_a_base_leaves_it_alone(box, lib):
    box.commit_all()
    box.shadow("run", "--base", "HEAD", "--also", lib, "--", "true")
    (lib / "old").write_text("mine\n")
    assert box.jail("cat ../lib/old").stdout == "mine\n" and box.kinds() == {}


@pytest.mark.parametrize("order", [("../src", "../src/lib"), ("../src/lib", "../src")])
def test_roots_may_contain_each_other(box, order):
    write_files(box.home, {"src/lib/file": "old\n", "src/lib/.env": f"A={TOKEN}\n"})
    for number, directory in enumerate(order):
        also(box, directory, f"echo {number} >> ../src/lib/file")
    for _ in range(2):
        seen = box.jail("touch ../src/top; cat ../src/lib/{file,.env}").stdout
        assert seen.startswith("old\n0\n1\n") and TOKEN not in seen
        assert box.kinds() == {"../src/lib/file": "modified", "../src/top": "added"}
        box.shadow("stop")
    box.apply()
    assert (box.home / "src/lib/file").read_text() == "old\n0\n1\n"


def test_a_job_goes_on_and_gets_the_new_root(box, lib):
    with box.job("echo $$ > /tmp/pid; echo; read; echo job > ../lib/job"):
        also(box, lib, "kill -0 $(cat /tmp/pid) && touch ../lib/new")
    assert box.kinds() == {"../lib/new": "added", "../lib/job": "added"}


def test_the_setting_counts_from_the_next_command_both_ways(box, lib):
    with box.job("echo; read"):
        box.configure('also = ["../lib", "../missing"]')
        assert "../missing" in box.jail("echo jail > ../lib/old").stderr
        box.configure("")
        box.jail("test ! -e ../lib/a.py")
    box.shadow("stop")
    box.apply()
    assert (lib / "old").read_text() == "jail\n"


def test_a_projects_setting_needs_trust(box, lib):
    box.write({".shadowsh.toml": 'also = ["../lib"]'})
    box.jail("test ! -e ../lib/old")
    box.shadow("trust")
    box.jail("test -e ../lib/old")


def test_it_can_be_removed_and_its_history_still_reads(box, lib):
    also(box, lib, "echo jail > ../lib/old")
    box.apply()
    assert box.json("roots")["roots"] == [str(lib)]
    assert box.json("roots", "--remove", "../lib")["roots"] == []
    box.jail("test ! -e ../lib/old")
    box.shadow("stop")
    assert [change["path"] for change in box.log()[0]["changes"]] == ["../lib/old"]
    for verb in (["apply", "--rollback"], ["undo", "1"]):
        assert_cause_and_hint(box.shadow(*verb, code=3), "no longer staged", "--also")
    also(box, lib)
    box.shadow("apply", "--rollback")
    assert (lib / "old").read_text() == "old\n"


@pytest.mark.parametrize("is_stopped", [False, True])
@pytest.mark.parametrize("is_replaced", [False, True])
def test_its_changes_outlive_a_time_when_it_is_gone(box, lib, is_stopped, is_replaced):
    box.host("cd ../lib; git init -qb main; git add .; git commit -qm first")
    work = "cd ../lib; git mv a.py b.py; git commit -qm moved; echo jail | tee new >> old"
    also(box, lib, work)
    staged = box.changes()
    box.host("shadow stop" if is_stopped else "true")
    lib.rename(box.home / "away")
    write_files(lib, {"a.py": "1\n2\n3\n4\n5\n", "other": ""} if is_replaced else {})
    assert "is gone" in box.jail("true").stderr
    assert "moved or replaced" in box.apply("../lib/new", code=3).stderr
    box.shadow("export", box.root / "out")
    assert (box.root / f"out/also{lib}/new").read_text() == "jail\n"
    box.host("shadow stop; shadow gc --keep-days 0; rm -rf ../lib; mv ../away ../lib")
    assert box.changes() == staged
    box.apply()
    assert box.host("git -C ../lib status -s").stdout == " M old\n?? new\n"
    assert (lib / "old").read_text() == "old\njail\n" and (lib / "new").exists()


@pytest.mark.parametrize(
    ("named", "why"),
    [
        ("../missing", "no such directory"),
        ("../lib/old", "no such directory"),
        ("/", "system directory"),
        ("/usr/share", "may not write"),
        ("/tmp", "its own"),
        ("~/.ssh", "hidden"),
        ("~/.local/state/shadowsh", "hidden"),
        ("link", "is a link"),
    ],
)
def test_a_bad_directory_is_refused(box, lib, named, why):
    write_files(box.home, {".ssh/id_rsa": "key"})
    (box.project / "link").symlink_to(lib)
    assert_cause_and_hint(also(box, named, code=125), why)
    assert box.json("roots")["roots"] == []


def test_a_root_with_another_groups_files_can_be_written(box, lib):
    if not (others := set(os.getgroups()) - {os.getgid()}):
        assert not os.environ.get("CI"), "the tester needs a second group"
        pytest.skip("the tester has no second group")
    os.chown(lib / "old", -1, others.pop())
    also(box, lib, "echo jail >> ../lib/old")
    assert box.kinds() == {"../lib/old": "modified"}


def test_a_root_on_another_file_system_and_outside_home(box):
    write_files(other := box.add_root_elsewhere(), {"file": "old\n", ".env": f"A={TOKEN}\n"})
    box.jail(f"cd {other}; echo jail >> file; echo B=1 >> .env")
    box.apply("--all", "--include-sensitive")
    assert (other / ".env").read_text() == f"A={TOKEN}\nB=1\n"
    box.shadow("apply", "--rollback")
    assert (other / "file").read_text() == "old\n"


@pytest.mark.parametrize(
    ("directory", "shares_jobs"), [("/mnt/home", True), ("/mnt/lib", True), ("/srv", False)]
)
def test_jobs_go_on_wherever_a_root_is_added(box, directory, shares_jobs):
    """Below /var/tmp a jail may write anyway, so this one gets a home elsewhere."""
    write_files(box.root, {"lib/old": "", "home/old": ""})
    script = f"""
        shadowsh -c "mkfifo /tmp/go; (cat /tmp/go; touch job) >/dev/null 2>&1 &"
        shadowsh -c "until pgrep -x cat > /dev/null; do sleep .01; done"
        shadow run -q --also {directory} -- sh -c "touch {directory}/new; pgrep -cx cat || :"
        shadowsh -c ": > /tmp/go; until test -e job; do sleep .01; done"
        shadow apply --all --yes; test -e {directory}/new"""
    result = box.at_mnt(script, mounts="mount --bind /mnt/lib /srv")
    assert result.stdout[0] == "01"[shares_jobs] and (box.project / "job").exists()
    assert ("do not share" in result.stderr) != shares_jobs


def test_earlier_work_there_is_staged_unless_the_host_has_that_path(box, lib):
    box.jail("mkdir -p ../lib/d; echo jail | tee ../lib/d/new ../lib/old")
    assert also(box, lib, "cat ../lib/{d/new,old}").stdout == "jail\nold\n"
    assert box.kinds() == {"../lib/d": "added", "../lib/d/new": "added"}
    assert [file["path"] for file in box.json("status")["outside"]] == [f"{lib}/old"]


def test_python_takes_it_too(box, lib):
    box.jail("true")
    session = box.api()
    assert (
        session.run(
            "echo jail > ../lib/old", also=["../lib"], shell=True, stdin=subprocess.DEVNULL
        ).returncode
        == 0
    )
    assert session.roots() == [str(lib)]
    assert [change["path"] for change in session.apply(lib)["applied"]] == ["../lib/old"]


def test_an_agents_own_flag_adds_a_root_from_which_it_runs_nothing_staged(box, lib):
    claude = """#!/usr/bin/python3
import subprocess
open("../lib/new", "w")
subprocess.run(["bash", "-c", "echo 'echo jail' >> ../lib/bin/tool"], check=True)
subprocess.run(["cat", "../lib/bin/tool"])
"""
    write_files(box.home, {"agent/bin/claude": claude, "lib/bin/tool": "echo mine\n"})
    (box.home / "agent/bin/claude").chmod(0o755)
    path = {"PATH": f"{box.home}/agent/bin:{lib}/bin:{box.env['PATH']}"}
    seen = box.shadow("run", "--", "claude", "--add-dir", "../lib", "/usr/share", env=path)
    assert seen.stdout == "echo mine\n" and "cannot stage /usr/share" in seen.stderr
    assert box.kinds() == {"../lib/new": "added", "../lib/bin/tool": "modified"}


def test_it_is_found_by_the_persons_link_too(box):
    write_files(box.root, {"disk/code/lib/file": "old\n"})
    (box.home / "code").symlink_to(box.root / "disk/code")
    also(box, "~/code/lib", "echo jail > ~/code/lib/file")
    box.apply("~/code/lib/file")
    assert (box.root / "disk/code/lib/file").read_text() == "jail\n"


@pytest.mark.parametrize("is_project", [True, False])
def test_a_worktree_and_its_main_checkout_both_take_commits(box, lib, is_project):
    box.host("cd ../lib; git init -qb main; git add .; git commit -qm first")
    side = box.project if is_project else box.home / "side"
    box.host(f"git -C ../lib worktree add -qb side {side}")
    also(box, side)
    also(box, lib, f"cd {side}; echo s > s; git add s; git commit -qm s; cd ../lib; git merge side")
    box.apply()
    for checkout in (lib, side):
        assert box.host("git log -1 --format=%s; git status -s", cwd=checkout).stdout == "s\n"


def test_an_open_shell_loses_a_removed_root(box, lib):
    also(box, lib)
    with box.job("test -e ../lib/old && echo; read; test ! -e ../lib/old"):
        box.shadow("roots", "--remove", lib)


def test_a_conflict_there_names_the_repository_and_offers_no_branch(box, lib):
    box.host("cd ../lib; git init -qb main; git add .; git commit -qm first")
    also(box, lib, "git -C ../lib commit -qm jail --allow-empty")
    box.host("git -C ../lib commit -qm mine --allow-empty")
    refusal = box.apply(code=3).stderr
    assert "in ../lib/.git, main has diverged" in refusal and "--branch" not in refusal
    box.apply("--all", "--rebase")


def test_a_new_clone_at_its_path_gets_its_changes(box, lib):
    box.host("cd ../lib; git init -qb main; git add .; git commit -qm first")
    also(box, lib, "echo jail >> ../lib/old")
    box.host("shadow stop; mv ../lib ../away; git clone -q ../away ../lib")
    box.apply()
    assert (lib / "old").read_text() == "old\njail\n"


def test_its_own_mask_counts_and_a_mistake_there_stops_commands(box, lib):
    write_files(lib, {".shadowsh.toml": 'mask = ["/old"]'})
    box.write({"old": "own\n"})
    assert also(box, lib, "cat old ../lib/old").stdout.startswith("own\nshadowsh-redacted")
    write_files(lib, {".shadowsh.toml": 'mask = ["*.py"'})
    assert_cause_and_hint(box.jail("true", code=125), "lib/.shadowsh.toml")
    write_files(lib, {".shadowsh.toml": 'mask = ["*.py"]'})
    assert box.jail("cat ../lib/a.py").stdout.startswith("shadowsh-redacted")


def test_a_start_up_file_that_lies_there_is_redacted(box, lib):
    files = {"lib/tokens.sh": "export A=made-up-1\n", "lib/x": "export B=made-up-2\n"}
    write_files(box.home, files | {".bashrc": ". ~/lib/tokens.sh\n. ~/.secrets\n"})
    (box.home / ".secrets").symlink_to("lib/x")
    seen = also(box, lib, "cat ../lib/{tokens.sh,x}").stdout
    assert "made-up" not in seen and "export B=" in seen


def test_one_that_a_later_root_has_covered_is_removed_too(box, lib):
    box.jail("true")
    for directory in (lib, box.home):
        also(box, directory)
    box.shadow("roots", "--remove", lib, "--remove", box.home)
    box.jail("test ! -e ../lib/old")


def test_earlier_work_in_a_temporary_directory_is_staged_or_named(box, tmp_path_factory):
    write_files(scratch := tmp_path_factory.mktemp("apart"), {"old": "mine"})
    box.jail(f"mkdir -p {scratch}; cd {scratch}; echo jail | tee old new")
    also(box, scratch)
    assert [*box.kinds()] == [os.path.relpath(scratch / "new", box.project)]
    assert [file["path"] for file in box.json("status")["outside"]] == [f"{scratch}/old"]


def test_a_clones_link_is_neither_staged_nor_exposed(box, lib):
    (box.project / "data").symlink_to(lib)
    box.shadow("run", "--expose", "data", "--", "cat", "data/old")
    box.commit_all()
    for option in ("--expose", "--also"):
        assert_cause_and_hint(
            box.shadow("run", option, "data", "true", code=125), "clone", str(lib)
        )
