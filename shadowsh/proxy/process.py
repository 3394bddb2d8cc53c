"""The program that is the credential proxy. Its stdin is a socket to the supervisor."""

import os
import socket
import sys
import threading
import traceback
from contextlib import suppress

from msgspec import msgpack

from shadowsh.linux import frames
from shadowsh.linux.handles import open_process
from shadowsh.linux.waiting import wait_readable
from shadowsh.proxy import confinement
from shadowsh.proxy.authorities import Authorities
from shadowsh.proxy.conversation import Conversation, Shared
from shadowsh.proxy.messages import Kind, Target


def _carry(frame: frames.Frame, shared: Shared) -> None:
    inner, channel = (socket.socket(fileno=each) for each in frame.descriptors)
    with inner, channel:
        try:
            Conversation(inner, channel, msgpack.decode(frame.payload, type=Target), shared).serve()
        except Exception as error:  # its text could quote a value, so the log gets only its place
            place = "".join(traceback.format_tb(error.__traceback__))
            print(f"credential proxy: {type(error).__name__}\n{place}", end="", file=sys.stderr)


def _serve(control: socket.socket, supervisor: int, shared: Shared) -> None:
    while supervisor not in wait_readable(control.fileno(), supervisor):
        if (frame := frames.receive(control)) is None:
            return
        if frame.kind == Kind.CERTIFICATES:
            hosts = msgpack.decode(frame.payload, type=list[str])
            try:
                frames.send(control, frame.kind, shared.authorities.certificates(hosts))
            except ValueError as error:
                frames.send(control, Kind.PROBLEM, f"a host is not valid: {error}".encode())
            continue
        try:
            threading.Thread(target=_carry, args=(frame, shared), daemon=True).start()
        except RuntimeError:  # out of threads
            frame.close_descriptors()


def main() -> None:
    """Give up all that is not needed, and serve until the supervisor ends."""
    confinement.hide_memory()
    control = socket.socket(fileno=0)
    try:
        supervisor = open_process(os.getppid())
        shared = Shared()
        Authorities().context_for("localhost")  # which loads what the libraries load late
        "localhost".encode("idna")
        confinement.confine()
    except OSError as error:
        frames.send(control, Kind.PROBLEM, str(error).encode())
    else:
        with suppress(ConnectionError):  # the supervisor has gone
            _serve(control, supervisor, shared)
    os._exit(0)


if __name__ == "__main__":
    main()
