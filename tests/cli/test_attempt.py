"""`shadow attempt`, `shadow compare` and `shadow output`."""

import json
import re
import signal
import socket
import urllib.request

import pytest

from support import (
    PATIENCE,
    PYTHON,
    assert_cause_and_hint,
    processes_with,
    snapshot,
    unique_seconds,
    wait_until,
    write_files,
)

KEYS = ["session", "exit_code", "check", "files", "insertions", "deletions", "seconds"]


def attempt(box, count, script, *flags, **options):
    argv = ["attempt", "-n", str(count), "--json", *flags, "--", "bash", "-c", script]
    return json.loads(box.shadow(*argv, **options).stdout)["sessions"]


def column(rows, key):
    return [row[key] for row in rows]


def printed(box, name, **options):
    return box.api(name).output(**options).decode()


def has_printed(box, word, count, log="attempt.log"):
    return sum(word in path.read_text() for path in box.state.glob(f"sessions/*/*/{log}")) == count


def staged_in(box, name):
    return set(column(box.json("status", "--session", name)["changes"], "path"))


def inside(box, name, script):
    return box.jail(script, env={"SHADOWSH_SESSION": name}).stdout


def session_names(box):
    return sorted(path.name for path in box.state.glob("sessions/*/[!.]*"))


def test_each_attempt_is_a_numbered_fork_and_the_check_leaves_no_trace(box):
    box.write(
        {"old": "one\ntwo\n", ".gitignore": "build/\n", "sub/file": "", ".env": "A_KEY=hush\n"}
    )
    box.commit_all()
    box.jail("echo staged > inherited")
    before = snapshot(box.project)
    script = """seq $SHADOWSH_ATTEMPT > mine; sed -i 1d ../old; mkdir ../build
        seq 99 > ../build/out; cat ../inherited; echo in-${PWD##*/} >&2
        test $SHADOWSH_ATTEMPT != 3"""
    check = """echo checked-$SHADOWSH_ATTEMPT; touch report; rm ../old ../build/out
        grep -q 2 mine; passed=$?; git add -A; git commit -qm by-the-check
        echo more >> mine; exit $passed"""
    rows = attempt(box, 3, script, "--check", check, cwd=box.project / "sub")
    assert [list(row) for row in rows] == [KEYS] * 3
    assert [[row[key] for key in KEYS[:-1]] for row in rows] == [
        ["attempt-1.1", 0, 1, 3, 2, 1],
        ["attempt-1.2", 0, 0, 3, 3, 1],
        ["attempt-1.3", 1, 0, 3, 4, 1],
    ]
    assert min(column(rows, "seconds")) > 0
    assert box.shadow("output", "--session", "attempt-1.2").stdout == "staged\nin-sub\n"
    assert box.shadow("output", "--session", "attempt-1.2", "--check").stdout == "checked-2\n"
    paths = {"inherited", "old", "sub/mine", "build", "build/out"}
    assert staged_in(box, "attempt-1.2") == paths
    assert box.json("checkpoint", "--list", "--session", "attempt-1.2")["checkpoints"] == []
    assert (snapshot(box.project), box.kinds()) == (before, {"inherited": "added"})

    parent = dict.fromkeys(KEYS) | {
        "session": "default",
        "files": 1,
        "insertions": 1,
        "deletions": 0,
    }
    assert box.json("compare")["sessions"] == [*rows, parent]
    named = box.json("compare", "attempt-1.1", "--session", "default")["sessions"]
    assert named == [parent, rows[0]]


def test_the_tables_commands_work_and_a_later_round_takes_new_names(box):
    argv = ["attempt", "--project", box.project, "-n", "2", "--", "sh", "-c"]
    failed = box.shadow(*argv, "touch first; exit 7", cwd="/", code=1)
    assert failed.stderr.count(": running\n") == failed.stderr.count(": failed\n") == 2
    assert re.search(r"attempt-1.2 +failed +7 +- +1 +\+0 -0", failed.stdout)
    table = box.shadow(*argv, "echo $SHADOWSH_ATTEMPT > second", cwd="/").stdout
    box.host(re.search(r"attempt-2.2 +passed .*(shadow apply .*)", table)[1] + " --yes", cwd="/")
    assert snapshot(box.project) == {"second": ("0o100644", b"2\n")}
    assert staged_in(box, "attempt-1.1") == {"first"}


