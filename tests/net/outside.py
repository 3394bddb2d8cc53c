"""Runs its arguments in a made-up world: a network of its own, with an echo server on every
address of it. Start it in new user, mount and network namespaces."""

import socket
import socketserver
import subprocess
import sys
import tempfile
import threading

HOSTS = """\
127.0.0.1 localhost sneaky.test
192.0.2.10 outside.test
2001:db8::10 six.test
"""
ADDRESSES = ("192.0.2.10", "10.1.2.3", "169.254.7.7", "2001:db8::10")


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)
        self.request.sendall(b"@" + self.request.getsockname()[0].removeprefix("::ffff:").encode())


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6
    daemon_threads = True
    request_queue_size = 64


subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
for address in ADDRESSES:
    subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
for path, text in {"/etc/hosts": HOSTS, "/etc/resolv.conf": "nameserver 127.0.0.1\n"}.items():
    with tempfile.NamedTemporaryFile("w") as file:
        file.write(text)
        file.flush()
        subprocess.run(["mount", "--bind", file.name, path], check=True)
threading.Thread(target=Server(("::", 443), Echo).serve_forever, daemon=True).start()
sys.exit(subprocess.run(sys.argv[1:]).returncode)
