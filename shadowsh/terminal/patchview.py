"""A patch, and its statistics, for a person to read."""

from collections.abc import Iterable, Iterator
from typing import Any

from shadowsh.quoting import counted, printable, quote
from shadowsh.terminal import style
from shadowsh.terminal.style import Style

_COLOURS = {b"+": style.GREEN, b"-": style.RED, b"@": style.CYAN, b"#": style.YELLOW}
_WIDEST_BAR = 40
_WIDEST_NAME = 50


def readable_patch(lines: Iterable[bytes], paint: Style) -> Iterator[str]:
    """With control characters spelled out, so that no content can hide or fake a line."""
    in_heading = in_binary = False
    for line in lines:
        if line.startswith(b"diff --git "):
            in_heading, in_binary = True, False
        elif line.startswith(b"@@"):
            in_heading = False
        if line == b"GIT binary patch\n":
            in_binary = True
            yield "Binary files differ\n"
        if not in_binary:
            colour = style.BOLD if in_heading else _COLOURS.get(line[:1], style.PLAIN)
            yield paint(printable(line.removesuffix(b"\n")), colour) + "\n"


def statistics_lines(files: list[dict[str, Any]], paint: Style) -> Iterator[str]:
    if not files:
        return
    width = min(_WIDEST_NAME, max(len(quote(file["path"])) for file in files))
    most = max(file["added"] + file["removed"] for file in files)
    scale = min(1.0, _WIDEST_BAR / (most or 1))
    for file in files:
        if "sizes" in file:
            figures = "Bin {} -> {} bytes".format(*file["sizes"])
        else:
            added, removed = (
                n and max(1, round(n * scale)) for n in (file["added"], file["removed"])
            )
            bar = paint("+" * added, style.GREEN) + paint("-" * removed, style.RED)
            figures = f"{file['added'] + file['removed']:>{len(str(most))}} {bar}".rstrip()
        yield f" {quote(file['path']):<{width}} | {figures}\n"
    added, removed = (sum(file[key] for file in files) for key in ("added", "removed"))
    yield (
        f" {counted(len(files), 'file')} changed, "
        f"{counted(added, 'insertion')}(+), {counted(removed, 'deletion')}(-)\n"
    )
