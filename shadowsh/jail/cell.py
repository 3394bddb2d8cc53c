"""A running cell, as the supervisor holds it."""

import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, suppress
from functools import partial

import msgspec

from shadowsh import places
from shadowsh.errors import ShadowError
from shadowsh.jail.mounts import CellSpec
from shadowsh.jail.notifications import BeforeRename, answer_renames, prepare_rename
from shadowsh.linux import frames, processes, terminals
from shadowsh.linux.tree import Tree, closing
from shadowsh.net.gateway import Gateway
from shadowsh.wire import Kind, decode_error

GRACE_SECONDS = 2.0

_INIT_PID = 1
_BUILD_SECONDS = 60
# The builder's interpreter may need these to start. Its init gets no variable at all.
_BUILDER_VARIABLES = ("HOME", "LD_LIBRARY_PATH", "PYTHONUSERBASE")


class Cell:
    def __init__(self, spec: CellSpec, before_rename: BeforeRename) -> None:
        self._lock = threading.Lock()
        self._is_closed = False
        with ExitStack() as stack:
            self._channel, theirs = socket.socketpair()
            stack.enter_context(self._channel)
            self._channel.settimeout(_BUILD_SECONDS)
            with theirs:
                builder = subprocess.Popen(
                    places.python_command("shadowsh.jail.builder"),
                    stdin=theirs.fileno(),
                    env={"PATH": os.defpath + ":/sbin"}
                    | {name: os.environ[name] for name in _BUILDER_VARIABLES if name in os.environ},
                )
            frames.send(self._channel, Kind.RUN, msgspec.msgpack.encode(spec))
            builder.wait()
            self._init = os.pidfd_open(self._expect(Kind.STARTED).number)
            stack.callback(self._end_init)

            handles = self._expect(Kind.HANDLES).descriptors
            network, root, *listener = (stack.enter_context(closing(each)) for each in handles)
            self._root = stack.enter_context(Tree(f"/proc/self/fd/{root}"))
            self._proc = stack.enter_context(Tree(f"/proc/self/fd/{root}/proc"))
            if spec.network:
                takes = partial(prepare_rename, before_rename=before_rename)
                stack.enter_context(Gateway(network, listener[0], takes))
            elif listener:
                answer_renames(listener[0], before_rename)
            self._expect(Kind.STARTED)
            self._resources = stack.pop_all()

    def _expect(self, kind: int) -> frames.Frame:
        frame = frames.receive(self._channel)
        if frame and frame.kind == Kind.FAILED:
            raise decode_error(frame.payload)
        if frame is None or frame.kind != kind:
            raise ShadowError("cannot start the jail: its first process died", "shadow doctor")
        return frame

    def _end_init(self) -> None:
        """Returns once the kernel has ended every process of the cell."""
        with closing(self._init), suppress(ProcessLookupError, ChildProcessError):
            signal.pidfd_send_signal(self._init, signal.SIGKILL)
            os.waitid(os.P_PIDFD, self._init, os.WEXITED)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            resources = self._resources.pop_all()
        resources.close()  # unlocked, since it waits for threads that may be asking about us

    def is_alive(self) -> bool:
        return os.waitid(os.P_PIDFD, self._init, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def new_keeper(self) -> socket.socket:
        """A channel to a new process in the cell, which will run one command."""
        ours, theirs = socket.socketpair()
        with theirs, self._lock:
            frames.send(self._channel, Kind.RUN, descriptors=[theirs.fileno()])
        return ours

    def has_directory(self, path: bytes) -> bool:
        found = self._root.try_open(path.lstrip(b"/") or b".", os.O_PATH | os.O_DIRECTORY)
        if found is not None:
            os.close(found)
        return found is not None

    def open_device(self, name: bytes, flags: int) -> int:
        return self._root.open(b"dev/" + name, flags | os.O_NOCTTY)

    def open_terminal(self) -> tuple[int, int]:
        """The two ends of a new PTY: ours, and the command's."""
        master = self.open_device(b"pts/ptmx", os.O_RDWR)
        terminals.unlock(master)
        return master, terminals.open_peer(master)

    def has_processes(self, under: int = _INIT_PID) -> bool:
        return self._signal_all(under, 0)

    def has_file_watchers(self) -> bool:
        with self._lock:
            found = [] if self._is_closed else processes.descendants(self._proc, _INIT_PID)
            return any(processes.watches_files(self._proc, pid) for pid in found)

    def _signal_all(self, under: int, number: int) -> bool:
        with self._lock:
            if self._is_closed:
                return False
            found = processes.descendants(self._proc, under)
            for pid in found:
                processes.send_signal(self._proc, pid, number)
        return bool(found)

    def end_processes(self, under: int = _INIT_PID, *, gently: bool) -> None:
        """End all that descends from a keeper, or from init. Gently is TERM first."""
        if gently:
            self._signal_all(under, signal.SIGTERM)
            self._signal_all(under, signal.SIGCONT)
            self._repeat_until_gone(under, 0)
        self._repeat_until_gone(under, signal.SIGKILL)

    def _repeat_until_gone(self, under: int, number: int) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        while self._signal_all(under, number) and time.monotonic() < deadline:
            time.sleep(0.01)
