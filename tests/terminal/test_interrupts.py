"""A script calls a shell on a terminal, and a key is pressed. Bash says what must happen."""

import shlex

import pexpect
import pytest

from support import PYTHON

CTRL_C, CTRL_BACKSLASH, CTRL_V = "\x03", "\x1c", "\x16"
QUIET_RUN = "shadow run --quiet -- bash"
READY = "echo $((6*7)) >&2"
WAITS = f"{READY}; exec sleep 100"
# The command, the keys, and the signals that its caller gets.
CASES = {
    "interrupt": (WAITS, CTRL_C, "INT"),
    "quit": (f"exec sh -c '{WAITS}'", CTRL_BACKSLASH, "QUIT"),  # bash itself ignores SIGQUIT
    "ignored": (f"trap '' INT; {READY}; read line", f"{CTRL_C}\r", "INT"),
    "single keys": (f"stty -icanon; {WAITS}", CTRL_C, "INT"),
    "raw": (f"stty raw; {READY}; head -c 1; stty sane", CTRL_C, ""),
    "quoted": (f"{READY}; read line", f"{CTRL_V}{CTRL_C}\r", ""),
    "no such key": (f"stty intr undef; {READY}; read line", f"{CTRL_C}\r", ""),
    "a job": (f"set -m; sh -c '{WAITS}'; true", CTRL_BACKSLASH, ""),
}


def shown_after(box, script, keys):
    with box.terminal("bash", "-c", f"ulimit -c 0; {script}", encoding="utf-8") as child:
        child.expect("42")
        child.send(keys)
        return child.read()


def signals_of_caller(box, call, keys):
    traps = "trap 'got+=INT' INT; trap 'got+=QUIT' QUIT"
    shown = shown_after(box, f"{traps}; {call}; echo got=$got.", keys)
    return shown.rpartition("got=")[2].partition(".")[0]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("shell", ["bash", "shadowsh"])
def test_a_key_signals_the_caller_unless_the_command_took_the_terminal(shared_box, shell, case):
    command, keys, signals = CASES[case]
    assert signals_of_caller(shared_box, f"{shell} -c {shlex.quote(command)}", keys) == signals


@pytest.mark.parametrize("inner", ["bash --norc", "dash", "zsh -f", "fish -N"])
@pytest.mark.parametrize("shell", ["bash", "shadowsh"])
def test_an_interactive_shell_keeps_ctrl_c_to_itself(shared_box, shell, inner):
    # It ends in `cat`, since pexpect drops the output of a child that ends during a timeout.
    script = f"trap 'got=INT' INT; {shell} -c 'exec {inner}'; echo got=$got.; exec cat"
    with shared_box.terminal("bash", "-c", script, env={"TERM": "dumb"}) as child:
        child.sendline("expr 6 '*' 7")
        child.expect(r"42\r\n(.|\n)*[$%>] ")
        child.send(CTRL_C)
        while child.expect([r"got=(\w*)\.", pexpect.TIMEOUT], timeout=0.2):
            child.sendline("exit")  # again, if the interrupt dropped it
        assert child.match[1] == b""


def test_the_jail_cannot_make_another_key_signal_the_caller(shared_box):
    assert signals_of_caller(shared_box, f"shadowsh -c 'stty intr x; {WAITS}'", "x") == ""


@pytest.mark.parametrize(
    "call",
    [
        "bash -c {}",
        "shadowsh -c {}",
        "shadowsh -c {} < /dev/null",
        f"{QUIET_RUN} -c {{}}",
        f"{QUIET_RUN} -c {{}} < /dev/null",
        f"{QUIET_RUN} -c {{}} < /dev/null &> >(cat)",
        "shadow run -- bash -c {}",
        "shadow run --tty -- bash -c {} < /dev/null",
    ],
)
def test_ctrl_c_ends_the_calling_script(shared_box, call):
    shared_box.jail("true")
    script = f"{call.format(shlex.quote(WAITS))}; echo went on"
    assert "went on" not in shown_after(shared_box, script, CTRL_C)


@pytest.mark.parametrize("shell", ["bash", "shadowsh", QUIET_RUN])
def test_the_script_goes_on_if_the_command_handles_ctrl_c(shared_box, shell):
    command = f"trap 'exit 130' INT; {READY}; while :; do sleep 0.05; done"
    script = f"{shell} -c {shlex.quote(command)}; echo went on $?"
    assert "went on 130" in shown_after(shared_box, script, CTRL_C)


@pytest.fixture
def outer(shared_box):
    with shared_box.terminal("bash", "--norc", env={"PS1": "outer> ", "TERM": "dumb"}) as child:
        child.expect_exact("outer> ")
        yield child


@pytest.mark.parametrize("shell", ["bash", "shadowsh"])
def test_a_caller_that_leaves_first_leaves_the_terminal_as_it_was(outer, shell):
    caller = (
        "import os, signal, subprocess, sys; signal.signal(2, lambda *_: os._exit(0));"
        "subprocess.run(sys.argv[1:])"
    )
    command = f"trap '' INT; {READY}; while test -t 1; do sleep 0.05; done"
    call = shlex.join([PYTHON, "-c", caller, shell, "-c", command])
    outer.sendline(f'a=$(stty -g); {call}; test "$a" = "$(stty -g)"; echo same=$?')
    outer.expect("42\r\n")
    outer.send(CTRL_C)
    outer.expect(r"same=(\d)")
    assert outer.match[1] == b"0"


@pytest.mark.parametrize("shell", ["bash", "shadowsh"])
def test_ctrl_z_stops_the_calling_script_too(outer, shell):
    command = f"trap 'exit 5' CONT; {READY}; while :; do :; done"  # a `read` could take the `fg`
    script = f"{shell} -c {shlex.quote(command)}; echo went on $?"
    outer.sendline(shlex.join(["bash", "-c", script]))
    outer.expect("42\r\n")
    outer.sendcontrol("z")
    outer.expect("Stopped(.|\n)*outer> ")
    outer.sendline("fg")
    outer.expect("went on 5")
