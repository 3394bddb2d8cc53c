"""Real bash, zsh and fish, on a real terminal."""

import os
import signal
import termios
import time
from contextlib import contextmanager

import pexpect
import pytest

from support import SCRIPTS, wait_until, write_files

DOTFILES = {
    ".bashrc": "PS1='mine> '; alias hi='echo alias-$((6*7))'; HISTCONTROL=ignoreboth",
    ".zshrc": "PS1='mine> '; alias hi='echo alias-$((6*7))'",
    ".config/fish/config.fish": "set fish_greeting; set fish_autosuggestion_enabled 0\n"
    "function fish_prompt; printf 'mine> '; end; alias hi 'echo alias-(math 6 x 7)'",
}
QUESTION = r"Enter to keep\?\Z"
EVERY_SHELL = pytest.mark.parametrize("name", ["bash", "zsh", "fish"])


def prompt(staged=0):
    return rf"\[shadow{f' {staged}' if staged else ''}\] mine>\Z"


@contextmanager
def shell(box, name="bash", argv=("shadowsh",), env=None, **options):
    write_files(box.home, DOTFILES)
    with box.screen(*argv, env={"SHADOWSH_SHELL": name} | (env or {}), **options) as screen:
        screen.wait_for(prompt())
        yield screen


@EVERY_SHELL
def test_an_edit_is_summarised_and_applied(box, name):
    box.write({"file": "old\n"})
    with shell(box, name) as screen:
        screen.press("hi\r", r"alias-42\n" + prompt())
        screen.press("echo new > file\r", r"modified +file\nshadow: 1 change staged\n.*" + QUESTION)
        assert box.read("file") == "old\n"
        screen.press("a\r", r"applied 1 change\n" + prompt())
        assert box.read("file") == "new\n"
        screen.press("false\r", r"false\n" + prompt())
    assert [(e["command"], e["exit_code"]) for e in box.log()] == [
        ("hi", 0),
        ("echo new > file", 0),
        (None, None),
        ("false", 1),
    ]


@EVERY_SHELL
def test_a_deletion_is_discarded(box, name):
    box.write({f"d/{number}": "" for number in range(100)})
    with shell(box, name, argv=("shadow", "shell")) as screen:
        screen.press("rm -r d\r", r"deleted +d/ +with 100 files\n.*\n.*" + QUESTION)
        screen.press("d\r", r"discarded 101 changes.*\n" + prompt())
        screen.press("ls d | wc -l\r", r"\n100\n")


@EVERY_SHELL
def test_one_hunk_of_two_is_applied(box, name):
    lines = [f"{number}\n" for number in range(1, 21)]
    box.write({"file": "".join(lines)})
    with shell(box, name) as screen:
        screen.press("sed -i -e 1s/1/first/ -e 20s/20/last/ file\r", QUESTION)
        screen.press("r\r", r"\+last")
        screen.press("y", r"\[~\] M file")
        screen.press("n\r", r"\[shadow 1\] mine>")
    assert box.read("file") == "".join(["first\n", *lines[1:]])
    assert box.shadow("diff").stdout.endswith("-20\n+last\n")


@EVERY_SHELL
def test_the_middle_one_of_three_commands_is_undone(box, name):
    box.write({"file": "a\n-\nb\n-\nc\n"})
    box.configure('prompt = "never"')
    with shell(box, name) as screen:
        for letter in "abc":
            line = f"sed -i s/{letter}/{letter.upper()}/ file"
            screen.press(f"{line}\r", rf"{line}\n.*\n.*staged\n" + prompt(1))
        box.shadow("undo", str(box.log()[1]["id"]))
        screen.press("cat file\r", r"A\n-\nb\n-\nC\n" + prompt(1))


@EVERY_SHELL
def test_job_control_and_resizing(box, name):
    with shell(box, name) as screen:
        screen.press("sh -c 'echo up$?; exec sed s/a/b/'\r", "up0")
        screen.press("\x1a", prompt())
        screen.press("fg\r", r"fg\n.*sed")
        screen.press("aaa\r", "baa")
        screen.press("\x03", prompt())
        screen.child.setwinsize(24, 90)
        screen.press("sleep 0.2; stty size\r", "24 90")


