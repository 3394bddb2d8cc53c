"""The real proxy between a test's client and a scripted host, both on the loopback."""

import http.client
import queue
import socket
import ssl
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

from shadowsh.proxy.messages import Credential, Target, Trust

from support import EVENT_SECONDS, wait_until

HOST = "api.test"
VALUE = "made-up-Zq8/x+Lr2Vw9Tn4Kb7Yc1Hd6Mf3Gs5Pj0"
STAND_IN = "stand-in-0123456789abcdef0123456789abcdef"
BEARER = {"Authorization": f"Bearer {STAND_IN}"}
assert len(VALUE) == len(STAND_IN)


def certify(directory, *names):
    """A certificate that is its own authority, with its key."""
    path = directory / f"{names[0]}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    alternatives = ",".join(f"IP:{n}" if n[0].isdigit() else f"DNS:{n}" for n in names)
    files = ["-keyout", path, "-out", path, "-addext", f"subjectAltName={alternatives}"]
    subprocess.run([*command.split(), *files], check=True, stderr=subprocess.DEVNULL)
    return path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def __getattr__(self, name):
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._serve

    def _serve(self):
        self.server.heard.append((self.command, self.path, self.headers))
        self.server.script(self)

    def log_message(self, *_):
        pass

    def parts(self):
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size)
                self.rfile.readline()
            assert self.rfile.readline() == b"\r\n"
        else:
            yield self.rfile.read(int(self.headers["Content-Length"] or 0))

    def body(self):
        return b"".join(self.parts())

    def start(self, headers, status=200):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def say(self, body=b"", headers=(), status=200):
        self.start({"Content-Length": len(body), **dict(headers)}, status)
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def chunk(self, data):
        self.wfile.write(b"%x\r\n%b\r\n" % (len(data), data))


class Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, certificate):
        super().__init__(("127.0.0.1", 0), Handler)
        self.heard, self.script = [], lambda handler: handler.say(handler.body() or b"ok")
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.load_cert_chain(certificate)

    def finish_request(self, request, address):
        with suppress(OSError, ValueError):
            if request.recv(1, socket.MSG_PEEK) == b"\x16":
                request = self.context.wrap_socket(request, server_side=True)
            with request:
                Handler(request, address, self)


class Rig(ExitStack):
    """It plays the supervisor. Set `host`, `credentials` or `trust` before a request."""

    def __init__(self, proxy, certificate, directory):
        super().__init__()
        self.proxy, self.host, self.trust = proxy, HOST, Trust((str(certificate),))
        self.credentials = (Credential("TOKEN", STAND_IN, VALUE),)
        self.uses, self.problems, self.connections = [], [], []
        self.questions, self.answers = queue.Queue(), queue.Queue()
        self.dials = self.sent = self.received = self.ended = 0
        self.server = self.enter_context(Server(certificate))
        self.heard = self.server.heard
        self.bundle = directory / "bundle.pem"
        self.bundle.write_bytes(proxy.certificates([HOST, "localhost"]))
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self.callback(self._listener.shutdown, socket.SHUT_RDWR)
        self.callback(lambda: [each.cut() for each in self.connections])
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                inner, _ = self._listener.accept()
                threading.Thread(target=self._carry, args=(inner,), daemon=True).start()

    def _carry(self, inner):
        with inner:
            target = Target(self.host, self.port, self.credentials, self.trust)
            self.connections.append(connection := self.proxy.connection(inner, target, self))
            connection.carry()
        self.ended += 1

    def dial(self):
        self.dials += 1
        outer = socket.create_connection(self.server.server_address)
        self.server.handle_request()
        return outer

    def ask(self, question):
        self.questions.put(question)
        return self.answers.get(timeout=EVENT_SECONDS)

    def used(self, use):
        self.uses.append(use)

    def counted(self, sent, received):
        self.sent += sent
        self.received += received

    def problem(self, problem):
        self.problems.append(problem)

    def limit(self, allow=None, ask=()):
        self.credentials = (Credential("TOKEN", STAND_IN, VALUE, allow, ask),)

    def serve(self, script):
        self.server.script = script

    def first_problem(self):
        wait_until(lambda: self.problems)
        return self.problems[0]

    def connect(self, *, tls=True, name=None):
        connection = socket.create_connection(("127.0.0.1", self.port), EVENT_SECONDS)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.load_verify_locations(self.bundle)
            context.verify_flags |= ssl.VERIFY_X509_STRICT
            connection = context.wrap_socket(connection, server_hostname=name or self.host)
        return self.enter_context(connection)

    def client(self, **options):
        client = http.client.HTTPConnection(self.host, self.port)
        client.sock, client.auto_open = self.connect(**options), False
        return client

    def fetch(self, method="GET", path="/", headers=BEARER, body=None, client=None, **options):
        client = client or self.client(**options)
        client.request(method, path, body, headers)
        reply = client.getresponse()
        reply.body = reply.read()
        return reply

    def raw(self, data, **options):
        """All that comes back, until the proxy closes the connection."""
        connection = self.connect(**options)
        connection.sendall(data)
        return b"".join(iter(lambda: connection.recv(1 << 16), b""))

    def curl(self, *arguments, path="/", **options):
        route = ["--noproxy", "*", "--resolve", f"{self.host}:{self.port}:127.0.0.1"]
        url = f"https://{self.host}:{self.port}{path}"
        argv = ["curl", "-q", "-sS", "--cacert", self.bundle, *route, *arguments, url]
        return subprocess.run(argv, capture_output=True, timeout=EVENT_SECONDS, **options)
