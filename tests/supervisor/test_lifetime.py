import os
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from support import (
    PYTHON,
    UNTIL_STOPPED,
    assert_cause_and_hint,
    processes_with,
    unique_seconds,
    wait_until,
)

SERVER = "import socket; s = socket.create_server(('127.0.0.1', 8123)); print(flush=True); \
s.accept()[0].send(b'answer')"


def supervisors(box):
    return set(processes_with("shadowsh.supervisor.daemon")) & set(processes_with(box.project))


def test_commands_share_tmp_and_home(box):
    box.jail("echo one > /tmp/x; echo two > ~/y")
    assert box.jail("cat /tmp/x ~/y").stdout == "one\ntwo\n"
    assert box.kinds() == {}


def test_a_server_in_the_background_answers_the_next_command(box):
    box.jail(f'read < <({PYTHON} -c "{SERVER}" 2> /dev/null)')
    assert box.jail("cat < /dev/tcp/localhost/8123").stdout == "answer"


def test_sessions_are_apart(box):
    box.shadow("run", "--session", "one", "--", "touch", "a", "/tmp/a")
    assert box.jail("ls . /tmp/a", env={"SHADOWSH_SESSION": "two"}, code=2).stdout == ".:\n"
    assert box.jail("ls", env={"SHADOWSH_SESSION": "one"}).stdout == "a\n"
    listed = box.json("sessions")["sessions"]
    assert [(s["session"], s["staged"], s["running"]) for s in listed] == [
        ("one", 1, True),
        ("two", 0, True),
    ]
    box.shadow("stop", "--all")
    listed = box.json("sessions")["sessions"]
    assert [(s["staged"], s["running"]) for s in listed] == [(1, False), (0, False)]


def test_twenty_first_commands_make_one_supervisor(box):
    script = "touch $0; readlink /proc/self/ns/pid"
    with ExitStack() as stack:
        argv = [box.scripts / "shadowsh", "-c", script]
        started = [stack.enter_context(box.started(*argv, f"f{n}")) for n in range(20)]
        results = [(*each.communicate(), each.returncode) for each in started]
    assert len(set(results)) == 1
    assert results[0][1:] == ("", 0)
    assert len(supervisors(box)) == 1
    assert len(box.kinds()) == 20


def test_stop_ends_jobs_and_keeps_changes(box):
    seconds = unique_seconds()
    box.jail(f"echo kept > file; (trap '' TERM; sleep {seconds}) > /dev/null 2>&1 &")
    wait_until(lambda: processes_with(seconds))
    box.shadow("stop")
    assert not processes_with(seconds)
    assert not supervisors(box)
    assert box.kinds() == {"file": "added"}
    assert box.jail("cat file").stdout == "kept\n"


@pytest.mark.parametrize("victim", ["launcher", "supervisor", "init", "keeper"])
def test_killing_any_of_our_processes_ends_the_command_and_keeps_changes(box, victim):
    box.write({"old": "old\n", "gone": ""})
    box.jail("true")
    seconds = unique_seconds()
    script = f"echo new > old; rm gone; echo ready; exec sleep {seconds}"
    with box.started(box.scripts / "shadowsh", "-c", script) as launcher:
        assert launcher.stdout.readline() == "ready\n"
        (pid,) = wait_until(lambda: processes_with(seconds))
        pids = {"launcher": launcher.pid}
        for name in ("keeper", "init", "supervisor"):
            pid = pids[name] = int(Path(f"/proc/{pid}/stat").read_text().split()[3])
        assert {pids["supervisor"]} == supervisors(box)
        os.kill(pids[victim], signal.SIGKILL)
        assert launcher.wait() != 0
    wait_until(lambda: not processes_with(seconds))
    assert box.jail("cat old; ls").stdout == "new\nold\n"
    box.apply()
    assert os.listdir(box.project) == ["old"]
    assert box.read("old") == "new\n"


@pytest.mark.parametrize("wrapper", [["shadowsh"], ["shadow", "run", "--", "bash"]])
def test_killing_the_wrapper_ends_all_that_the_command_started(box, wrapper):
    other, seconds = unique_seconds(), unique_seconds()
    box.jail(f"sleep {other} > /dev/null 2>&1 &")
    script = f"(setsid sleep {seconds} &); sleep {seconds} & sleep {seconds}"
    with box.started(*wrapper, "-c", script) as process:
        wait_until(lambda: len(processes_with(seconds)) == 3)
        process.kill()
        wait_until(lambda: not processes_with(seconds))
    assert processes_with(other)


def test_the_supervisor_survives_a_kill_of_its_first_callers_group(box):
    argv = ["bash", "-c", "shadowsh -c 'echo up'; sleep 100"]
    with box.started(*argv, start_new_session=True) as caller:
        assert caller.stdout.readline() == "up\n"
        os.killpg(caller.pid, signal.SIGKILL)
        assert caller.communicate() == ("", "")
    assert box.session["running"]