def test_two_rounds_that_start_together_get_names_of_their_own(box):
    argv = ["shadow", "attempt", "-n", "1", "--json", "--", "true"]
    with box.started(*argv) as one, box.started(*argv) as other:
        outputs = [json.loads(each.communicate(timeout=PATIENCE)[0]) for each in (one, other)]
    names = {each["sessions"][0]["session"] for each in outputs}
    assert names == {"attempt-1.1", "attempt-2.1"}


@pytest.mark.parametrize(
    ("arguments", "code", "word"),
    [
        ("attempt -n 0 -- true", 2, "1 to 32"),
        ("attempt -n 33 -- true", 2, "1 to 32"),
        ("attempt -n 2", 2, "name a command"),
        ("attempt -n 2 --memory lots -- true", 2, "--memory"),
        ("attempt -n 2 --base nowhere -- true", 1, "--base"),
        ("attempt -n 2 --check= -- true", 2, "needs a command"),
        ("attempt -n 2 --check true --no-check -- true", 2, "not both"),
        ("compare absent", 1, "no session absent"),
        ("compare ../up", 2, "cannot name a session"),
        ("output", 1, "no session default"),
    ],
)
def test_bad_input_is_explained_and_makes_no_session(box, arguments, code, word):
    assert_cause_and_hint(box.shadow(*arguments.split(), code=code), word)
    assert session_names(box) == []


def test_an_attempt_that_cannot_start_says_why(box):
    argv = ["attempt", "-n", "1", "--json", "--check", "true", "--agent", "claude", "--", "absent"]
    result = box.shadow(*argv, code=1)
    (row,) = json.loads(result.stdout)["sessions"]
    assert (row["exit_code"], row["check"]) == (125, None)
    assert "not installed" in result.stderr and "not installed" in printed(box, row["session"])


def test_a_stored_result_is_read_and_one_of_another_version_is_refused(box):
    box.jail("true")
    (directory,) = box.state.glob("sessions/*/default")
    first = '{"version":1,"exit_code":0,"check":2,"seconds":61.5,"was_stopped":false}'
    write_files(directory, {"attempt.json": first})
    assert re.search("check failed +0 +2 .* 1m02s", box.shadow("compare").stdout)
    for text, word in (('{"version": 2}', "upgrade"), ('{"version":1,"check":"', "damaged")):
        write_files(directory, {"attempt.json": text})
        assert_cause_and_hint(box.shadow("compare", code=1), word)


@pytest.mark.parametrize("flags", [[], ["--tty"]])
def test_each_gets_all_of_a_piped_prompt(box, flags):
    script = "cat | tr a-z A-Z; test -t 1 && echo on-a-terminal; true"
    rows = attempt(box, 2, script, *flags, "--check", "! read line", input="fix\nit\n")
    for name in column(rows, "session"):
        assert "FIX\nIT\n" in printed(box, name).replace("\r", "")
        assert ("on-a-terminal" in printed(box, name)) == bool(flags)


def test_an_input_that_never_ends_holds_nothing_up_and_jobs_end_with_the_attempt(box):
    seconds = unique_seconds()
    script = f"sleep {seconds} & until pgrep -x sleep; do :; done"
    argv = ["shadow", "attempt", "-n", "1", "--check", "pgrep -x sleep", "--", "sh", "-c", script]
    with box.started(*argv, stdin=-1) as process:
        assert process.wait(PATIENCE) == 0
    assert not processes_with(seconds)


def test_the_options_of_run_apply_to_the_command_and_the_check(box):
    write_files(box.home, {"lib/a": "old\n"})
    box.write({"sub/file": ""})
    flags = ["--also", "../../lib", "--env", "OUR_TOKEN", "--backend", "copy", "--project", ".."]
    flags += ["--check", 'echo "$OUR_TOKEN"; cat ~/lib/a; touch ~/lib/by-the-check']
    options = {"env": {"OUR_TOKEN": "made-up"}, "cwd": box.project / "sub"}
    (row,) = attempt(box, 1, 'echo "new-$OUR_TOKEN" > ~/lib/a', *flags, **options)
    assert printed(box, row["session"], check=True) == "made-up\nnew-made-up\n"
    status = box.json("status", "--session", row["session"])
    assert (status["backend"], column(status["changes"], "path")) == ("copy", ["../lib/a"])
    assert (box.home / "lib/a").read_text() == "old\n"


