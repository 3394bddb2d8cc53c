"""`shadow env`, and tools that start shells of their own."""

import os
import shlex
import signal
import subprocess

import pytest

from support import (
    PYTHON,
    assert_cause_and_hint,
    processes_with,
    unique_seconds,
    wait_until,
)


def exports(box, *arguments):
    lines = box.shadow("env", *arguments).stdout.splitlines()
    assert all(line.startswith("export ") for line in lines)
    return dict(shlex.split(line)[1].split("=", 1) for line in lines)


def test_the_shim_is_a_bash_that_is_first_on_the_path(box):
    env = exports(box)
    assert env["SHELL"] == env["PATH"].split(":")[0] + "/bash" == env["CLAUDE_CODE_SHELL"]
    box.execute("env", "bash", "-c", '"$SHELL" -c "bash -c touch\\ made"', env=env)
    assert box.kinds() == {"made": "added"} and not (box.project / "made").exists()


def test_the_shim_keeps_its_session_with_no_variable_and_from_anywhere(box):
    shim = exports(box, "--session", "pinned")["SHELL"]
    box.execute("env", "-i", f"HOME={box.home}", shim, "-c", f"touch {box.project}/made", cwd="/")
    assert len(box.json("status", "--session", "pinned")["changes"]) == 1


@pytest.mark.parametrize("name", ["codex", "cline", "mini-swe-agent"])
def test_an_agent_that_cannot_be_covered_is_sent_to_run(box, name):
    result = box.shadow("env", name, code=1)
    assert result.stdout == ""
    assert_cause_and_hint(result, "shadow run -- ")


def test_the_shared_directory_holds_only_plain_files(box):
    env = exports(box, "claude")
    shared = env["CLAUDE_CODE_TMPDIR"]
    box.write({"sub/file": ""})
    script = f"cd sub && mkdir {shared}/d && pwd -P >| {shared}/d/cwd"
    box.execute(env["SHELL"], "-c", script, env=env)
    with open(f"{shared}/d/cwd") as file:
        assert file.read() == f"{box.project}/sub\n"
    for attempt in ("ln -s ~/.ssh/id {}/x", "mkfifo {}/x"):
        box.host(attempt.format(shared) + f" && rm {shared}/x")
        box.execute(env["SHELL"], "-c", attempt.format(shared), env=env, code=1)
    box.execute(env["SHELL"], "-c", f"ln -s /etc /tmp/l; mv /tmp/l {shared}/l", env=env, code=1)
    assert os.listdir(shared) == ["d"]


def test_the_call_of_roo_code(box):
    shell = exports(box, "roo")["SHELL"]
    subprocess.run(
        "touch made", shell=True, executable=shell, env=box.env, cwd=box.project, check=True
    )
    assert box.kinds() == {"made": "added"}


def test_the_call_of_goose(box):
    env = exports(box, "goose")
    box.execute(env["GOOSE_SHELL"], "-c", "touch made", env=env)
    assert box.kinds() == {"made": "added"}


def test_the_call_of_cursor(box):
    env = exports(box, "cursor")
    script = 'eval "$(cat <&3)"; eval "$1"; echo "export STATE=$STATE+" >&4'
    call = '"$SHELL" -O extglob -c "$0" -- "touch made; echo @(made|x)" 3< <(echo STATE=1) 4>&2'
    result = box.execute("/bin/bash", "-c", call, script, env=env)
    assert (result.stdout, result.stderr) == ("made\n", "export STATE=1+\n")
    assert box.kinds() == {"made": "added"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_signal_to_the_shims_group_ends_the_command(box, number):
    shell, seconds = exports(box)["SHELL"], unique_seconds()
    for _ in ("the session's first command", "a later one"):
        with box.started(shell, "-c", f"sleep {seconds} | cat", start_new_session=True) as command:
            wait_until(lambda: processes_with(seconds))
            os.killpg(command.pid, number)
            command.communicate()
        wait_until(lambda: not processes_with(seconds))
    assert box.execute(shell, "-c", "echo alive").stdout == "alive\n"


# Each recipe waits for the other, so it ends only if both run at once.
MAKEFILE = "all: a b\na b:\n\t@touch $@; until test -e a -a -e b; do sleep 0.01; done\n"


@pytest.mark.parametrize("agent", ["none", "claude"])
class TestToolsThatStartShells:
    def run(self, box, agent, *command):
        result = box.shadow("run", "--timeout=60", f"--agent={agent}", "--", *command)
        assert not (box.project / "a").exists() and box.kinds()["a"] == "added"
        return result

    def test_make_with_its_jobserver(self, box, agent):
        box.write({"Makefile": "top:\n\t@true; $(MAKE) -f inner\n", "inner": MAKEFILE})
        assert "jobserver" not in self.run(box, agent, "make", "-j2").stderr

    def test_npm_run(self, box, agent):
        box.write({"package.json": '{"scripts": {"go": "touch a"}}'})
        self.run(box, agent, "npm", "run", "go")

    def test_shell_true(self, box, agent):
        program = "import subprocess as s; print(s.run('touch a; exit 7', shell=True).returncode)"
        assert self.run(box, agent, PYTHON, "-c", program).stdout == "7\n"

    def test_tmux(self, box, agent):
        program = """if True:
            import os, subprocess, time
            subprocess.run(["tmux", "new", "-d", "bash --norc"], check=True)
            subprocess.run(["tmux", "send", "sleep 100 & kill %1 && tty && touch a", "Enter"])
            while not os.path.exists("a"):
                time.sleep(0.01)
            subprocess.run(["tmux", "kill-server"])
        """
        box.env["SHELL"] = "/bin/bash"  # the account may have none
        self.run(box, agent, PYTHON, "-c", program)


def test_the_jobserver_of_a_make_outside_reaches_the_jail(box):
    box.write(
        {"Makefile": "top:\n\t@shadow run -q --timeout 60 -- $(MAKE) -f inner\n", "inner": MAKEFILE}
    )
    assert "jobserver" not in box.execute("make", "-j2").stderr
