"""A made-up network whose server wants a key, until its input ends. Start it in new user, mount
and network namespaces, in the directory that it is to serve.

Under /open/ it asks for nothing. It serves git repositories at /NAME.git, an echo of the request's
headers at /echo, and files elsewhere. Each request is a line of JSON in the file `heard`. The keys
that it accepts are the lines of the file `keys`.
"""

import base64
import json
import os
import select
import socket
import socketserver
import ssl
import subprocess
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

PUBLIC = "192.0.2.10"
NAMES = ("api.test", "git.test", "other.test", "registry.test", "a.wild.test", "proxy.test")
ONLY_BY_PROXY = "far.test"


def note(**fields):
    with open("heard", "a") as file:
        file.write(json.dumps(fields) + "\n")


class Web(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command != "HEAD" else b"")

    def read_body(self):
        if self.headers["Transfer-Encoding"] != "chunked":
            return self.rfile.read(int(self.headers["Content-Length"] or 0))
        body = b""
        while True:
            size = int(self.rfile.readline(), 16)
            body += self.rfile.read(size + 2)[:-2]
            if not size:
                return body

    def key(self):
        scheme, _, key = (self.headers["Authorization"] or "").rpartition(" ")
        if scheme.lower() == "basic":
            user, _, password = base64.b64decode(key).decode().partition(":")
            return password or user
        return key or self.headers["X-Api-Key"]

    def serve_git(self, body):
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": os.getcwd(),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "someone",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers["Content-Type"] or "",
            "HTTP_CONTENT_ENCODING": self.headers["Content-Encoding"] or "",
        }
        output = subprocess.check_output(
            ["git", "http-backend"], input=body, env=os.environ | variables
        )
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        headers.pop("Content-Length", None)
        self.reply(int(headers.pop("Status", "200")[:3]), content, headers.items())

    def serve(self):
        body, key = self.read_body(), self.key()
        note(host=self.headers["Host"], method=self.command, path=self.path, key=key)
        if not self.path.startswith("/open/") and key not in Path("keys").read_text().split():
            self.reply(401, b"who are you?", [("WWW-Authenticate", 'Basic realm="test"')])
        elif ".git/" in self.path:
            self.serve_git(body)
        elif self.path == "/echo":
            self.reply(200, str(self.headers).encode())
        elif self.command == "GET":
            super().do_GET()
        elif self.command == "HEAD":
            super().do_HEAD()
        else:
            self.reply(200, b"done")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = serve


class Proxy(Web):
    """A company's proxy, which wants a login."""

    def do_CONNECT(self):
        self.close_connection = True
        if self.headers["Proxy-Authorization"] != "Basic bWU6bWFkZS11cA==":  # me:made-up
            self.send_error(407)
            return
        note(tunnel=self.path)
        self.send_response(200)
        self.end_headers()
        with socket.create_connection((PUBLIC, int(self.path.rpartition(":")[2]))) as far:
            ends = {far: self.connection, self.connection: far}
            while data := (ready := select.select(ends, [], [])[0][0]).recv(1 << 16):
                ends[ready].sendall(data)


class Server(ThreadingHTTPServer):
    def server_bind(self):
        socketserver.TCPServer.server_bind(self)

    def handle_error(self, *_):
        pass


def make_certificates(names):
    """Write ca.pem, and server.pem and server.key for those subject alternative names."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for rest in (
        "-subj /CN=Company -keyout ca.key -out ca.pem -addext keyUsage=critical,keyCertSign",
        "-subj /CN=server -keyout server.key -out server.pem -CA ca.pem -CAkey ca.key "
        f"-addext basicConstraints=CA:FALSE -addext subjectAltName={','.join(names)}",
    ):
        subprocess.run(f"{request} {rest}".split(), check=True, capture_output=True)


def certified(server):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    server.socket = context.wrap_socket(
        server.socket, server_side=True, do_handshake_on_connect=False
    )
    return server


def main():
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["ip", "address", "add", PUBLIC, "dev", "lo"], check=True)
    hosts = f"127.0.0.1 localhost\n{PUBLIC} {' '.join(NAMES)}\n"
    for path, text in {"hosts": hosts, "resolv.conf": "nameserver 127.0.0.1\n"}.items():
        with tempfile.NamedTemporaryFile("w") as file:
            file.write(text)
            file.flush()
            subprocess.run(["mount", "--bind", file.name, f"/etc/{path}"], check=True)
    make_certificates(f"DNS:{name}" for name in (*NAMES, ONLY_BY_PROXY, "localhost"))
    for server in (
        *(Server(("", port), Web) for port in (80, 8080)),
        *(certified(Server(("", port), Web)) for port in (443, 8443)),
        Server((PUBLIC, 3128), Proxy),
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main()
