"""A patch, and its statistics, for a person to read."""

from collections.abc import Iterable, Iterator

from shadowsh.display import style
from shadowsh.display.style import Style
from shadowsh.protocol.shapes import FileStatistics
from shadowsh.text.quoting import counted, printable, quote

_COLOURS = {b"+": style.GREEN, b"-": style.RED, b"@": style.CYAN, b"#": style.YELLOW}
# No syntax is green or red, so that those two still tell what comes from what goes.
_HIGHLIGHTS = {
    "added": style.GREEN,
    "removed": style.RED,
    "word": style.REVERSE,
    "keyword": style.MAGENTA,
    "string": style.YELLOW,
    "number": style.CYAN,
    "name": style.BLUE,
    "comment": style.ITALIC,
}
_LONGEST_EDIT = 2000  # lines that are held back to be compared
_WIDEST_BAR = 40
_WIDEST_NAME = 50


class _HunkPainter:
    """Colours one file's hunks. It holds the lines of an edit back until it has both sides."""

    def __init__(self, heading: str, paint: Style) -> None:
        from shadowsh.terminal.highlight import Highlighter  # pygments is slow to import

        self._highlighter, self._paint = Highlighter(heading.rstrip('"')), paint
        self._edit: dict[str, list[str]] = {"-": [], "+": []}

    def _painted(self, sign: str, fragments: list[tuple[str, str]]) -> str:
        parts = [self._paint(sign, _COLOURS.get(sign.encode(), style.PLAIN))]
        for names, text in fragments:
            parts.append(self._paint(text, ";".join(_HIGHLIGHTS[name] for name in names.split())))
        return "".join(parts) + "\n"

    def add(self, line: str) -> Iterator[str]:
        sign, text = line[0], line[1:]
        is_new_edit = sign == "-" and self._edit["+"]
        if sign == " " or is_new_edit or len(self._edit[sign]) > _LONGEST_EDIT:
            yield from self.flush()
        if sign == " ":
            yield self._painted(sign, self._highlighter.line(text))
        else:
            self._edit[sign].append(text)

    def flush(self) -> Iterator[str]:
        edit, self._edit = self._edit, {"-": [], "+": []}
        return (self._painted(*line) for line in self._highlighter.edit(edit["-"], edit["+"]))


def readable_patch(lines: Iterable[bytes], paint: Style) -> Iterator[str]:
    """A patch with control characters spelled out, so that no content can hide or fake a line."""
    in_heading = in_binary = False
    hunks = None
    for line in lines:
        text = printable(line.removesuffix(b"\n"))
        if hunks and not (in_heading or in_binary) and text.startswith((" ", "+", "-")):
            yield from hunks.add(text)
            continue
        yield from hunks.flush() if hunks else ()
        if line.startswith((b"commit ", b"diff --cc ")):
            in_heading, in_binary, hunks = True, False, None
        elif line.startswith(b"diff --git "):
            in_heading, in_binary = True, False
            hunks = _HunkPainter(text, paint) if paint.has_colour else None
        elif line.startswith(b"@@"):
            in_heading = False
        if line == b"GIT binary patch\n":
            in_binary = True
            yield "Binary files differ\n"
        if not in_binary:
            yield (
                paint(text, style.BOLD if in_heading else _COLOURS.get(line[:1], style.PLAIN))
                + "\n"
            )
    yield from hunks.flush() if hunks else ()


def statistics_lines(files: list[FileStatistics], paint: Style) -> Iterator[str]:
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
    added, removed = sum(f["added"] for f in files), sum(f["removed"] for f in files)
    yield (
        f" {counted(len(files), 'file')} changed, "
        f"{counted(added, 'insertion')}(+), {counted(removed, 'deletion')}(-)\n"
    )
