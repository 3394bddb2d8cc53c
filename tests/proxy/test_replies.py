"""The real value does not come back."""

import base64
import gzip
import http.client
import json
import queue
import random
import zlib
from urllib.parse import quote

import pytest

from shadowsh.proxy.messages import Credential

from proxy.rig import BEARER, STAND_IN, VALUE
from support import EVENT_SECONDS

REAL, FAKE = VALUE.encode(), STAND_IN.encode()
CHUNKED = {"Transfer-Encoding": "chunked"}


def test_an_echo_in_any_part_of_a_reply_is_replaced(rig):
    parts = (
        b"HTTP/1.1 103 @\r\nLink: @\r\n\r\n"
        b"HTTP/1.1 200 @\r\nX-Echo: @\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"%x;@\r\n@\r\n0\r\nX-Trailer: @\r\n\r\n" % len(REAL)
    )
    rig.serve(lambda handler: handler.wfile.write(parts.replace(b"@", REAL)))
    answer = rig.raw(b"GET / HTTP/1.1\r\nHost: api.test\r\nConnection: close\r\n\r\n")
    assert REAL not in answer and answer.count(FAKE) == 6


@pytest.mark.parametrize("user", ["", "a", "ab"])
@pytest.mark.parametrize("value", [VALUE, "short", VALUE * 3])
def test_a_basic_login_is_replaced(rig, user, value):
    rig.credentials = (Credential("TOKEN", STAND_IN, value),)
    rig.serve(lambda handler: handler.say(handler.headers["Authorization"].encode()))
    echo = rig.curl("-u", f"{user}:{STAND_IN}", check=True).stdout
    expected = f"{user}:{STAND_IN[: len(value)].ljust(len(value), 'x')}"
    assert base64.b64decode(echo.split()[1]).decode() == expected


@pytest.mark.parametrize(
    "spelled",
    [
        quote(VALUE, safe="").encode(),
        json.dumps(VALUE).replace("/", "\\/").encode(),
        *(base64.b64encode(b"u" * size + REAL + b":") for size in range(3)),
        base64.urlsafe_b64encode(REAL),
    ],
)
def test_a_value_that_the_host_kept_is_replaced_in_its_usual_spellings(rig, spelled):
    rig.serve(lambda handler: handler.say(spelled))
    body = rig.fetch(headers={}).body
    assert len(body) == len(spelled) and spelled[8:16] not in body and spelled[-14:-6] not in body


def test_the_password_of_a_ready_made_login_is_replaced(rig):
    rig.credentials = (Credential("AUTH", STAND_IN, base64.b64encode(b"me:" + REAL).decode()),)
    rig.serve(lambda h: h.say(base64.b64decode(h.headers["Authorization"].split()[1])))
    assert rig.fetch(headers={"Authorization": f"Basic {STAND_IN}"}).body == b"me:" + FAKE


def test_a_stream_flows_and_a_value_is_found_across_a_pause(rig):
    parts = queue.Queue()

    def stream(handler):
        handler.start(CHUNKED)
        while part := parts.get(timeout=EVENT_SECONDS):
            handler.chunk(part)
        handler.chunk(b"")

    rig.serve(stream)
    (client := rig.client()).request("GET", "/", headers=BEARER)
    reply = client.getresponse()
    for sent, seen in [
        (b"data: 1\n\n", b"data: 1\n\n"),
        (b"word", b"word"),
        (b"key=" + REAL[:20], b"key="),
        (REAL[20:] + b"\n", FAKE + b"\n"),
    ]:
        parts.put(sent)
        assert reply.read(len(seen)) == seen
    parts.put(REAL[:3])
    parts.put(b"")
    assert reply.read() == REAL[:3]


def raw_deflate(data):
    return zlib.compress(data, wbits=-15)


@pytest.mark.parametrize("asked", [{}, {"Accept-Encoding": "br, gzip, deflate, zstd"}])
@pytest.mark.parametrize(
    ("coding", "pack", "unpack"),
    [
        ("gzip", gzip.compress, gzip.decompress),
        ("GZIP", lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:]), gzip.decompress),
        ("deflate", zlib.compress, zlib.decompress),
        ("deflate", raw_deflate, zlib.decompress),
    ],
)
def test_a_compressed_echo_is_replaced(rig, asked, coding, pack, unpack):
    padding = bytes(1 << 20)
    rig.serve(lambda handler: handler.say(pack(REAL + padding), {"Content-Encoding": coding}))
    reply = rig.fetch(headers=BEARER | asked)
    assert unpack(reply.body) == FAKE + padding
    assert rig.heard[0][2]["Accept-Encoding"] == ("gzip, deflate" if asked else "identity")


def test_a_compressed_stream_flows(rig):
    go_on, packer, unpacker = queue.Queue(), zlib.compressobj(wbits=31), zlib.decompressobj(31)

    def stream(handler):
        handler.start(CHUNKED | {"Content-Encoding": "gzip"})
        handler.chunk(packer.compress(REAL + b"\n") + packer.flush(zlib.Z_SYNC_FLUSH))
        go_on.get(timeout=EVENT_SECONDS)

    rig.serve(stream)
    (client := rig.client()).request("GET", "/", headers={"Accept-Encoding": "gzip"})
    assert unpacker.decompress(client.getresponse().read1()) == FAKE + b"\n"
    go_on.put(None)


def test_a_file_that_is_stored_compressed_keeps_its_bytes(rig):
    archive = gzip.compress(random.Random(1).randbytes(1 << 20))
    rig.serve(lambda handler: handler.say(archive, {"Content-Encoding": "gzip"}))
    assert rig.fetch().body == archive


@pytest.mark.parametrize("coding", ["br", "zstd", "gzip, gzip", "gzip"])
def test_a_reply_that_cannot_be_searched_is_withheld(rig, coding):
    rig.serve(lambda handler: handler.say(b"unreadable", {"Content-Encoding": coding}))
    reply = rig.fetch()
    assert reply.status == 502 and b"compress" in reply.body and b"unreadable" not in reply.body


def test_a_broken_reply_is_not_quoted(rig):
    rig.serve(lambda handler: handler.wfile.write(b"HTTP/1.1 200 OK\r\n%b\r\n\r\n" % REAL))
    reply = rig.fetch()
    assert reply.status == 502 and REAL not in reply.body
    assert VALUE not in repr((rig.first_problem(), rig.credentials))


def test_a_reply_that_is_cut_short_does_not_look_whole(rig):
    go_on = queue.Queue()

    def cut_short(handler):
        handler.start(CHUNKED)
        handler.chunk(b"start\n" + REAL[:-1])
        handler.close_connection = go_on.get(timeout=EVENT_SECONDS)

    rig.serve(cut_short)
    (client := rig.client()).request("GET", "/")
    reply = client.getresponse()
    assert reply.read(6) == b"start\n"
    go_on.put(True)
    with pytest.raises((OSError, http.client.IncompleteRead)):
        reply.read(1)
