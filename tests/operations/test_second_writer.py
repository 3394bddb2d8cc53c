"""The person, or another session, writes the project in the middle of an apply."""

import itertools
import os
from contextlib import ExitStack

import pytest

from support import assert_cause_and_hint, snapshot

# At the Nth rename in the project the supervisor first does what the person would, to each file.
EDIT_AT_A_RENAME = """
import subprocess
from shadowsh.errors import ShadowError
from shadowsh.operations import journal
from shadowsh.view import write

def racing(function):
    def rename(tree, *paths):
        is_project = os.readlink(f"/proc/self/fd/{{tree.root}}") == {project!r}
        if is_project and os.path.exists({fuse!r}):
            left, script = open({fuse!r}).read().split(" ", 1)
            with open({fuse!r}, "w") as file:
                file.write(f"{{int(left) - 1}} {{script}}")
            if left == "0":
                os.remove({fuse!r})
                subprocess.run(["sh", "-c", script], cwd={project!r})
        return function(tree, *paths)
    return rename

write.move, write.move_to_free, write.exchange = map(
    racing, (write.move, write.move_to_free, write.exchange)
)

def write_git(*arguments, real=journal._write_git):
    if os.path.exists({project!r} + "/../refusal"):
        raise ShadowError("refused, so nothing was changed", exit_code=3)
    real(*arguments)

journal._write_git = write_git
"""
NAMES = ["added", "edited", "removed"]
EDITS = {
    "append": "echo mine >> {0}",
    "save": "(cat {0} 2> /dev/null; echo mine) > ../new; mv ../new {0}",
}


@pytest.mark.long
@pytest.mark.parametrize("is_reverted", [False, True], ids=["apply", "revert"])
@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_just_before_any_rename_survives(box, edit, is_reverted):
    fuse = box.root / "fuse"
    wiring = EDIT_AT_A_RENAME.format(fuse=str(fuse), project=str(box.project))
    box.use_altered_install({"supervisor/daemon.py": wiring})
    if is_reverted:
        (box.home / "refusal").touch()
    for name, step in itertools.product(NAMES, range(7 if is_reverted else 3)):
        box.shadow("discard")
        box.host("rm -f ./*; echo old | tee edited removed")
        box.jail("echo new | tee added edited; rm removed")
        fuse.write_text(f"{step} {EDITS[edit].format(name)}")
        result = box.apply(code=None)
        if fuse.exists():
            fuse.unlink()
            continue
        found = {path: content for path, (_, content) in snapshot(box.project).items()}
        assert found.keys() <= set(NAMES) and found.pop(name).endswith(b"mine\n")
        untouched = {"edited": b"old\n", "removed": b"old\n"}
        applied = {"added": b"new\n", "edited": b"new\n"}
        assert result.returncode in (0, 3)
        expected = untouched if result.returncode else applied
        assert found == {path: text for path, text in expected.items() if path != name}
        if result.returncode and box.read(name).startswith("new"):
            assert_cause_and_hint(result, f"but for {name}")
            assert "nothing was changed" not in result.stderr


def test_two_sessions_that_apply_at_once_take_turns(box):
    box.write({f"file{n}": "".join(f"{n}\n" for n in range(20)) for n in range(150)})
    for name, line in (("one", 2), ("two", 18)):
        box.jail(f"sed -i {line}s/.*/{name}/ *", env={"SHADOWSH_SESSION": name})
    with ExitStack() as stack:
        started = (
            box.started("shadow", "apply", "--all", "-y", "--session", s) for s in ("one", "two")
        )
        applies = [stack.enter_context(each) for each in started]
        assert [each.communicate() for each in applies] == [("applied 150 changes\n", "")] * 2
    (content,) = {content for _, content in snapshot(box.project).values()}
    assert b"one" in content and b"two" in content


def extras(box):
    """Each path's extended attributes and number of names, and which paths are one file."""
    paths = sorted([*box.project.rglob("*"), box.home / "outside"])
    inodes = [path.stat().st_ino for path in paths]
    return [
        (
            path,
            path.is_file() and path.stat().st_nlink,
            inodes.index(path.stat().st_ino),
            attributes,
        )
        for path in paths
        for attributes in [{name: os.getxattr(path, name) for name in os.listxattr(path)}]
    ]


def make_extras(box):
    box.host("mkdir d; seq 3 | tee a d/tagged ~/outside; ln a twin; ln a d/third; ln ~/outside b")
    for path in ("a", "d", "d/tagged"):
        os.setxattr(box.project / path, "user.tag", path.encode())


