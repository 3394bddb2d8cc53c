"""Driving local_peer.py in the cells of a session."""

import socket
from contextlib import contextmanager
from pathlib import Path

from support import PYTHON

AGENT = ("--agent", "claude")
WIDENED = ("--env", "WIDENED=1")


@contextmanager
def peer(box, *options, words=()):
    """A run that stays. Yields a function that evaluates an expression there."""
    if not (program := box.project / "peer.py").exists():
        program.write_text(Path(__file__).with_name("local_peer.py").read_text())
    argv = ["shadow", "run", "-q", *options, "--", PYTHON, "peer.py", "obey()", *words]
    with box.started(*argv, stdin=-1) as process:

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            line = process.stdout.readline()
            assert line, process.stderr.read()
            return line.strip()

        evaluate("'ready'")
        yield evaluate
        process.communicate("")


def run_peer(box, program, *options, **more):
    return box.shadow("run", "-q", *options, "--", PYTHON, "peer.py", program, **more)


@contextmanager
def unserved_port():
    """A port of the host that refuses connections, and that no other program can take."""
    with socket.socket() as held:
        held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]
