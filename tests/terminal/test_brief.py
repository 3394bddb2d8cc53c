"""A brief command on a terminal, which the supervisor serves without a relay."""

import re
import shlex

import pytest

from support import Sandbox


@pytest.fixture(scope="module", params=[100, 0], ids=["held", "handed over"])
def warm(request, tmp_path_factory, backend):
    """A running session, in which every command counts as brief, or none does."""
    box = Sandbox(tmp_path_factory.mktemp("brief"), backend=backend)
    box.is_holding = bool(request.param)
    box.use_altered_install(
        {
            "supervisor/commands/heldterminal.py": f"_BRIEF_SECONDS = {request.param}",
            "supervisor/commands/plumbing.py": "_LINGER_SECONDS = 100",
        }
    )
    box.jail("true")
    yield box
    box.close()


def shown(box, *argv):
    with box.terminal(*argv) as child:
        output = child.read().decode()
        child.close()
    return output, child.exitstatus, child.signalstatus


@pytest.mark.parametrize("before", ["", "stty -onlcr;", "stty raw;"])
@pytest.mark.parametrize(
    "script",
    [
        r"printf 'a\nb\r\nc\r\r\n\td'; echo e >&2; exit 3",
        r"printf '\e[31mh\303'; printf '\251\e[m'; kill -TERM $$",
        r"echo a; stty -opost; echo b",
    ],
)
def test_the_screen_gets_what_bash_would_write(warm, script, before):
    script = shlex.quote(script)
    bash, ours = (
        shown(warm, "sh", "-c", f"{before} exec {shell} -c {script}")
        for shell in ("bash", "shadowsh")
    )
    assert ours == bash


def test_its_escape_sequences_are_filtered_and_its_modes_put_back(warm):
    script = r"printf 'a\e]52;c;eA==\a\e[?25lb'"
    assert "]52" in shown(warm, "bash", "-c", script)[0]
    assert shown(warm, "shadowsh", "-c", script)[0] == "a\x1b[?25lb\x1b[?25h"


def test_only_a_lasting_command_starts_python(warm):
    trace = warm.root / "trace"
    strace = ("strace", "-o", str(trace), "-e", "trace=execve")
    assert shown(warm, *strace, "shadowsh", "-c", "sleep .2; echo a") == ("a\r\n", 0, None)
    assert trace.read_text().count("execve(") == (1 if warm.is_holding else 2)


def test_output_too_long_to_hold_is_whole(warm):
    assert shown(warm, "shadowsh", "-c", "seq 50000") == shown(warm, "seq", "50000")


def test_a_pipe_closes_when_a_lasting_command_closes_it(shared_box):
    shared_box.jail("true")
    script = "shadowsh -c 'exec >&-; read line; echo got $line >&2' | { cat; echo closed; }"
    with shared_box.terminal("bash", "-c", script) as child:
        child.expect("closed")
        child.sendline("it")
        child.expect("got it")


def test_a_prompt_is_not_shown_before_the_echo_is_off(warm):
    with warm.terminal("shadowsh", "-c", "read -sp word: word; echo ${#word}") as child:
        child.delaybeforesend = None
        child.expect("word:")
        child.sendline("hidden")
        assert child.read() == b"6\r\n"


def test_a_run_ends_with_the_same_summary_by_each_way(warm):
    def summary(*options):
        warm.shadow("discard", "--yes")
        return shown(
            warm, "shadow", "run", *options, "--", "sh", "-c", f"echo done | tee {'n' * 200}"
        )[0]

    by_launcher = summary()
    assert by_launcher == summary("--timeout", "100")
    assert re.match("done\r\n +\r\x1b\\[K  \x1b\\[32madded", by_launcher) and "n...n" in by_launcher


@pytest.mark.parametrize("script", ["exec > >(cat) 2>&1; echo a", "(sleep .01; echo a) &"])
def test_what_a_command_leaves_running_can_finish_its_output(warm, script):
    assert shown(warm, "shadowsh", "-c", script) == ("a\r\n", 0, None)


@pytest.mark.parametrize("pause", ["", "sleep .2"], ids=["brief", "lasting"])
@pytest.mark.parametrize(
    ("output", "left"),
    [("", ""), ("whole\\n", "whole\n"), ("part", "part\n"), ("a progress line, and more\\r", "")],
)
def test_the_summary_has_lines_of_its_own(box, output, left, pause):
    box.jail("true")
    script = f"touch made; printf '{output}'; {pause}"
    with box.screen("shadow", "run", "--", "sh", "-c", script) as screen:
        screen.wait_for("1 change staged")
        assert screen.text == f"{left}  added     made\nshadow: 1 change staged"
