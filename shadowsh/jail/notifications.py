"""Answering the system calls that a cell's seccomp filter holds up for us."""

import os
import select
import threading
from collections.abc import Callable
from contextlib import suppress

from shadowsh.jail import renames
from shadowsh.linux import seccomp
from shadowsh.linux.tree import closing

BeforeRename = Callable[[bytes], None]  # given a directory's path in the jail


def prepare_rename(call: seccomp.Notification, before_rename: BeforeRename) -> bool:
    """Returns whether the call is a rename."""
    if call.number in renames.CALLS:
        for path in renames.renamed_directories(call):
            before_rename(path)
    return call.number in renames.CALLS


def answer_renames(listener: int, before_rename: BeforeRename) -> None:
    """In the background, until the cell has ended."""

    def serve(own: int) -> None:
        waiting = select.poll()
        waiting.register(own, select.POLLIN)
        with closing(own):
            while not waiting.poll()[0][1] & select.POLLHUP:
                with suppress(OSError):  # the caller has died
                    call = seccomp.receive(own)
                    prepare_rename(call, before_rename)
                    seccomp.answer(own, call)

    threading.Thread(target=serve, args=(os.dup(listener),), daemon=True).start()
