"""A made-up world, until its input ends: a network with a resolver, web servers and proxies.
Start it in new user, mount and network namespaces, in the directory that it is to serve.
Each query and request that arrives is added to the file `heard`."""

import functools
import socketserver
import urllib.request
from http.server import SimpleHTTPRequestHandler

import worldparts
from worldparts import ONLY_BY_PROXY, PROXY_LOGIN, PUBLIC, Server, certified, join

from shadowsh.net import dns
from shadowsh.policy import addresses

PRIVATE = "10.1.2.3"
NAMES = {
    **dict.fromkeys(("good.test", "evil.test", "a.wild.test", "wild.test", "proxy.test"), PUBLIC),
    **dict.fromkeys(("pypi.org", "registry.npmjs.org"), PUBLIC),
    **dict.fromkeys(("nas.home.arpa", "git.corp.test"), PUBLIC),
    "inner.test": PRIVATE,
    "sneaky.test": "127.0.0.1",
}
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


class Greeter(socketserver.StreamRequestHandler):
    """It speaks first, as ssh and SMTP servers do, and then repeats a line."""

    def handle(self):
        self.wfile.write(b"hello\n")
        self.wfile.write(self.rfile.readline())


class Socks(worldparts.Socks):
    def note(self, target):
        heard("socks", target)


class Proxy(Web):
    """It wants a login, and gives tunnels only to port 443."""

    def log_request(self, *_):
        heard("proxy", self.command, self.path)

    def _is_refused(self, wanted):
        is_known = self.headers["Proxy-Authorization"] == PROXY_LOGIN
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


worldparts.set_up_network([PUBLIC, PRIVATE])
worldparts.make_certificates([*NAMES, ONLY_BY_PROXY])
worldparts.serve_until_input_ends(
    socketserver.UDPServer(("127.0.0.1", 53), Resolver),
    *(Server(("", port), Web) for port in (80, 8080)),
    certified(Server(("", 443), Web)),
    Server((PUBLIC, 3128), Proxy),
    Server(("127.0.0.1", 3128), Proxy),
    certified(Server((PUBLIC, 3129), Proxy)),
    Server((PUBLIC, 1080), Socks),
    Server(("", 22), Greeter),
)
