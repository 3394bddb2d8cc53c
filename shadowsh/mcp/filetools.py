"""What `read_file`, `write_file` and `edit_file` do with a file's bytes."""

import codecs
import io
import itertools
import re
from typing import NamedTuple

from shadowsh.errors import ShadowError
from shadowsh.mcp.fileaccess import JailedFile
from shadowsh.mcp.known import KnownFiles
from shadowsh.mcp.output import MOST_BYTES, truncation_note
from shadowsh.text import encodings
from shadowsh.text.quoting import counted, quote

_LARGEST_WHOLE = 16 << 20  # of a file that is taken into memory
_MOST_MATCHES_COUNTED = 1000
_LINE_END = re.compile(rb"\r?\n")


class _Document(NamedTuple):
    """A file's text without its BOM, and the way back to the same bytes."""

    text: bytes = b""
    encoding: encodings.Encoding = encodings.Encoding()
    bom: bytes = b""  # of UTF-8; the encoding has any other

    @property
    def has_only_crlf(self) -> bool:
        return self.text.count(b"\n") == self.text.count(b"\r\n") > 0

    def encode(self, text: bytes) -> bytes:
        if self.bom or self.encoding.bom:
            text = text.removeprefix(codecs.BOM_UTF8)
        return self.encoding.encode(self.bom + text)


def _decode(data: bytes) -> _Document | None:
    """None if the data is binary."""
    if (decoded := encodings.decode(data)) is None:
        return None
    bom = codecs.BOM_UTF8 if decoded.data.startswith(codecs.BOM_UTF8) else b""
    return _Document(decoded.data.removeprefix(bom), decoded.encoding, bom)


def _read_document(path: str, file: JailedFile, count: int, first_line: int = 1) -> _Document:
    if not file.exists:
        raise ShadowError(f"{quote(path)}: No such file", "paths start at the project's root")
    if (document := _decode(file.read(count, first_line))) is None:
        cause = f"{quote(path)} is a binary file of {counted(file.size, 'byte')}"
        raise ShadowError(cause, "use the run tool, as with od or base64")
    return document


def read(
    known: KnownFiles, path: str, first_line: int, line_count: int | None, file: JailedFile
) -> str:
    if not file.exists:
        known.note_read(file)
    if file.size > _LARGEST_WHOLE:
        skipped, document = 0, _read_document(path, file, 8 * MOST_BYTES, first_line)
    else:
        skipped, document = first_line - 1, _read_document(path, file, file.size)
    lines = itertools.islice(io.BytesIO(document.text), skipped, None)
    wanted = b"".join(itertools.islice(lines, line_count))
    if not wanted and first_line > 1:
        raise ShadowError(f"{quote(path)} ends before line {first_line}", "give a lower first_line")
    shown, notes = wanted[:MOST_BYTES], []
    is_to_the_end = shown == wanted and next(lines, None) is None
    if shown != wanted:
        advice = f"Line {first_line} alone is longer; read it with the run tool."
        if end := shown.rfind(b"\n") + 1:
            following = first_line + shown.count(b"\n")
            shown, advice = shown[:end], f"To go on, pass first_line={following}."
        notes.append(truncation_note(f"The file has {file.size:,}. {advice}"))
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(shown, final=not notes)
    if not shown.startswith(text.encode()):
        notes.append("[Bytes that are not UTF-8 are shown as \ufffd. edit_file keeps them.]")
    unread = None if is_to_the_end else first_line + max(1, shown.count(b"\n"))
    known.note_read(file, first_line, unread)
    return "\n".join([text, *notes])


def write(known: KnownFiles, path: str, content: str, file: JailedFile) -> str:
    """Replace the text. The encoding, the BOM and CRLF stay, since a model seldom sends them."""
    present = _decode(file.read(_LARGEST_WHOLE)) or _Document()
    if known.is_stale(file):
        raise ShadowError(
            f"{quote(path)} has changed since you last saw it, so nothing was written",
            "read all of it again with read_file, and keep that change; or use edit_file",
        )
    text, note = content.encode(), ""
    if present.has_only_crlf and b"\r" not in text:
        text, note = text.replace(b"\n", b"\r\n"), ", with the CRLF line ends that it had"
    file.write(data := present.encode(text))
    did = "replaced" if file.exists else "created"
    return f"{did} {quote(path)}: {counted(len(data), 'byte')}{note}"


def _only_match(path: str, text: bytes, old: bytes) -> re.Match[bytes]:
    """Find `old`, in which LF also stands for CRLF. Matches that overlap count as several."""
    pieces = [*map(re.escape, re.split(rb"(?<!\r)\n", old))]
    pattern = re.compile(rb"(?:\r\n|(?<!\r)\n)".join(pieces))
    matches: list[re.Match[bytes]] = []
    while len(matches) < _MOST_MATCHES_COUNTED and (
        match := pattern.search(text, matches[-1].start() + 1 if matches else 0)
    ):
        matches.append(match)
    if not matches:
        hint = "read the file again, and copy the text with its white space"
        raise ShadowError(f"the old text was not found in {quote(path)}", hint)
    if len(matches) > 1:
        times = f"{len(matches):,}{' or more' if len(matches) == _MOST_MATCHES_COUNTED else ''}"
        hint = "it must match exactly once; add some of the lines around it"
        raise ShadowError(f"the old text occurs {times} times in {quote(path)}", hint)
    return matches[0]


def edit(path: str, old: str, new: str, file: JailedFile) -> str:
    if not old:
        raise ShadowError("the old text is empty", "to make or replace a file, use write_file")
    if file.size > _LARGEST_WHOLE:
        raise ShadowError(f"{quote(path)} is larger than 16 MiB", "use the run tool, as with sed")
    document = _read_document(path, file, file.size)
    text, replacement = document.text, new.encode()
    start, end = _only_match(path, text, old.encode()).span()
    nearest = _LINE_END.search(text, start)
    is_crlf = nearest[0] == b"\r\n" if nearest else document.has_only_crlf
    if is_crlf and "\r" not in old:  # an agent that spells out CR means what it sends
        replacement = _LINE_END.sub(b"\r\n", replacement)
    file.write(document.encode(text[:start] + replacement + text[end:]))
    line = text.count(b"\n", 0, start) + 1
    return f"edited {quote(path)} at line {line}"
