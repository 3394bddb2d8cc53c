"""What real clients do works, and one that cannot work is explained."""

import asyncio
import hashlib
import queue
import random
import socket
import ssl
import subprocess

import aiohttp
import httpx
import pytest
import requests
from aiohttp import web

from proxy.rig import BEARER, HOST, STAND_IN, VALUE
from support import EVENT_SECONDS, wait_until

LARGE = random.Random(1).randbytes(12 << 20)


def test_node_requests_and_httpx_accept_the_proxy(rig):
    rig.host, url = "localhost", f"https://localhost:{rig.port}/"
    with requests.Session() as session:
        session.trust_env = False
        assert session.get(url, headers=BEARER, verify=rig.bundle).text == "ok"
    context = ssl.create_default_context(cafile=rig.bundle)
    assert httpx.get(url, headers=BEARER, verify=context, trust_env=False).text == "ok"
    script = f"fetch({url!r}, {{headers: {BEARER}}}).then(r => r.text()).then(console.log)"
    node = ["env", f"NODE_EXTRA_CA_CERTS={rig.bundle}", "node", "-e", script]
    assert subprocess.check_output(node, timeout=EVENT_SECONDS) == b"ok\n"
    assert [headers["Authorization"] for _, _, headers in rig.heard] == [f"Bearer {VALUE}"] * 3


def test_one_connection_serves_many_requests(rig):
    client = rig.client()
    for method, body in [("GET", None), ("HEAD", None), ("POST", b"{}"), ("GET", None)]:
        reply = rig.fetch(method, body=body, client=client)
        assert (reply.status, reply.headers["Content-Length"]) == (200, "2")
    assert rig.dials == 1


@pytest.mark.parametrize("how", ["says so", "says nothing", "gives no length"])
def test_a_host_that_closes_is_dialled_again(rig, how):
    def once(handler):
        length = {} if how == "gives no length" else {"Content-Length": 2}
        handler.start(length | ({"Connection": "close"} if how == "says so" else {}))
        handler.wfile.write(b"ok")
        handler.close_connection = True

    rig.serve(once)
    client = rig.client()
    assert [rig.fetch(client=client).body for _ in range(3)] == [b"ok"] * 3
    assert (rig.dials, rig.problems) == (3, [])


def test_pipelined_requests_are_each_judged(rig):
    rig.limit(("GET *",))
    rest = f" / HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: {STAND_IN}\r\n"
    answer = rig.raw(f"GET{rest}\r\nPUT{rest}\r\nGET{rest}Connection: close\r\n\r\n".encode())
    assert [part[:3] for part in answer.split(b"HTTP/1.1 ")[1:]] == [b"200", b"403", b"200"]


def test_http_1_0_gets_no_chunks(rig):
    rig.serve(lambda h: (h.start({"Transfer-Encoding": "chunked"}), h.chunk(b"ok"), h.chunk(b"")))
    answer = rig.raw(f"GET / HTTP/1.0\r\nAuthorization: {STAND_IN}\r\n\r\n".encode())
    assert answer == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nok"
    assert rig.heard[0][2]["Authorization"] == VALUE


def test_a_client_that_half_closes_gets_its_reply(rig):
    (connection := rig.connect(tls=False)).sendall(b"GET / HTTP/1.0\r\n\r\n")
    connection.shutdown(socket.SHUT_WR)
    assert connection.makefile("rb").read().endswith(b"\r\n\r\nok")


@pytest.mark.parametrize("source", [["--data-binary", "@-"], ["-T", "-"]])
def test_a_large_upload_waits_for_100_continue(rig, source):
    rig.serve(lambda handler: handler.say(hashlib.sha256(handler.body()).digest()))
    result = rig.curl("-v", "--expect100-timeout", "600", *source, input=LARGE)
    assert result.stdout == hashlib.sha256(LARGE).digest() and b" 100 Continue" in result.stderr
    wait_until(lambda: rig.ended)
    assert len(LARGE) < rig.sent < len(LARGE) * 1.1 and 0 < rig.received < 10_000


