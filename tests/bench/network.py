"""The relay, to a server on the host's loopback."""

import socket
import statistics
import sys
import threading

from bench.harness import compare, row, spread, verdict

CLIENT = """
import socket, sys, time

def fetch(size):
    started, buffer = time.perf_counter(), bytearray(1 << 20)
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
        connection.sendall(b"%d" % size)
        while count := connection.recv_into(buffer):
            size -= count
    assert not size
    return time.perf_counter() - started

print(fetch(10**9), *(fetch(1) for _ in range(100)))
"""


def _serve(listener):
    block = memoryview(bytes(1 << 20))
    while True:
        with listener.accept()[0] as connection:
            size = int(connection.recv(20))
            while size:
                size -= connection.send(block[:size])


def relay(bench):
    project, listener = bench.project("project"), socket.create_server(("127.0.0.1", 0))
    threading.Thread(target=_serve, args=(listener,), daemon=True).start()
    port = listener.getsockname()[1]
    starts = {"direct": [], "relayed": ["shadow", "run", f"--allow-host=localhost:{port}", "--"]}
    bulk, short = {name: [] for name in starts}, {name: [] for name in starts}
    for _ in range(7):
        for name, start in starts.items():
            first, *rest = map(
                float,
                bench.run(*start, sys.executable, "-c", CLIENT, str(port), cwd=project).split(),
            )
            bulk[name].append(first)
            short[name] += rest
    speed = 1000 / statistics.median(bulk["relayed"])
    compare(f"1 GB through the relay: {speed:,.0f} MB/s", bulk["relayed"], bulk["direct"], "direct")
    added = 1000 * (statistics.median(short["relayed"]) - statistics.median(short["direct"]))
    row(
        "a short connection",
        spread(short["relayed"]),
        f"direct: {spread(short['direct'])}",
        f"+{added:.2f} ms",
        verdict(added, 2),
    )