def test_a_trap_runs_for_a_signal_that_came_at_the_prompt(box):
    with shell(box) as screen:
        screen.press("trap 'echo got-$((6*7))' USR1\r", r"USR1\n" + prompt())
        screen.child.kill(signal.SIGUSR1)
        screen.press("echo on$?", r"on\$\?\Z")
        box.jail("true")  # the supervisor has passed the signal on by the time that it answers
        screen.press("\r", r"got-42\n(.*\n)*on0\n" + prompt())


def test_enter_keeps_and_the_exit_asks_again(box):
    with shell(box) as screen:
        screen.press("touch file\r", QUESTION)
        screen.press("\r", prompt(1))
        screen.press("exit 7\r", r"exit\n +added +file\n.*" + QUESTION)
        screen.press("a\r", "applied 1 change")
        screen.child.expect(pexpect.EOF)
        screen.child.close()
        assert screen.child.exitstatus == 7
    assert os.listdir(box.project) == ["file"]


def test_the_setting_can_leave_the_question_to_the_exit(box):
    box.configure('prompt = "exit"')
    with shell(box) as screen:
        screen.press("touch file\r", r"staged\n" + prompt(1))
        screen.press("\x04", QUESTION)
        screen.press("\r", "1 change left staged")


def test_typeahead_never_answers_and_is_not_lost(box):
    with shell(box) as screen:
        screen.press(
            "echo go$?; until test -e /tmp/go; do sleep 0.05; done; touch file\r", "go0\\Z"
        )
        screen.press("a", r"go0\na")
        box.jail("touch /tmp/go")
        screen.wait_for(QUESTION)
        screen.press("\r", r"mine> a\Z")
        screen.press("lias | wc -l\r", r"\n1\n" + prompt(1))
        screen.press("touch other\r", QUESTION)
        screen.press("echo on$?\r", r"\non0\n" + prompt(2))
    assert os.listdir(box.project) == []


@pytest.mark.parametrize("is_typed", [True, False], ids=["shell", "run"])
def test_a_command_that_ends_meanwhile_takes_nothing_from_the_summary(box, is_typed):
    box.write({"file": ""})
    line = "rm file; touch ~/note; echo gone$?; read"
    opened = shell(box) if is_typed else box.screen("shadow", "run", "--", "bash", "-c", line)
    with opened as screen:
        screen.press(f"{line}\r" * is_typed, "gone0")
        box.jail("true")
        box.log()
        screen.press("\r", r"deleted +file\n +home +~/note.*\n.*ran meanwhile\n.*1 change staged")


def type_slowly(screen, keys):
    for key in keys:
        screen.child.send(key)
        time.sleep(0.06)  # so that each is read by itself


@EVERY_SHELL
def test_a_command_line_that_starts_as_an_answer_does_goes_to_the_shell(box, name):
    lines = {
        "date +ran%%": "ran%",
        "awk 'BEGIN{print 6*7}'": "42",
        "rev <f": "cba",
        "head f": "abc",
    }
    box.write({"f": "abc\n"})
    with shell(box, name, size=(50, 100)) as screen:
        for staged, (line, output) in enumerate(lines.items(), 1):
            screen.press(f"touch {staged}\r", QUESTION)
            type_slowly(screen, line[:3])
            screen.press(f"{line[3:]}\r", rf"\n{output}\n" + prompt(staged))
    assert os.listdir(box.project) == ["f"] and len(box.changes()) == len(lines)


def test_a_letter_alone_does_nothing_and_can_be_erased(box):
    with shell(box) as screen:
        screen.press("touch file\r", QUESTION)
        screen.press("d", r"keep\? d\Z")
        assert box.kinds() == {"file": "added"}
        screen.press("\x7f", QUESTION)
        screen.press("a\r", "applied 1 change")


