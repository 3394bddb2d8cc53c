"""The history stays within keep_size, and never at the cost of bytes that are still needed."""

import os
import subprocess

from shadowsh.client.control import Control
from shadowsh.protocol import verbs
from shadowsh.store.location import Location

from support import assert_cause_and_hint, wait_until

REWRITE = "head -c 1M /dev/urandom > file"


def megabytes(box):
    files = f"{box.state}/sessions/*/.contents"
    return int(box.host(f"du -sk {files}", code=None).stdout.split()[0]) / 1024


def ids(box):
    return [entry["id"] for entry in box.log()]


def test_the_oldest_entries_go_while_the_session_runs(box):
    box.configure('keep_size = "3.5M"')
    for _ in range(12):
        box.jail(REWRITE)
    pid = box.session["pid"]
    wait_until(lambda: megabytes(box) < 6 and ids(box)[0] > 8)
    assert box.session["pid"] == pid
    box.shadow("gc")
    assert ids(box) == [10, 11, 12]
    for _ in range(3):
        box.shadow("undo")
    assert_cause_and_hint(box.shadow("undo", "9", code=1), "entry 9", "keep_size")
    assert_cause_and_hint(box.shadow("undo", "99", code=1), "no entry 99")


def test_history_is_trimmed_under_a_shell_that_never_ends(box):
    box.configure('keep_size = "2M"\nprompt = "never"')
    with box.terminal("shadow", "shell") as shell:
        for number in range(20):
            shell.sendline(f"{REWRITE}; echo done$(({number}))")
            shell.expect(f"done{number}")
        # Not by asking for the log, since the end of any client starts a pass.
        wait_until(lambda: megabytes(box) < 14)  # the shell's last 8 snapshots keep theirs


def test_a_lower_limit_holds_once_the_session_has_stopped(box):
    for _ in range(4):
        box.jail(REWRITE)
    box.shadow("stop")
    box.configure('keep_size = "1.5M"')
    box.shadow("status")
    box.shadow("stop")
    assert megabytes(box) < 2.5 and ids(box) == [4]


def test_an_undo_says_that_its_entry_was_too_old(box):
    box.jail("touch file")
    box.shadow("gc", "--keep-days", "0")
    assert_cause_and_hint(box.shadow("undo", "1", code=1), "entry 1", "keep_days")


def test_staged_changes_and_the_latest_apply_and_discard_stay_and_do_not_count(box):
    box.write({"applied": (own := os.urandom(1 << 20)), "text": "a\n-\nb\n"})
    box.jail("head -c 1M /dev/urandom > applied")
    box.apply()
    work = box.jail("head -c 1M /dev/urandom | tee discarded", text=False).stdout
    box.shadow("discard", "--yes")
    box.jail("head -c 1M /dev/urandom > staged; sed -i s/a/A/ text")
    box.configure('keep_size = "100K"')
    box.shadow("gc")
    assert ids(box) == [1, 2, 3, 4, 5]
    box.configure("keep_size = 0")
    box.shadow("gc")
    assert [entry["kind"] for entry in box.log()] == ["apply", "discard"]

    box.configure("")
    box.shadow("undo", "4")
    box.apply("--rollback")
    assert (box.project / "applied").read_bytes() == own
    box.host("sed -i s/b/B/ text")  # it merges only if the base was kept
    box.apply()
    assert (box.read("text"), (box.project / "discarded").read_bytes()) == ("A\n-\nB\n", work)


def test_the_entries_themselves_count(box):
    box.configure('keep_size = "10K"')
    for _ in range(4):
        box.jail(f": {'x' * 4000}")
    box.shadow("gc")
    assert ids(box) == [3, 4]


def test_what_a_review_has_shown_can_still_be_applied(box, monkeypatch):
    box.configure("keep_size = 0")
    box.jail("echo shown > file")
    monkeypatch.setenv("XDG_STATE_HOME", str(box.state.parent))
    with Control(Location(str(box.project), "default")) as control:
        snapshot = control.call(verbs.Overview()).snapshot
        box.jail("echo later > file")
        box.shadow("gc")
        assert ids(box) == []
        control.call(verbs.Apply(paths=None, snapshot=snapshot))
    assert box.read("file") == "shown\n"


def test_a_running_command_keeps_what_its_undo_will_need(box):
    box.jail("echo before > file; head -c 2M /dev/urandom > junk")
    box.jail("rm junk")
    script = "echo after > file; echo; read"
    with box.started("shadowsh", "-c", script, stdin=subprocess.PIPE) as job:
        job.stdout.readline()
        box.shadow("status")  # now only the unfinished record refers to the earlier bytes
        box.configure("keep_size = 0")
        wait_until(lambda: megabytes(box) < 1)
        assert ids(box) == []
        box.configure("")
        box.shadow("gc")
        job.communicate("\n")
    box.shadow("undo")
    assert box.jail("cat file").stdout == "before\n"
