import contextlib
import ssl

import pytest
from hypothesis import given
from hypothesis import strategies as st

from shadowsh.config.hosts import parse_rules
from shadowsh.net.answers import Answers
from shadowsh.net.peek import MAX_HEAD, HostNameInspector, RefusedError


def hello(name):
    outgoing = ssl.MemoryBIO()
    context = ssl._create_unverified_context()
    with contextlib.suppress(ssl.SSLWantReadError):
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    return outgoing.read()


def in_two_records(data, at):
    parts = data[5 : 5 + at], data[5 + at :]
    return b"".join(data[:3] + len(part).to_bytes(2) + part for part in parts)


def in_pieces(data, size):
    return [data[at : at + size] for at in range(0, len(data), size)]


def passed(data, size=1 << 20, answer=b""):
    """What gets out; and whether the rest was refused. `answer` comes once it is waited for."""

    class Scripted(Answers):
        def status(self):
            for piece in [*in_pieces(answer, size), b""]:
                self.feed(memoryview(piece))
            return super().status()

    chunks = iter(in_pieces(data, size))
    screen = HostNameInspector(
        lambda: next(chunks, b""), lambda name, _onward: name == "good.test", Scripted()
    )
    sent = []
    try:
        sent.extend(screen.checked())
    except RefusedError:
        return b"".join(sent), True
    return b"".join([*sent, *chunks]), False


GOOD = b"GET / HTTP/1.1\r\nHost: good.test:80\r\n\r\n"
EVIL = b"GET / HTTP/1.1\r\nHost: evil.test\r\n\r\n"
POST = b"POST / HTTP/1.1\r\nHost: good.test\r\n"
UPGRADE = b"GET / HTTP/1.1\r\nHost: good.test\r\nUpgrade: websocket\r\n\r\n"
ALLOWED = [
    hello("good.test") + b"anything",
    in_two_records(hello("good.test"), 2),
    GOOD * 3,
    b"\r\n" + GOOD.replace(b"good.test", b"GOOD.test."),
    POST + b"Content-Length: %d\r\n\r\n%b" % (len(EVIL), EVIL) + GOOD,
    POST
    + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\nA: b\r\n\r\n" % (len(EVIL), EVIL)
    + GOOD,
    b"SSH-2.0-OpenSSH\r\n\0\0\1",
    b"\0\0\0\x08\x04\xd2\x16\x2f",
]
REFUSED = [
    hello("evil.test"),
    hello(None),
    in_two_records(hello("evil.test"), 90),
    GOOD + EVIL,
    b"\r\n\r\n" + EVIL,
    b" " + EVIL,
    EVIL.lower(),
    EVIL.replace(b"\r", b""),
    EVIL.replace(b"Host:", b"Host :"),
    EVIL.replace(b"Host:", b"Host: good.test\r\nHost:"),
    EVIL.replace(b"Host:", b"Host: good.test\r\n "),
    EVIL.replace(b"Host:", b"Host: good.test\r\nA: b\rHost:"),
    EVIL.replace(b" / ", b" /" + b"a" * MAX_HEAD * 2 + b" "),
    GOOD.replace(b" / ", b" http://good.test@evil.test/ "),
    b"GET http://evil.test/\r\n\r\n",
    b"CONNECT evil.test:443 HTTP/1.1\r\nHost: good.test\r\n\r\n",
    POST + b"Content-Length: 99\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n" + EVIL,
    UPGRADE + EVIL,
    b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\nevil.test\n",
]


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
def test_what_names_an_allowed_host_passes_unchanged_and_no_other_does(size):
    for data in ALLOWED:
        assert passed(data, size) == (data, False)
    for data in REFUSED:
        sent, is_refused = passed(data, size if len(data) < MAX_HEAD else 4096)
        assert is_refused and b"\n" not in sent.partition(b"evil.test")[2], data[:200]


SWITCH = b"HTTP/1.1 101 Switching Protocols\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\n"
EARLIER = [
    (b"", b""),
    (GOOD, OK + b"Content-Length: %d\r\n\r\n%b" % (len(SWITCH), SWITCH)),
    (GOOD, OK + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(SWITCH), SWITCH)),
    (GOOD.replace(b"GET", b"HEAD"), OK + b"Content-Length: 9\r\n\r\n"),
    (GOOD, b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 304 Not Modified\r\n\r\n"),
]


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
def test_a_websocket_is_left_alone_only_once_the_server_agrees_to_that_request(size):
    for request, answer in EARLIER:
        data = request + UPGRADE + b"\x81\n\n"
        assert passed(data, size, answer + SWITCH) == (data, False)
        declined = answer + OK + b"Content-Length: 0\r\n\r\n"
        assert passed(data, size, declined) == (request + UPGRADE, True)
    assert passed(GOOD + UPGRADE + b"\x81", size, OK + b"\r\n" + SWITCH)[1]


def test_what_goes_into_a_clients_own_tunnel_is_checked_too():
    connect = b"CONNECT good.test:443 HTTP/1.1\r\n\r\n"
    data = connect + hello("good.test")
    assert passed(data, answer=OK + b"\r\n") == (data, False)
    assert passed(data, answer=b"HTTP/1.1 403 No\r\n\r\n") == (connect, True)
    for inside in (hello("evil.test"), EVIL):
        assert passed(connect + inside, answer=OK + b"\r\n") == (connect, True)


@given(st.sampled_from(EARLIER[1:]), st.data())
def test_a_damaged_answer_never_leaves_a_request_waiting(earlier, data):
    request, answer = earlier
    at = data.draw(st.integers(0, len(answer)))
    damaged = answer[:at] + data.draw(st.binary(max_size=4)) + answer[at + 1 :]
    assert passed(request + UPGRADE, 5, damaged) == (request + UPGRADE, False)


@given(st.sampled_from(ALLOWED + REFUSED[:12]), st.data())
def test_damaged_input_passes_unchanged_or_is_refused(seed, data):
    at = data.draw(st.integers(0, len(seed)))
    damaged = (
        seed[:at] + data.draw(st.binary(max_size=4)) + seed[at + data.draw(st.integers(0, 4)) :]
    )
    assert damaged.startswith(passed(damaged, data.draw(st.integers(1, 600)))[0])


@given(st.text("ab.*:[]/019 -é\n", max_size=12))
def test_any_text_is_a_rule_or_a_clear_error(text):
    try:
        assert all(rule.port is None or 0 < rule.port < 65536 for rule in parse_rules(text))
    except ValueError as error:
        assert str(error).isprintable() and ("not a host" in str(error) or "port" in str(error))
