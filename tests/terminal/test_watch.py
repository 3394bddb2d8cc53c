import os
import time

import pexpect
import pytest

from support import PATIENCE, PYTHON


def test_an_agents_work_is_shown_applied_and_discarded(box):
    box.write({"old": ""})
    with box.screen("shadow", "watch") as screen:
        screen.wait_for("nothing staged")
        box.jail("touch new")
        screen.wait_for(r"\$ touch new(.|\n)*added +new\n\n1 change staged\n\[a\]pply")
        time.sleep(0.4)  # a key answers only what has been on the screen for a moment
        screen.press("a\r", "applied 1 change\nnothing staged")
        with box.started("shadowsh", "-c", "rm old; sleep 100"):
            screen.wait_for(r"deleted +old")
            time.sleep(0.4)
            screen.press("d\r", "discarded 1 change.*\nnothing staged")
        box.shadow("stop")
        box.jail("touch again")
        screen.wait_for(r"added +again")
        screen.child.send("q")
        screen.child.expect(pexpect.EOF)
    assert sorted(os.listdir(box.project)) == ["new", "old"]


def test_a_command_line_typed_into_the_wrong_window_changes_nothing(box):
    box.jail("touch new")
    with box.screen("shadow", "watch") as screen:
        screen.wait_for(r"\[a\]pply")
        time.sleep(0.4)
        for line in ("date", "awk", "cd", "ls -a"):
            for typed in range(len(line)):
                screen.press(line[typed], rf"uit {line[: typed + 1].rstrip()}\Z")
            screen.press("\r", r"uit\Z")
    assert os.listdir(box.project) == [] and box.kinds() == {"new": "added"}


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_a_stopped_session_stays_stopped_until_a_command_starts_it(box, term):
    box.jail("touch new")
    with box.screen("shadow", "watch", env={"TERM": term}) as screen:
        screen.wait_for("1 change staged")
        box.shadow("stop")
        screen.wait_for(r"has stopped; staged changes are kept\nwaiting .*\[q\]uit\Z")
        box.jail("touch again")
        screen.wait_for("2 changes staged")
        box.shadow("stop")
        screen.wait_for(r"waiting .*\[q\]uit\Z")
        screen.child.send("q")
        screen.child.expect(pexpect.EOF)
        assert screen.child.wait() == 0
    assert box.shadow("stop").stdout == "nothing to stop\n"


def test_looking_for_a_restart_starts_no_session(box):
    box.jail("true")
    box.shadow("stop")
    script = (
        "from shadowsh.client.locate import locate\n"
        "from shadowsh.terminal.watchscreen import _supervisor_pid\n"
        "print(_supervisor_pid(locate()))"
    )
    assert box.execute(PYTHON, "-c", script).stdout == "None\n"


@pytest.mark.parametrize("edit", ["echo mine > d/file", "sed -i s/base/mine/ d/file", "rm -r d"])
def test_a_conflict_shows_as_it_arises_and_ends_while_nothing_runs(box, edit):
    box.write({"d/file": "base\n"})
    box.jail("echo theirs > d/file")
    with box.screen("shadow", "watch") as screen:
        screen.wait_for(r"modified +d/file")
        box.host(edit)
        screen.wait_for(r"conflict +d/file")
        box.write({"d/file": "base\n"})
        screen.wait_for(r"modified +d/file")


def test_a_conflict_shows_while_a_command_runs_and_without_a_screen(box):
    box.write({"file": "base\n"})
    with (
        box.started("shadowsh", "-c", "echo theirs > file; sleep 100"),
        box.screen("shadow", "watch", env={"TERM": "dumb"}) as screen,
    ):
        screen.wait_for(r"modified +file")
        box.write({"file": "mine\n"})
        screen.wait_for(r"conflict +file")


@pytest.mark.parametrize(("term", "keys"), [("xterm", "\x1b[B\r"), ("dumb", "b\r")])
def test_all_sessions_are_shown_as_they_come_and_go_and_one_can_be_opened(box, term, keys):
    with box.screen("shadow", "watch", "--all", env={"TERM": term}) as screen:
        screen.wait_for("no sessions")
        box.jail("touch one", env={"SHADOWSH_SESSION": "a"})
        screen.wait_for(r"a +running +1 +\$ touch one")
        box.jail("touch two three; false", env={"SHADOWSH_SESSION": "b"}, code=1)
        box.shadow("stop", "--session", "a")
        screen.wait_for(r"a +stopped +1 .*\n *b +running +2 +\$ touch .*\(exit 1\)")
        screen.press(keys, r"watching .*\(b\)(.|\n)*added +two")
        box.shadow("sessions", "--remove", "b", "--yes")
        screen.wait_for(r"a +stopped +1 .*\n+b: the session ended.*\n.*open.*\[q\]uit\Z")
        screen.child.send("q" if term == "xterm" else "q\r")
        screen.child.expect(pexpect.EOF)
        assert screen.child.wait() == 0
    assert (box.session["session"], box.session["running"]) == ("a", False)


def test_all_sessions_are_plain_lines_off_a_terminal(box):
    with box.started("shadow", "watch", "--all") as watch:
        box.jail("touch $'\\e[2J' # \x1b[2J")
        for line in watch.stdout:
            assert "\x1b" not in line
            if line.split()[:4] == ["default", "running", "1", "$"]:
                break
        assert watch.poll() is None


def test_the_latest_is_the_running_command_or_the_last_that_was_asked_for(box):
    argv = ["attempt", "-n", "1", "--check", "touch report", "--", "sh", "-c", "touch a; cat"]
    box.jail("touch early")
    box.shadow("stop")
    with box.screen("shadow", "watch", "--all") as screen:
        screen.wait_for(r"default +stopped +1 +\$ touch early")
        with box.started("shadow", *argv, stdin=-1) as process:
            screen.wait_for(r"attempt-1.1 +running +2 +\$ .*touch a; cat")
            process.communicate(timeout=PATIENCE)
        box.host("shadowsh -c 'touch late'; shadow stop --all")
        screen.wait_for(
            r"1.1 +stopped +2 +\$ .*touch report.*\n.*default +stopped +2 +\$ touch late"
        )
