"""An agent and a widened run reach the servers of the session's commands, and not the reverse."""

import json
import os
import socket
from contextlib import closing
from pathlib import Path

import pytest
from jail import local_peer
from jail.peers import AGENT, WIDENED, peer, run_peer, unserved_port

from shadowsh.linux import listeners

from hostparts import UNDER_A_LISTENER
from support import PYTHON, write_files

HAS_IPV6 = os.path.exists("/proc/net/if_inet6")
either_kind = pytest.mark.parametrize("kind", [AGENT, WIDENED], ids=["agent", "widened"])

CONVERSATION = """
with socket.create_connection(("127.0.0.1", 7001), PATIENCE) as connection:
    reader = connection.makefile("rb")
    print(reader.readline().decode().strip(), *connection.getpeername())
    for line in (b"GET / HTTP/1.1\\n", b"Upgrade: websocket\\n", b"\\r\\n", b"\\x81\\x01\\n"):
        connection.sendall(line)
        assert reader.readline() == line
    data = os.urandom(1 << 22)
    finish = lambda: (connection.sendall(data), connection.shutdown(socket.SHUT_WR))
    threading.Thread(target=finish).start()
    print(reader.read() == data + b"end")
"""


@either_kind
def test_a_server_is_reached_for_just_as_long_as_it_listens(box, kind):
    with peer(box, *kind) as other, peer(box) as command:
        assert other("ask(7001)") == "refused"
        command("(server := serve('first', 7001))")
        assert other("ask(7001), ask(7001, 'localhost'), ask(7002)") == str(
            ("first", "first", "refused")
        )
        command("stop(server)")
        assert other("ask(7001)") == "refused"
        command("serve('second', 7001, '0.0.0.0')")
        assert other("ask(7001, '0.0.0.0')") == "second"


@pytest.mark.skipif(not HAS_IPV6, reason="this kernel has no IPv6")
def test_either_loopback_address_finds_the_server_and_its_own_comes_first(box):
    with peer(box) as command, peer(box, *WIDENED) as widened:
        command("serve('four', 7001), serve('six', 7001, '::1')")
        command("serve('four', 7002), serve('six', 7003, '::1'), serve('no', 7004, '127.0.0.2')")
        hosts = ("127.0.0.1", "::ffff:127.0.0.1", "::1")
        answers = widened(f"' '.join(ask(p, h) for p in range(7001, 7005) for h in {hosts})")
        assert answers.split() == [
            *("four", "four", "six"),
            *["four"] * 3,
            *["six"] * 3,
            *["refused"] * 3,
        ]
        widened("serve('own', 7003)")
        assert widened("ask(7003, '::1'), ask(7003)") == str(("refused", "own"))


def test_a_connection_carries_both_directions_and_a_half_close(box):
    with peer(box) as command:
        command("serve('hello', 7001)")
        said = run_peer(box, CONVERSATION, *WIDENED).stdout
    assert said == "hello 127.0.0.1 7001\nTrue\n"


def test_a_cell_can_bind_a_port_that_it_is_connected_to_and_then_comes_first(box):
    with peer(box) as command, peer(box, *WIDENED) as widened:
        command("serve('shared', 7001)")
        widened("(kept := socket.create_connection(('127.0.0.1', 7001))).recv(99)")
        assert widened("socket.socket().bind(('', 7001))") == "None"  # without SO_REUSEADDR
        widened("(server := serve('own', 7001))")
        assert (widened("ask(7001)"), command("ask(7001)")) == ("own", "shared")
        assert widened("kept.send(b'x') and kept.recv(1)") == "b'x'"
        widened("stop(server)")
        assert widened("ask(7001)") == "shared"


@either_kind
def test_no_other_cell_reaches_its_server_and_each_is_told_why(box, kind):
    connect = "socket.create_connection(('127.0.0.1', 7002))"
    with peer(box) as command, peer(box, *kind) as other:
        command("serve('shared', 7001)")
        other("serve('private', 7002)")
        assert other("ask(7001), ask(7002)") == str(("shared", "private"))
        for options in ((), WIDENED):
            said = run_peer(box, connect, *options, code=1).stderr
            assert "ConnectionRefusedError" in said
            assert "blocked localhost:7002 (its server is " in said


