"""The relay behind real networks: proxies, dead IPv6, home.arpa. curl outside is the oracle."""

import socket

import pytest

from shadowsh.net import dialling
from shadowsh.net.proxy import Proxies, ProxyError
from shadowsh.policy import addresses

from support import PATIENCE, PYTHON, write_files

PROXY = "http://me:made-up@proxy.test:3128"
PAGE = "curl -sS -m 60 https://good.test/page"


def run(box, script, *hosts, code=0, **variables):
    flags = [f"--allow-host={host}" for host in hosts or ["*.test"]]
    return box.shadow("run", "-q", *flags, "--", "bash", "-c", script, code=code, env=variables)


def test_a_proxy_that_refuses_or_cannot_be_used_fails_with_its_reason(box, world):
    assert run(box, PAGE, HTTPS_PROXY=PROXY).stdout == "served"
    served = world.heard.count("web ")
    for url, reason in {
        PROXY.replace("made-up", "expired"): "answered 407 Proxy Authentication Required",
        "http://me:expired@proxy.test:9": "cannot be reached: Connection refused",
        "http://me:expired@proxy.test:22": "gave no HTTP answer",
        "https://me:expired@192.0.2.10:3129": "failed the TLS handshake",
        "socks5h://me:expired@proxy.test": "proxy.test:1080 refused",
        "gopher://me:expired@proxy.test": "a kind of proxy that shadowsh cannot use",
        "http://me:expired/2@proxy.test:3128": "write / as %2F",
        "http://me:expired@proxy.test:port": "not a well-formed URL",
    }.items():
        assert box.host(PAGE, code=None, env={"HTTPS_PROXY": url}).returncode
        result = run(box, PAGE, code=None, HTTPS_PROXY=url)
        assert result.returncode in (7, 35) and "expired" not in result.stderr
        assert "blocked good.test:443" in result.stderr and reason in result.stderr
    assert (
        "answered 403"
        in run(box, f"{PAGE} --connect-to :::8080", code=35, HTTPS_PROXY=PROXY).stderr
    )
    plain = run(box, "curl -sSf good.test/page", code=22, http_proxy="proxy.test:3128")
    assert "answered 407" in plain.stderr
    assert world.heard.count("web ") == served
    assert all(not entry["connections"] for entry in box.log()[1:-1])


def test_a_credential_leaves_plain_http_to_a_proxy_that_gives_no_tunnel(box, world):
    credential = ("run", "--credential", "TOKEN@good.test", "--", "curl", "-s", "good.test/page")
    assert box.shadow(*credential, env={"http_proxy": PROXY, "TOKEN": "made-up"}).stdout == "served"
    assert "proxy GET http://good.test" in world.heard


def test_https_and_socks_proxies_are_used(box, world):
    world.serve({"large": "x" * 3_000_000})
    box.env["SSL_CERT_FILE"] = str(world.directory / "ca.pem")
    for url, host, said in [
        ("https://me:made-up@proxy.test:3129", "far.test", "proxy CONNECT far.test:443"),
        ("socks5h://me:made-up@proxy.test", "far.test", "socks far.test:443"),
        ("socks5://me:made%2Dup@proxy.test:1080", "good.test", "socks 192.0.2.10:443"),
    ]:
        script = f"curl -sS https://{host}/large http://{host}/page | wc -c"
        oracle = script.replace("-sS", "-sS --proxy-cacert $SSL_CERT_FILE")
        assert box.host(oracle, env={"ALL_PROXY": url}).stdout == "3000006\n"
        assert run(box, script, ALL_PROXY=url).stdout == "3000006\n"
        assert world.heard.count(said) == 2


def test_no_proxy_is_read_as_curl_reads_it(box, world):
    values = [
        *("*", "a,*", "*.corp.test", "corp.test", ".corp.test", "orp.test", "GIT.corp.test."),
        *("a, git.corp.test", "a corp.test", "10.0.0.0/8", "10.1.2.9/24", "10.1.3.0/24", "2.3"),
        *("10.1.2.3", "192.0.2.0/24", "::1", "::2", "10.0.0.0/99", ".", ","),
    ]
    hosts = {"git.corp.test": "git.corp.test", "10.1.2.3": None, "[::1]": None}
    for value in values:
        variables = {"http_proxy": "http://192.0.2.10:9", "no_proxy": value}
        urls = " ".join(f"http://{host}:8/" for host in hosts)
        said = box.host(f"curl -sS {urls}", code=7, env=variables).stderr.splitlines()
        for (host, name), line in zip(hosts.items(), said, strict=True):
            ours = Proxies(variables).apply_to(name or addresses.parse(host.strip("[]")), 8)
            assert ours == ("port 9" in line), (value, line)
    variables = {"http_proxy": PROXY, "NO_PROXY": "10.0.0.0/8"}
    assert run(box, "curl -sS 10.1.2.3/page", "10.1.2.3", **variables).stdout == "served"
    assert "proxy " not in world.heard


