"""What left the machine, as the log has it."""

import json
import socketserver
import subprocess
import threading

import pytest

from shadowsh.protocol.traffic import MOST_CONNECTIONS, MOST_USES, OTHERS
from shadowsh.protocol.trafficlog import TrafficLog

from support import PYTHON, wait_until, write_files

SEND = """
import socket, sys
port, size, times = map(int, sys.argv[1:])
for _ in range(times):
    with socket.create_connection(("localhost", port)) as connection:
        connection.sendall(bytes(size))
        connection.shutdown(socket.SHUT_WR)
        assert len(connection.makefile("rb").read()) == 2 * size
"""


class Doubler(socketserver.BaseRequestHandler):
    def handle(self):
        size = len(self.request.makefile("rb").read())
        self.request.sendall(bytes(2 * size))


@pytest.fixture
def port(box):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Doubler) as server:
        server.daemon_threads, server.handle_error = True, lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        box.configure(f'allow_host = ["localhost:{server.server_address[1]}"]')
        box.write({"send.py": SEND})
        yield server.server_address[1]
        server.shutdown()


def send(port, size, times=1):
    return f"{PYTHON} send.py {port} {size} {times}"


def sent(box):
    return [sum(each["sent"] for each in entry["connections"]) for entry in box.log()]


def test_connections_are_summed_shown_and_saved(box, port):
    box.jail("true")
    box.jail(f"{send(port, 700_000)}; {send(port, 5, 3)}")
    quiet, busy = box.log()
    assert quiet["connections"] == quiet["credentials"] == busy["changes"] == []
    expected = {"host": "localhost", "port": port, "sent": 700_015, "received": 1_400_030}
    assert busy["connections"] == [expected]
    assert f"localhost:{port}  700.0 kB sent, 1.4 MB received" in box.shadow("log").stdout
    box.kill_supervisor()
    assert box.log()[-1]["connections"] == [expected]


def test_a_host_is_listed_by_name_and_a_blocked_one_is_not(box, world):
    script = "curl -s https://good.test/page good.test/page evil.test; curl -s good.test:9; true"
    box.shadow("run", "--allow-host=good.test", "--", "sh", "-c", script)
    listed = box.log()[-1]["connections"]
    assert [(each["host"], each["port"]) for each in listed] == [
        ("good.test", 80),
        ("good.test", 443),
    ]
    assert all(each["sent"] and each["received"] for each in listed)


def test_overlapping_commands_each_get_their_own(box, port):
    def start(size):
        script = f"echo; read; {send(port, size, 40)}"
        return box.started("shadowsh", "-c", script, stdin=subprocess.PIPE)

    with start(1) as one, start(1000) as other:
        for each in (one, other):
            each.stdout.readline()
        for each in (one, other):
            each.stdin.close()
        assert (one.wait(), other.wait()) == (0, 0)
    for entry in box.log():
        size = int(entry["command"].split()[-2])
        assert [each["sent"] for each in entry["connections"]] == [40 * size]


def test_a_jobs_connections_go_to_the_command_that_started_it(box, port):
    job = f"printf a >&3; read < /tmp/go; printf bc >&3; {send(port, 10)}; echo > /tmp/done"
    opening = f"mkfifo /tmp/go /tmp/done; exec 3<> /dev/tcp/localhost/{port}"
    box.jail(f"{opening}; ({job}) > /dev/null 2>&1 &")
    wait_until(lambda: sent(box) == [1])
    box.jail(f"echo > /tmp/go; read < /tmp/done; {send(port, 100)}")
    wait_until(lambda: sent(box) == [13, 100])
    box.shadow("stop")
    assert sent(box) == [13, 100]


def test_what_a_command_sends_as_it_exits_is_its_own(box, port):
    script = f"printf 12345 > /dev/tcp/localhost/{port}"
    for _ in range(3):
        box.jail(script)
        box.shadow("run", "--allow-host=good.test", "--", "bash", "-c", script)
        box.jail("true")
    wait_until(lambda: sent(box) == [5, 5, 0] * 3)


def test_each_line_of_a_shell_gets_its_own(box, port):
    with box.screen("shadow", "shell") as screen:
        screen.wait_for(r"\$$")
        for size in (3, 4):
            screen.press(f"{send(port, size)}; echo $((size={size}))done\r", rf"{size}done\s.*\$$")
        assert sent(box) == [3, 4]


def test_an_agent_and_its_commands_are_told_apart_and_the_jail_sees_only_the_latter(box, port):
    agent = box.home / "bin/claude"
    write_files(
        box.home, {"bin/claude": f"#!{PYTHON}\nimport subprocess, sys\nexec(sys.argv[-1])\n"}
    )
    agent.chmod(0o755)
    own = f"subprocess.run({send(port, 7).split()}, check=True)"
    box.shadow("run", "--", agent, f"{own}; subprocess.run({send(port, 20)!r}, shell=True)")
    box.shadow("run", "--allow-host=good.test", "--", *send(port, 300).split())
    box.jail(send(port, 4000))
    assert sent(box) == [20, 7, 300, 4000]
    inside = json.loads(box.jail("shadow log --json").stdout)["entries"]
    assert [len(entry["connections"]) for entry in inside] == [1, 0, 0, 0]


def test_the_lists_are_bounded_and_lose_no_count():
    traffic = TrafficLog()
    for number in range(1000):
        with traffic.recording("cell", 1, f"{number}.test", 443) as record:
            record.is_made, record.sent = True, 1
            record.note_use("KEY", "GET", f"/\x1b\udc80{number}?secret", 200)
    (account,) = traffic.take(lambda *_: True).values()
    total, is_open = account.drain()
    assert (len(total.connections), len(total.uses)) == (MOST_CONNECTIONS + 1, MOST_USES + 1)
    assert sum(c.sent for c in total.connections) == sum(u.count for u in total.uses) == 1000
    assert total.connections[-1].host == OTHERS and not is_open
    assert all(use.path.isprintable() and "secret" not in use.path for use in total.uses)
