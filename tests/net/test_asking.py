"""A blocked connection waits for the person, against the servers of a made-up world."""

import asyncio
import json
import subprocess
import time
from contextlib import contextmanager

import pexpect
import pytest

import shadowsh
from shadowsh.net.questions import MOST_QUESTIONS

from hostparts import UNDER_A_LISTENER
from support import PATIENCE, PYTHON, assert_cause_and_hint, wait_until, write_files

LONG = 'ask_timeout = "10m"\n'


@pytest.fixture
def world(box, world):
    box.configure(LONG)
    return world


def get(*urls):
    """A script that prints what each URL serves, or "no"."""
    return "; ".join(f"curl -sf {url}/page || printf no; echo" for url in urls)


@contextmanager
def asking(box, script, *options):
    """A run with --ask that has started."""
    argv = ("shadow", "run", "-q", "--ask", *options, "--", "bash", "-c", f"echo; {script}")
    with box.started(*argv, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "\n", process.stderr.read()
        yield process


def waiting(box, count=1):
    session = box.api()
    return wait_until(lambda: len(found := session.requests()) == count and (found or [None]))


def answer(box, choice):
    (request,) = waiting(box)
    box.api().answer(request["id"], choice)
    return f"{request['host']}:{request['port']}"


def said(process):
    return process.communicate("\n", PATIENCE)[0].split()


def test_a_name_waits_unknown_to_the_outside_until_it_is_allowed(box, world):
    with asking(box, get("https://good.test")) as run:
        waiting(box)
        (request,) = box.json("status")["requests"]
        assert "https://good.test/page" in request.pop("command")
        assert request == {"id": 1, "host": "good.test", "port": 443}
        assert "1 request waiting" in (text := box.shadow("status").stdout)
        assert "good.test:443 is wanted by $ " in text
        assert world.heard == ""
        box.shadow("allow", "good.test")
        assert run.communicate(timeout=PATIENCE) == ("served\n", "")
    assert box.json("status")["requests"] == []


def test_a_refusal_fails_as_a_block_does_and_retries_do_not_ask_again(box, world):
    with asking(box, "curl -s --retry 1 --retry-all-errors evil.test/page") as run:
        waiting(box)
        assert box.shadow("deny", "evil.test").stdout == "refused evil.test:80\n"
        assert "blocked evil.test:80 (not an allowed host)" in run.communicate(timeout=PATIENCE)[1]
    assert world.heard == ""
    assert_cause_and_hint(box.shadow("deny", "evil.test", code=1), "nothing is waiting")
    assert_cause_and_hint(box.shadow("deny", "not a host", code=2), "not a host")


def test_an_unanswered_question_fails_after_the_stated_time(box, world):
    box.configure("ask = true\nask_timeout = 0.3")
    result = box.jail("getent hosts good.test && curl -s good.test/page", code=None)
    assert result.returncode and "198.18." in result.stdout
    assert "blocked good.test:80" in result.stderr and world.heard == ""
    box.shadow("run", "--no-ask", "--", "getent", "hosts", "good.test", code=2)


def test_a_client_that_gives_up_is_told_what_it_waited_for(box, world):
    box.configure(f"{LONG}ask = true")
    for _ in range(5):
        result = box.jail("curl -s --max-time 0.2 good.test/page", code=28)
        assert "blocked good.test:80" in result.stderr
    waiting(box, 0)
    box.jail("true")
    assert [len(entry["blocked"]) for entry in box.log()] == [1] * 5 + [0]


def test_a_yes_for_a_name_that_does_not_resolve_says_so(box, world):
    with asking(box, "curl -s nowhere.test/page") as run:
        answer(box, "once")
        assert "does not resolve" in run.communicate(timeout=PATIENCE)[1]


@pytest.mark.parametrize("host", ["good.test:80", "192.0.2.10:8080", "localhost:8080"])
def test_once_is_for_one_connection_and_session_is_for_all(box, world, host):
    with asking(box, get(*[host] * 4)) as run:
        for choice, result in (("once", "served"), ("no", "no"), ("session", "served")):
            assert answer(box, choice) == host
            assert run.stdout.readline().strip() == result
        assert run.stdout.readline() == "served\n"
    assert box.api().allow() == [host]


def test_once_lets_no_second_connection_through_while_the_first_is_open(box, world):
    first = "exec 3<>/dev/tcp/good.test/80; "
    first += "printf 'HEAD / HTTP/1.1\\r\\nHost: good.test\\r\\n\\r\\n' >&3"
    with asking(box, f"{first}; head -c 4 <&3; echo; {get('good.test')}") as run:
        waiting(box)
        assert box.shadow("allow", "--once", "good.test").stdout == "allowed good.test:80, once\n"
        assert run.stdout.readline() == "HTTP\n"
        answer(box, "no")
        assert said(run) == ["no"]


def test_a_name_with_a_private_address_needs_a_second_yes(box, world):
    with asking(box, get("inner.test", "sneaky.test")) as run:
        assert [answer(box, "once") for _ in range(3)] == [
            *("inner.test:80", "10.1.2.3:80", "sneaky.test:80")
        ]
        assert said(run) == ["served", "no"]


def test_what_nothing_can_allow_is_never_asked_about(box, world):
    box.configure(LONG + 'deny_host = ["evil.test", "good.test:8080", "10.0.0.0/8"]')
    as_its_root = box.prefix[: box.prefix.index("unshare")]
    subprocess.run([*as_its_root, "ip", "address", "add", "169.254.7.7", "dev", "lo"], check=True)
    urls = ("evil.test", "good.test:8080", "10.1.2.3", "169.254.7.7")
    assert box.host(get(*urls)).stdout.split() == ["served"] * 4
    with asking(box, get(*urls, "localhost:8099")) as run:
        assert said(run) == ["no"] * 5


def test_the_jails_own_server_comes_before_the_hosts(box, world):
    box.write({"page": "own"})
    serve = f"{PYTHON} -um http.server -b 127.0.0.1 8080 2> /dev/null"
    script = f"({get('127.0.0.1:8080')}) & tried=$!; read; read < <({serve}); wait $tried"
    with asking(box, f"{script}; {get('localhost:8080')}") as run:
        waiting(box)
        assert said(run) == ["no", "own"]


def test_repeats_fold_and_nothing_else_waits(box, world):
    box.write({"old/file": ""})
    script = f"for _ in {{1..20}}; do ({get('good.test')}) & done; read; mv old new"
    script += f"; {get('wild.test')}; wait"
    with (
        asking(box, script, "--allow-host=wild.test") as run,
        asking(box, get("good.test")) as other,
    ):
        wait_until(lambda: "(21 times) is wanted by 2 commands" in box.shadow("status").stdout)
        print(file=run.stdin, flush=True)
        assert run.stdout.readline() == "served\n"
        box.jail("test -e new/file")
        answer(box, "once")
        assert "".join(said(run) + said(other)) == "served" * 21


def test_the_questions_are_bounded_and_go_with_their_program(box, world):
    program = (
        "import select, socket\n"
        f"all = [socket.create_connection((f'h{{n}}.test', 80)) for n in range({MOST_QUESTIONS})]\n"
        "input()\n"
        "try: socket.create_connection(('more.test', 80)).recv(1)\n"
        "except OSError: print('refused', flush=True)\n"
        "input()\n"
    )
    box.write({"many.py": program})
    with asking(box, f"{PYTHON} many.py; read") as run:
        waiting(box, MOST_QUESTIONS)
        print(file=run.stdin, flush=True)
        assert run.stdout.readline() == "refused\n"
        print(file=run.stdin, flush=True)
        waiting(box, 0)
    assert world.heard == ""


def test_a_client_that_has_only_finished_sending_still_waits(box, world):
    program = (
        "import socket\n"
        "link = socket.create_connection(('good.test', 80))\n"
        "link.sendall(b'GET /page HTTP/1.0\\r\\nHost: good.test\\r\\n\\r\\n')\n"
        "link.shutdown(socket.SHUT_WR)\n"
        "print(flush=True)\n"
        "print(link.makefile().read().split()[-1])\n"
    )
    box.write({"half.py": program})
    with asking(box, f"{PYTHON} half.py") as run:
        run.stdout.readline()
        answer(box, "once")
        assert said(run) == ["served"]


def test_the_jail_can_neither_answer_nor_see_a_question(box, world):
    with asking(box, get("good.test")) as run:
        waiting(box)
        assert json.loads(box.jail("shadow status --json").stdout)["requests"] == []
        for verb in ("allow", "deny"):
            assert "inside the jail" in box.jail(f"shadow {verb} good.test", code=1).stderr
        session = shadowsh.AsyncSession(box.project)
        session.session = box.api()
        assert [each["host"] for each in asyncio.run(session.deny("*.test"))] == ["good.test"]
        assert said(run) == ["no"]


def test_an_agent_and_its_commands_both_ask(box, world):
    own = "subprocess.run(['curl', '-s', 'good.test/page'])"
    command = "subprocess.run('curl -s wild.test/page', shell=True)"
    agent = f"#!{PYTHON}\nimport subprocess\n{own}\n{command}"
    write_files(box.home, {"tools/bin/claude": agent})
    (box.home / "tools/bin/claude").chmod(0o755)
    box.env["PATH"] += f":{box.home}/tools/bin"
    box.jail("true")
    with box.started("shadow", "run", "--ask", "--", "claude") as run:
        for command in ("claude", "curl -s wild.test/page"):
            assert waiting(box)[0]["command"] == command
            answer(box, "once")
        assert run.communicate(timeout=PATIENCE)[0] == "servedserved"


def test_without_a_seccomp_listener_all_but_localhost_is_asked_about(box, world):
    box.prefix = [*box.prefix, *UNDER_A_LISTENER]
    with asking(box, get("localhost:8080", "good.test", "192.0.2.10", "evil.test")) as run:
        assert "curl -sf good.test" in waiting(box)[0]["command"]
        asked = [answer(box, choice) for choice in ("once", "session", "no")]
        assert asked == ["good.test:80", "192.0.2.10:80", "evil.test:80"]
        out, errors = run.communicate(timeout=PATIENCE)
    assert out.split() == ["no", "served", "served", "no"] and "localhost" in errors


def press_when_read(screen, key, then):
    time.sleep(0.4)  # a key answers only what has been on the screen for a moment
    screen.press(f"{key}\r", then)


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_an_open_watch_makes_the_session_ask_and_its_keys_answer(box, world, term):
    hosts = {"o": "good.test", "s": "wild.test", "w": "a.wild.test", "n": "evil.test"}
    with box.screen("shadow", "watch", "--ask", env={"TERM": term}, size=(60, 120)) as screen:
        screen.wait_for("nothing staged")
        with box.started("shadowsh", "-c", f": \x1b[2J; {get(*hosts.values())}") as run:
            for key, host in hosts.items():
                screen.wait_for(rf"\? {host}:80 is wanted by \$ : \\033\[2J.*\n +\[o\]nce")
                press_when_read(screen, key, rf"(allowed|refused) {host}:80")
            assert run.communicate(timeout=PATIENCE)[0].split() == ["served"] * 3 + ["no"]
        screen.child.send("q" if term == "xterm" else "q\r")
        screen.child.expect(pexpect.EOF)
    assert box.jail(get(*hosts.values())).stdout.split() == ["no", "served", "served", "no"]
    config = (box.home / ".config/shadowsh/config.toml").read_text()
    assert config == LONG + 'allow_host = ["a.wild.test:80"]\n' and not box.changes()


@pytest.mark.parametrize("term", ["xterm", "dumb"])
def test_a_key_that_was_typed_before_the_question_is_no_answer(box, world, term):
    with box.screen("shadow", "watch", "--ask", env={"TERM": term}) as screen:
        screen.wait_for(r"\[q\]uit")
        screen.press("s", r"uit\s+s\Z")
        with box.started("shadowsh", "-c", get("good.test")) as run:
            waiting(box)
            if term == "dumb":
                screen.wait_for(r"\? good.test")
            press_when_read(screen, "", r"\? good.test")
            press_when_read(screen, "n", "refused good.test:80")
            assert run.communicate(timeout=PATIENCE)[0] == "no\n"


def test_watching_all_sessions_makes_new_attempts_ask(box, world):
    with box.screen("shadow", "watch", "--all", "--ask", size=(24, 140)) as screen:
        screen.wait_for("no sessions")
        with box.started("shadow", "attempt", "-n1", "--", "curl", "-sf", "good.test/page") as run:
            name = screen.wait_for(r"(\S+) +asking .* \? good.test:80 is wanted by \$ curl")[1]
            # The cursor stays on the session that was listed first, which may be the other one.
            if (cursor := screen.wait_for(r"(?m)^> (\S+)"))[1] != name:
                screen.press("k" if name in cursor.string[: cursor.start()] else "j", f"> {name}")
            screen.press("\r", r"\[o\]nce")
            press_when_read(screen, "o", "allowed good.test:80, once")
            assert run.wait(PATIENCE) == 0
