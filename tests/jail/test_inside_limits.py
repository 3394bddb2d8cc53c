"""No message on the jail's socket applies, widens or stalls. Each box checks supervisor.log."""

import os
import shlex
import time
from pathlib import Path

from shadowsh.protocol import verbs
from shadowsh.supervisor.inside.listener import MOST_CONNECTIONS
from shadowsh.supervisor.inside.share import SHARE, Share

from git.repositories import COMMIT
from support import PYTHON, assert_cause_and_hint, processes_with, snapshot, wait_until

SOURCE = Path(__file__).with_name("raw_caller.py").read_text()
LARGER_THAN_A_SOCKET_HOLDS = "printf %01000000d 0 > big"


def caller(function):
    return f"{PYTHON} -c {shlex.quote(SOURCE)} {function}"


def count(pid, what):
    return len(os.listdir(f"/proc/{pid}/{what}"))


def test_no_message_applies_or_widens(box):
    box.write({".env": "TOKEN=made-up-secret\n", "d/file": "old\n"})
    box.host("echo .env > .gitignore")
    box.commit_all()
    box.jail(f"{COMMIT} c a; echo new > d/file; echo A=1 >> .env")
    box.shadow("checkpoint", "mine")
    session, project = box.session, snapshot(box.project)
    policy, view = box.json("status", "--policy")["policy"], box.view("d")
    box.jail(caller("fuzz"))
    assert snapshot(box.project) == project and box.session["pid"] == session["pid"]
    assert box.json("status", "--policy")["policy"] == policy and box.api().roots() == []
    assert {entry["kind"] for entry in box.log()} <= {"command", "restore"}
    assert Path(session["directory"], "supervisor.log").read_text() == ""
    box.shadow("restore", "mine")
    assert box.view("d") == view


def test_each_field_that_the_jail_is_sent_has_been_judged():
    """Before adding one here, see whether supervisor/inside/replies.py must take it out."""
    judged = """changes backend pushes snapshot notes descriptor preamble files entries entry
        checkpoint checkpoints unsteady conflicts left in_use emptied masked"""
    allowed = (verb for verb in verbs.verb_table().values() if verbs.Caller.JAIL in verb.callers)
    sent = {name for verb in allowed for name in verb.reply_type().__struct_fields__}
    assert sent == set(judged.split())


def test_too_many_paths_get_a_clear_refusal(box):
    refused = box.jail("shadow diff $(seq -f %0200g 3000)", code=1)
    assert_cause_and_hint(refused, "too large", "fewer paths")


def test_no_descriptor_passes_either_way(box):
    box.jail("echo new > file")
    box.jail(caller("send_descriptors"))


def test_callers_that_stall_hold_up_only_the_jail(box):
    box.jail(LARGER_THAN_A_SOCKET_HOLDS)
    pid = box.session["pid"]
    threads = count(pid, "task")
    with box.job(caller("stall")) as job:
        assert box.jail("echo alive").stdout == "alive\n"
        box.apply()
        assert count(pid, "task") <= threads + 3 * MOST_CONNECTIONS  # of 60 callers
        box.shadow("stop")
        assert job.wait() != 0 and pid not in processes_with("shadowsh.supervisor.daemon")


def test_callers_that_stall_are_dropped(box):
    box.use_altered_install(
        {
            "supervisor/inside/requests.py": "PATIENCE_SECONDS = 1",
            "supervisor/inside/connection.py": "READING_SECONDS = 1",
        }
    )
    box.jail(LARGER_THAN_A_SOCKET_HOLDS)
    box.jail(caller("stall_and_call"))


def test_connections_that_are_left_open_do_not_keep_the_session_running(box):
    box.use_altered_install({"supervisor/inside/requests.py": "PATIENCE_SECONDS = 1000"})
    box.configure("idle_minutes = 0.01")
    box.jail(caller("leave_connections_behind"))
    # Asking the session would itself keep it running.
    wait_until(lambda: not any(box.state.glob("sessions/*/*/socket")))


def test_the_person_gets_turns_while_the_jail_calls_in_a_loop(box):
    box.jail("seq 1000 > a; shadow checkpoint start")
    with box.job(caller("loop")) as job:
        for _ in range(10):
            assert box.jail("echo alive").stdout == "alive\n"
        assert box.kinds() == {"a": "added"}
        box.shadow("stop")
        assert job.wait() != 0


def test_a_loop_of_calls_gets_only_its_share_of_the_time(monkeypatch):
    monkeypatch.setattr("shadowsh.supervisor.inside.share._SAVED_SECONDS", 0)
    share, start, spent = Share(), time.monotonic(), []
    for _ in range(8):
        with share.next_call(), share.counted():
            last_start = time.monotonic()
            time.sleep(0.02)
            spent.append(time.monotonic() - last_start)
    assert sum(spent[:-1]) <= (last_start - start) * SHARE


def test_a_call_that_takes_too_long_is_ended(box):
    box.use_altered_install({"supervisor/inside/connection.py": "LONGEST_CALL_SECONDS = -1"})
    box.jail("echo new > file")
    for line in ("diff", "diff --stat", "log", "show 1"):
        assert "file" in box.shadow(*line.split()).stdout
        assert_cause_and_hint(box.jail(f"shadow {line}", code=1), "too long")
