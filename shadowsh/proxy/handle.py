"""The supervisor's side of the credential proxy. It imports nothing heavy.

proxy = CredentialProxy()                       # starts nothing
bundle += proxy.certificates(["github.com"])    # before the command starts
proxy.connection(inner, target, caller).carry() # in the connection's own thread
"""

import os
import socket
import struct
import subprocess
import threading
from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol

from msgspec import msgpack

from shadowsh import places
from shadowsh.errors import ShadowError, explain
from shadowsh.linux import frames
from shadowsh.proxy.messages import Kind, Problem, Question, Target, Use
from shadowsh.proxy.roots import read_roots

_LARGEST_REPORT = 1 << 18
_TO_START = ("HOME", "LD_LIBRARY_PATH", "PATH", "PYTHONUSERBASE")  # what Python may need
# Or glibc gives each block of a download back to the kernel, and faults the next one in.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2 << 20), "MALLOC_TRIM_THRESHOLD_": str(8 << 20)}
_STOPPED = Problem(
    "stopped", "the credential proxy has stopped", "run the command again, which restarts it"
)


class Caller(Protocol):
    """What the proxy needs for one connection. Each method runs in the thread of `carry`."""

    def dial(self) -> socket.socket:
        """Connect to the target, through a company proxy's tunnel if there is one.

        It is called for the first request, and again whenever the host has closed its end. The
        socket becomes the proxy's. Raise OSError or ShadowError to fail: the client gets a 502
        with that cause.
        """

    def ask(self, question: Question) -> bool:
        """Whether a request under an `ask` rule may go on. Only that request waits."""

    def used(self, use: Use) -> None:
        """Note a use of a credential. It is sent before the client gets the reply."""

    def counted(self, sent: int, received: int) -> None:
        """Add to the connection's counts of bytes, as the client sent and received them."""

    def problem(self, problem: Problem) -> None:
        """Tell the person why a client cannot work."""


class Connection:
    """One connection from a cell, which the proxy serves."""

    def __init__(
        self, proxy: "CredentialProxy", inner: socket.socket, target: Target, caller: Caller
    ) -> None:
        self._proxy, self._inner, self._target, self._caller = proxy, inner, target, caller
        self._lock = threading.Lock()
        self._outer: socket.socket | None = None
        self._is_cut = False

    def carry(self) -> None:
        """Serve the connection until it ends. The caller still owns the cell's socket."""
        ours, theirs = socket.socketpair()
        try:
            with ours:
                with theirs:
                    self._proxy.hand_over(self._target, self._inner, theirs)
                is_orderly = self._answer(ours)
        except (OSError, ShadowError):
            is_orderly = None
        if is_orderly is None and not self._is_cut:
            self._caller.problem(_STOPPED)
        if not is_orderly:
            self.cut()
        self._keep(None)

    def cut(self) -> None:
        """End the connection at once, from any thread. `carry` returns when no callback runs."""
        with self._lock:
            self._is_cut = True
            for end in filter(None, (self._inner, self._outer)):
                with suppress(OSError):  # it has ended already
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                    end.shutdown(socket.SHUT_RDWR)

    def _answer(self, channel: socket.socket) -> bool | None:
        """Answer the proxy. Returns whether all ended in good order, or None if the proxy went."""
        caller = self._caller
        while frame := frames.receive(channel, _LARGEST_REPORT):
            frame.close_descriptors()
            if frame.kind == Kind.DIAL:
                self._dial(channel)
            elif frame.kind == Kind.ASK:
                agreed = caller.ask(msgpack.decode(frame.payload, type=Question))
                frames.send(channel, Kind.ASK, msgpack.encode(agreed and not self._is_cut))
            elif frame.kind == Kind.ROOTS:  # the proxy itself may not read the person's files
                roots = read_roots(self._target.trust)
                frames.send_long(channel, Kind.ROOTS, msgpack.encode(roots))
            elif frame.kind == Kind.USED:
                caller.used(msgpack.decode(frame.payload, type=Use))
            elif frame.kind == Kind.COUNTED:
                caller.counted(*msgpack.decode(frame.payload, type=tuple[int, int]))
            elif frame.kind == Kind.PROBLEM:
                if not self._is_cut:  # else the cut is its cause
                    caller.problem(msgpack.decode(frame.payload, type=Problem))
            else:
                return msgpack.decode(frame.payload, type=bool)
        return None

    def _dial(self, channel: socket.socket) -> None:
        why = "the connection was cut"
        try:
            outer = None if self._is_cut else self._caller.dial()
        except ShadowError as error:
            outer, why = None, error.message
        except OSError as error:
            outer, why = None, error.strerror or str(error)
        self._keep(outer)
        if outer and not self._is_cut:
            frames.send(channel, Kind.DIAL, descriptors=[outer.fileno()])
        else:
            frames.send(channel, Kind.DIAL, why.encode(errors="replace"))

    def _keep(self, outer: socket.socket | None) -> None:
        """Hold the outer socket, for `cut`, and close the one before."""
        with self._lock:
            earlier, self._outer = self._outer, outer
        if earlier:
            earlier.close()


