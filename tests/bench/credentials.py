"""The credential proxy, beside direct TLS and mitmproxy, to a server on the host's loopback."""

import os
import socket
import ssl
import statistics
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from bench.harness import row, spread, verdict
from proxy.rig import certify
from support import wait_until

KEY = "made_up_Zq8ExuLr2Vw9Tn4Kb7Yc1Hd6Mf3Gs5Pj"
BLOCK = os.urandom(1 << 20)
MEGABYTES = 256
LEAST_SHARE, MOST_ADDED_MS = 0.4, 2

# It prints the seconds of a download, of an upload, and of each small request on one connection.
CLIENT = """
import http.client, os, subprocess, sys, time

port, megabytes, upload = sys.argv[1:]
login = {"Authorization": "Bearer " + os.environ["KEY"]}
curl = ["curl", "-qfsS", "--http1.1", "-o", "/dev/null", "-w", "%{time_total} "]
curl += ["--cacert", os.environ["SSL_CERT_FILE"], "--oauth2-bearer", os.environ["KEY"]]
subprocess.run([*curl, f"https://localhost:{port}/{megabytes}"], check=True)
subprocess.run([*curl, "-T", upload, f"https://localhost:{port}/0"], check=True)
connection = http.client.HTTPSConnection("localhost", int(port))
connection.connect()
for _ in range(200):
    started = time.perf_counter()
    connection.request("GET", "/0", headers=login)
    reply = connection.getresponse()
    assert (reply.status, reply.read()) == (200, b"")
    print(time.perf_counter() - started)
"""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        left, buffer = int(self.headers["Content-Length"] or 0), memoryview(bytearray(1 << 20))
        while left:
            left -= self.rfile.readinto(buffer[:left]) or left
        self.send_response_only(200 if self.headers["Authorization"] == f"Bearer {KEY}" else 401)
        self.send_header("Content-Length", int(self.path[1:]) * len(BLOCK))
        self.end_headers()
        for _ in range(int(self.path[1:])):
            self.wfile.write(BLOCK)

    do_PUT = do_GET


def _serve(certificate):
    server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def _mitmproxy(scratch, certificate, upstream):
    """It puts the key in and streams bodies, but does not search replies. Yields its port."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (addon := scratch / "addon.py").write_text(
        f"def requestheaders(flow): flow.request.headers['Authorization'] = 'Bearer {KEY}'"
    )
    mode = f"reverse:https://localhost:{upstream}@127.0.0.1:{port}"
    settings = [f"confdir={scratch}", "stream_large_bodies=1", "http2=false"]
    settings.append(f"ssl_verify_upstream_trusted_ca={certificate}")
    argv = ["mitmdump", "-q", "-s", addon, "--mode", mode, *(f"--set={each}" for each in settings)]
    with subprocess.Popen(argv) as process:
        try:
            wait_until(lambda: _is_listening(port))
            yield port
        finally:
            process.terminate()


def _report(times):
    for work in ("down", "up"):
        speed = {name: MEGABYTES / statistics.median(each[work]) for name, each in times.items()}
        share = speed["shadowsh"] / speed["direct"]
        row(
            f"{MEGABYTES} MiB {work}",
            *(f"{name}: {spread(times[name][work])}, {speed[name]:,.0f} MiB/s" for name in times),
            f"{share:.2f} of direct",
            f"{LEAST_SHARE}, {'met' if share >= LEAST_SHARE else '**missed**'}",
        )
    median = {name: 1000 * statistics.median(each["small"]) for name, each in times.items()}
    added = median["shadowsh"] - median["direct"]
    row(
        "a request on an open connection",
        *(f"{name}: {spread(each['small'])}" for name, each in times.items()),
        f"+{added:.2f} ms",
        verdict(added, MOST_ADDED_MS),
    )


def proxy(bench):
    project, certificate = bench.project("project"), certify(bench.scratch, "localhost")
    with open(project / "upload", "wb") as upload:
        upload.truncate(MEGABYTES << 20)
    port = _serve(certificate)
    with _mitmproxy(bench.scratch, certificate, port) as other_port:
        real = ["env", f"KEY={KEY}", f"SSL_CERT_FILE={certificate}"]
        other = ["env", "KEY=stand-in", f"SSL_CERT_FILE={bench.scratch}/mitmproxy-ca-cert.pem"]
        starts = {
            "shadowsh": (
                [*real, "shadow", "run", f"--credential=KEY@localhost:{port}", "--"],
                port,
            ),
            "direct": (real, port),
            "mitmproxy": (other, other_port),
        }
        times = {name: {"down": [], "up": [], "small": []} for name in starts}
        for _ in range(5):
            for name, (start, where) in starts.items():
                client = [sys.executable, "-c", CLIENT, str(where), str(MEGABYTES), "upload"]
                down, up, *small = map(float, bench.run(*start, *client, cwd=project).split())
                times[name]["down"].append(down)
                times[name]["up"].append(up)
                times[name]["small"] += small
    _report(times)
