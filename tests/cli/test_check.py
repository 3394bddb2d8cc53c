"""Asking for a check in each front end, and what is left of it afterwards."""

import json
import os
import signal

import pexpect
import pytest
from terminal.test_shell import prompt, shell

from support import (
    PATIENCE,
    PYTHON,
    assert_cause_and_hint,
    processes_with,
    unique_seconds,
    wait_until,
)

LINES = "".join(f"line {number}\n" for number in range(30))


def throw_aways(box):
    return list(box.state.glob("sessions/*/.check-*")) + list(box.state.glob("sessions/.dropped*"))


def test_output_stays_text_and_out_of_the_json(box):
    box.jail("mkdir sub; touch new")
    check = r"printf '\033[31mred\033[m \033]0;title\007\377'; pwd >&2; exit 4"
    failed = box.apply("--all", "--json", "--check", check, code=3)
    assert "red \\033]0;title\\a\\377" + str(box.project) in failed.stderr
    assert {"applied": [], "check": 4}.items() <= json.loads(failed.stdout).items()
    passed = box.json("apply", "--all", "--yes", "--check", f"sleep {unique_seconds()} & echo hi")
    assert passed["check"] == 0 and len(passed["applied"]) == 2 and throw_aways(box) == []
    assert box.apply("--all", "--check", "echo ran").stdout == "nothing to apply\n"


def test_a_check_that_makes_no_sense_is_refused(box):
    for words in (["--all", "--check", " "], ["--all", "--check=true", "--no-check"]):
        assert_cause_and_hint(box.apply(*words, code=2), "--check")
    assert_cause_and_hint(box.apply("--rollback", "--check", "true", code=2), "--check")


@pytest.mark.parametrize("ending", ["ctrl-c", "kill", "stop", "power cut"])
def test_a_check_is_never_listed_and_leaves_nothing_behind(box, ending):
    box.jail("touch new")
    check = f"echo waiting; sleep {(seconds := unique_seconds())}"
    argv = ["shadow", "apply", "--all", "--yes", "--check", check]
    with box.started(*argv, start_new_session=True) as process:
        assert process.stdout.readline() == "waiting\n"
        (directory,) = throw_aways(box)
        assert box.session["session"] == "default"
        if ending == "stop":
            box.shadow("gc")
            assert throw_aways(box) == [directory] and process.poll() is None
            box.shadow("stop")
        elif ending == "power cut":
            for pid in (*processes_with(directory), process.pid):
                os.kill(pid, signal.SIGKILL)
            process.wait()
            wait_until(lambda: box.shadow("gc") and not throw_aways(box))
        else:
            os.killpg(process.pid, signal.SIGINT if ending == "ctrl-c" else signal.SIGKILL)
        assert process.wait(PATIENCE) == {"ctrl-c": 130, "stop": 1}.get(ending, -signal.SIGKILL)
    wait_until(lambda: not (throw_aways(box) or processes_with(seconds)))
    wait_until(lambda: not processes_with(directory.name))
    assert os.listdir(box.project) == [] and box.kinds() == {"new": "added"}


def test_a_configured_check_guards_an_apply_and_not_a_rollback(box):
    box.configure('check = "test -e good"')
    box.jail("touch a b")
    box.apply(code=3)
    box.apply("a", "--check", "true")
    box.apply("--all", "--no-check")
    box.apply("--rollback")
    assert os.listdir(box.project) == ["a"]


def test_a_projects_check_needs_trust_and_does_not_lapse(box):
    box.write({".shadowsh.toml": 'check = "echo ran; false"\n'})
    box.jail("touch a b")
    ignored = box.apply("a").stdout
    assert "ran" not in ignored and "its check is ignored: shadow trust" in ignored
    box.shadow("trust")
    box.jail("echo 'check = \"true\"' > .shadowsh.toml")
    assert box.apply("--all", "--include-sensitive", code=3).stdout == "ran\n"
    box.apply(".shadowsh.toml", "--include-sensitive", "--no-check")
    assert_cause_and_hint(box.apply(code=3), "since you trusted it")
    assert box.kinds() == {"b": "added"}


