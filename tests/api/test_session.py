import asyncio
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pexpect
import pytest

from shadowsh import AsyncSession, ConflictError, Session, ShadowError

from support import PYTHON, processes_with, unique_seconds, wait_until

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def session(box, monkeypatch):
    for name in [name for name in os.environ if name.startswith("XDG_")]:
        monkeypatch.delenv(name)
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    with Session(box.project) as opened:
        yield opened


@pytest.mark.parametrize(
    ("args", "options"),
    [
        (["sh", "-c", "echo out; echo err >&2; exit 3"], {"capture_output": True}),
        ("printf 'a\\r\\né'", {"shell": True, "capture_output": True, "text": True}),
        (["cat"], {"input": os.urandom(6 << 20), "stdout": subprocess.PIPE}),
        (["cat"], {"input": "é", "encoding": "latin-1", "stdout": subprocess.PIPE}),
        (
            ["sh", "-c", "echo a; echo b >&2"],
            {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT},
        ),
        (["sh", "-c", "kill -9 $$"], {"stdin": subprocess.DEVNULL}),
        (["printenv", "A"], {"env": {"A": "b", "PATH": os.defpath}, "capture_output": True}),
        ("pwd", {"capture_output": True}),
    ],
    ids=range(8),
)
def test_a_result_is_that_of_subprocess(box, session, args, options):
    assert vars(session.run(args, **options)) == vars(
        subprocess.run(args, cwd=box.project, **options)
    )


def test_failures_are_raised_as_subprocess_does(session):
    with pytest.raises(subprocess.CalledProcessError):
        session.run(["false"], check=True)
    seconds = unique_seconds()
    with pytest.raises(subprocess.TimeoutExpired) as timeout:
        session.run(f"echo so far; sleep {seconds}", shell=True, timeout=3, capture_output=True)
    assert timeout.value.stdout == b"so far\n" and not processes_with(seconds)
    with pytest.raises(TypeError, match="capture"):
        session.run(["true"], capture=True)
    with pytest.raises(ShadowError, match="not a host"):
        session.run(["true"], allow_host=["a b"])
    assert session.run(["no-such-program"], capture_output=True).returncode == 127


def test_changes_go_from_staged_to_applied_and_back(box, session):
    box.write({"sub/a": "old\n"})
    assert (session.changes(), session.diff(), session.log()) == ([], "", [])
    session.run("echo new > a; touch ../b ../.envrc", shell=True, cwd="sub")
    assert session.changes() == box.json("status")["changes"]
    assert session.diff("sub") == box.shadow("diff", "sub").stdout
    assert [change["path"] for change in session.discard(["b"])] == ["b"]
    assert [change["path"] for change in session.apply()["held"]] == [".envrc"]
    assert box.read("sub/a") == "new\n"
    assert len(session.rollback()) == 1
    box.write({"sub/a": "mine\n"})
    with pytest.raises(ConflictError) as conflict:
        session.apply()
    assert [change["path"] for change in conflict.value.conflicts] == ["sub/a"]
    assert session.undo()["kind"] == "discard" and session.stop()


def test_a_background_job_is_not_waited_for_and_can_go_on_writing(session):
    session.run(
        "(until test -e go; do echo; sleep 0.01; done; touch done) &",
        shell=True,
        capture_output=True,
    )
    session.run(
        "sleep 0.1; touch go; until test -e done; do sleep 0.01; done", shell=True, timeout=20
    )


def test_threads_share_it_and_start_no_process(session, monkeypatch):
    session.run(["true"])
    monkeypatch.setattr(subprocess, "Popen", None)
    descriptors = len(os.listdir("/proc/self/fd"))
    with ThreadPoolExecutor(16) as pool:
        said = pool.map(lambda n: session.run(["echo", str(n)], capture_output=True), range(200))
    assert [int(result.stdout) for result in said] == list(range(200))
    assert len(os.listdir("/proc/self/fd")) == descriptors


def test_asyncio_runs_commands_at_once_and_cancels_them(box, session):
    seconds = unique_seconds()
    meet = "touch {}; until test $(ls | wc -l) = 40; do sleep 0.1; done"

    async def main():
        async with AsyncSession(box.project) as own:
            await asyncio.gather(
                *(own.run(meet.format(n), shell=True, timeout=60) for n in range(40))
            )
            task = asyncio.create_task(own.run(["sleep", seconds]))
            await asyncio.to_thread(wait_until, lambda: processes_with(seconds))
            task.cancel()
            return await own.changes()

    assert len(asyncio.run(main())) == 40
    wait_until(lambda: not processes_with(seconds))


def test_it_writes_to_a_terminal_without_handing_it_over(box):
    program = "from shadowsh import Session; Session().run(['printf', r'a\\033]52;c;eA==\\ab'])"
    with box.terminal(PYTHON, "-c", program) as child:
        assert child.read() == b"ab"


