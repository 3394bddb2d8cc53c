"""`apply --check`: what the check sees, and what then lands."""

import ast
import inspect
import shlex
from contextlib import contextmanager

import pytest

from shadowsh.client.control import Control
from shadowsh.protocol import verbs

from git.repositories import COMMIT
from support import PATIENCE, PYTHON, snapshot, write_files

# The view follows the project, so the test lets the check go on by making an ignored file.
WAIT = "echo waiting; until [ -e go.log ]; do sleep 0.02; done"


def printing_snapshots(*directories):
    script = f"import os, stat\n{inspect.getsource(snapshot)}\n"
    script += f"print(ascii([snapshot(d, ['.git']) for d in {[*map(str, directories)]}]))"
    return shlex.join([PYTHON, "-Ic", script])


@contextmanager
def under_a_check(box, *arguments, then="true", code=0):
    """The block runs during the check. Afterwards the process has its stderr in `said`."""
    argv = ["shadow", "apply", "--yes", *(arguments or ["--all"]), "--check", f"{WAIT}; {then}"]
    with box.started(*argv) as process:
        assert process.stdout.readline() == "waiting\n"
        yield process
        box.write({"go.log": ""})
        process.said = process.communicate(timeout=PATIENCE)[1]
    assert process.returncode == code, process.said
    (box.project / "go.log").unlink()


def test_the_check_sees_the_tree_that_then_lands(box):
    lines = "".join(f"{number}\n" for number in range(30))
    box.write({"both": lines, "fought": "old", "d/e/gone": "", "to-file/a": "", "to-dir": ""})
    write_files(library := box.home / "library", {"kept": "k", "edited": "old"})
    script = r"""sed -i 1s/0/jail/ both; echo jail > fought; rm -r d to-file to-dir
        echo f > to-file; mkdir -p to-dir/in; echo x > $'to-dir/in/odd \n\xff'; ln -s both link
        echo run > tool; chmod 4755 tool; echo held > .envrc; echo new > ../library/edited"""
    box.shadow("run", "--also", library, "--", "bash", "-c", script)
    box.write({"both": lines + "mine\n", "fought": "mine", "later": "mine"})
    check = printing_snapshots(".", library) + "; touch litter ../library/litter; rm later"
    applied = box.apply("--all", "--force", "--check", check, code=3)
    assert "held back 1 sensitive change" in applied.stderr
    seen = ast.literal_eval(applied.stdout.splitlines()[0])
    assert seen == [snapshot(box.project), snapshot(library)]
    assert box.read("both") == f"jail{lines[1:]}mine\n" and box.read("fought") == "jail\n"
    assert seen[1]["edited"][1] == b"new\n" and box.kinds() == {".envrc": "added"}


def test_a_failed_check_changes_neither_the_project_nor_the_session(box):
    box.jail("echo 1 > needed; echo 2 > user")
    before = box.log()
    failed = box.apply("user", "--check", "touch litter; cat user needed", code=3)
    assert failed.stdout == "2\n" and "exit code 1, so nothing was applied" in failed.stderr
    assert snapshot(box.project) == {} and box.log() == before
    assert box.kinds() == {"needed": "added", "user": "added"}
    box.apply("user", "needed", "--check", "cat user needed")
    assert set(snapshot(box.project)) == {"user", "needed"}


def test_secrets_stay_masked_in_the_check(box):
    box.write({".env": "TOKEN=made-up-one\n", ".env.old": "WORD=made-up-two\n"})
    box.jail("echo PORT=1 >> .env")
    box.host("mv .env.old notes")
    assert "made-up" not in box.jail("cat notes").stdout
    seen = box.apply("--all", "--include-sensitive", "--check", "cat .env notes").stdout
    assert "made-up" not in seen and seen.count("shadowsh-redacted") == 2 and "PORT=1" in seen
    assert box.read(".env") == "TOKEN=made-up-one\nPORT=1\n"


def test_what_lands_is_what_was_checked_while_the_session_goes_on(box):
    box.write({".gitignore": "*.log\n", "file": "old\n"})
    job = "exec 3> grows; echo first >&3; echo checked > file; echo; read; echo second >&3"
    with box.job(job) as writer, under_a_check(box, then="grep -q checked file && ! test -e more"):
        writer.communicate("\n", PATIENCE)
        box.jail("echo unchecked > file; touch more")
    assert (box.read("file"), box.read("grows")) == ("checked\n", "first\n")
    assert box.kinds() == {"file": "modified", "grows": "modified", "more": "added"}
    assert box.jail("cat file grows").stdout == "unchecked\nfirst\nsecond\n"


@pytest.fixture
def working(box):
    box.write({".gitignore": "*.log\nbuild/\n", "src/a": "a", "build/out": "", "server.log": ""})
    write_files(box.home, {"library/b": "b"})
    box.commit_all()
    box.shadow("run", "--also", "../library", "--", "sh", "-c", "touch new; echo 1 > build/out")
    return box


def test_nothing_lands_if_the_project_changes_under_the_check(working):
    box = working
    with under_a_check(box, code=3) as check:
        box.host(f"{COMMIT} c mine; rm src/a; echo 2 > ../library/b; echo 2 > build/out")
    named = check.said.partition("shadow: ")[2].partition(" changed during the check")[0]
    assert set(named.split(", ")) == {".git", "mine", "src/a", "../library/b", "build/out"}
    assert not (box.project / "new").exists() and "new" in box.kinds()


def test_an_editor_a_log_and_git_status_are_no_change_of_the_project(working):
    box, index = working, working.project / ".git/index"
    box.host("touch -d yesterday src/a")
    before = index.read_bytes()
    with under_a_check(box):
        box.host("""git status; git update-ref refs/remotes/origin/main HEAD; git gc -q
            echo x >> server.log; touch build/other src/.a.swp src/a~; ln -s me@here 'src/.#a'
            mkdir cache; touch cache/new.log""")
        assert index.read_bytes() != before
    assert box.changes() == {} and box.read("build/out") == "1\n"


def test_an_attempt_is_checked_together_with_what_another_session_applied(box):
    box.jail("echo 1 > first")
    with box.job("echo; read"), Control(box.api().location) as control:
        control.call(verbs.Fork(["attempt"], None, is_pinned=True))
    box.jail("echo 2 > second")
    box.apply("second")
    in_attempt = {"env": {"SHADOWSH_SESSION": "attempt"}}
    assert box.jail("ls", **in_attempt).stdout == "first\n"
    assert box.apply("--all", "--check", "ls", **in_attempt).stdout.startswith("first\nsecond\n")
