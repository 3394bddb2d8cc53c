"""Where the real value goes, and where it does not."""

import base64
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from shadowsh.errors import ShadowError
from shadowsh.proxy.messages import Credential, Question, Trust, Use

from proxy.rig import BEARER, HOST, STAND_IN, VALUE, certify
from support import EVENT_SECONDS, wait_until

AUTHORIZED = f"Host: {HOST}\r\nAuthorization: Bearer {STAND_IN}\r\n".encode()


def basic(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


@pytest.mark.parametrize(
    ("name", "spell"),
    [
        ("Authorization", "Bearer {}".format),
        ("authorization", 'Token token="{}"'.format),
        ("Authorization", str),
        ("Authorization", lambda secret: basic(f"me:{secret}")),
        ("Authorization", lambda secret: basic(f"{secret}:")),
        ("X-Api-Key", str),
        ("PRIVATE-TOKEN", str),
    ],
)
def test_an_authentication_header_gets_the_value(rig, name, spell):
    assert rig.fetch(path="/a/%62?private=1", headers={name: spell(STAND_IN)}).body == b"ok"
    assert rig.heard[0][1] == "/a/%62?private=1"
    assert rig.heard[0][2][name] == spell(VALUE)
    wait_until(lambda: rig.uses and rig.sent and rig.received)
    assert (rig.uses, rig.problems) == ([Use("TOKEN", "GET", "/a/b", 200)], [])


def test_a_stand_in_anywhere_else_stays_one(rig):
    bodies = []
    rig.serve(lambda handler: (bodies.append(handler.body()), handler.say()))
    names = ("Cookie", "User-Agent", "X-Amz-Meta-Api-Key", "Proxy-Authorization")
    rig.fetch("POST", f"/{STAND_IN}?{STAND_IN}", dict.fromkeys(names, STAND_IN), STAND_IN)
    [(_, path, headers)] = rig.heard
    assert (path, bodies) == (f"/{STAND_IN}?{STAND_IN}", [STAND_IN.encode()])
    assert [headers[name] for name in names] == [STAND_IN] * 4
    assert rig.uses == []


def test_each_credential_has_its_own_value_and_rules(rig):
    rig.credentials += (Credential("OTHER", "other-stand-in", "other-value", ("GET *",)),)
    both = BEARER | {"X-Api-Key": "other-stand-in"}
    assert rig.fetch("POST").status == rig.fetch("GET", headers=both).status == 200
    assert rig.heard[1][2]["X-Api-Key"] == "other-value"
    assert b"[credentials.OTHER]" in rig.fetch("POST", headers=both).body


def test_a_value_cannot_add_a_header(rig):
    rig.credentials = (Credential("TOKEN", STAND_IN, "made-up\r\nX-More: 1"),)
    reply = rig.fetch()
    assert (reply.status, rig.heard) == (502, [])
    assert b"line break" in reply.body and b"made-up" not in reply.body


def test_a_client_that_waits_for_a_401_is_served(rig):
    def guarded(handler):
        is_known = handler.headers["Authorization"] == basic(f"me:{VALUE}")
        handler.say(b"in") if is_known else handler.say(b"", {"WWW-Authenticate": "Basic"}, 401)

    rig.serve(guarded)
    assert rig.curl("--anyauth", "-u", f"me:{STAND_IN}").stdout == b"in"
    assert (len(rig.heard), rig.dials) == (2, 1)


def test_plain_http_gets_the_value_only_on_the_loopback(rig):
    rig.fetch(tls=False)
    assert rig.first_problem().kind == "plain"
    rig.host = "localhost"
    rig.fetch(tls=False)
    rig.fetch(tls=False, headers=BEARER | {"Host": f"127.0.0.1:{rig.port}"})
    rig.fetch()
    sent = [headers["Authorization"].split()[1] for _, _, headers in rig.heard]
    assert sent == [STAND_IN, VALUE, VALUE, VALUE]


@pytest.mark.parametrize("flaw", ["unknown authority", "another name", "loopback"])
def test_nothing_is_sent_to_a_host_that_is_not_verified(rig, tmp_path, flaw):
    assert rig.fetch().status == 200
    other = certify(tmp_path, "other.test")
    if flaw == "another name":
        rig.server.context.load_cert_chain(other)
    rig.host, rig.trust = "localhost" if flaw == "loopback" else HOST, Trust((str(other),))
    reply = rig.fetch()
    assert (reply.status, len(rig.heard)) == (502, 1)
    assert b"cannot be verified" in reply.body and "SSL_CERT_FILE" in rig.first_problem().hint


def test_the_roots_come_from_the_variables_and_are_read_again(rig, tmp_path, certificate):
    (roots := tmp_path / "roots").mkdir()
    variables = {"SSL_CERT_DIR": str(roots), "PIP_CERT": str(tmp_path / "missing")}
    rig.trust = Trust.from_environment(variables)
    assert rig.fetch().status == 502
    (roots / "0123abcd.0").symlink_to(certificate)
    assert rig.fetch().status == 200


def test_a_failed_dial_is_explained(rig):
    def refuse():
        raise ShadowError("the company's proxy said 407")

    rig.dial = refuse
    reply = rig.fetch()
    assert reply.status == 502 and b"the company's proxy said 407" in reply.body


@pytest.mark.parametrize("named", ["evil.test", f"{HOST}:1", f"{HOST}@evil.test", f"a.{HOST}", ""])
def test_a_host_header_must_name_the_connections_host(rig, named):
    client = rig.client()
    assert rig.fetch(headers=BEARER | {"Host": "API.test."}, client=client).status == 200
    reply = rig.fetch(headers=BEARER | {"Host": named}, client=client)
    assert (reply.status, len(rig.heard)) == (403, 1)
    assert b"names another host" in reply.body


def test_headers_that_name_another_host_are_dropped(rig):
    rig.fetch(headers=BEARER | {"X-Forwarded-Host": "evil.test", "Forwarded": "host=evil.test"})
    assert "evil.test" not in str(rig.heard[0][2])


def test_a_redirect_carries_only_the_stand_in(rig, certificate):
    with type(rig.server)(certificate) as elsewhere, ThreadPoolExecutor() as pool:
        place = f"http://127.0.0.1:{elsewhere.server_address[1]}/?key={VALUE}"
        rig.serve(lambda handler: handler.say(b"", {"Location": place}, 302))
        elsewhere.timeout = EVENT_SECONDS
        pool.submit(elsewhere.handle_request)
        assert rig.curl("--location-trusted", "--oauth2-bearer", STAND_IN).stdout == b"ok"
    assert rig.heard[0][2]["Authorization"] == f"Bearer {VALUE}"
    [(_, path, headers)] = elsewhere.heard
    assert (path, headers["Authorization"]) == (f"/?key={STAND_IN}", f"Bearer {STAND_IN}")


@pytest.mark.parametrize(
    "head",
    [
        b"POST / HTTP/1.1\r\n%bContent-Length: 5\r\nTransfer-Encoding: chunked\r\n",
        b"POST / HTTP/1.1\r\n%bContent-Length: 5\r\nContent-Length: 0\r\n",
        b"POST / HTTP/1.1\r\n%bContent-Length: +5\r\n",
        b"POST / HTTP/1.1\r\n%bTransfer-Encoding : chunked\r\n",
        b"POST / HTTP/1.1\r\n%bTransfer-Encoding: identity, chunked\r\n",
        b"POST / HTTP/1.1\r\n%bX: a\r\n Transfer-Encoding: chunked\r\n",
        b"POST / HTTP/1.1\r\n%bX: a\nTransfer-Encoding: chunked\r\n",
        b"POST / HTTP/1.1\r\n%bX: a\rTransfer-Encoding: chunked\r\n",
        b"POST / HTTP/1.0\r\n%bTransfer-Encoding: chunked\r\n",
        b"GET / HTTP/1.1\r\n%bHost: evil.test\r\n",
        b"GET https://evil.test/ HTTP/1.1\r\n%b",
        b"GET @evil.test/ HTTP/1.1\r\n%b",
        b"CONNECT evil.test:443 HTTP/1.1\r\n%b",
        pytest.param(b"GET / HTTP/1.1\r\n%bX: " + b"a" * 70_000 + b"\r\n", id="long"),
        pytest.param(b"GET / HTTP/1.1\r\n%b" + b"X: a\r\n" * 600, id="many"),
    ],
)
def test_an_ambiguous_request_never_reaches_the_host(rig, head):
    answer = rig.raw(head % AUTHORIZED + b"\r\n0\r\n\r\nGET / HTTP/1.1\r\n" + AUTHORIZED + b"\r\n")
    assert answer.startswith(b"HTTP/1.1 400 ") and answer.count(b"HTTP/1.1 400") == 1
    assert (rig.dials, rig.first_problem().kind) == (0, "protocol")


@pytest.mark.parametrize("chunk", [b"1\na\r\n", b"0x1\r\na\r\n", b"1\r\nabc", b"1;a\n\r\na\r\n"])
def test_a_bad_chunk_ends_the_request_unfinished(rig, chunk):
    head = b"POST / HTTP/1.1\r\n%bTransfer-Encoding: chunked\r\n\r\n" % AUTHORIZED
    assert rig.raw(head + chunk + b"0\r\n\r\n").startswith(b"HTTP/1.1 400 ")


def test_a_body_that_the_host_ignores_does_not_capture_the_next_request(rig):
    rig.limit(("GET *",))
    rig.serve(lambda handler: handler.say())
    smuggled = b"DELETE /all HTTP/1.1\r\nX: "

    def attempt(client):
        rig.fetch(body=smuggled, client=client)
        rig.fetch(client=client)
        return [headers["Authorization"] for method, _, headers in rig.heard if method == "DELETE"]

    direct = rig.client(tls=False)
    direct.sock = rig.enter_context(rig.dial())
    assert attempt(direct) == [BEARER["Authorization"]]
    rig.heard.clear()
    assert not any(attempt(rig.client()))


def test_only_a_websocket_may_leave_http(rig):
    rig.serve(lambda handler: handler.start({"Upgrade": "h2c", "Connection": "Upgrade"}, 101))
    reply = rig.fetch(headers=BEARER | {"Upgrade": "h2c", "Connection": "Upgrade, Authorization"})
    assert reply.status == 502
    assert rig.heard[0][2]["Upgrade"] is rig.heard[0][2]["Connection"] is None


def test_a_refusal_names_the_rule_that_would_allow_it(rig):
    rig.limit(("GET /open/*",))
    client = rig.client()
    reply = rig.fetch("DELETE", "/open//%61?q", client=client)
    assert (reply.status, rig.dials) == (403, 0)
    assert b'add "DELETE /open/a" to allow in [credentials.TOKEN]' in reply.body
    assert rig.fetch(path="/open/%2e%2e/shut", client=client).status == 403
    assert rig.fetch(path="/open/a", client=client).status == 200
    assert rig.fetch("PUT", body=bytes(8 << 20)).status == 403
    assert rig.uses[0] == Use("TOKEN", "DELETE", "/open/a", 403, refused=True)
    assert [path for _, path, _ in rig.heard] == ["/open/a"]


@pytest.mark.parametrize(
    ("path", "more"),
    [
        ("/open", {"X-HTTP-Method-Override": "DELETE"}),
        ("/open", {"X_Original_URL": "/shut"}),
        ("/open?a=1&_method=DELETE", {}),
    ],
)
def test_rules_are_not_escaped_by_an_override(rig, path, more):
    assert rig.fetch("POST", path, BEARER | more).status == 200
    rig.limit(("POST /open",))
    assert rig.fetch("POST", path, BEARER | more).status == 403


@pytest.mark.parametrize(("answer", "status"), [(True, 200), (False, 403)])
def test_a_question_holds_up_only_its_request(rig, answer, status):
    rig.limit(("GET *",), ("DELETE *",))
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(rig.fetch, "DELETE", "/a?b")
        assert rig.questions.get(timeout=EVENT_SECONDS) == Question("TOKEN", "DELETE", "/a")
        assert rig.fetch().status == 200 and len(rig.heard) == 1
        rig.answers.put(answer)
        assert waiting.result().status == status
    assert len(rig.heard) == 1 + answer


def test_a_yes_after_the_client_gave_up_sends_nothing(rig):
    rig.limit(ask=("DELETE *",))
    (connection := rig.connect()).sendall(b"DELETE / HTTP/1.1\r\n%b\r\n" % AUTHORIZED)
    rig.questions.get(timeout=EVENT_SECONDS)
    connection.shutdown(socket.SHUT_RDWR)
    rig.answers.put(True)
    wait_until(lambda: rig.ended)
    assert rig.dials == 0
