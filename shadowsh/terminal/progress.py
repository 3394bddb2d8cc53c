"""A progress bar on stderr, for work that turns out to be slow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.client.control import PROGRESS_BAR
from shadowsh.display import style

_WIDEST = 30


class _Bar:
    def __init__(self) -> None:
        self._is_drawn = False

    def draw(self, doing: str, done: int, total: int) -> None:
        self._is_drawn, figures = True, f"{done:,}/{total:,}"
        width = max(0, min(_WIDEST, style.size(2).columns - len(doing + figures) - 5))
        bar = ("#" * (width * done // total)).ljust(width, ".")
        os.write(2, f"\r{doing} [{bar}] {figures}\x1b[K".encode())

    def erase(self) -> None:
        if self._is_drawn:
            self._is_drawn = False
            os.write(2, b"\r\x1b[K")


@contextmanager
def showing_progress() -> Iterator[None]:
    """In this block, a long call to a session draws a bar, if stderr can show one."""
    bar = _Bar()
    before = PROGRESS_BAR.set(bar if style.is_capable(2) else None)
    try:
        yield
    finally:
        PROGRESS_BAR.reset(before)
        bar.erase()
