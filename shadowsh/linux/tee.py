"""Giving several readers each a whole copy of one stream."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.linux.tree import closing
from shadowsh.linux.waiting import READABLE, WRITABLE, wait_for

_CHUNK = 1 << 16
_MOST_AHEAD = 16 << 20  # of the slowest reader


def _copy(source: int, writers: list[int], stop: int) -> None:
    """Read `source` only as fast as some reader takes it. Close each pipe once it has all."""
    held, has_ended = bytearray(), False
    sent = dict.fromkeys(writers, 0)  # how much of `held` each pipe has had
    while sent:
        wanted = {pipe: WRITABLE if count < len(held) else 0 for pipe, count in sent.items()}
        if not has_ended and len(held) in sent.values() and len(held) < _MOST_AHEAD:
            wanted[source] = READABLE
        ready = wait_for(wanted | {stop: READABLE})
        if stop in ready:
            break
        if source in ready:
            try:
                held += (data := os.read(source, _CHUNK))
                has_ended = not data
            except OSError as error:  # an input that cannot be read has ended
                has_ended = not isinstance(error, BlockingIOError)
        for pipe, count in list(sent.items()):
            is_abandoned = bool(ready.get(pipe, 0) & ~WRITABLE)
            if pipe in ready and not is_abandoned:
                try:
                    sent[pipe] += os.write(pipe, held[count : count + _CHUNK])
                except OSError as error:
                    is_abandoned = not isinstance(error, BlockingIOError)
            if is_abandoned or (has_ended and sent[pipe] == len(held)):
                os.close(pipe)
                del sent[pipe]
        done = min(sent.values(), default=0)
        del held[:done]
        sent = {pipe: count - done for pipe, count in sent.items()}
    for pipe in sent:
        os.close(pipe)


@contextmanager
def tee(source: int, count: int) -> Iterator[list[int]]:
    """Yield the reading ends of `count` pipes, which each get all of `source` as it comes.

    The caller closes each when it is done with it, or it will hold the others back.
    """
    pipes = [os.pipe() for _ in range(count)]
    writers = [writer for _, writer in pipes]
    for writer in writers:
        os.set_blocking(writer, False)
    with closing(os.eventfd(0, os.EFD_CLOEXEC)) as stop:
        thread = threading.Thread(target=_copy, args=(source, writers, stop), daemon=True)
        thread.start()
        try:
            yield [reader for reader, _ in pipes]
        finally:
            os.eventfd_write(stop, 1)
            thread.join()
