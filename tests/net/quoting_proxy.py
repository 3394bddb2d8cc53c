"""A proxy that gives no tunnels, and quotes each request in its answer. It prints its port."""

import base64
import gzip
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_CONNECT(self):
        self.send_error(403)

    def do_GET(self):
        _, status, framing = self.path.rsplit("/", 2)
        login = self.headers["Proxy-Authorization"]
        decoded = base64.b64decode(login.split()[1]).decode() if status != "200" else ""
        page = f"{self.headers}link={quote(login, safe='')} {decoded} the-end".encode()
        self.send_response(int(status))
        self.send_header("X-Echo", login)
        if "gzip" in self.headers.get("Accept-Encoding", ""):
            self.send_header("Content-Encoding", "gzip")
            page = gzip.compress(page)
        if framing == "chunked":
            self.send_header("Transfer-Encoding", "chunked")
            parts = [page[at : at + 7] for at in range(0, len(page), 7)]
            page = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in [*parts, b""])
        elif framing == "length":
            self.send_header("Content-Length", str(len(page)))
        else:
            self.close_connection = True
        self.end_headers()
        self.wfile.write(page)


if __name__ == "__main__":
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    print(server.server_port, flush=True)
    server.serve_forever()