def test_the_examples_run(box):
    box.execute(PYTHON, EXAMPLES / "custom_agent.py", "touch a", "false", code=1)
    box.execute(PYTHON, EXAMPLES / "custom_agent.py", "touch b", "test -e b")
    box.execute(PYTHON, EXAMPLES / "with_json.py", "touch", "c")
    box.execute(PYTHON, EXAMPLES / "with_json.py", "rm", "b", code=3)
    assert sorted(os.listdir(box.project)) == ["b", "c"]


def test_a_spawned_command_is_driven_as_by_pexpect(box, session):
    child = session.spawn("bash -c 'read -p name: name; echo $name > who; stty size; exit 4'")
    assert isinstance(child, pexpect.spawn)
    child.expect("name:")
    child.sendline("me")
    child.expect("24 80")
    child.expect(pexpect.EOF)
    assert child.wait() == 4
    assert box.kinds() == {"who": "added"} and os.listdir(box.project) == []


def test_spawn_takes_the_options_of_both(box, session):
    box.jail("mkdir staged")
    script = "stty size; pwd; echo $A_TOKEN $B; exec sleep 100"
    options = {"dimensions": (30, 90), "encoding": "utf-8", "cwd": "staged", "shell": True}
    environment = {"PATH": os.defpath, "B": "b"}
    child = session.spawn(script, env=environment, pass_env=["A_TOKEN=a"], **options)
    child.expect_exact(f"30 90\r\n{box.project}/staged\r\na b\r\n")
    child.sendintr()
    child.expect(pexpect.EOF)
    assert child.wait() == 130


def test_run_gives_a_terminal_when_asked(session):
    options = {"shell": True, "capture_output": True, "stdin": subprocess.DEVNULL}
    assert session.run("[ -t 1 ] && echo yes", **options).stdout == b""
    assert session.run("[ -t 1 ] && echo yes", tty=True, **options).stdout == b"yes\r\n"


@pytest.mark.parametrize("typed", ["", "hi", "x" * 6000, "x" * 200000 + "\nend\n"], ids=len)
def test_a_terminal_gets_its_input_whole_and_does_not_echo_it(session, typed):
    result = session.run("cat; cat", shell=True, input=typed, text=True, tty=True, stdout=-1)
    assert (result.stdout, result.stderr) == (typed, None)


def test_a_terminal_is_joined_to_the_callers_files(box, session):
    (box.root / "in").write_text("hi\n")
    with open(box.root / "in") as source, open(box.root / "out", "w") as target:
        session.run("cat >&2; stty size", shell=True, tty=True, stdin=source, stdout=target)
    assert (box.root / "out").read_bytes() == b"hi\r\n24 80\r\n"


def test_a_terminal_has_no_pager_and_leaks_no_descriptor(box, session):
    box.write({"long": "line\n" * 500})
    argv = ["git", "diff", "--no-index", "--color=never", "/dev/null", "long"]
    before = os.listdir("/proc/self/fd")
    result = session.run(argv, tty=True, capture_output=True)
    assert (result.stdout.count(b"+line\r\n"), result.stderr) == (500, b"")
    assert os.listdir("/proc/self/fd") == before


@pytest.mark.parametrize(("script", "code"), [("kill -9 $$", -9), ("exit 137", 137)])
def test_a_command_on_a_terminal_ends_as_any_other(session, script, code):
    with pytest.raises(subprocess.CalledProcessError) as raised:
        session.run(script, shell=True, tty=True, check=True)
    assert (raised.value.returncode, raised.value.cmd) == (code, script)


def test_a_timeout_on_a_terminal_names_the_callers_command(session):
    argv = ["sleep", seconds := unique_seconds()]
    with pytest.raises(subprocess.TimeoutExpired) as raised:
        session.run(argv, tty=True, timeout=0.2, capture_output=True)
    assert (raised.value.cmd, raised.value.timeout, raised.value.stdout) == (argv, 0.2, b"")
    assert not processes_with(seconds)


def test_an_id_may_be_digits_and_a_wrong_type_is_explained(session):
    session.run(["touch", "a"])
    assert "a" in session.show("1") and session.show("1") == session.show(1)
    for wrong in ("one", 1.5, None):
        with pytest.raises(ShadowError, match="not the id"):
            session.show(wrong)
    for call in (lambda: session.log("1"), lambda: session.start_from(1)):
        with pytest.raises(ShadowError, match="wrong type"):
            call()
    assert session.undo("1")["id"] == 1


def test_a_new_branch_is_reported_under_its_own_ref(box, session):
    box.commit_all()
    session.run("touch a; git add a; git commit -qm a; touch b", shell=True)
    ref, file = session.apply(branch="topic/x")["applied"]
    assert (ref["path"], ref["kind"], file["path"]) == (".git/refs/heads/topic/x", "added", "b")
    assert [commit["ref"] for commit in ref["commits"]] == ["refs/heads/topic/x"]