@pytest.mark.parametrize("wrapper", [["shadowsh"], ["shadow", "run", "--", "bash"]])
@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_signals_reach_the_command(shared_box, wrapper, name):
    script = f"trap 'exit 42' {name}; echo ready; while :; do sleep 0.05; done"
    with shared_box.started(*wrapper, "-c", script) as process:
        process.stdout.readline()
        process.send_signal(signal.Signals[f"SIG{name}"])
        assert process.wait() == 42


@pytest.mark.parametrize("wrapper", [["shadowsh"], ["shadow", "run", "--", "bash"]])
def test_a_command_that_is_woken_and_ends_before_its_wrapper_stops_does_not_hang(box, wrapper):
    box.jail("true")
    slow_stop = "strace -o /dev/null -e inject=kill,tgkill:delay_enter=1000000"
    script = f"({UNTIL_STOPPED}; sleep 0.2; kill -CONT $$) &"
    result = box.execute(*slow_stop.split(), *wrapper, "-c", f"{script} kill -STOP $$; echo woken")
    assert result.stdout == "woken\n"


def test_a_timeout_sends_term_then_kill_to_all_that_was_started(box):
    seconds = unique_seconds()
    script = f"(trap '' TERM; setsid sleep {seconds} &); trap 'echo term' TERM; sleep 100 & wait"
    result = box.shadow("run", "--timeout", "3", "--", "bash", "-c", script, code=124)
    assert result.stdout == "term\n"
    assert not processes_with(seconds)
    box.shadow("run", "--timeout", "30", "--", "true")


def test_an_idle_supervisor_leaves_but_not_while_a_job_runs(box):
    box.configure("idle_minutes = 0.005")
    box.jail("(sleep 2; touch late) > /dev/null 2>&1 &")
    wait_until(lambda: not supervisors(box))
    assert box.kinds() == {"late": "added"}


def test_another_version_replaces_an_idle_supervisor_and_refuses_a_busy_one(box):
    box.jail("touch file; sleep 100 > /dev/null 2>&1 &")
    first, current = supervisors(box), box.scripts
    box.use_altered_install({"__init__.py": "__version__ = '99'"})
    run = ("run", "--timeout=100", "--")  # not through the launcher, whose version is built in
    assert_cause_and_hint(box.shadow(*run, "true", code=125), "99", "shadow stop")
    box.execute(current / "shadowsh", "-c", "while pkill -x sleep; do :; done")
    assert box.shadow(*run, "ls").stdout == "file\n"
    assert supervisors(box) != first


def test_a_project_that_was_replaced_is_mounted_afresh(box):
    box.write({"old": ""})
    box.jail("true")
    box.project.rename(box.home / "moved")
    box.write({"new": ""})
    assert box.jail("ls").stdout == "new\n"


def test_the_supervisor_leaks_no_descriptor(box):
    def work():
        box.host("shadowsh -c 'cat; echo' < /etc/passwd > ../out; shadowsh -c cat < /proc/version")
        with (
            socket.create_server(("127.0.0.1", 0)) as server,
            socket.create_connection(server.getsockname()) as near,
            server.accept()[0] as far,
        ):
            far.send(b"in\n")
            box.jail("read x; echo $x out", stdin=near, stdout=near)
            assert far.recv(99) == b"in out\n"
        with box.terminal("shadowsh", "-c", "echo") as child:
            child.read()
        box.shadow("run", "--allow-network", "--", "touch", os.urandom(4).hex())
        box.shadow("diff")
        box.apply()

    work()
    listing = f"/proc/{box.session['pid']}/fd"
    before = len(os.listdir(listing))
    for _ in range(3):
        work()
    wait_until(lambda: len(os.listdir(listing)) <= before)


def test_garbage_does_not_stop_the_supervisor(box):
    box.jail("sleep 100 > /dev/null 2>&1 &")
    session = box.session
    for garbage in (b"", b"\xff" * 100, b"\3\0\0\0\1\0\0\0abc", b"\0\0\0\0\x63\0\0\0"):
        script = "import socket, sys; s = socket.socket(socket.AF_UNIX); s.connect('socket'); \
s.send(sys.stdin.buffer.read())"
        subprocess.run([PYTHON, "-c", script], input=garbage, cwd=session["directory"], check=True)
    box.jail("true")
    assert box.session["pid"] == session["pid"]


def test_a_command_that_has_just_ended_does_not_hold_back_new_settings(box):
    (note := box.home / "note").write_text("seen")
    for turn, is_exposed in enumerate([True, False, True]):
        box.jail(f"mkdir {turn}; cd {turn}; seq 3000 | xargs touch")  # recorded after it exits
        box.configure(f'expose = ["{note}"]' * is_exposed)
        box.jail(f"test -e {note}", code=0 if is_exposed else 1)
