"""A credential together with the rest of the network: proxies, asking, agents and the log."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from credentials.keyed import COMPANY_PROXY, KEY, found_in_state

from agents.made_up import run_as
from hostparts import UNDER_A_LISTENER
from support import PATIENCE, wait_until

CURL = 'curl -s -H "X-Api-Key: $TOKEN"'


@pytest.fixture
def world(box, world):
    box.configure('ask_timeout = "10m"')
    box.env["TOKEN"] = KEY
    return world


def command(host, script, *options):
    return ["shadow", "run", f"--credential=TOKEN@{host}", *options, "--", "sh", "-c", script]


def tunnels(world):
    return [each["tunnel"] for each in world.heard if "tunnel" in each]


def traffic(entry):
    """The hosts with which an entry exchanged bytes, and its uses of credentials."""
    hosts = [each["host"] for each in entry["connections"] if each["sent"] and each["received"]]
    return hosts, [(use["variable"], use["host"], use["status"]) for use in entry["credentials"]]


def answer(box, choice):
    (request,) = wait_until(box.api().requests)
    box.api().answer(request["id"], choice)
    return request["host"]


@pytest.mark.parametrize(
    "url", ["https://me:made-up@proxy.test:3129", "socks5h://me:made-up@proxy.test"]
)
def test_it_goes_through_each_kind_of_proxy_and_is_logged_by_its_host(box, world, url):
    world.serve({"large": "x" * 3_000_000})
    script = f"{CURL} https://far.test/page https://far.test/large | wc -c"
    assert box.execute(*command("far.test", script), env={"ALL_PROXY": url}).stdout == "3000006\n"
    assert (tunnels(world), world.keys) == (["far.test:443"], {KEY})
    (entry,) = box.log()
    assert traffic(entry) == (["far.test"], [("TOKEN", "far.test", 200)] * 2)
    assert entry["connections"][0]["received"] > 3_000_000


def test_a_proxys_refusal_is_told_and_not_bypassed_unless_no_proxy_says_so(box, world):
    expired = {"https_proxy": "http://me:expired@proxy.test:3128"}
    run = command("api.test", f"{CURL} --fail-with-body https://api.test/page")
    refused = box.execute(*run, env=expired, code=22)
    assert refused.stderr.count("answered 407") == 1 and "answered 407" in refused.stdout
    assert "cannot reach" not in refused.stderr and "expired" not in refused.stderr + refused.stdout
    assert world.heard == [] and traffic(box.log()[0]) == ([], [])
    assert box.execute(*run, env=expired | {"NO_PROXY": "api.test"}).stdout == "served"


def test_its_host_is_not_asked_about_and_a_yes_gives_the_key_to_no_other(box, world):
    script = f"for host in api other; do {CURL} https://$host.test/page; echo; done"
    with box.started(*command("api.test", script, "--ask"), env=COMPANY_PROXY) as run:
        assert run.stdout.readline() == "served\n"
        assert answer(box, "once") == "other.test"
        assert run.communicate(timeout=PATIENCE)[0] == "who are you?\n"
    assert tunnels(world) == ["api.test:443", "other.test:443"]
    assert traffic(box.log()[0]) == (["api.test", "other.test"], [("TOKEN", "api.test", 200)])


def test_a_host_with_a_private_address_needs_a_yes_for_that_address(box, world):
    script = f"echo; {CURL} https://inner.test/page"
    assert box.host(script).stdout == "\nserved"
    world.forget()
    refused = box.execute(*command("inner.test", script), code=6)
    assert "--allow-host 10.1.2.3" in refused.stderr and world.heard == []
    with box.started(*command("inner.test", script, "--ask")) as run:
        run.stdout.readline()
        assert answer(box, "once") == "10.1.2.3"
        assert run.communicate(timeout=PATIENCE)[0] == "served"


def test_a_denied_host_gets_no_key(box, world):
    run = command("api.test", f"{CURL} https://api.test/page", "--ask")
    assert box.execute(*run).stdout == "served"
    world.forget()
    box.configure('deny_host = ["api.test"]')
    assert "deny_host" in box.execute(*run, code=6).stderr and world.heard == []


@pytest.mark.parametrize("prefix", [[], UNDER_A_LISTENER], ids=["listener", "no listener"])
def test_an_agent_behind_a_proxy_is_asked_and_logged_apart_from_its_commands(box, world, prefix):
    box.prefix = [*box.prefix, *prefix]
    box.env |= COMPANY_PROXY | {"ANTHROPIC_API_KEY": KEY}
    box.configure('[credentials.TOKEN]\nhosts = ["api.test"]\nask = ["DELETE *"]')
    program = f"""
        key = os.environ["ANTHROPIC_API_KEY"]
        subprocess.run(["curl", "-s", "--oauth2-bearer", key, "https://far.test/page"])
        print("", sh('{CURL} -X DELETE https://api.test/a'))
    """
    box.jail("true")
    with ThreadPoolExecutor(1) as person:
        asked = person.submit(answer, box, "once")
        said = run_as(box, "claude", program, options=["--credential=ANTHROPIC_API_KEY@far.test"])
    assert (said.stdout, asked.result()) == ("served done\n", "api.test")
    assert (tunnels(world), world.keys) == (["far.test:443", "api.test:443"], {KEY})
    assert [traffic(entry) for entry in box.log()[1:]] == [
        (["api.test"], [("TOKEN", "api.test", 200)]),
        (["far.test"], [("ANTHROPIC_API_KEY", "far.test", 200)]),
    ]
    assert found_in_state(box) == []


@pytest.mark.parametrize("is_configured", [False, True], ids=["flag", "config"])
def test_it_works_without_a_seccomp_listener(box, world, is_configured):
    box.prefix = [*box.prefix, *UNDER_A_LISTENER]
    entries = ["TOKEN@api.test", "TOKEN@localhost:8080"]
    box.configure(f"credential = {entries if is_configured else []}")
    options = [] if is_configured else [f"--credential={entry}" for entry in entries]
    script = f"{CURL} localhost:8080/page https://api.test/page"
    assert box.shadow("run", *options, "--", "sh", "-c", script).stdout == "servedserved"
    uses = [("TOKEN", "localhost", 200), ("TOKEN", "api.test", 200)]
    assert traffic(box.log()[0]) == (["api.test", "localhost"], uses)