class CredentialProxy:
    """A session's proxy. Its process starts at the first use, and ends when this one does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def __enter__(self) -> "CredentialProxy":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> int | None:
        """The proxy's process, if it has been started."""
        return running[0].pid if (running := self._running) else None

    def certificates(self, hosts: Iterable[str]) -> bytes:
        """The certificates, in PEM, that clients must trust to reach these hosts through us.

        A host is a name, "*.NAME" or an IP address, with no port. Each gets a certificate
        authority that can vouch for it alone, and whose key is only in the proxy's memory. The
        result has all that were made so far, so it only grows, and a client that holds an earlier
        result keeps working. If the process has died, a new one starts, with new authorities: so
        call this before each command, and compare. Raises ShadowError.
        """
        with self._lock:
            if self._running and frames.has_hung_up(self._running[1]):
                self._stop()
            try:
                control = self._start()
                with suppress(ConnectionError):  # it could not start, and has said why
                    frames.send(control, Kind.CERTIFICATES, msgpack.encode(list(hosts)))
                answer = frames.receive(control)
            except OSError as error:
                raise explain("start the credential proxy", error) from error
            if answer and answer.kind == Kind.CERTIFICATES:
                return answer.payload
        why = answer.payload.decode() if answer else "it ended; see the session's supervisor.log"
        raise ShadowError(f"cannot start the credential proxy: {why}", "shadow doctor")

    def connection(self, inner: socket.socket, target: Target, caller: Caller) -> Connection:
        """Prepare to serve a connection that was accepted in a cell, with nothing read from it.

        The client may speak TLS or plain HTTP. It is cut off if it speaks anything else.
        """
        return Connection(self, inner, target, caller)

    def hand_over(self, target: Target, inner: socket.socket, channel: socket.socket) -> None:
        """Give the process a connection. It is for `Connection.carry`."""
        with self._lock:
            passed = [inner.fileno(), channel.fileno()]
            frames.send(self._start(), Kind.CARRY, msgpack.encode(target), passed)

    def close(self) -> None:
        """End the process, and so every connection."""
        with self._lock:
            self._stop()

    def _start(self) -> socket.socket:
        if not self._running:
            ours, theirs = socket.socketpair()
            with ours, theirs:
                process = subprocess.Popen(
                    places.python_command("shadowsh.proxy.process"),
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    cwd="/",
                    env={key: os.environ[key] for key in _TO_START if key in os.environ} | _MALLOC,
                    start_new_session=True,
                )
                self._running = process, ours.dup()
        return self._running[1]

    def _stop(self) -> None:
        if self._running:
            (process, control), self._running = self._running, None
            control.close()
            process.kill()
            process.wait()