def test_the_configured_check_and_terminal_apply(box):
    box.configure('check = "exit 9"\ntty = true')
    assert column(attempt(box, 1, "test -t 1", code=1), "check") == [9]
    assert column(attempt(box, 1, "test -t 1", "--no-check"), "check") == [None]


def test_the_projects_check_is_never_skipped_in_silence(box):
    argv = ["attempt", "-qn", "1", "--", "true"]
    box.write({".shadowsh.toml": 'check = "exit 9"\n'})
    assert "its check is ignored" in box.shadow(*argv).stderr
    box.shadow("trust")
    assert column(attempt(box, 1, "true", code=1), "check") == [9]
    box.write({".shadowsh.toml": 'check = "exit 9"  # edited\n'})
    before = session_names(box)
    assert_cause_and_hint(box.shadow(*argv, code=3), "changed since you trusted", "--no-check")
    assert session_names(box) == before
    assert column(attempt(box, 1, "true", "--no-check"), "check") == [None]


def test_a_timeout_ends_each_command_and_each_check(box):
    rows = attempt(box, 1, "sleep 999", "--timeout", "0.2", "--check", "sleep 999", code=1)
    assert (rows[0]["exit_code"], rows[0]["check"]) == (124, 124)


def test_with_a_base_they_start_from_that_commit_and_the_parent_keeps_its_work(box):
    box.write({"file": "first\n"})
    box.commit_all()
    box.host("echo second > file; git commit -qam second")
    box.jail("touch staged")
    rows = attempt(box, 2, "cat file; ls; git log --format=%s; touch new", "--base", "HEAD~")
    assert [printed(box, row["session"]) for row in rows] == ["first\nfile\nfirst\n"] * 2
    assert column(rows, "files") == [1, 1]
    assert box.kinds() == {"staged": "added"}
    assert session_names(box) == ["attempt-1.1", "attempt-1.2", "default"]


def test_each_publishes_the_same_port_on_an_address_of_its_own(box):
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    script = f"echo $SHADOWSH_ATTEMPT > who; {PYTHON} -um http.server -b 127.0.0.1 {port} & cat"
    argv = ["shadow", "attempt", "-n", "2", "--publish", str(port), "--", "sh", "-c", script]
    with box.started(*argv, stdin=-1) as process:
        wait_until(lambda: has_printed(box, "Serving", 2))
        fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        for number in (1, 2):
            with fetch(f"http://127.0.0.{number}:{port}/who") as reply:
                assert reply.read() == b"%d\n" % number
        process.communicate(timeout=PATIENCE)
    assert process.returncode == 0


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, pytest.param(signal.SIGHUP, marks=pytest.mark.long)]
)
def test_a_signal_stops_them_all_and_keeps_their_work(box, number):
    seconds = unique_seconds()
    script = f"""trap 'touch tidied; exit 0' TERM HUP
        touch work; setsid sleep {seconds} & echo begun; wait"""
    argv = ["shadow", "attempt", "-n", "2", "--json", "--check", "true", "--", "bash", "-c", script]
    with box.started(*argv) as process:
        wait_until(lambda: has_printed(box, "begun", 2))
        process.send_signal(number)
        rows = json.loads(process.communicate(timeout=PATIENCE)[0])["sessions"]
    assert process.returncode == 128 + number and not processes_with(seconds)
    assert [(r["exit_code"], r["check"], r["files"]) for r in rows] == [(128 + number, None, 2)] * 2