def test_an_entry_of_no_proxy_may_name_a_port_or_an_ipv6_range():
    """curl knows no ports, and older ones miss IPv6 ranges."""
    proxies = Proxies({"ALL_PROXY": PROXY, "NO_PROXY": "a.test:80,[fd00::5]:80,fd01::/16"})
    for host in ("a.test", addresses.parse("fd00::5")):
        assert [proxies.apply_to(host, port) for port in (80, 81)] == [False, True]
    assert not proxies.apply_to(addresses.parse("fd01::9"), 81)


@pytest.mark.parametrize(
    "url", ["http://", "http://[a", "a:0", "http://me:1/x@a", "socks4://a", " "]
)
def test_a_proxy_that_cannot_be_used_is_not_skipped(url):
    proxies = Proxies({"https_proxy": url, "ALL_PROXY": PROXY})
    assert proxies.apply_to("a.test", 443)
    with pytest.raises(ProxyError):
        proxies.choose("https")


def test_other_protocols_pass_a_web_proxy_by_but_not_all_proxy(box, world):
    script = """
        exec 3<> /dev/tcp/git.corp.test/22; echo SSH-2.0-client >&3; cat <&3
        exec 3<> /dev/tcp/git.corp.test/22; read -r line <&3; echo "$line again" >&3; cat <&3
    """
    said = box.host(script).stdout
    assert run(box, script, http_proxy=PROXY, HTTPS_PROXY=PROXY).stdout == said
    assert "hello again" in said and "proxy " not in world.heard
    assert run(box, script, ALL_PROXY="socks5h://me:made-up@proxy.test").stdout == said
    assert world.heard.count("socks git.corp.test:22") == 2


def test_a_web_client_that_is_slow_to_speak_still_goes_through_the_proxy(box, world):
    request = r"GET /page HTTP/1.1\r\nHost: good.test\r\nConnection: close\r\n\r\n"
    script = f"exec 3<> /dev/tcp/good.test/8080; sleep 0.6; printf '{request}' >&3; head -1 <&3"
    assert "200" in run(box, script, http_proxy=PROXY).stdout
    assert "proxy GET http://good.test:8080/page" in world.heard


@pytest.mark.parametrize(
    ("shell", "file", "text"),
    [
        ("bash", ".profile", f'p={PROXY}\nif true; then export HTTPS_PROXY="$p" A=kept; fi'),
        ("bash", ".profile", ". ~/.proxy.sh; export A=kept"),
        ("zsh", ".zshenv", f"https_proxy={PROXY}; export https_proxy A=kept"),
        (
            "fish",
            ".config/fish/config.fish",
            f"set -e all_proxy ftp_proxy\nset -gx https_proxy {PROXY}\nset A kept",
        ),
    ],
)
def test_a_start_up_file_does_not_bring_the_proxy_back(box, world, shell, file, text):
    write_files(box.home, {file: text, ".proxy.sh": f"export https_proxy={PROXY}"})
    result = run(box, f"{shell} -lc '{PAGE}; echo $A'", "good.test", HTTPS_PROXY=PROXY)
    assert (result.stdout, result.stderr) == ("servedkept\n", "")
    assert "proxy CONNECT good.test:443" in world.heard


def test_a_proxy_that_only_a_start_up_file_names_is_not_bypassed(box, world):
    write_files(box.home, {".profile": "export HTTPS_PROXY=http://proxy.test:3128"})
    assert "blocked proxy.test" in run(box, f"bash -lc '{PAGE}'", "good.test", code=5).stderr
    assert "web " not in world.heard


