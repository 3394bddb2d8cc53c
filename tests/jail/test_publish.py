"""`shadow publish` and `shadow ps`."""

import asyncio
import socket
from contextlib import closing, suppress
from pathlib import Path

import pytest
from jail.local_peer import ask, serve
from jail.peers import AGENT, WIDENED, peer, unserved_port

import shadowsh

from support import PYTHON, assert_cause_and_hint, wait_until


@pytest.fixture
def port():
    with unserved_port() as number:
        yield number


def test_a_running_server_is_published_on_the_loopback_until_it_is_removed(box, port):
    with peer(box) as command:
        command("serve('dev', 7001)")
        assert ask(port) == "refused"
        line = f"port 7001 is published at 127.0.0.1:{port}, until the session stops\n"
        assert box.shadow("publish", f"{port}:7001").stdout == line
        assert box.shadow("publish").stdout == line
        assert box.json("publish", f"{port}:7001")["published"] == [
            {
                "address": "127.0.0.1",
                "host_port": port,
                "port": 7001,
                "source": "publish",
                "listening": True,
            }
        ]
        assert f"0100007F:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
        with socket.create_connection(("127.0.0.1", port), 60) as connection:
            assert connection.recv(99) == b"dev\n"
            assert "no longer" in box.shadow("publish", "--remove", "7001").stdout
            with suppress(ConnectionResetError):
                assert connection.recv(99) == b""
        assert (ask(port), box.shadow("publish").stdout) == ("refused", "no port is published\n")


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_port_waits_for_its_server_and_ends_with_the_session(box, port, ending):
    box.jail("true")
    assert "no command listens on it yet" in box.shadow("publish", str(port)).stdout
    assert ask(port) == "reset"
    box.configure("nested = true")  # so that the next command gets a new cell
    with peer(box) as command:
        command(f"serve('dev', {port}, '0.0.0.0')")
        assert ask(port) == "dev"
    box.api().stop() if ending == "stop" else box.kill_supervisor()
    wait_until(lambda: ask(port) == "refused")
    box.jail("true")
    assert (box.api().published(), ask(port)) == ([], "refused")


def test_it_leads_to_a_widened_run_but_is_no_way_there_for_commands_nor_to_the_agent(box, port):
    with peer(box) as command, peer(box, *AGENT) as agent, peer(box, *WIDENED) as widened:
        box.api().publish(7001, port)
        agent("serve('agent', 7001)")
        assert (agent("ask(7001)"), ask(port)) == ("agent", "reset")
        widened("serve('widened', 7001)")
        assert ask(port) == "widened"
        box.api().allow(f"localhost:{port}")
        assert command(f"ask({port})") == "reset"


def test_a_session_that_is_not_running_is_not_started(box):
    for words in (["7001"], ["--remove", "7001"]):
        assert_cause_and_hint(box.shadow("publish", *words, code=1), "not running")
    assert box.shadow("ps").stdout == "nothing is running\n"
    assert box.json("publish")["published"] == box.json("sessions")["sessions"] == []


def test_each_mistake_has_a_cause_and_a_hint(box, port):
    for word in ("0", "65536", "0:80", "web", "", "0.0.0.0:80:80", "\x1b[2J"):
        result = box.shadow("publish", word, code=2)
        assert_cause_and_hint(result, "is not a port")
        assert "\x1b" not in result.stderr
    assert_cause_and_hint(box.shadow("publish", "1", "--remove", "1", code=2), "not both")
    box.configure(f"publish = [{port}]")
    box.jail("true")
    with closing(serve("host", 0)) as taken:
        result = box.shadow("publish", f"{taken.getsockname()[1]}:7001", code=1)
    assert_cause_and_hint(result, "is in use", "HOSTPORT:7001")
    assert_cause_and_hint(box.shadow("publish", f"{port}:7001", code=1), "already leads")
    assert_cause_and_hint(box.shadow("publish", "--remove", "7001", code=1), "not published")
    assert_cause_and_hint(box.shadow("publish", "--remove", str(port), code=1), "configuration")
    assert box.api().publish(port)["source"] == "config"


def test_a_published_port_can_move_to_the_configuration(box, port):
    box.jail("true")
    box.api().publish(port)
    box.configure(f"publish = [{port}]")
    assert box.jail("true").stderr == ""
    box.api().unpublish(port)
    assert box.jail("true").stderr == ""
    assert [each["source"] for each in box.api().published()] == ["config"]


def test_ps_lists_every_cell_with_its_ports(box, port):
    with peer(box) as command, peer(box, *AGENT) as agent, peer(box, *WIDENED) as widened:
        command("serve('', 7001), serve('', 7002, '0.0.0.0')")
        agent("serve('', 7003), ask(7001)")
        widened("(child := subprocess.Popen(['sleep', '600']))")
        published = box.api().publish(7001, port)
        listed = box.json("ps")
        rows = [(each["cell"], each["ports"], each["published"]) for each in listed["processes"]]
        assert rows == [
            ("shared", [7001, 7002], [published]),
            ("agent", [7003], []),
            *[("run", [], [])] * 2,
        ]
        first, _, parent, child = listed["processes"]
        assert (first["pid"], first["parent"]) == (int(command("os.getpid()")), None)
        assert first["command"] == f"{PYTHON} peer.py 'obey()'"
        assert b"peer.py" in Path(f"/proc/{first['host_pid']}/cmdline").read_bytes()
        assert (child["command"], child["parent"]) == ("sleep 600", parent["pid"])
        assert f"7001 (at 127.0.0.1:{port}), 7002" in box.shadow("ps").stdout


def test_ps_redacts_command_lines_and_keeps_them_text(box):
    box.write({".env": "DB_PASSWORD=masked-made-up-value\n"})
    box.env["MY_TOKEN"] = "it's-a-made-up-value"
    secrets = ["it's-a-made-up-value", "masked-made-up-value", "--password=made-up-hunter2"]
    with peer(box, words=[*secrets, b"\x1b]0;title\x07\nforged\xff", "x" * 50000]):
        text, (process,) = box.shadow("ps").stdout, box.json("ps")["processes"]
    assert "made-up" not in text + process["command"] and text.count("shadowsh-redacted") == 3
    assert len(text.splitlines()) == 2 and text.replace("\n", "").isprintable()
    assert "\nforged" in process["command"] and process["command"].endswith("...")


def test_neither_works_inside_the_jail(box, port):
    for line in (f"publish {port}", "ps"):
        assert_cause_and_hint(box.jail(f"shadow {line}", code=1), "inside the jail")
    for call in (f"publish({port})", "published()", "ps()"):
        program = f"import shadowsh; shadowsh.Session().{call}"
        said = box.jail(f"{PYTHON} -c '{program}' 2>&1", code=1).stdout
        assert "inside the jail" in said
    assert box.api().published() == []


def test_an_async_session_has_the_methods(box, port, monkeypatch):
    async def use(session):
        published = await session.publish(7001, host_port=port)
        assert await session.published() == [published]
        assert [each["ports"] for each in await session.ps()] == [[7001]]
        assert await session.unpublish(port) == [published]
        with pytest.raises(shadowsh.ShadowError, match="not a port"):
            await session.publish("7001")

    with peer(box) as command:
        command("serve('dev', 7001)")
        monkeypatch.setenv("HOME", str(box.home))
        monkeypatch.delenv("XDG_STATE_HOME", raising=False)
        asyncio.run(use(shadowsh.AsyncSession(box.project)))