def test_a_terminal_shows_progress_as_text_and_ctrl_c_ends_even_a_deaf_check(box):
    seconds = unique_seconds()
    script = r"touch work; printf '\e]52;c;eA==\a\e[31mred\e[m\e\n'"
    check = f"trap '' INT; touch report; printf '\\e]52;c;eA==\\ahalf done'; sleep {seconds}"
    argv = ["attempt", "-n", "2", "--check", check, "--", "bash", "-c", script]
    with box.screen(box.scripts / "shadow", *argv, size=(24, 120)) as screen:
        screen.wait_for(
            r"\Aattempt-1.1 +checking .* half done\nattempt-1.2 +checking .* half done\Z"
        )
        screen.child.sendintr()
        screen.wait_for(r"(?s)\ASESSION.*(attempt-1.\d +stopped +0 +130 +1 .*){2}to remove")
        assert screen.child.wait() == 130 and b"\x1b]" not in screen.raw
    assert not processes_with(seconds)
    with box.terminal(box.scripts / "shadow", "output", "--session", "attempt-1.1") as child:
        assert child.read() == b"red\\033\r\n"


def test_the_work_outlives_a_killed_attempt_command(box):
    seconds = unique_seconds()
    script = f"touch work; echo begun; sleep {seconds}"
    with box.started("shadow", "attempt", "-n", "1", "--", "sh", "-c", script):
        wait_until(lambda: has_printed(box, "begun", 1) and processes_with(seconds))
    wait_until(lambda: not processes_with(seconds))
    assert re.search("attempt-1.1 +unfinished +- +- +1 ", box.shadow("compare").stdout)


def test_a_killed_supervisor_fails_only_its_own_attempt(box):
    argv = ["shadow", "attempt", "-n", "2", "--json", "--", "sh", "-c", "touch a; echo begun; cat"]
    with box.started(*argv, stdin=-1) as process:
        wait_until(lambda: has_printed(box, "begun", 2))
        (first,) = box.json("sessions", "--session", "attempt-1.1")["sessions"]
        box.execute("kill", "-9", str(first["pid"]))
        rows = json.loads(process.communicate(timeout=PATIENCE)[0])["sessions"]
    assert (column(rows, "exit_code"), column(rows, "files")) == ([125, 0], [1, 1])


@pytest.mark.parametrize(
    "is_running", [False, pytest.param(True, marks=pytest.mark.long)], ids=["stopped", "running"]
)
@pytest.mark.parametrize(
    "then", ["true", "git add -A; git commit -qm mine"], ids=["files", "commits"]
)
def test_applying_one_changes_neither_the_view_nor_the_diff_of_another(box, then, is_running):
    box.write({"shared": "1\n2\n3\n4\n5\n", "gone-1": "", "gone-2": "", "own-1": "", "own-2": ""})
    box.commit_all()
    script = """n=$SHADOWSH_ATTEMPT; sed -i "${n}s/$/ by $n/" shared; rm gone-$n; echo $n > own-$n
        mkdir new-$n; echo $n | tee new-$n/file > both"""
    winner, other = column(attempt(box, 2, f"{script}; {then}"), "session")
    look = "grep -r '' --exclude-dir=.git . | sort; ls -R; git log --format=%H; git status --short"

    def seen():
        view = inside(box, other, look)
        session = box.api(other)
        found = view, session.diff(), session.diff(commits=True)
        if not is_running:
            session.stop()
        return found

    before = seen()
    box.apply("--all", "--session", winner)
    assert box.read("both") == "1\n"
    assert seen() == before


def test_commits_on_an_attempts_own_branch_count_after_the_person_commits(box):
    box.write({"file": "1\n2\n3\n", "moved": "whole\n", "theirs": ""})
    box.commit_all()
    script = """git checkout -qb own; seq 4 > new; sed -i 1d file; git mv moved there
        git add -A; git commit -qm own
        case $SHADOWSH_ATTEMPT in
            2) echo 5 >> new; echo 1 > loose;;
            3) git checkout -q main;;
        esac"""
    rows = attempt(box, 3, script)
    assert [[row[key] for key in KEYS[3:6]] for row in rows] == [[3, 4, 1], [4, 6, 1], [3, 4, 1]]
    box.host("seq 9 > theirs; echo 4 >> file; git commit -qam theirs")
    assert box.json("compare", *column(rows, "session"))["sessions"] == rows