@pytest.mark.parametrize("place", ["proxy.test:3128", "localhost:3128"])
def test_a_client_may_ask_an_allowed_proxy_for_allowed_hosts_only(box, world, place):
    url = f"http://me:made-up@{place}"
    hosts = place, "good.test:443", "inner.test", "wild.test:3128"
    curl = f"curl -sSk -x {url}"
    assert run(box, f"{curl} https://good.test/page", *hosts, HTTPS_PROXY=url).stdout == "served"
    for arguments, hint in {
        "https://evil.test/page": "--allow-host evil.test:443",
        "https://wild.test/page": "--allow-host wild.test:443",
        "http://good.test/page": "--allow-host good.test:80",
        "https://inner.test/page": "--allow-host 10.1.2.3",
        "--connect-to ::good.test: https://evil.test/page": "--allow-host evil.test",
    }.items():
        assert box.host(f"{curl} {arguments}").stdout == "served"
        served = world.heard.count("web ")
        assert hint in run(box, f"{curl} {arguments}", *hosts, code=None, HTTPS_PROXY=url).stderr
        assert world.heard.count("web ") == served


def test_a_clients_own_tunnel_is_cut_when_its_host_is_no_longer_allowed(box, world):
    box.configure('allow_host = ["proxy.test", "good.test"]')
    login = "Proxy-Authorization: Basic bWU6bWFkZS11cA=="
    script = rf"""
        exec 3<> /dev/tcp/proxy.test/3128
        printf 'CONNECT good.test:443 HTTP/1.1\r\n{login}\r\n\r\n' >&3
        read -r line <&3; echo "$line"; cat <&3
    """
    with box.started("shadowsh", "-c", script) as tunnel:
        assert "200" in tunnel.stdout.readline()
        box.configure('allow_host = ["proxy.test"]')
        box.jail("true")
        tunnel.wait(PATIENCE)


def test_a_name_under_home_arpa_resolves_and_a_reverse_lookup_is_no_block(box, world):
    script = "getent hosts 192.0.2.10; curl -sS nas.home.arpa/page"
    assert run(box, script, "nas.home.arpa").stdout == "served"
    run(box, script, "good.test", code=6)
    assert [[b["target"] for b in e["blocked"]] for e in box.log()] == [[], ["nas.home.arpa"]]


def test_a_websocket_opens_on_a_reused_connection(box, world):
    client = r"""
import http.client
connection = http.client.HTTPConnection("good.test", timeout=60)
for method, headers in (("GET", {}), ("HEAD", {}), ("GET", {"Upgrade": "websocket"})):
    connection.request(method, "/page", headers=headers)
    print(connection.getresponse().read())
connection.sock.sendall(b"\x81\x04echo")
print(connection.sock.recv(9)[2:].decode())
"""
    box.write({"client.py": client})
    assert run(box, f"{PYTHON} client.py").stdout.endswith("echo\n")


def test_addresses_that_never_answer_do_not_hold_up_one_that_does():
    """A listener with a full queue drops each attempt, as a dead route does."""
    with socket.create_server(("127.0.0.1", 0)) as alive:
        port = alive.getsockname()[1]
        with (
            socket.create_server(("127.0.0.2", port), backlog=0),
            socket.create_connection(("127.0.0.2", port)),
        ):
            dead, refusing, good = map(addresses.parse, ("127.0.0.2", "127.0.0.3", "127.0.0.1"))
            with pytest.raises(TimeoutError):
                dialling.connect([dead], port, 0.1)
            with pytest.raises(ConnectionRefusedError):
                dialling.connect([refusing], port)
            with dialling.connect([dead, refusing, good], port, 3600) as connection:
                assert connection.getpeername() == ("127.0.0.1", port)


def test_dead_ipv6_falls_back_to_ipv4(box, world):
    world.as_root(
        """
        ip link add v0 type veth peer name v1; ip link set v0 up; ip link set v1 up
        ip address add 2001:db8::1/64 dev v0 nodad
        ip neighbour add 2001:db8::2 lladdr 02:00:00:00:00:02 dev v0
        ip -6 route add default via 2001:db8::2 dev v0
        printf '%s dual.test\\n' 2001:db8:1::{5,6,7} 192.0.2.10 >> /etc/hosts
        """
    )
    assert box.host("getent ahosts dual.test").stdout.startswith("2001:")
    script = "curl -sS -m 60 dual.test/page"
    assert box.host(script).stdout == run(box, script).stdout == "served"
