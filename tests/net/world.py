"""A made-up world, until its input ends: a network with a resolver, web servers and proxies.
Start it in new user, mount and network namespaces, in the directory that it is to serve.
Each query and request that arrives is added to the file `heard`."""

import functools
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
import urllib.request
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from shadowsh.net import dns
from shadowsh.policy import addresses

PUBLIC, PRIVATE = "192.0.2.10", "10.1.2.3"
NAMES = {
    **dict.fromkeys(("good.test", "evil.test", "a.wild.test", "wild.test", "proxy.test"), PUBLIC),
    **dict.fromkeys(("pypi.org", "registry.npmjs.org"), PUBLIC),
    **dict.fromkeys(("nas.home.arpa", "git.corp.test"), PUBLIC),
    "inner.test": PRIVATE,
    "sneaky.test": "127.0.0.1",
}
ONLY_BY_PROXY = "far.test"
heard = functools.partial(print, file=open("heard", "a"), flush=True)  # noqa: SIM115


class Resolver(socketserver.BaseRequestHandler):
    def handle(self):
        query = dns.parse_query(self.request[0])
        heard("dns", query.name)
        known = query.name in NAMES
        address = addresses.parse(NAMES[query.name]) if known and query.type == dns.TYPE_A else None
        answer = dns.build_answer(query, dns.NO_ERROR if known else dns.NO_SUCH_NAME, address)
        self.request[1].sendto(answer, self.client_address)


class Web(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_request(self, *_):
        heard("web", self.headers["Host"], self.path)

    def do_GET(self):
        if self.headers["Upgrade"] != "websocket":
            super().do_GET()
            return
        self.send_response(101)
        self.end_headers()
        self.wfile.write(self.rfile.read1())
        self.close_connection = True

    def log_error(self, *_):
        pass


def join(near, host, port):
    with socket.create_connection((PUBLIC if host == ONLY_BY_PROXY else host, port)) as far:
        ends = {far: near, near: far}
        while data := (ready := select.select(ends, [], [])[0][0]).recv(1 << 16):
            ends[ready].sendall(data)


class Greeter(socketserver.StreamRequestHandler):
    """It speaks first, as ssh and SMTP servers do, and then repeats a line."""

    def handle(self):
        self.wfile.write(b"hello\n")
        self.wfile.write(self.rfile.readline())


class Socks(socketserver.StreamRequestHandler):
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
        heard("socks", f"{host}:{port}")
        write(b"\5\0\0\1" + bytes(6))
        join(self.connection, host, port)


class Proxy(Web):
    """It wants a login, and gives tunnels only to port 443."""

    def log_request(self, *_):
        heard("proxy", self.command, self.path)

    def _is_refused(self, wanted):
        is_known = self.headers["Proxy-Authorization"] == "Basic bWU6bWFkZS11cA=="  # me:made-up
        if not (is_known and wanted):
            self.send_error(403 if is_known else 407)
        return not (is_known and wanted)

    def do_CONNECT(self):
        if self._is_refused(self.path.endswith(":443")):
            return
        self.send_response(200)
        self.end_headers()
        join(self.connection, PUBLIC, 443)
        self.close_connection = True

    def do_GET(self):
        if not self._is_refused(self.path.startswith("http://")):
            body = urllib.request.urlopen(self.path.replace(ONLY_BY_PROXY, PUBLIC)).read()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)


class Server(ThreadingHTTPServer):
    def server_bind(self):
        socketserver.TCPServer.server_bind(self)

    def handle_error(self, *_):
        pass


def make_certificate():
    names = ",".join(f"DNS:{name}" for name in (*NAMES, ONLY_BY_PROXY))
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    files = ["-keyout", "key.pem", "-out", "ca.pem", "-addext", f"subjectAltName={names}"]
    subprocess.run([*command.split(), *files], check=True, stderr=subprocess.DEVNULL)


def certified(server):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("ca.pem", "key.pem")
    server.socket = context.wrap_socket(
        server.socket, server_side=True, do_handshake_on_connect=False
    )
    return server


subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
for address in (PUBLIC, PRIVATE):
    subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
for path, text in {
    "hosts": "127.0.0.1 localhost\n",
    "resolv.conf": "nameserver 127.0.0.1\n",
}.items():
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        subprocess.run(["mount", "--bind", file.name, f"/etc/{path}"], check=True)
make_certificate()
for server in (
    socketserver.UDPServer(("127.0.0.1", 53), Resolver),
    *(Server(("", port), Web) for port in (80, 8080)),
    certified(Server(("", 443), Web)),
    Server((PUBLIC, 3128), Proxy),
    Server(("127.0.0.1", 3128), Proxy),
    certified(Server((PUBLIC, 3129), Proxy)),
    Server((PUBLIC, 1080), Socks),
    Server(("", 22), Greeter),
):
    threading.Thread(target=server.serve_forever, daemon=True).start()
print("ready", flush=True)
sys.stdin.read()
