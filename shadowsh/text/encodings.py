"""Telling text from other bytes, and reading text in the encodings that editors save."""

import codecs
import re
from typing import NamedTuple

BINARY_PROBE = 8000  # git looks this far for a NUL

_BOM = "\ufeff"
_WIDE_CODECS = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")  # one BOM starts another
_BOMS = {codec: _BOM.encode(codec) for codec in _WIDE_CODECS}
_UNUSUAL = "[\0-\x08\x0e-\x1a\x1c-\x1f\x7f-\x9f\ue000-\uf8ff\ufffe\uffff]"
_ASCII_AND_NULS = rb"[\0\t\n\r -~]*"
_SHORTEST_UNENDED_LINE = 8


class Encoding(NamedTuple):
    """How a file spells its text. By default, in bytes that can be split into lines as they are."""

    codec: str = ""  # one of _WIDE_CODECS
    bom: bytes = b""

    def __str__(self) -> str:
        if not self.codec:
            return "8-bit"
        name = "{}-{}{}".format(*self.codec.upper().split("-"))
        return f"{name} with BOM" if self.bom else name

    def encode(self, text: bytes) -> bytes:
        """The reverse of `decode`. Raises UnicodeError if `text` must be UTF-8, and is not."""
        return self.bom + text.decode().encode(self.codec) if self.codec else text


class Text(NamedTuple):
    """A file's text, ready to be split into lines. UTF-16 and UTF-32 have become UTF-8."""

    data: bytes
    encoding: Encoding = Encoding()


def is_binary_to_git(data: bytes) -> bool:
    return data.find(0, 0, BINARY_PROBE) >= 0


def _is_plausible(text: str, data: bytes) -> bool:
    """Whether `data`, which has no BOM, is really `text`. Nearly any bytes are valid UTF-16."""
    if re.search(_UNUSUAL, text):
        return False
    if 4 * len(text.encode("ascii", "ignore")) >= 3 * len(text):
        return "\n" in text or len(text) >= _SHORTEST_UNENDED_LINE
    # ASCII strings with a NUL after each, as `find -print0` writes them, decode as Chinese.
    return "\n" in text and not re.fullmatch(_ASCII_AND_NULS, data)


def _wide_encoding(data: bytes) -> Encoding | None:
    """The kind of UTF-16 or UTF-32 that the data starts in, if any."""
    start = data[:BINARY_PROBE]
    if 0 not in start and (start[:2] not in _BOMS.values() or (start[2:] and start[2:].isascii())):
        return None  # a BOM in front of an ASCII script must not make it unreadable
    for codec, bom in _BOMS.items():
        try:  # the probe may end within a character
            text = codecs.getincrementaldecoder(codec)().decode(start, len(start) < BINARY_PROBE)
        except UnicodeError:
            continue
        if text.startswith(_BOM) and "\0" not in text:
            return Encoding(codec, bom)
        if _is_plausible(text, start):
            return Encoding(codec)
    return None


def is_binary(data: bytes) -> bool:
    """Whether the data is no text in any encoding, to judge by its start."""
    return is_binary_to_git(data) and not _wide_encoding(data)


def decode(data: bytes) -> Text | None:
    """A file's text, from which its encoding gives the same bytes again. None if it is binary."""
    if encoding := _wide_encoding(data):
        try:
            return Text(data[len(encoding.bom) :].decode(encoding.codec).encode(), encoding)
        except UnicodeError:
            return None
    return None if is_binary_to_git(data) else Text(data)


def encodings_of(*texts: Text) -> list[Encoding]:
    """The different encodings of these texts, in order. An empty file has none."""
    return list(dict.fromkeys(text.encoding for text in texts if text != Text(b"")))


def encoding_note(old: Text, new: Text) -> str:
    """What to tell the reader of a diff about its encodings. Empty if nothing was decoded."""
    encodings = encodings_of(old, new)
    is_decoded = any(each.codec for each in encodings)
    return f"encoding {' -> '.join(map(str, encodings))}" if is_decoded else ""


def as_utf8(data: bytes) -> tuple[bytes, str]:
    """The text as UTF-8 without a byte order mark, and the encoding that restores the file."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace").encode(), "utf-16"
    is_marked = data.startswith(codecs.BOM_UTF8)
    return data.removeprefix(codecs.BOM_UTF8), "utf-8-sig" if is_marked else "utf-8"