def test_the_end_of_a_line_typed_ahead_is_no_answer(box):
    with shell(box) as screen:
        screen.press("echo go$?; until test -e /tmp/go; do sleep 0.05; done; touch a\r", "go0\\Z")
        screen.press("pw", r"go0\npw")
        box.jail("touch /tmp/go")
        screen.wait_for(QUESTION)
        screen.press("d\r", r"type yes if you mean discard:\Z")
        screen.press("\r", r"/project\n" + prompt(1))


@EVERY_SHELL
def test_a_letter_that_is_a_command_too_must_be_confirmed(box, name):
    define = "function d; echo dirs$status; end" if name == "fish" else "d() { echo dirs$?; }"
    with shell(box, name) as screen:
        screen.press(f"{define}; touch a\r", QUESTION)
        screen.press("d\r", r"if you mean discard:\Z")
        screen.press("\r", r"dirs0\n" + prompt(1))
        screen.press("touch b\r", QUESTION)
        screen.press("d\r", r"if you mean discard:\Z")
        screen.press("yes\r", "discarded 2 changes")


def test_a_command_line_typed_at_the_exit_question_changes_nothing(box):
    box.configure('prompt = "exit"')
    with shell(box) as screen:
        screen.press("touch file\r", prompt(1))
        screen.press("exit\r", QUESTION)
        type_slowly(screen, "date\r")
        screen.wait_for(r"keep\? date\nshadow: 1 change left staged")


def test_the_terminals_replies_to_the_jail_answer_nothing(box):
    with shell(box) as screen:
        screen.press("touch file\r", QUESTION)
        screen.child.send("\x1b]11;rgb:a")
        screen.child.send("a")
        screen.child.send("/d/d\x07\x1b[?1;2c")
        screen.press("\r", r"\[shadow 1\] mine>")
    assert box.kinds() == {"file": "added"}


def test_a_forged_mark_applies_nothing_and_hidden_text_hides_no_summary(box):
    forged = r"printf '\e[8m\e]7770;%s;1;end;0\a\e]52;c;eA==\a' $_shadowsh_key"
    with shell(box) as screen:
        screen.press(f"touch file; {forged}; echo a\r", QUESTION)
        hidden, _, after = screen.raw.rpartition(b"\x1b[8m")
        assert hidden and after.startswith(b"\x1b[m") and b"\x1b]52" not in screen.raw
    assert os.listdir(box.project) == []


def test_deletions_and_sensitive_changes_come_first_and_output_folds(box):
    box.write({".gitignore": "build/", "zzz": ""})
    with shell(box) as screen:
        screen.press("mkdir build; touch a{1..30} build/{1..30} .envrc; rm zzz\r", QUESTION)
        lines = screen.text.splitlines()[1:]
    assert [line.split()[:2] for line in lines[:2]] == [["sensitive", ".envrc"], ["deleted", "zzz"]]
    assert lines[-3].split() == ["ignored", "build/", "31", "changes"]
    assert len(lines) <= 12


def test_a_narrow_dumb_terminal_gets_plain_lines_that_fit(box):
    with shell(box, env={"TERM": "dumb"}, size=(24, 40)) as screen:
        screen.press("touch $(printf %090d 7)\r", r"added +0+\.\.\.0+7\nshadow: 1 change")
        assert b"\x1b" not in screen.raw


def test_no_colour_is_obeyed(box):
    box.jail("touch file")
    for variables, is_coloured in (({}, True), ({"NO_COLOR": "1"}, False)):
        with box.terminal("shadow", "status", env=variables) as child:
            assert (b"\x1b[" in child.read()) == is_coloured