def test_the_api_raises_with_the_output(box):
    box.configure('check = "echo why; exit 5"')
    program = """if True:
        import asyncio, pytest, shadowsh
        session = shadowsh.Session()
        session.run("touch a b", shell=True)
        with pytest.raises(shadowsh.CheckError) as failure:
            session.apply()
        print(failure.value.returncode, failure.value.exit_code, failure.value.output, end="")
        with pytest.raises(TypeError):
            session.apply(check=["false"])
        asyncio.run(shadowsh.AsyncSession().apply("a", check="test -e a -a ! -e b"))
        session.apply(check=False)"""
    assert box.execute(PYTHON, "-c", program).stdout == "5 3 why\n"
    assert sorted(os.listdir(box.project)) == ["a", "b"]


def test_review_tries_the_accepted_hunks_and_comes_back(box):
    box.write({"file": LINES})
    box.jail("sed -i -e 1s/line/first/ -e 30s/line/last/ file")
    with box.screen("shadow", "review") as screen:
        screen.wait_for(r"\+last")
        screen.press("ync", "check with:")
        screen.press("grep first file && grep last file\r", "first 0\n.*exit code 1; Enter goes")
        screen.press("\r", r"\[-\].*(.|\n)*exit code 1\s*\Z")
        assert box.read("file") == LINES
        screen.press("y\r", "first 0\nlast 29\napplied 1 change")
    assert box.changes() == {} and "last 29" in box.read("file")


def test_a_configured_check_guards_review_and_watch(box):
    box.configure("check = 'echo reason-$((6*7)); false'")
    box.jail("touch new")
    with box.screen("shadow", "review") as screen:
        screen.wait_for("A new")
        screen.press("Y\r", "reason-42\n.*nothing was applied")
        screen.child.expect(pexpect.EOF)
        assert screen.child.wait() == 3
    with box.screen("shadow", "watch") as screen:
        screen.wait_for(r"\[a\]pply")
        screen.press("a\r", r"reason-42\n.*nothing was applied\n.*\n1 change staged")
    assert os.listdir(box.project) == []


def test_the_shells_prompt_runs_the_check_and_ctrl_c_ends_only_that(box):
    box.configure("check = 'test -e good || { echo waiting-$((6*7)); sleep 1000; }'")
    with shell(box) as screen:
        screen.press("touch new\r", r"Enter to keep\?\Z")
        screen.press("a\r", "waiting-42")
        screen.press("\x03", r"interrupted, so nothing was applied(.|\n)*" + prompt(1))
        assert os.listdir(box.project) == []
        screen.press("touch good\r", r"Enter to keep\?\Z")
        screen.press("a\r", "applied 2 changes")


@pytest.mark.parametrize("key", ["\x03", "\x1c", "\x1a"], ids=["INT", "QUIT", "TSTP"])
def test_a_key_typed_during_the_check_never_signals_the_shell(box, key):
    """A late SIGINT makes bash drop the first letter of the next command line."""
    box.configure("check = 'echo waiting-$((6*7)); sleep 1000'")
    traps = 'for name in INT QUIT TSTP USR1; do trap "echo $name >> /tmp/got" $name; done'
    with shell(box) as screen:
        screen.press(f"{traps}; touch new\r", r"Enter to keep\?\Z")
        screen.press("a\r", "waiting-42")
        screen.child.kill(signal.SIGUSR1)  # not from a key, so it is the shell's
        screen.press(f"{key}\x03", r"interrupted, so nothing was applied(.|\n)*" + prompt(1))
        screen.press("until test -s /tmp/got; do sleep 0.01; done; echo end$?\r", "end0")
    assert box.jail("cat /tmp/got").stdout == "USR1\n"