@pytest.mark.parametrize("script", ["rm -r ./*", "echo more | tee -a a b d/tagged"])
def test_a_rollback_gives_back_attributes_and_hard_links(box, script):
    make_extras(box)
    box.host("setfacl -m u:12345:r d/tagged")
    before = extras(box), snapshot(box.project)
    box.jail(script)
    box.apply()
    box.shadow("stop")
    box.shadow("apply", "--rollback")
    assert (extras(box), snapshot(box.project)) == before
    assert not [change for change in box.changes().values() if "conflict" in change["flags"]]


@pytest.mark.parametrize("script", ["rm -r a twin d", "echo more | tee -a a d/tagged"])
def test_that_holds_too_if_the_session_is_on_another_file_system(box, script):
    make_extras(box)
    before = extras(box)
    steps = (
        f"shadowsh -c '{script}'; shadow apply --all --yes; shadow apply --rollback; shadow stop"
    )
    box.execute(
        "unshare", "-rm", "bash", "-ec", f"mkdir ~/.local; mount -t tmpfs x ~/.local; {steps}"
    )
    assert extras(box) == before


def test_a_rollback_gives_the_old_bytes_if_another_name_was_edited_since(box):
    box.host("echo old > a; ln a twin")
    box.jail("rm a")
    box.apply()
    box.host("echo more >> twin")
    box.shadow("apply", "--rollback")
    assert (box.read("a"), box.read("twin")) == ("old\n", "old\nmore\n")


def test_a_file_that_loses_its_acl_gives_its_group_nothing_new(box):
    box.host("echo 1 > file; chmod 640 file; setfacl -m u:12345:rw file")
    box.jail("echo 2 >> file")
    box.apply()
    assert snapshot(box.project) == box.view() == {"file": ("0o100640", b"1\n2\n")}


@pytest.mark.parametrize("taken_back", ["rm -r new; echo old | tee edited removed", "rm -r new"])
def test_a_rollback_stages_again_what_the_person_has_taken_back_by_hand(box, taken_back):
    box.write({"edited": "old\n", "removed": "old\n"})
    box.jail("mkdir new; echo work | tee edited new/file; rm removed")
    before = snapshot(box.project), box.view(), box.kinds()
    box.apply()
    box.host(taken_back)
    assert box.shadow("apply", "--rollback").stdout == "rolled back 4 changes, now staged again\n"
    assert (snapshot(box.project), box.view(), box.kinds()) == before


# Before each rename in the project, the supervisor lets a job look at all that it can read.
PAUSE_AT_EACH_RENAME = """
from shadowsh.view import write

def paused(function):
    def rename(tree, *paths):
        if os.readlink(f"/proc/self/fd/{{tree.root}}") == {project!r}:
            session = os.path.dirname(os.readlink("/proc/self/fd/1"))
            with open(f"{{session}}/tmp/look", "w") as look:
                look.write("\\n")
            open(f"{{session}}/tmp/looked").read()
        return function(tree, *paths)
    return rename

write.move, write.move_to_free, write.exchange = map(
    paused, (write.move, write.move_to_free, write.exchange)
)
"""
LOOK_EACH_TIME = """
echo NEW=1 >> .env; mv app moved; mkfifo /tmp/look /tmp/looked
while read < /tmp/look; do grep -rsh KEY= . >> /tmp/seen; : > /tmp/looked; done > /dev/null 2>&1 &
"""


@pytest.mark.parametrize("state", ["true", "mount -t tmpfs x ~/.local"], ids=["near", "far"])
def test_no_job_reads_a_secret_under_a_temporary_name(box, state):
    wiring = PAUSE_AT_EACH_RENAME.format(project=str(box.project))
    box.use_altered_install({"supervisor/daemon.py": wiring})
    box.write({".env": "KEY=made-up-one\n", "app/.env": "KEY=made-up-two\n"})
    before = snapshot(box.project)
    script = f"""mkdir ~/.local; {state}; PATH={box.scripts}:$PATH; trap 'shadow stop' EXIT
        shadowsh -c "$0"; shadow apply --all --yes --include-sensitive; cat moved/.env >&2
        shadow apply --rollback; shadowsh -c 'cat /tmp/seen'"""
    result = box.execute("unshare", "-rm", "bash", "-ec", script, LOOK_EACH_TIME)
    assert "made-up-two" in result.stderr and snapshot(box.project) == before
    assert "KEY=shadowsh-redacted" in result.stdout and "made-up" not in result.stdout
