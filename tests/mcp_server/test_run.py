"""The `run` tool."""

from shadowsh.mcp.output import MOST_BYTES

from agents.scripted_model import ScriptedModel
from mcp_server.editor import connected
from support import PATIENCE, processes_with, unique_seconds, wait_until, write_files


def test_it_reports_the_output_the_changes_and_the_exit_code(shared_box, editor):
    assert editor.run("pwd; printf err >&2") == f"{shared_box.project}\nerr\nexit code: 0"
    report = editor.run("touch made; exit 7", fails=True)
    assert "added     made" in report and report.endswith("exit code: 7")
    assert editor.run("kill -9 $$", fails=True) == "exit code: 137"


def test_a_command_has_no_input(editor):
    assert editor.run("cat; readlink /proc/self/fd/0") == "/dev/null\nexit code: 0"


def test_a_command_that_no_shell_could_take_is_refused(editor):
    for command in ("echo \0", "#" * 200_000):
        assert "write_file" in editor.refusal("run", command=command)


def test_output_is_capped_and_says_so(editor):
    report = editor.run("echo first; seq 2000000; echo last")
    assert report.startswith("first\n1\n") and report.endswith("2000000\nlast\nexit code: 0")
    assert "truncated: output is capped" in report and len(report) < MOST_BYTES + 500
    report = editor.run(r"printf '\033[2J\377'; head -c 20000 /dev/zero")
    assert report.startswith(r"\033[2J\xff\000")
    assert "truncated" in report and len(report) < MOST_BYTES + 500


def test_a_background_job_is_not_waited_for_and_can_go_on_printing(editor):
    editor.run("mkfifo /tmp/go /tmp/said; (read < /tmp/go; seq 99999 && echo alive > /tmp/said) &")
    assert editor.run("echo > /tmp/go; cat /tmp/said").startswith("alive\n")


def test_a_timeout_ends_all_that_the_command_started(editor):
    seconds = unique_seconds()
    report = editor.run(f"sleep {seconds} & sleep {seconds}", timeout=0.2, fails=True)
    assert "timed out after 0.2 s" in report and report.endswith("exit code: 124")
    wait_until(lambda: not processes_with(seconds))


def test_a_cancelled_call_ends_its_command(editor):
    seconds = unique_seconds()
    call = editor.start("run", command=f"sleep {seconds}")
    wait_until(lambda: processes_with(seconds))
    call.cancel()
    wait_until(lambda: not processes_with(seconds))
    assert editor.run("true") == "exit code: 0"


def test_more_calls_overlap_than_a_thread_pool_holds(editor):
    seconds = unique_seconds()
    calls = [editor.start("run", command=f"sleep {seconds}") for _ in range(45)]
    wait_until(lambda: len(processes_with(seconds)) == len(calls))
    editor.call("status")
    editor.run(f"kill $(pgrep -xf 'sleep {seconds}')")
    assert all("exit code: 143" in call.result(PATIENCE).content[0].text for call in calls)


def test_it_says_what_was_blocked(shared_box, editor):
    write_files(shared_box.home, {"private": "private text"})
    assert shared_box.host("cat ~/private").stdout == "private text"
    report = editor.run("cat ~/private", fails=True)
    assert "blocked ~/private (outside the project)" in report and "private text" not in report
    assert "blocked   blocked.invalid" in editor.run("curl -s http://blocked.invalid || true")


def test_the_persons_options_hold_for_every_command(box):
    with ScriptedModel() as server:
        fetch = f"curl -s {server.url}; echo $MY_TOKEN"
        assert box.jail(fetch, env={"MY_TOKEN": "made-up"}).stdout == "\n"
        options = "--allow-host", f"localhost:{server.server_port}", "--env", "MY_TOKEN"
        with connected(box, *options, env={"MY_TOKEN": "made-up"}) as editor:
            assert '"models": []}made-up' in editor.run(fetch)
            assert "background job ends" in editor.client.instructions
            box.configure("timeout = 0.2")
            report = editor.run("sleep 100", timeout=1000, fails=True)
            assert "timed out after 0.2 s; the user has set that limit" in report
