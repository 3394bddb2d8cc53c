"""Starting `shadow mcp` as editors do, and its end."""

import json
import signal
import subprocess

import pytest

from mcp_server.editor import connected
from support import (
    PATIENCE,
    assert_cause_and_hint,
    processes_with,
    unique_seconds,
    wait_until,
    write_files,
)


def send(server, method, number=None, **params):
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    print(json.dumps(message | ({"id": number} if number else {})), file=server.stdin, flush=True)


def shake_hands(server):
    """As a client of an older version of the protocol does."""
    client = {"name": "editor", "version": "1"}
    send(server, "initialize", 1, protocolVersion="2025-03-26", capabilities={}, clientInfo=client)
    assert json.loads(server.stdout.readline())["result"]["serverInfo"]["name"] == "shadow"
    send(server, "notifications/initialized")


def test_without_the_extra_it_says_how_to_install_that(box):
    write_files(box.root, {"bare/sitecustomize.py": "import sys; sys.modules['mcp'] = None"})
    result = box.shadow("mcp", code=1, env={"PYTHONPATH": str(box.root / "bare")})
    assert_cause_and_hint(result, "shadowsh[mcp]", "pip install", "pipx install", "uv tool install")


def test_a_start_outside_a_project_fails_clearly(box):
    for directory in (box.home, box.root, "/", "/usr/share"):
        result = box.shadow("mcp", cwd=directory, code=None)
        assert result.returncode and not result.stdout
        assert_cause_and_hint(result, "is not a project", "--project")
    assert_cause_and_hint(box.shadow("mcp", "--project", "${workspaceFolder}", code=1), "No such")
    assert_cause_and_hint(box.shadow("mcp", "--memory", "lots", code=2), "--memory")
    assert not box.state.exists()


def test_a_named_project_works_from_anywhere_with_only_home_set(box):
    (link := box.home / "link").symlink_to(box.project)
    argv = "env", "-i", f"HOME={box.home}", box.scripts / "shadow", "mcp", "--project", link
    with box.started(*argv, cwd="/", stdin=subprocess.PIPE) as server:
        shake_hands(server)
        arguments = {"path": f"{link}/new", "content": "text"}
        send(server, "tools/call", 2, name="write_file", arguments=arguments)
        assert "created" in server.stdout.readline()
        send(server, "tools/call", 3, name="run", arguments={"command": "cat new"})
        assert "text\\nexit code: 0" in server.stdout.readline()
    assert box.kinds() == {"new": "added"}


@pytest.mark.parametrize("ending", [None, signal.SIGINT, signal.SIGKILL])
def test_a_command_ends_when_the_client_goes(shared_box, ending):
    seconds = unique_seconds()
    with shared_box.started("shadow", "mcp", stdin=subprocess.PIPE) as server:
        shake_hands(server)
        send(server, "tools/call", 2, name="run", arguments={"command": f"sleep {seconds}"})
        wait_until(lambda: processes_with(seconds))
        if ending:
            server.send_signal(ending)
        else:
            server.stdout.close()
            server.stdin.close()
        assert server.wait(PATIENCE) == -(ending or 0)
        assert server.stderr.read() == ""
    wait_until(lambda: not processes_with(seconds))


def test_it_outlives_its_supervisor(box):
    write_files(box.project, {"noisy.bash": "echo noise"})
    with connected(box, env={"BASH_ENV": str(box.project / "noisy.bash")}) as editor:
        editor.call("write_file", path="kept", content="kept")
        seconds = unique_seconds()
        call = editor.start("run", command=f"sleep {seconds}")
        wait_until(lambda: processes_with(seconds))
        box.kill_supervisor()
        assert "the session ended" in call.result(PATIENCE).content[0].text
        assert editor.call("read_file", path="kept") == "kept"
