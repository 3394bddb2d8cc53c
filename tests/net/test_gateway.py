from pathlib import Path

import pytest

from support import PYTHON, processes_with, unique_seconds

CLIENT = """
import os, socket, sys

payload = os.urandom(50000)
for host in sys.argv[1:]:
    try:
        with socket.create_connection((host, 443), timeout=20) as connection:
            connection.sendall(payload)
            connection.shutdown(socket.SHUT_WR)
            answer = connection.makefile("rb").read()
        print(answer[len(payload) + 1 :].decode() if answer.startswith(payload) else "-")
    except OSError:
        print("-")
"""
REACHED = {
    "outside.test": "192.0.2.10",
    "six.test": "2001:db8::10",
    "192.0.2.10": "192.0.2.10",
    "2001:db8::10": "2001:db8::10",
    "10.1.2.3": "10.1.2.3",
}
NEVER = {
    "sneaky.test": "127.0.0.1",
    "127.0.0.1": "127.0.0.1",
    "0.0.0.0": "127.0.0.1",
    "::1": "::1",
    "::ffff:127.0.0.1": "127.0.0.1",
    "169.254.7.7": "169.254.7.7",
}


@pytest.fixture
def in_world(box):
    box.write({"client.py": CLIENT})

    def run(script):
        world = Path(__file__).with_name("outside.py")
        whole = f"client='{PYTHON} client.py'; {script}; shadow stop > /dev/null"
        return box.execute("unshare", "-rmn", PYTHON, world, "bash", "-c", whole).stdout.split()

    return run


def test_only_a_run_that_is_allowed_reaches_outside_hosts(in_world):
    call = f"$client {' '.join(REACHED | NEVER)}"
    said = in_world(f"{call}; shadow run --allow-network -- {call}; shadow run -- {call}")
    count = len(REACHED | NEVER)
    assert said[:count] == [*(REACHED | NEVER).values()]
    assert said[count : 2 * count] == [*REACHED.values(), *"-" * len(NEVER)]
    assert said[2 * count :] == ["-"] * count


def test_names_that_only_the_host_knows_are_resolved(in_world):
    late = "echo '10.1.2.3 late.test' >> /etc/hosts"
    assert in_world(
        f"shadowsh -c true; {late}; shadow run --allow-network -- $client late.test none.test"
    ) == ["10.1.2.3", "-"]


def test_an_allowed_run_shares_the_view_and_takes_its_processes_with_it(box):
    seconds = unique_seconds()
    script = f"touch made /tmp/made; sleep {seconds} > /dev/null 2>&1 &"
    box.shadow("run", "--allow-network", "--", "bash", "-c", script)
    assert not processes_with(seconds)
    box.jail("test -e made && test -e /tmp/made")
