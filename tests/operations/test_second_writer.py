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
