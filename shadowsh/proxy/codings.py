"""Compressed replies, which are unpacked so that they can be searched."""

import zlib
from collections.abc import Iterable, Iterator

from shadowsh.proxy import http
from shadowsh.proxy.streams import BLOCK, CutShortError, MalformedError

_WINDOWS = {b"gzip": 31, b"x-gzip": 31, b"deflate": 15}
_RAW_DEFLATE = -15


def acceptable(request: http.Request) -> bytes:
    """The Accept-Encoding to send: those of the client's codings that we can unpack."""
    offered = http.tokens(request.headers, b"accept-encoding")
    known = [each for each in offered if each.partition(b";")[0].strip() in _WINDOWS]
    is_partial = http.values(request.headers, b"range")  # a part cannot be unpacked
    return b", ".join(known) if known and not is_partial else b"identity"


def coding_of(reply: http.Reply) -> bytes | None:
    """How a reply's body is compressed, if it is."""
    codings = [c for c in http.tokens(reply.headers, b"content-encoding") if c != b"identity"]
    if not codings or not reply.length:
        return None
    if len(codings) > 1 or codings[0] not in _WINDOWS:
        raise MalformedError("it is compressed in a way that was not asked for, and cannot be read")
    return codings[0]


def unpack(parts: Iterable[bytes], coding: bytes) -> Iterator[bytes]:
    """Unpack a body, a block at a time however well it was packed."""
    unpacker = None
    for data in parts:
        is_full = False
        while data or is_full:
            if unpacker is None or unpacker.eof:  # gzip may have several members
                is_raw = coding == b"deflate" and data[0] & 0x0F != zlib.DEFLATED
                unpacker = zlib.decompressobj(_RAW_DEFLATE if is_raw else _WINDOWS[coding])
            try:
                block = unpacker.decompress(data, BLOCK)
            except zlib.error:
                raise MalformedError("its compression is not valid") from None
            data = unpacker.unused_data if unpacker.eof else unpacker.unconsumed_tail
            is_full = len(block) == BLOCK and not unpacker.eof
            yield block
    if unpacker and not unpacker.eof:
        raise CutShortError


class Packer:
    """Gives a body its coding again. It does not compress, since the client is on this machine."""

    def __init__(self, coding: bytes) -> None:
        self._packer = zlib.compressobj(0, zlib.DEFLATED, _WINDOWS[coding])

    def pack(self, data: bytes, *, is_last: bool) -> bytes:
        mode = zlib.Z_FINISH if is_last else zlib.Z_SYNC_FLUSH
        return self._packer.compress(data) + self._packer.flush(mode) if data or is_last else b""
