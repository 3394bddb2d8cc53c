"""A running cell, as the supervisor holds it."""

import os
import signal
import socket
import stat
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress

import msgspec

from shadowsh.config.hosts import Rule
from shadowsh.errors import ShadowError
from shadowsh.jail.layers import ATTRIBUTES
from shadowsh.jail.mounts import Access, CellSpec
from shadowsh.jail.spare import take_builder
from shadowsh.linux import frames, mounts, processes, terminals
from shadowsh.linux.handles import WAIT_BY_DESCRIPTOR, open_process, signal_process
from shadowsh.linux.proctables import ProcTables
from shadowsh.linux.tree import Tree, closing
from shadowsh.net.asking import Person
from shadowsh.net.gateway import Gateway
from shadowsh.net.localhost import SharedLocalhost
from shadowsh.net.outbound import Outbound
from shadowsh.net.standing import StandingGateway
from shadowsh.protocol.blocklog import BlockLog
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.trafficlog import ConnectionRecord
from shadowsh.protocol.wire import Kind, decode_error

GRACE_SECONDS = 2.0

_INIT_PID = 1
_BUILD_SECONDS = 60
_HANDLES_WITH_LISTENER = 4


def _in_throwaway_thread(task: Callable[..., None], *arguments: object) -> None:
    """Run a task in a throwaway thread, since it leaves the thread in another namespace."""
    with ThreadPoolExecutor(1) as thread:
        thread.submit(task, *arguments).result()


