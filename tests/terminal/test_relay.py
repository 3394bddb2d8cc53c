import pexpect
import pytest

from support import PYTHON

WRAPPERS = ["shadowsh", "shadow run --quiet -- bash"]


@pytest.fixture
def outer(shared_box):
    """The person's own shell, at its prompt."""
    with shared_box.terminal("bash", "--norc", env={"PS1": "outer> ", "TERM": "dumb"}) as child:
        child.expect_exact("outer> ")
        yield child


@pytest.mark.parametrize(
    "script",
    [
        "test -t 0 && test -t 1 && test -t 2 && stty size",
        "echo x > /dev/stdout; echo y > /dev/tty; cat <(echo z)",
        f"{PYTHON} -c 'import os; print(os.isatty(os.openpty()[1]))'",
        "stty -a | tail -n +2",
        "seq 30000",
    ],
)
def test_a_command_sees_a_terminal_like_the_persons(shared_box, script):
    shown = []
    for shell in ("bash", "shadowsh"):
        with shared_box.terminal(shell, "-c", script) as child:
            shown.append(child.read())
    assert shown[0] == shown[1]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_keys_arrive_and_the_terminal_is_restored(outer, wrapper):
    outer.sendline(f"a=$(stty -g); {wrapper} -c 'echo $((6*7)); read x; stty raw; echo got $x'")
    outer.expect("42")
    outer.sendline("typed")
    outer.expect("got typed")
    outer.expect_exact("outer> ")
    outer.sendline('test "$a" = "$(stty -g)"; echo same=$?')
    outer.expect("same=0")


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_ctrl_z_fg_and_ctrl_c(outer, wrapper):
    outer.sendline(f"{wrapper} -c 'echo $((6*7)); exec sed s/a/b/'")
    outer.expect("42")
    outer.sendcontrol("z")
    outer.expect("Stopped")
    outer.sendline("fg")
    outer.expect("sed s/a/b/")
    outer.sendline("aaa")
    outer.expect("baa")
    outer.sendcontrol("c")
    outer.expect_exact("outer> ")
    outer.sendline("echo code=$?")
    outer.expect("code=130")


def test_piped_data_does_not_pass_through_the_terminal(outer):
    outer.sendline(r"printf 'a\r\n\4\3' | shadowsh -c 'cat; test -t 2' | od -An -c")
    outer.expect(r"a +\\r +\\n +004 +003")


def test_a_line_and_its_end_reach_a_command_whose_output_is_piped(outer):
    outer.sendline("shadowsh -c 'echo $((6*7)) >&2; cat' | tr a b")
    outer.expect("42\r\n")
    outer.sendline("aaa")
    outer.sendeof()
    outer.expect_exact("outer> ")
    assert outer.before == b"aaa\r\nbbb\r\n"


def test_a_password_is_not_echoed_in_a_pipeline(outer):
    outer.sendline("shadowsh -c 'read -s -p $((6*7)) x; echo ${#x}' | cat")
    outer.expect("42")
    outer.sendline("hidden")
    outer.expect_exact("outer> ")
    assert outer.before.strip() == b"6"


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_pager_in_the_pipeline_keeps_its_keys_and_its_modes(outer, shared_box, wrapper):
    shared_box.write(
        {
            "pager": """usual=$(stty -g <&2); stty -icanon -echo <&2; echo > ../ready; read line
            echo $line; echo keys=$(head -c 20 <&2); stty $usual <&2; echo > left"""
        }
    )
    shared_box.host("rm -f ../ready left; mkfifo ../ready")
    script = "echo $((6*7)); until test -e left; do sleep .05; done"
    outer.sendline(f"a=$(stty -g); {{ read < ../ready; {wrapper} -c '{script}'; }} | sh pager")
    outer.expect_exact("42\r\n")
    for _ in range(20):
        outer.send("j")
    outer.expect_exact(f"keys={'j' * 20}\r\n")
    outer.expect_exact("outer> ")
    outer.sendline('test "$a" = "$(stty -g)"; echo same=$?')
    outer.expect("same=0")


def test_a_job_that_began_in_the_background_reads_lines_after_fg(outer):
    at_prompt = "until stty -a | grep -q -- -icanon; do sleep .01; done"
    outer.sendline(f"({at_prompt}; exec shadowsh -c 'stty -a; read x; echo got $x') &")
    outer.expect(r" icrnl .* icanon .* echo ")
    outer.sendline("fg")
    outer.expect_exact("got $x")
    outer.send("typed\r")
    outer.expect("got typed")


def test_a_resize_reaches_the_command(shared_box):
    script = "trap 'stty size; exit' WINCH; echo ready; while :; do sleep 0.05; done"
    with shared_box.terminal("shadowsh", "-c", script) as child:
        child.expect("ready")
        child.setwinsize(33, 77)
        child.expect("33 77")


def test_a_background_job_outlives_its_terminal(box):
    with box.terminal("shadowsh", "-c", "(sleep 0.5; seq 100000; touch done) &") as child:
        child.expect(pexpect.EOF)
    box.jail("until test -e done; do sleep 0.05; done")


def test_a_block_is_explained_last_and_leaves_the_cursor_at_the_margin(box):
    with box.terminal("shadowsh", "-c", "seq 3000; unshare -U true") as child:
        *_, complaint, explanation, rest = child.read().split(b"\r\n")
    assert complaint.startswith(b"unshare: ") and explanation.startswith(b"shadowsh: blocked")
    assert rest == b""
