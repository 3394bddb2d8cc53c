"""A progress bar on stderr, for work that turns out to be slow."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from shadowsh.client.control import Progress
from shadowsh.display import style

_WIDEST = 30


@contextmanager
def progress_bar(doing: str) -> Iterator[Progress | None]:
    """Yield a function that draws the bar, or None if stderr cannot show one. Erase it after."""
    is_drawn = False

    def draw(done: int, total: int) -> None:
        nonlocal is_drawn
        is_drawn = True
        figures = f"{done:,}/{total:,}"
        width = max(0, min(_WIDEST, style.size(2).columns - len(doing + figures) - 5))
        bar = ("#" * (width * done // total)).ljust(width, ".")
        os.write(2, f"\r{doing} [{bar}] {figures}".encode())

    try:
        yield draw if style.is_capable(2) else None
    finally:
        if is_drawn:
            os.write(2, b"\r\x1b[K")
