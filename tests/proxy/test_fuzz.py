"""Seeded fuzzing of what the proxy parses."""

import base64
import gzip
import random
import socket
from contextlib import suppress

import h11
from hypothesis import given, settings
from hypothesis import strategies as st

from shadowsh.proxy import codings, http, websocket
from shadowsh.proxy.messages import Credential
from shadowsh.proxy.scrub import Scrubber, forms_of
from shadowsh.proxy.streams import BLOCK, MalformedError, Stream

from proxy.rig import STAND_IN, VALUE
from support import wait_until

REAL = VALUE.encode()
FORMS = forms_of([Credential("TOKEN", STAND_IN, VALUE)])
HEADERS = f"Host: localhost\r\nAuthorization: Bearer {STAND_IN}\r\n".encode()
CHUNKS = b"Transfer-Encoding: chunked\r\n\r\n3;a=b\r\nabc\r\n0\r\nX: y\r\n\r\n"
REQUESTS = [
    b"GET /open/a?b HTTP/1.1\r\n%b\r\n" % HEADERS,
    b"POST /open/a HTTP/1.1\r\n%bContent-Length: 3\r\n\r\nabc" % HEADERS,
    b"POST /open/a HTTP/1.1\r\n%b%b" % (HEADERS, CHUNKS),
    b"GET /shut HTTP/1.1\r\n%b\r\n" % HEADERS,
]
REPLIES = [
    b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nabc",
    b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.0 200 OK\r\n\r\nabc",
    b"HTTP/1.1 200 OK\r\n" + CHUNKS,
    b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\n\r\n" + gzip.compress(b"abc" * 9, mtime=0),
]
PIECES = [
    *(b"\r\n", b"\n", b"\r", b" ", b"\t", b"\0", b"\xff", b":", b";", b",", b"%", b"/../", b"-1"),
    *(b"9" * 30, b"Content-Length: 4\r\n", b"Transfer-Encoding: chunked\r\n", b"Host: a\r\n"),
]


def mutated(chance, samples):
    data = bytearray(b"".join(chance.choices(samples, k=2)))
    for _ in range(chance.randrange(4)):
        at = chance.randrange(len(data))
        if chance.random() < 0.3:
            at = data.find(b"\n", at) + 1
        piece = chance.choice([*PIECES, b"", chance.randbytes(1)])
        data[at : at + chance.randrange(3)] = piece
    return bytes(data)


def stream_of(data):
    ours, theirs = socket.socketpair()
    with theirs:
        theirs.sendall(data)
    return Stream(ours)


def read_by_h11(data):
    parser = h11.Connection(h11.SERVER)
    parser.receive_data(data)
    request, body = parser.next_event(), b""
    while isinstance(event := parser.next_event(), h11.Data):
        body += event.data
    assert isinstance(event, h11.EndOfMessage)
    return request.method, request.target, body


def test_a_request_is_refused_or_has_the_body_that_h11_finds():
    chance, accepted = random.Random(17), 0
    for _ in range(3000):
        stream = stream_of(data := mutated(chance, REQUESTS))
        with stream.socket, suppress(MalformedError):
            request = http.read_request(stream, stream.wait)
            body = b"".join(http.Body(stream, request.length, stream.wait))
            assert (request.method, request.target, body) == read_by_h11(data.lstrip(b"\r\n"))
            accepted += 1
    assert 500 < accepted < 2900


def test_a_reply_is_read_or_refused():
    chance, accepted = random.Random(17), 0
    for _ in range(3000):
        stream = stream_of(mutated(chance, REPLIES))
        with stream.socket, suppress(MalformedError):
            reply = http.read_reply(stream, b"GET", stream.wait)
            parts = http.Body(stream, reply.length, stream.wait)
            coding = codings.coding_of(reply)
            accepted += len(b"".join(codings.unpack(parts, coding) if coding else parts)) < BLOCK
    assert 500 < accepted < 2900


def test_no_mutation_gets_the_value_past_the_rules_or_stops_the_proxy(rig):
    rig.host, chance = "localhost", random.Random(17)
    rig.limit(("* /open/*",))
    rig.serve(lambda handler: handler.say(str(handler.headers).encode()))
    for _ in range(300):
        with rig.connect(tls=False) as connection, suppress(ConnectionError):
            connection.sendall(mutated(chance, REQUESTS))
            with suppress(OSError):  # it has been reset already
                connection.shutdown(socket.SHUT_WR)
            assert REAL not in connection.makefile("rb").read()
    wait_until(lambda: rig.ended == 300)
    paths = [path for _, path, headers in rig.heard if VALUE in str(headers)]
    assert len(paths) > 50 and all(path.startswith("/open/") for path in paths)
    assert "stopped" not in {problem.kind for problem in rig.problems}


TEXTS = st.lists(
    st.sampled_from([REAL, REAL[:9], REAL[9:], base64.b64encode(b"a:" + REAL), b" ", b"a", b"\n"]),
    max_size=8,
).map(b"".join)


@settings(max_examples=300)
@given(TEXTS, st.lists(st.tuples(st.integers(0, 50), st.booleans()), max_size=20))
def test_a_stream_is_scrubbed_alike_wherever_it_is_split(text, splits):
    scrubber, passed, rest = Scrubber(FORMS), b"", text
    for size, pauses in splits:
        passed += scrubber.feed(rest[:size]) + (scrubber.pause() if pauses else b"")
        rest = rest[size:]
    passed += scrubber.feed(rest) + scrubber.end()
    assert passed == Scrubber(FORMS).whole(text) and REAL not in passed


def test_what_is_held_back_does_not_confirm_a_guess():
    assert Scrubber(FORMS).feed(b"is " + REAL[:9]) == Scrubber(FORMS).feed(b"is " + b"z" * 9)


def test_a_bomb_is_unpacked_a_block_at_a_time():
    sizes = [len(block) for block in codings.unpack([gzip.compress(bytes(BLOCK * 40))], b"gzip")]
    assert (max(sizes), sum(sizes)) == (BLOCK, BLOCK * 40)


@given(st.integers(0, len(REAL)), st.binary(max_size=30))
def test_websocket_frames_hide_a_split_value_and_survive_noise(at, noise):
    first, ping, last = (0x01, REAL[:at]), (0x89, REAL), (0x80, REAL[at:])
    stream = stream_of(b"".join(bytes([a, len(b)]) + b for a, b in (first, ping, last)) + noise)
    frames = []
    with stream.socket, suppress(MalformedError):
        for frame in websocket.scrubbed_frames(stream, Scrubber(FORMS), stream.wait):
            frames.append(frame)
    assert [frame[0] for frame in frames[:3]] == [0x01, 0x89, 0x80]
    assert frames[0][2:] + frames[2][2:] == frames[1][2:] == STAND_IN.encode()
