"""What the made-up networks of `net/world.py` and `credentials/keyed_world.py` have in common."""

import os
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import ThreadingHTTPServer
from pathlib import Path

PUBLIC = "192.0.2.10"
ONLY_BY_PROXY = "far.test"
PROXY_LOGIN = "Basic bWU6bWFkZS11cA=="  # me:made-up


@contextmanager
def entered(box, module, directory):
    """Start a world in new namespaces, and run the sandbox's programs in it.

    Yields the start of a command line that runs as the root of those namespaces.
    """
    program = ["unshare", "-rmn", sys.executable, "-Bm", module]
    tests = {"PYTHONPATH": str(Path(__file__).parent)}
    with box.started(*program, cwd=directory, stdin=subprocess.PIPE, env=tests) as process:
        assert process.stdout.readline() == "ready\n", process.stderr.read()
        enter = f"nsenter --preserve-credentials -U -m -n -t{process.pid} --wd=.".split()
        box.prefix = [*enter, "unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
        try:
            yield enter
        finally:
            box.shadow("stop", "--all")
            box.prefix = []


def set_up_network(addresses, hosts=""):
    """Give this network its addresses, more lines of /etc/hosts, and a resolver on its loopback."""
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for address in addresses:
        subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    files = {"hosts": f"127.0.0.1 localhost\n{hosts}", "resolv.conf": "nameserver 127.0.0.1\n"}
    for name, text in files.items():
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(text)
            file.flush()
            subprocess.run(["mount", "--bind", file.name, f"/etc/{name}"], check=True)


def serve_until_input_ends(*servers):
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


def join(near, host, port):
    """Carry a proxy's tunnel."""
    with socket.create_connection((PUBLIC if host == ONLY_BY_PROXY else host, port)) as far:
        ends = {far: near, near: far}
        while data := (ready := select.select(ends, [], [])[0][0]).recv(1 << 16):
            ends[ready].sendall(data)


class Socks(socketserver.StreamRequestHandler):
    """A SOCKS5 proxy that wants a login. A subclass has `note(target)`, to hear of each tunnel."""

    def _field(self):
        return self.rfile.read(self.rfile.read(1)[0])

    def handle(self):
        read, write = self.rfile.read, self.wfile.write
        read(1), self._field(), write(b"\5\2"), read(1)
        if (self._field(), self._field()) != (b"me", b"made-up"):
            write(b"\1\1")
            return
        write(b"\1\0")
        host = self._field().decode() if read(4)[3] == 3 else socket.inet_ntoa(read(4))
        port = int.from_bytes(read(2))
        self.note(f"{host}:{port}")
        write(b"\5\0\0\1" + bytes(6))
        join(self.connection, host, port)


class Server(ThreadingHTTPServer):
    def server_bind(self):
        socketserver.TCPServer.server_bind(self)  # without a lookup of its own name

    def handle_error(self, *_):
        pass


def make_certificates(names):
    """Write ca.pem, and server.pem and server.key for those host names."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    alternatives = ",".join(f"DNS:{name}" for name in names)
    for rest in (
        "-subj /CN=Company -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
        f"-addext basicConstraints=CA:FALSE -addext subjectAltName={alternatives}",
    ):
        subprocess.run(f"{request} {rest}".split(), check=True, capture_output=True)


def certified(server):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    server.socket = context.wrap_socket(
        server.socket, server_side=True, do_handshake_on_connect=False
    )
    return server