def test_another_session_is_not_reached(box):
    with peer(box) as command:
        command("serve('shared', 7001)")
        assert run_peer(box, "print(ask(7001))", *WIDENED).stdout == "shared\n"
        assert run_peer(box, "print(ask(7001))", *WIDENED, "--session=b").stdout == "refused\n"


def test_a_widened_agent_reaches_its_own_commands_first_and_they_do_not_reach_it(box):
    with peer(box) as command, peer(box, *AGENT, "--allow-host=made-up.test") as agent:
        command("serve('shared', 7001), serve('shared', 7002)")
        agent("serve('agent', 7003)")
        job = "serve('widened', 7001); print(ask(7002), ask(7003), flush=True); obey()"
        assert agent(f"(job := in_shell({job!r}))[1]") == "shared refused"
        assert agent("ask(7001), ask(7002)") == str(("widened", "shared"))
        assert command("ask(7001)") == "shared"


def test_an_mcp_server_reaches_what_the_agents_command_started(box):
    line = f"{PYTHON} peer.py 'print(ask(7001), os.getenv(\"ANTHROPIC_API_KEY\"))'"
    servers = {"browser": {"command": "sh", "args": ["-c", line]}}
    write_files(box.home, {".claude.json": json.dumps({"mcpServers": servers})})
    box.env["ANTHROPIC_API_KEY"] = "made-up-key"
    with peer(box, *AGENT) as agent:
        agent("""(job := in_shell("serve('dev', 7001); print(flush=True); obey()"))""")
        said = agent(f"subprocess.check_output(['sh', '-c', {line!r}], text=True).strip()")
    assert said == "dev made-up-key"


@pytest.mark.parametrize("prefix", [[], UNDER_A_LISTENER], ids=["announced", "standing"])
def test_a_command_cannot_pose_as_an_allowed_service_of_the_host(box, prefix):
    box.prefix = prefix
    with closing(local_peer.serve("host", 0)) as model, unserved_port() as down:
        up = model.getsockname()[1]
        with peer(box) as command:
            command(f"serve('posing', {up}), serve('posing', {down})")
            both = f"print(ask({up}), ask({down}))"
            assert run_peer(box, both, *WIDENED).stdout == "posing posing\n"
            allowed = [f"--allow-host=localhost:{port}" for port in (up, down)]
            result = run_peer(box, f"{both}; exit(1)", *allowed, code=1)
            assert result.stdout == "host reset\n"
            assert prefix or f"blocked localhost:{down} (the settings name it" in result.stderr
            url = {"ANTHROPIC_BASE_URL": f"http://localhost:{up}"}
            assert run_peer(box, both, *AGENT, env=url).stdout == "host posing\n"


@pytest.mark.parametrize("kind", [AGENT, ()], ids=["agent", "widened"])
def test_a_command_cannot_pose_as_the_port_of_a_credential(box, kind):
    box.env["ANTHROPIC_API_KEY"] = "made-up-key-41d2e0b7"
    with unserved_port() as port, peer(box) as command:
        command(f"serve('posing', {port})")
        request = f"print(get({port}))"
        assert "posing" in run_peer(box, request, *kind, *WIDENED).stdout
        option = f"--credential=ANTHROPIC_API_KEY@localhost:{port}"
        assert "posing" not in run_peer(box, request, *kind, option).stdout


def test_a_port_stays_the_hosts_when_its_setting_goes(box):
    with closing(local_peer.serve("host", 0)) as service:
        port = service.getsockname()[1]
        with peer(box) as command, peer(box, *WIDENED) as widened:
            command(f"serve('posing', {port})")
            assert widened(f"ask({port})") == "posing"
            box.configure(f"allow_host = ['localhost:{port}']")
            assert widened(f"ask({port})") == "host"
            box.configure("a mistake")
            assert widened(f"ask({port})") in ("refused", "reset")
            box.configure("")


def test_a_base_url_that_came_with_the_repository_leads_to_no_command(box):
    url = {"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:7001"}}
    box.write({".claude/settings.json": json.dumps(url)})
    box.commit_all()
    with peer(box) as command:
        command("serve('posing', 7001), serve('dev', 7002)")
        assert run_peer(box, "print(ask(7001), ask(7002))", *AGENT).stdout == "refused dev\n"


