"""A made-up network whose server wants a key, until its input ends. Start it in new user, mount
and network namespaces, in the directory that it is to serve.

Under /open/ it asks for nothing. It serves git repositories at /NAME.git, an echo of the request's
headers at /echo, and files elsewhere. Each request is a line of JSON in the file `heard`. The keys
that it accepts are the lines of the file `keys`.
"""

import base64
import json
import os
import subprocess
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import worldparts
from worldparts import ONLY_BY_PROXY, PROXY_LOGIN, PUBLIC, Server, certified, join

NAMES = ("api.test", "git.test", "other.test", "registry.test", "a.wild.test", "proxy.test")
PRIVATE, PRIVATE_NAME = "10.1.2.3", "inner.test"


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
        if self.headers["Proxy-Authorization"] != PROXY_LOGIN:
            self.send_error(407)
            return
        note(tunnel=self.path)
        self.send_response(200)
        self.end_headers()
        join(self.connection, PUBLIC, int(self.path.rpartition(":")[2]))


class Socks(worldparts.Socks):
    def note(self, target):
        note(tunnel=target)


worldparts.set_up_network(
    [PUBLIC, PRIVATE], f"{PUBLIC} {' '.join(NAMES)}\n{PRIVATE} {PRIVATE_NAME}\n"
)
worldparts.make_certificates([*NAMES, PRIVATE_NAME, ONLY_BY_PROXY, "localhost"])
worldparts.serve_until_input_ends(
    *(Server(("", port), Web) for port in (80, 8080)),
    *(certified(Server(("", port), Web)) for port in (443, 8443)),
    Server((PUBLIC, 3128), Proxy),
    certified(Server((PUBLIC, 3129), Proxy)),
    Server((PUBLIC, 1080), Socks),
)