def test_a_reply_flows_while_its_request_does(rig):
    def echo(handler):
        handler.start({"Transfer-Encoding": "chunked"})
        for part in handler.parts():
            handler.chunk(part)
        handler.chunk(b"")

    rig.serve(echo)
    assert rig.curl("-T", "-", input=LARGE).stdout == LARGE


def test_an_early_refusal_reaches_a_client_that_sends_everything_first(rig):
    refused = queue.Queue()
    rig.serve(lambda handler: (handler.say(b"no", status=413), refused.get(timeout=EVENT_SECONDS)))
    reply = rig.fetch("PUT", body=LARGE * 3)
    refused.put(None)
    assert (reply.status, reply.body) == (413, b"no")


def test_the_host_hears_when_a_waiting_client_leaves(rig):
    ends = queue.Queue()
    rig.serve(lambda handler: ends.put(handler.rfile.read()))
    (client := rig.client()).request("GET", "/")
    wait_until(lambda: rig.heard)
    client.close()
    assert ends.get(timeout=EVENT_SECONDS) == b""
    wait_until(lambda: rig.ended)
    assert rig.problems == []


def test_a_websocket_works_on_a_used_connection_and_hides_the_value(rig):
    rig.host, seen = "localhost", []

    async def serve(request):
        if not (channel := web.WebSocketResponse(max_msg_size=0)).can_prepare(request):
            return web.Response()
        await channel.prepare(request)
        seen.append(request.headers["Authorization"])
        await channel.send_str(seen[0])
        async for message in channel:  # the value lies across the proxy's own fragments
            await channel.send_bytes(message.data + VALUE.encode() + message.data)
        return channel

    async def talk():
        await (runner := web.ServerRunner(web.Server(serve))).setup()
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=rig.server.context).start()
        rig.dial = lambda: socket.create_connection(runner.addresses[0])
        url, context = (
            f"https://localhost:{rig.port}/",
            ssl.create_default_context(cafile=rig.bundle),
        )
        async with aiohttp.ClientSession(headers=BEARER) as session:
            await (await session.get(url, ssl=context)).read()
            async with session.ws_connect(url, ssl=context, compress=15) as channel:
                assert await channel.receive_str() == BEARER["Authorization"]
                for data in (b"", bytes(200), LARGE[: (1 << 20) - 9]):
                    await channel.send_bytes(data)
                    assert await channel.receive_bytes() == data + STAND_IN.encode() + data
        await runner.cleanup()

    asyncio.run(asyncio.wait_for(talk(), EVENT_SECONDS))
    assert (seen, len(rig.connections), rig.problems) == ([f"Bearer {VALUE}"], 1, [])


@pytest.mark.parametrize("kind", ["pins", "has its own roots"])
def test_a_client_that_refuses_our_certificate_is_explained(rig, certificate, kind):
    pin = ["--pinnedpubkey", "sha256//" + "A" * 43 + "="]
    assert rig.curl(*(pin if kind == "pins" else ["--cacert", certificate])).returncode
    problem = rig.first_problem()
    assert problem.kind == "untrusted" and HOST in problem.message and "pin" in problem.message


def test_a_client_that_needs_http2_is_explained(rig):
    assert rig.curl("--http2").stdout == b"ok"
    assert rig.raw(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").startswith(b"HTTP/1.1 505 ")
    assert rig.first_problem().kind == "http2"
    rig.problems.clear()
    context = ssl.create_default_context(cafile=rig.bundle)
    context.set_alpn_protocols(["h2"])
    context.wrap_socket(rig.connect(tls=False), server_hostname=HOST).close()
    assert rig.first_problem().kind == "http2"


@pytest.mark.parametrize("start", [b"SSH-2.0-test\r\n", b"\0\0\0\x08\x04\xd2\x16/"])
def test_another_protocol_fails_at_once(rig, start):
    assert b"it is not HTTP" in rig.raw(start, tls=False)
    assert "it is not HTTP" in rig.first_problem().message
