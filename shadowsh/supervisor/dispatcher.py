"""Answering the system calls that a cell's seccomp filter holds up for us.

One thread receives them. A quick one is answered at once. One that may take long is answered later,
by another thread, so that it holds up only the process that made it.
"""

import errno
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

from shadowsh.jail import links, overlays, owners, renames
from shadowsh.jail.cell import Cell
from shadowsh.linux import seccomp
from shadowsh.linux.libc import by_architecture
from shadowsh.linux.waiting import HUNG_UP, wait_readable
from shadowsh.logs import log
from shadowsh.protocol.blocks import Block
from shadowsh.supervisor.disk import Disk
from shadowsh.supervisor.workspace import Workspace

Later = Callable[[], int]
Answer = int | Later  # the error number, 0 to let the call go on, or slow work that returns one

_MOST_THREADS = 16
_CONNECT = by_architecture(x86_64=42, aarch64=203)
_FALLOCATE = by_architecture(x86_64=285, aarch64=47)
_NESTED_SANDBOX = Block(
    "sandbox",
    "a sandbox inside the jail",
    "user namespaces cannot nest here",
    "--nested; or switch the tool's own sandbox off (Chromium: --no-sandbox; Codex: --sandbox "
    "danger-full-access; Claude Code: sandbox.enabled=false; Gemini CLI: GEMINI_SANDBOX=false)",
)


class Dispatcher:
    """Serves one cell. Close it before the cell."""

    def __init__(self, cell: Cell, workspace: Workspace, disk: Disk) -> None:
        self._cell, self._workspace, self._disk = cell, workspace, disk
        self._handlers: dict[int, Callable[[seccomp.Notification], Answer]] = {
            _CONNECT: cell.gateway.prepare,
            _FALLOCATE: self._allocate,
            links.CALL: self._link,
            **dict.fromkeys(renames.CALLS, self._rename),
            **dict.fromkeys(owners.CALLS, self._change_owner),
        }
        self._later = ThreadPoolExecutor(_MOST_THREADS)
        self._closed = os.eventfd(0)
        self._thread = threading.Thread(target=self._receive, daemon=True)
        self._thread.start()

    def close(self) -> None:
        os.eventfd_write(self._closed, 1)
        self._thread.join()
        self._later.shutdown(cancel_futures=True)
        os.close(self._closed)

    def watch_renames(self, watch: Callable[[seccomp.Notification], Later | None]) -> None:
        """Ask `watch` first about each rename. If it returns work, that gives the answer."""
        for number in renames.CALLS:
            self._handlers[number] = lambda call: watch(call) or self._rename(call)

    def _receive(self) -> None:
        listener = self._cell.notifications
        while True:
            ready = wait_readable(listener, self._closed)
            if self._closed in ready or ready[listener] & HUNG_UP:
                return
            with suppress(OSError):  # the caller has died, or a signal has interrupted it
                call = seccomp.receive(listener)
                self._answer(call, partial(self._handlers.get(call.number, self._nest), call))

    def _answer(self, call: seccomp.Notification, decide: Callable[[], Answer]) -> None:
        try:
            answer = decide()
            if callable(answer):
                self._later.submit(self._answer, call, answer)
                return
        except Exception as error:  # unanswered, the caller would wait for ever
            log.warning("cannot judge system call %d: %r", call.number, error)
            answer = getattr(error, "errno", None) or errno.EIO
        with suppress(OSError):  # the caller has died
            seccomp.answer(self._cell.notifications, call, answer)

    def _rename(self, call: seccomp.Notification) -> Answer:
        directories = list(renames.renamed_directories(call))
        paths = self._workspace.project_directories(directories)
        in_overlays = [
            work
            for path in directories
            if (work := overlays.work_before_rename(path, self._cell.status))
        ]

        def copy_up() -> int:
            for path in paths:
                self._workspace.make_renamable(path)
            for work in in_overlays:
                work()
            return 0

        return copy_up if paths or in_overlays else 0

    def _change_owner(self, call: seccomp.Notification) -> Answer:
        return errno.EPERM if owners.names_a_stranger(call) else 0

    def _link(self, call: seccomp.Notification) -> Answer:
        """Make a local clone copy the project's objects, as it does between file systems.

        A link changes the inode number of a file from the lower layer, even one that is copied up
        already. Git takes that for an attack.
        """
        staging, source = self._workspace.staging, links.cloned_object(call)
        path = staging.roots.locate(os.fsdecode(source)) if source else None
        is_lower = path and staging.backend.shows_host(path) and staging.project.entry(path)
        return errno.EXDEV if is_lower else 0

    def _allocate(self, call: seccomp.Notification) -> Answer:
        descriptor, _mode, offset, size, *_ = call.arguments
        file = f"/proc/{call.pid}/fd/{descriptor & 0xFFFFFFFF}"
        if block := self._disk.refuse_allocation(file, offset, size):
            self._cell.report(block, self._cell.keeper_of(call.pid))
        return errno.ENOSPC if block else 0

    def _nest(self, call: seccomp.Notification) -> Answer:
        """Refuse a new user namespace."""
        self._cell.report(_NESTED_SANDBOX, self._cell.keeper_of(call.pid))
        return errno.EPERM
