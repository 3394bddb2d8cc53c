import json
import os

import pytest

from support import assert_cause_and_hint, processes_with, snapshot, unique_seconds

EDIT = """
    shadowsh -c 'echo new >> d/file'; cat d/file; shadow status --json
    shadow apply --all --yes > /dev/null; cat d/file; shadow stop > /dev/null
"""


def backend_that_edits(result):
    untouched, status, *applied = result.stdout.splitlines()
    assert (untouched, applied) == ("old", ["old", "new"])
    return json.loads(status)["backend"]


def test_an_ordinary_project_gets_an_overlay(box):
    assert backend_that_edits(box.host(f"mkdir d; echo old > d/file; {EDIT}")) == "overlay"


@pytest.mark.parametrize(
    "setup",
    [
        "mount -t tmpfs none d",
        "mkdir -p ~/.local ~/o/{l,u,w}; cd ~/o; "
        "mount -t overlay -o lowerdir=l,upperdir=u,workdir=w,userxattr none ~/.local; cd ~/project",
    ],
    ids=["a mount point in the project", "state that cannot be an upper layer"],
)
def test_a_copy_serves_where_an_overlay_cannot(box, setup):
    script = f"set -e; mkdir d; {setup}; echo old > d/file; {EDIT}"
    assert backend_that_edits(box.execute("unshare", "-rm", "bash", "-c", script)) == "copy"


@pytest.mark.also_as_root
def test_a_file_of_another_group_can_be_edited(box):
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        assert not os.environ.get("CI"), "the tester needs a second group"
        pytest.skip("the tester has no second group")
    box.write({"d/file": "old\n"})
    for path in ("d", "d/file"):
        os.chown(box.project / path, -1, min(groups))
    assert backend_that_edits(box.host(EDIT)) == "copy"


@pytest.mark.parametrize("chosen", ["overlay", "copy"])
def test_home_can_be_the_project(box, chosen):
    box.write({"file": "old"})
    home = {"cwd": box.home}
    script = "echo new > project/file; echo x > .bashrc; ls -A .local/state/shadowsh 2>&-; true"
    assert box.shadow("run", "--backend", chosen, "--", "sh", "-c", script, **home).stdout == ""
    box.apply(code=3, **home)
    assert snapshot(box.project) == {"file": ("0o100644", b"new\n")}
    assert [change["path"] for change in box.json("status", **home)["changes"]] == [".bashrc"]


def backend_in_use(box, *flags, **options):
    """As a command finds it, since `status` may start a supervisor of its own."""
    argv = ["run", *flags, "--", "stat", "-fc", "%T", "."]
    return "overlay" if box.shadow(*argv, **options).stdout == "overlayfs\n" else "copy"


def ask_for(box, backend, way):
    if way == "flag":
        return backend_in_use(box, "--backend", backend)
    if way == "variable":
        return backend_in_use(box, "-q", env={"SHADOWSH_BACKEND": backend})
    box.configure(f'backend = "{backend}"')
    return backend_in_use(box)


@pytest.mark.parametrize("is_stopped", [False, True], ids=["idle", "stopped"])
@pytest.mark.parametrize("way", ["flag", "variable", "config"])
def test_a_session_with_nothing_staged_switches_both_ways(box, way, is_stopped):
    box.write({"file": "old\n"})
    box.jail("touch /tmp/kept")
    for backend in ("copy", "overlay"):
        if is_stopped:
            box.shadow("stop")
        assert ask_for(box, backend, way) == backend
    assert box.jail("cat file /tmp/kept").stdout == "old\n"
    assert box.kinds() == {}


@pytest.mark.parametrize(("first", "second"), [("overlay", "copy"), ("copy", "overlay")])
def test_undo_and_rollback_survive_a_switch(box, first, second):
    box.write({"applied": "old\n", "discarded": "old\n"})
    box.commit_all()
    script = "echo new > applied; git commit -qam second"
    box.shadow("run", "--backend", first, "--", "sh", "-c", script)
    box.apply()
    box.jail("echo new > discarded; git status")
    box.shadow("discard")
    discard = box.log()[-1]["id"]
    assert backend_in_use(box, "--backend", second) == second
    box.shadow("undo", str(discard))
    box.apply("--rollback")
    assert box.host("cat applied discarded; git log --format=%s").stdout == "old\nold\nfirst\n"
    box.apply()
    shown = box.host("cat applied discarded; git log --format=%s").stdout
    assert shown == "new\nnew\nsecond\nfirst\n"


@pytest.mark.parametrize("state", ["running", "stopped", "killed"])
def test_a_session_keeps_its_backend_while_anything_is_staged(box, state):
    box.shadow("run", "--backend", "copy", "--", "touch", "file")
    {"running": list, "stopped": lambda: box.shadow("stop"), "killed": box.kill_supervisor}[state]()
    refused = box.shadow("run", "--backend", "overlay", "--", "true", code=125)
    assert_cause_and_hint(refused, "copy", "staged")
    assert [ask_for(box, "overlay", way) for way in ("variable", "config")] == ["copy", "copy"]
    assert box.kinds() == {"file": "added"}


@pytest.mark.parametrize(
    "way", ["shadow shell --backend copy", "SHADOWSH_BACKEND=copy shadow shell"]
)
def test_an_interactive_shell_switches_too(box, way):
    box.jail("true")
    with box.terminal("bash", "-c", way) as child:
        child.expect(r"\$ ")
        assert box.json("status")["backend"] == "copy"


def test_a_switch_ends_no_job(box):
    seconds = unique_seconds()
    box.jail(f"sleep {seconds} > /dev/null 2>&1 &")
    refused = box.shadow("run", "--backend", "copy", "--", "true", code=125)
    assert_cause_and_hint(refused, "a job", "shadow stop")
    assert ask_for(box, "copy", "variable") == "overlay"
    assert processes_with(seconds)


def test_a_switch_does_not_lose_a_base(box):
    box.write({"file": "old\n"})
    box.commit_all()
    box.host("echo new > file; git commit -qam second")
    box.shadow("run", "--base", "HEAD~", "--", "true")
    assert_cause_and_hint(box.shadow("run", "--backend", "copy", "--", "true", code=125), "commit")
    assert box.jail("cat file", env={"SHADOWSH_BACKEND": "copy"}).stdout == "old\n"


def test_the_flag_beats_the_config_for_as_long_as_it_is_given(box):
    assert ask_for(box, "overlay", "config") == ask_for(box, "overlay", "flag")
    assert ask_for(box, "copy", "flag") == "copy"
    pid = box.session["pid"]
    assert (ask_for(box, "copy", "flag"), box.session["pid"]) == ("copy", pid)


def test_a_copy_that_was_asked_for_stays(box):
    ask_for(box, "copy", "flag")
    box.shadow("stop")
    assert backend_in_use(box) == "copy"


def test_a_copy_that_was_needed_gives_way_once_an_overlay_can_serve(box):
    script = """
        set -e; show() { shadowsh -c 'stat -fc %T .'; shadow stop > /dev/null; }
        mkdir d; mount -t tmpfs none d; show
        shadow run --backend overlay -- true 2> /dev/null || show
        umount d; show
    """
    shown = box.execute("unshare", "-rm", "bash", "-c", script).stdout.split()
    assert [kind == "overlayfs" for kind in shown] == [False, False, True]
