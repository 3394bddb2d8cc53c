"""The sessions of a project that was deleted."""

import os

import pytest

from support import assert_cause_and_hint, remove_tree, snapshot

WORK = "echo new > d/edited; rm removed; touch touched; ln -s nowhere link; chmod 0 d/edited"


def delete(box):
    """Returns the options that name the project."""
    old, box.project = box.project, box.home
    remove_tree(old)
    return "--project", old


def contents(directory):
    return {path: content for path, (_, content) in snapshot(directory).items()}


@pytest.mark.parametrize("state", ["stopped", "running", "killed"])
@pytest.mark.parametrize("chosen", ["overlay", "copy"])
def test_export_gives_just_what_the_jail_wrote(box, chosen, state):
    box.write(dict.fromkeys(("d/edited", "removed", "touched", "same"), "old\n"))
    box.write({".env": "API_TOKEN=made-up-for-this-test\n"})
    box.shadow("run", "--backend", chosen, "--", "sh", "-c", WORK)
    box.kinds()
    {"running": list, "stopped": lambda: box.shadow("stop"), "killed": box.kill_supervisor}[state]()
    result = box.shadow("export", *delete(box), out := box.root / "out")
    assert "exported 2 files" in result.stdout and "is gone" in result.stderr
    (out / "d/edited").chmod(0o600)
    assert contents(out) == {"d": None, "d/edited": b"new\n", "link": b"nowhere"}


def test_export_needs_no_ledger(box):
    box.jail("echo new > file")
    box.shadow("stop")
    with open(f"{box.session['directory']}/ledger.sqlite", "wb") as ledger:
        ledger.write(b"damaged" * 1000)
    box.shadow("export", *delete(box), box.root / "out")
    assert contents(box.root / "out") == {"file": b"new\n"}


def test_other_verbs_say_how_to_reach_the_work(box):
    box.shadow("run", "--session", "mine", "--", "touch", "file")
    gone = delete(box)
    way = f"shadow export --project {gone[1]} --session mine DIR"
    for verb in ("status", "diff", "log", "undo", "apply --all --yes", "discard --yes"):
        assert_cause_and_hint(box.shadow(*verb.split(), *gone, code=1), "is gone", way)
    assert_cause_and_hint(box.jail("true", env={"SHADOWSH_PROJECT": str(gone[1])}, code=125), way)
    assert "stopped 1" in box.shadow("stop", *gone, "--session", "mine").stdout
    assert "(gone)" in box.shadow("sessions", *gone).stdout


def test_gc_removes_only_the_sessions_with_nothing_staged(box):
    box.jail("echo new > file")
    box.shadow("run", "--session", "unused", "--", "true")
    box.shadow("stop", "--all")
    gone = delete(box)
    assert "removed 1 unused" in box.shadow("gc", "--keep-days", "0", *gone).stdout
    box.shadow("export", *gone, box.root / "out")
    assert contents(box.root / "out") == {"file": b"new\n"}


def test_discard_must_be_confirmed_and_takes_one_session(box):
    for name in ("default", "other"):
        box.shadow("run", "--session", name, "--", "sh", "-c", f"echo {name} > file")
    gone = delete(box)
    assert_cause_and_hint(box.shadow("discard", *gone, code=1), "cannot be undone", "--yes")
    assert_cause_and_hint(box.shadow("discard", *gone, "--yes", "file", code=1), "name no path")
    for answer, outcome in (("n", "nothing was discarded"), ("y", "discarded 1 change")):
        with box.terminal("shadow", "discard", *gone) as child:
            child.expect(r"cannot be undone\s+discard 1 change\? \[y/N\] ")
            child.sendline(answer)
            child.expect(outcome)
    box.shadow("export", *gone, "--session", "other", box.root / "out")
    assert contents(box.root / "out") == {"file": b"other\n"}
    box.shadow("discard", *gone, "--session", "other", "--yes")
    assert os.listdir(box.state / "sessions") == []
