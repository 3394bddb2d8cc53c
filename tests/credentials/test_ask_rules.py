"""A request under an `ask` rule waits for the person."""

import pytest
from credentials.keyed import KEY

import shadowsh

from support import PATIENCE, wait_until

RULES = '[credentials.TOKEN]\nhosts = ["api.test", "localhost:8080"]\nask = ["DELETE *"]\n'


@pytest.fixture
def world(box, world):
    box.configure(f'ask_timeout = "10m"\n{RULES}')
    box.env["TOKEN"] = KEY
    return world


def send(method, url):
    """A command that prints the reply's status."""
    header = '-H "Authorization: Bearer $TOKEN"'
    return f"curl -so /dev/null -w '%{{http_code}}\\n' {header} -X {method} {url}"


def deletions(world):
    return [(each["path"], each["key"]) for each in world.heard if each["method"] == "DELETE"]


@pytest.mark.parametrize(
    ("url", "host", "port"),
    [("https://api.test", "api.test", 443), ("127.0.0.1:8080", "localhost", 8080)],
)
def test_a_script_answers_each_request_and_others_go_on_meanwhile(box, world, url, host, port):
    script = f"echo; {send('DELETE', url + '/a')}; {send('DELETE', url + '/a')}"
    with box.started("shadowsh", "-c", script) as run:
        run.stdout.readline()
        (request,) = wait_until(box.api().requests)
        assert "-X DELETE" in request.pop("command")
        assert request == {"id": 1, "host": host, "port": port, "method": "DELETE", "path": "/a"}
        assert box.jail(send("GET", f"{url}/page")).stdout == "200\n" and not deletions(world)
        said = box.shadow("allow", f"{host}:{port}").stdout
        assert said == f"allowed DELETE /a on {host}:{port}, once\n"
        assert run.stdout.readline() == "200\n"
        wait_until(box.api().requests)
        box.shadow("deny", f"{host}:{port}")
        assert run.communicate(timeout=PATIENCE)[0] == "403\n"
    assert deletions(world) == [("/a", KEY)] and box.api().allow() == []


def test_a_yes_for_the_session_covers_one_path_and_a_question_goes_with_its_command(box, world):
    script = "; ".join(["echo", *(send("DELETE", f"https://api.test/{path}") for path in "aab")])
    with box.started("shadowsh", "-c", script) as run:
        run.stdout.readline()
        (first,) = wait_until((session := box.api()).requests)
        with pytest.raises(shadowsh.ShadowError, match="cannot be allowed always"):
            session.answer(first["id"], "always")
        session.answer(first["id"], "session")
        assert [run.stdout.readline() for _ in "aa"] == ["200\n"] * 2
        assert wait_until(session.requests)[0]["path"] == "/b"
    wait_until(lambda: not session.requests())
    assert deletions(world) == [("/a", KEY)] * 2


def test_an_unanswered_request_is_refused(box, world):
    box.configure(f"ask_timeout = 0.2\n{RULES}")
    assert box.jail(send("DELETE", "https://api.test/a")).stdout == "403\n"
    assert not deletions(world)
