"""Under a parent that has the seccomp listener, as on WSL 2 with mirrored networking."""

import json
import os
import subprocess

import pytest

from hostparts import UNDER_A_LISTENER
from support import PYTHON


@pytest.fixture
def world(box, world):
    box.prefix = [*box.prefix, *UNDER_A_LISTENER]
    return world


def fetch(box, urls, *options):
    """What each URL serves in the jail, or "no"."""
    script = f"for u in {urls}; do curl -sg --max-time 20 $u/page || printf no; echo; done"
    return box.shadow("run", "-q", *options, "--", "sh", "-c", script).stdout.split()


def test_allowed_hosts_are_reached_and_no_others(box, world):
    allowed = "https://good.test good.test:8080 a.wild.test 10.1.2.3:8080 localhost:8080"
    denied = "evil.test a.wild.test:8080 10.1.2.3 192.0.2.10 localhost"
    box.host(f"for u in {denied}; do curl -sf $u/page || exit; done")
    hosts = ("good.test", "*.wild.test:80", "10.1.2.3:8080", "localhost:8080")
    options = [f"--allow-host={host}" for host in hosts]
    assert fetch(box, allowed, *options) == ["served"] * 5
    heard = world.heard.count("web")
    assert fetch(box, denied, *options) == ["no"] * 5
    blocked = {block["target"] for block in box.log()[-1]["blocked"]}
    assert blocked == {"evil.test", "a.wild.test:8080", "10.1.2.3:80"}
    assert fetch(box, allowed) == ["no"] * 5
    assert world.heard.count("web") == heard


def test_any_outside_host_is_not_the_hosts_loopback(box, world):
    urls = "evil.test 192.0.2.10:8080 localhost:8080"
    assert fetch(box, urls, "--allow-network") == ["served", "served", "no"]


def test_an_allowed_ipv6_address_is_reached(box, world):
    if not os.path.exists("/proc/net/if_inet6"):
        pytest.skip("this kernel has no IPv6")
    as_its_root = box.prefix[: box.prefix.index("unshare")]
    address = ["ip", "address", "add", "fd00::5", "dev", "lo", "nodad"]
    subprocess.run([*as_its_root, *address], check=True)
    serve = [PYTHON, "-um", "http.server", "-b", "fd00::5", "-d", world.directory, "8081"]
    with box.started(*serve) as server:
        server.stdout.readline()
        assert fetch(box, "'[fd00::5]:8081'", "--allow-host=[fd00::5]:8081") == ["served"]
        assert fetch(box, "'[fd00::5]:8081'", "--allow-host=[fd00::5]:80") == ["no"]


def test_a_running_job_follows_the_rules(box, world):
    script = "echo; read; for u in good.test localhost:8080; do curl -s $u/page; done"
    with box.job(script) as job:
        box.shadow("allow", "good.test", "localhost:8080")
        assert job.communicate("\n")[0] == "servedserved"


def test_a_port_that_is_no_longer_allowed_is_the_jails_again(box, world):
    serve = f"{PYTHON} -c 'import socket; socket.create_server((\"\", 8080))'"
    box.configure('allow_host = ["localhost:8080"]')
    assert fetch(box, "localhost:8080") == ["served"]
    box.configure("")
    box.jail(serve)


def test_a_directory_is_moved_by_copying(box):
    box.prefix = UNDER_A_LISTENER
    box.write({"old/file": ""})
    box.jail("true")
    refused = box.jail("perl -e 'rename q(old), q(new) or print $!'")
    assert refused.stdout == "Invalid cross-device link"
    box.jail("mv old new")
    assert "new/file" in box.kinds()


def test_doctor_says_what_is_reduced(box):
    report = json.loads(box.execute(*UNDER_A_LISTENER, "shadow", "doctor", "--json").stdout)
    checks = {check["name"]: check for check in report["checks"]}
    assert report["ok"] and "networkingMode" in checks["seccomp"]["fix"]
    assert all(word in checks["seccomp"]["detail"] for word in ("mirrored", "Reduced", "EXDEV"))
    assert checks["redirect"]["detail"].startswith("nftables carries")
