"""Stand-ins for parts of a host: a server on a Unix socket, a serial port, and WSL's listener."""

import os
import socket
import threading
import tty
from contextlib import contextmanager, suppress

from support import PYTHON

# As WSL 2 does with mirrored networking. It watches only acct(2). A process outside the filter
# holds the listener, until the last process under the filter has gone.
_LISTEN = """
import os, select, signal, socket, sys, pyseccomp as s
from shadowsh.linux import namespaces, seccomp
ours, holders = socket.socketpair()
if not os.fork():
    if not os.fork():
        os.setsid(), os.chdir("/"), os.dup2(holders.fileno(), 0), os.closerange(1, 1024)
        waiting = select.poll()
        waiting.register(socket.recv_fds(socket.socket(fileno=0), 1, 1)[1][0], select.POLLHUP)
        waiting.poll()
    os._exit(0)
os.wait()
rules = s.SyscallFilter(s.ALLOW)
rules.add_rule(s.NOTIFY, "acct")
with open(os.memfd_create("filter"), "w+b", buffering=0) as file:
    rules.export_bpf(file)
    namespaces.forbid_new_privileges()
    socket.send_fds(ours, [b"."], [seccomp.load(os.pread(file.fileno(), 4096, 0), listen=True)])
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
os.execvp(sys.argv[1], sys.argv[1:])
"""
UNDER_A_LISTENER = [PYTHON, "-Ic", _LISTEN]

_ASK = "import socket as s, sys; c = s.socket(s.AF_UNIX); c.connect(sys.argv[1]); \
print(c.recv(99).decode())"


def ask(path):
    """A command that prints what the server at `path` says."""
    return [PYTHON, "-Ic", _ASK, str(path)]


@contextmanager
def unix_server(path, word="pong"):
    def serve():
        with suppress(OSError):
            while True:
                with listener.accept()[0] as client:
                    client.sendall(word.encode())

    path.parent.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        directory = os.open(path.parent, os.O_PATH)  # since an address has at most 107 bytes
        listener.bind(f"/proc/self/fd/{directory}/{path.name}")
        os.close(directory)
        listener.listen()
        (thread := threading.Thread(target=serve)).start()
        try:
            yield path
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
            path.unlink()


@contextmanager
def serial_port(link):
    """A virtual one, as socat and QEMU make. Yields its far end."""
    far, near = os.openpty()
    tty.setraw(near)
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(os.ttyname(near))
    try:
        yield far
    finally:
        os.close(far)
        os.close(near)
