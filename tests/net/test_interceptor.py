"""A connection that an interceptor has taken over, between real sockets."""

import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from shadowsh.config.hosts import parse_rules
from shadowsh.net.outbound import Outbound
from shadowsh.policy import addresses
from shadowsh.policy.network import Rules
from shadowsh.protocol.trafficlog import TrafficLog

from support import PATIENCE


def test_it_may_dial_again_and_is_cut_when_the_rules_change():
    def intercept(allowed):
        allowed.dial(allowed.report).close()
        with allowed.dial(allowed.report) as outer:
            outer.sendall(b"again")
            assert outer.recv(1) == allowed.inner.recv(1) == b""
        assert allowed.dial(allowed.report) is None
        return True

    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor(1) as thread:
        server.settimeout(PATIENCE)
        port, blocks = server.getsockname()[1], []
        rules = [Rules(tuple(parse_rules(f"localhost:{port}")))]
        outbound = Outbound(lambda: rules[-1], {}, intercept)
        with socket.create_connection(("127.0.0.1", port)), server.accept()[0] as inner:
            recording = partial(TrafficLog().recording, "cell", 1)
            host = addresses.parse("127.0.0.1")
            carried = thread.submit(outbound.carry, inner, host, port, blocks.append, recording)
            with server.accept()[0] as first, server.accept()[0] as second:
                assert (first.recv(5), second.recv(5)) == (b"", b"again")
                rules.append(Rules())
                outbound.cut_disallowed()
                carried.result(PATIENCE)
    assert [block.target for block in blocks] == [f"localhost:{port}"]