@pytest.mark.parametrize(
    "argv",
    [
        ["bash", "-c", "exec -l shadowsh"],
        ["env", f"SHELL={SCRIPTS}/shadowsh", "shadowsh"],
        ["shadowsh", "-i"],
        ["env", f"SHELL={SCRIPTS}/shadowsh", "tmux", "-S", "../tmux", "-f", "/dev/null"],
    ],
    ids=["login", "SHELL", "arguments", "tmux"],
)
def test_started_by_a_program_it_is_jailed_and_silent(box, argv):
    write_files(box.home, DOTFILES | {".bash_profile": ". ~/.bashrc"})
    with box.screen(*argv) as screen:
        try:
            screen.wait_for(r"^mine>")
            screen.press("touch file; echo done$?\r", r"^mine> touch .*\ndone0\nmine>")
            screen.child.send("exit\r")
            screen.child.expect(pexpect.EOF)
        finally:
            box.execute("tmux", "-S", "../tmux", "kill-server", code=None)
        assert b"staged" not in screen.raw + screen.child.before
    assert os.listdir(box.project) == []
    assert box.kinds() == {"file": "added"}


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_the_terminal_is_restored_when_we_are_killed(box, number):
    argv = ["sh", "-c", "sh -c 'echo pid $$; exec shadowsh -c \"echo up; sleep 100\"'; sleep 100"]
    with box.screen(*argv) as screen:
        pid = int(screen.wait_for(r"pid (\d+)\nup")[1])
        assert not termios.tcgetattr(screen.child.child_fd)[3] & termios.ICANON
        os.kill(pid, number)
        wait_until(lambda: termios.tcgetattr(screen.child.child_fd)[3] & termios.ICANON)


def test_modes_left_by_a_full_screen_program_are_put_back(shared_box):
    with shared_box.terminal("shadowsh", "-c", r"printf '\e[?1049h\e[?25l'; kill -9 $$") as child:
        assert child.read().endswith(b"\x1b[?25h\x1b[?1049l")


def test_a_megabyte_paste_arrives_whole(box):
    paste = (b"x" * 99 + b"\n") * 10_000
    with box.terminal("shadow", "run", "-q", "--", "sh", "-c", "echo up; tee pasted") as child:
        child.expect("up")
        os.set_blocking(child.child_fd, False)
        rest = memoryview(paste + b"\x04")
        while rest:
            try:
                rest = rest[os.write(child.child_fd, rest[:4096]) :]
            except BlockingIOError:
                child.read_nonblocking(1 << 16)
        child.expect(pexpect.EOF)
    assert box.jail("cat pasted", text=False).stdout == paste


def test_a_full_screen_editor_works(box):
    with box.screen(
        "shadow", "run", "--", "vi", "-u", "NONE", "note", env={"TERM": "linux"}
    ) as screen:
        screen.wait_for(r"\n~\n~")
        screen.press("ityped", "^typed")
        screen.press("\x1b:wq\r", r"added +note")
    assert box.jail("cat note").stdout == "typed\n"


STOPPED = r"\nshadowsh: the session was stopped; staged changes are kept, see `shadow status`\Z"


@EVERY_SHELL
@pytest.mark.parametrize("moment", ["prompt", "command", "question"])
def test_a_stop_from_elsewhere_is_told_and_nothing_is_asked(box, name, moment):
    with shell(box, name) as screen:
        if moment == "command":
            screen.press("touch new; sh -c 'echo up-$((1+1)); exec sleep 100'\r", "up-2")
        else:
            screen.press("touch new\r", QUESTION)
        if moment == "prompt":
            screen.press("\r", prompt(1))
        asked = screen.raw.count(b"[a]pply")
        box.shadow("stop")
        screen.wait_for(STOPPED)
        screen.child.expect(pexpect.EOF)
        screen.child.wait()
        assert screen.raw.count(b"[a]pply") == asked and screen.child.signalstatus is None
    assert box.kinds() == {"new": "added"}


def test_a_stop_ends_the_question_at_the_exit(box):
    box.configure('prompt = "exit"')
    with shell(box) as screen:
        screen.press("touch new; exit 5\r", QUESTION)
        box.shadow("stop")
        screen.wait_for(STOPPED)
        assert screen.child.wait() == 5