class Cell:
    """A set of namespaces with its first process. Someone must answer `notifications`."""

    def __init__(
        self,
        spec: CellSpec,
        outbound: Outbound,
        blocks: BlockLog,
        all_processes: ProcTables,
        person_for: Callable[["Cell"], Person],
    ) -> None:
        self.outbound, self._blocks = outbound, blocks
        self._lock = threading.Lock()
        self._is_closed = False
        self._ending: list[int] = []
        with ExitStack() as stack:
            builder, self._channel = take_builder()
            stack.enter_context(self._channel)
            self._channel.settimeout(_BUILD_SECONDS)
            with suppress(ConnectionError):  # the builder has failed; `_expect` reads why
                frames.send(self._channel, Kind.RUN, msgspec.msgpack.encode(spec))
            os.waitpid(builder, 0)
            self._host_pid = self._expect(Kind.STARTED).number
            self._init = open_process(self._host_pid)
            stack.callback(self._end_init)

            handles = self._expect(Kind.HANDLES).descriptors
            has_listener = len(handles) == _HANDLES_WITH_LISTENER
            if not has_listener:
                handles = [*handles, os.eventfd(0)]  # which never has anything to read
            network, self._mounts, root, listener = map(stack.enter_context, map(closing, handles))
            self._root = stack.enter_context(Tree(f"/proc/self/fd/{root}"))
            self._proc = stack.enter_context(Tree(f"/proc/self/fd/{root}/proc"))
            self._all_processes = all_processes
            all_processes.add(self._proc)
            stack.callback(all_processes.remove, self._proc)
            self.notifications = listener
            kind = Gateway if has_listener else StandingGateway
            self.gateway = kind(network, outbound, self, person_for(self))
            stack.enter_context(self.gateway)
            self._expect(Kind.STARTED)
            self._resources = stack.pop_all()

    def _expect(self, kind: int) -> frames.Frame:
        """The next frame from the starting cell. Raises ShadowError if it is of another kind."""
        frame = frames.receive(self._channel)
        if frame and frame.kind == Kind.FAILED:
            raise decode_error(frame.payload)
        if frame is None or frame.kind != kind:
            raise ShadowError("cannot start the jail: its first process died", "shadow doctor")
        return frame

    def _end_init(self) -> None:
        """Kill init, and wait until the kernel has ended every process of the cell."""
        with closing(self._init), suppress(ProcessLookupError, ChildProcessError):
            signal_process(self._init, signal.SIGKILL)
            os.waitid(WAIT_BY_DESCRIPTOR, self._init, os.WEXITED)

    def close(self) -> None:
        """End every process of the cell, and release what it holds."""
        with self._lock:
            self._is_closed = True
            resources = self._resources.pop_all()
        resources.close()  # unlocked, since it waits for threads that may be asking about us

    def is_alive(self) -> bool:
        """A dying init has closed its channel long before it can be waited for."""
        return not frames.has_hung_up(self._channel) and (
            os.waitid(WAIT_BY_DESCRIPTOR, self._init, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None
        )

    def lineage(self, host_pid: int) -> list[int]:
        """A process and its ancestors up to its keeper, by their pids on the host."""
        with Tree("/proc") as proc:
            return processes.lineage(proc, host_pid, self._host_pid)

    def keeper_of(self, host_pid: int) -> int:
        """The keeper of a process's command, or 0 if the process has already exited."""
        with suppress(OSError, IndexError), Tree("/proc") as proc:
            keeper = processes.lineage(proc, host_pid, self._host_pid)[-1]
            return processes.field(proc, keeper, b"status", b"NSpid")
        return 0

    def report(self, block: Block, keeper: int) -> None:
        """Note a block that a command of this cell has met."""
        self._blocks.note(block, self, keeper)

    def recording(
        self, keeper: int, host: str, port: int
    ) -> AbstractContextManager[ConnectionRecord]:
        """The log's record of a connection from this cell, while it lasts."""
        return self._blocks.traffic.recording(self, keeper, host, port)

    def status(self, path: bytes) -> os.stat_result | None:
        """The lstat of a path as the cell sees it, or None if it is not there."""
        return self._root.status(path.lstrip(b"/"))

    def attach(self, source: int, target: bytes, access: Access) -> None:
        """Mount an open path in the running cell."""
        with closing(self._root.open(target.lstrip(b"/"), os.O_PATH)) as point:
            _in_throwaway_thread(mounts.bind, source, point, ATTRIBUTES[access], self._mounts)

    def hold(self, source: int, target: bytes, access: Access) -> int:
        """As `attach`, and return a descriptor of the new mount."""
        opened = self._root.open(target.lstrip(b"/"), os.O_PATH)
        with closing(opened) as point, ThreadPoolExecutor(1) as thread:
            arguments = source, point, ATTRIBUTES[access], self._mounts
            return thread.submit(mounts.bind_and_hold, *arguments).result()

    def detach_held(self, held: int) -> None:
        """Unmount what `hold` mounted, wherever it is now."""
        _in_throwaway_thread(mounts.unmount_held, self._mounts, held)

    def detach(self, target: bytes) -> None:
        """Unmount a path in the running cell."""
        with self._root.parent(target.lstrip(b"/")) as (directory, name):
            _in_throwaway_thread(mounts.unmount_in, self._mounts, directory, name)

    def listening_ports(self) -> set[int]:
        """The ports on which its own processes listen, on any address."""
        return {listener.port for listener in self.gateway.servers.listening()}

    def share_localhost(
        self, others: Callable[[], list["Cell"]], reserved: Iterable[Rule] = ()
    ) -> None:
        """Let it reach the servers of other cells, except on the ports that `reserved` names."""
        shared = SharedLocalhost(
            self.gateway.servers,
            lambda: [cell.gateway.servers for cell in others()],
            self.outbound.rules,
            reserved,
        )
        with self._lock:
            self._resources.callback(shared.close)
        self.gateway.shared = shared
        if isinstance(self.gateway, StandingGateway):
            shared.keep_following()

    def follow_servers(self) -> None:
        """Take note of new servers at once, if this cell's connections are not announced."""
        if self.gateway.shared and isinstance(self.gateway, StandingGateway):
            self.gateway.shared.follow()

    def list_processes(self) -> list[processes.Process]:
        """Its processes, without init and the keepers."""
        with self._lock, Tree("/proc") as proc:
            return (
                [] if self._is_closed else processes.grandchildren_and_below(proc, self._host_pid)
            )

    def _families(self) -> dict[int, list[int]]:
        """Each keeper, with itself and all that is under it. The caller holds the lock."""
        return {} if self._is_closed else processes.families(self._proc, _INIT_PID)

    def measure(self, file: bytes, name: bytes) -> dict[int, int]:
        """A field of /proc/PID/FILE, summed over each keeper and all that is under it."""
        with self._lock:
            return {
                keeper: sum(processes.field(self._proc, pid, file, name) for pid in family)
                for keeper, family in self._families().items()
            }

    def lasting(self, keeper: int, *, starts_jobs: bool) -> AbstractContextManager[None]:
        """Meanwhile, the keeper's command is a shell or an agent, and not one job."""
        return self._all_processes.lasting(self._proc, keeper, starts_jobs=starts_jobs)

    def new_keeper(self, entrance: int | None = None) -> socket.socket:
        """A channel to a new process in the cell, which will run one command. It joins the
        control group whose `entrance` is given."""
        self.gateway.follow_rules()
        self.follow_servers()
        ours, theirs = socket.socketpair()
        extra = [] if entrance is None else [entrance]
        with theirs, self._lock:
            frames.send(self._channel, Kind.RUN, descriptors=[theirs.fileno(), *extra])
        return ours

    def has_directory(self, path: bytes) -> bool:
        found = self._root.try_open(path.lstrip(b"/") or b".", os.O_PATH | os.O_DIRECTORY)
        if found is not None:
            os.close(found)
        return found is not None

    def open_device(self, name: bytes, flags: int) -> int:
        return self._root.open(b"dev/" + name, flags | os.O_NOCTTY)

    def reopen_program(self, descriptor: int) -> int | None:
        """Open the cell's own copy of a program that a caller has open, if it has one.

        Claude Code's sandbox starts its helper through such a descriptor.
        """
        status = os.fstat(descriptor)
        if not stat.S_ISREG(status.st_mode) or not status.st_mode & stat.S_IXUSR:
            return None
        path = os.readlink(b"/proc/self/fd/%d" % descriptor)
        with suppress(OSError), closing(self._root.open_regular(path.lstrip(b"/"))) as own:
            found = os.fstat(own)
            if (found.st_size, found.st_mtime_ns) == (status.st_size, status.st_mtime_ns):
                return os.dup(own)
        return None

    def open_terminal(self) -> tuple[int, int]:
        """The two ends of a new PTY: ours, and the command's."""
        master = self.open_device(b"pts/ptmx", os.O_RDWR)
        terminals.unlock(master)
        return master, terminals.open_peer(master)

    def has_processes(self, under: int = _INIT_PID) -> bool:
        """Whether any process descends from a keeper, or from init."""
        return bool(self._signal_all(under, 0))

    def has_jobs(self) -> bool:
        """Whether any keeper has a process under it. Keepers themselves do not count."""
        with self._lock:
            return any(len(family) > 1 for family in self._families().values())

    def _signal_all(self, under: int, number: int) -> list[int]:
        with self._lock:
            if self._is_closed:
                return []
            found = processes.descendants(self._proc, under)
            for pid in found:
                processes.send_signal(self._proc, pid, number)
        return found

    def end_processes(self, under: int = _INIT_PID, *, gently: bool) -> None:
        """End all that descends from a keeper, or from init. `gently` tries SIGTERM first."""
        if gently:
            self._signal_all(under, signal.SIGTERM)
            self._signal_all(under, signal.SIGCONT)
            self._repeat_until_gone(under, 0)
        self._ending.append(under)
        try:
            self._kill(under)
        finally:
            self._ending.remove(under)

    def has_stopped_by_itself(self, keeper: int) -> bool:
        """Whether a stopped command was stopped by something other than `end_processes`.

        That stops a command before it kills it, and the client must not stop with it.
        """
        return (
            keeper not in self._ending
            and _INIT_PID not in self._ending
            and self.has_processes(keeper)
        )

    def _kill(self, under: int) -> None:
        # Stopped first, since a fork bomb refills each place that a kill frees.
        deadline, stopped = time.monotonic() + GRACE_SECONDS, set[int]()
        while not stopped.issuperset(found := self._signal_all(under, signal.SIGSTOP)):
            stopped.update(found)
            if time.monotonic() > deadline:
                break
        self._repeat_until_gone(under, signal.SIGKILL)

    def _repeat_until_gone(self, under: int, number: int) -> None:
        deadline = time.monotonic() + GRACE_SECONDS
        while self._signal_all(under, number) and time.monotonic() < deadline:
            time.sleep(0.01)