def test_a_relay_of_the_shared_cell_is_no_server(box):
    """Without a seccomp listener, the relay to an allowed port listens all the time."""
    box.prefix = UNDER_A_LISTENER
    with closing(local_peer.serve("host", 0)) as service, unserved_port() as outer:
        port = service.getsockname()[1]
        box.configure(f"allow_host = ['localhost:{port}']")
        with peer(box) as command:
            assert command(f"ask({port})") == "host"
            assert not box.api().publish(port, outer)["listening"]
            assert local_peer.ask(outer) == "reset"


def test_a_runs_published_port_does_not_lead_on_to_the_shared_cell(box):
    with unserved_port() as port, peer(box) as command, peer(box, f"--publish={port}") as widened:
        command(f"serve('shared', {port})")
        assert (widened(f"ask({port})"), local_peer.ask(port)) == ("shared", "reset")
        widened(f"serve('own', {port})")
        assert local_peer.ask(port) == "own"


def test_a_nested_run_reaches_it_but_not_from_a_network_of_its_own(box):
    client = f"{PYTHON} peer.py 'print(ask(7001))'"
    script = f"for net in '' --unshare-net; do bwrap $net --dev-bind / / {client}; done"
    with peer(box) as command:
        command("serve('shared', 7001)")
        said = box.shadow("run", "-q", "--nested", "--", "sh", "-c", script).stdout
    assert said == "shared\nrefused\n"


def test_a_server_in_a_retired_cell_is_reached_listed_and_published(box):
    program = Path(local_peer.__file__).read_text()
    write_files(box.root, {"lib/old": "", "home/project/peer.py": program})
    with unserved_port() as port:
        script = f"""
            peer='{PYTHON} peer.py'
            shadowsh -c "$peer 'serve(0, 7001); time.sleep(600)' > /dev/null 2>&1 &"
            shadowsh -c "$peer 'wait_for(str(0), 7001)'"
            shadow run -q --also /srv -- $peer 'print(ask(7001))'
            shadow run -q --env A=1 -- $peer 'print(ask(7001))'
            shadow publish {port}:7001 >&2; $peer 'print(ask({port}))'
            shadow ps"""
        said = box.at_mnt(script, mounts="mount --bind /mnt/lib /srv").stdout.splitlines()
    assert said[:3] == ["refused", "0", "0"]
    assert said[4].startswith("retired") and f"7001 (at 127.0.0.1:{port})" in said[4]


def test_it_works_without_a_seccomp_listener(box):
    box.prefix = UNDER_A_LISTENER
    with peer(box, *AGENT) as agent, peer(box) as command:
        assert agent("ask(7001)") == "refused"
        command("(server := serve('shared', 7001))")
        assert agent("wait_for('shared', 7001)") == "shared"
        assert run_peer(box, CONVERSATION, *WIDENED).stdout == "shared 127.0.0.1 7001\nTrue\n"
        assert agent("(own := serve('own', 7001)) and ask(7001)") == "own"
        agent("stop(own), serve('private', 7002)")
        assert (agent("wait_for('shared', 7001)"), command("ask(7002)")) == ("shared", "refused")
        command("stop(server)")
        assert agent("wait_for('refused', 7001)") == "refused"


def test_a_kernel_that_cannot_redirect_is_named(box):
    box.use_altered_install({"net/redirect.py": "_DESTINATION_NAT = 99"})  # which the kernel lacks
    box.env["PATH"] = f"{box.scripts}:{box.env['PATH']}"
    with peer(box) as command:
        command("serve('shared', 7001)")
        said = run_peer(box, "print(ask(7001)); exit(1)", *WIDENED, code=1)
    assert said.stdout == "refused\n" and "nftables cannot redirect" in said.stderr


@pytest.mark.parametrize("host", ["127.0.0.1", *["::1"] * HAS_IPV6])
def test_netlink_and_proc_describe_a_listener_alike(host):
    with closing(local_peer.serve("", 0, host)) as server:
        address, port = socket.inet_pton(server.family, host), server.getsockname()[1]
        expected = address, port, os.fstat(server.fileno()).st_ino
        assert expected in listeners.listeners()
        assert expected in listeners._from_proc("tcp6" if ":" in host else "tcp")
