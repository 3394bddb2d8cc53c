"""Servers and clients on localhost, for the jail and for the tests. As a program, it runs the
Python that it is given, with these names."""

import contextlib
import os
import socket
import subprocess
import sys
import threading
import time

PATIENCE = 60


def serve(word, port, host="127.0.0.1"):
    """Greet each client with a word, echo what it sends, and say "end" once it has finished."""

    def attend(client):
        with client, contextlib.suppress(OSError):
            client.sendall(f"{word}\n".encode())
            while data := client.recv(1 << 16):
                client.sendall(data)
            client.sendall(b"end")

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=attend, args=[server.accept()[0]], daemon=True).start()

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    server = socket.create_server((host, port), family=family)
    threading.Thread(target=accept, daemon=True).start()
    return server


def stop(server):
    server.shutdown(socket.SHUT_RDWR)
    server.close()


def ask(port, host="127.0.0.1"):
    """A server's greeting; or "refused" or "reset"."""
    try:
        with socket.create_connection((host, port), PATIENCE) as connection:
            return connection.makefile().readline().strip() or "reset"
    except ConnectionRefusedError:
        return "refused"
    except ConnectionResetError:
        return "reset"


def get(port):
    """The start of the reply to an HTTP request; nothing if it fails."""
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"GET / HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n".encode())
        return connection.recv(99)
    return b""


def wait_for(word, port):
    """Poll until that is the answer."""
    deadline = time.monotonic() + PATIENCE
    while (answer := ask(port)) != word and time.monotonic() < deadline:
        time.sleep(0.01)
    return answer


def in_shell(program):
    """Start a program through a shell, as an agent does, and wait for its first line."""
    words = ["bash", "-c", '"$@"', "-", sys.executable, os.path.abspath(__file__), program]
    process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    return process, process.stdout.readline().strip()


def obey():
    """Print the value of each line of the input."""
    for line in sys.stdin:
        print(eval(line, globals()), flush=True)


if __name__ == "__main__":
    exec(sys.argv[1])
