"""Removing real values from the messages that a host sends on a WebSocket (RFC 6455)."""

from collections.abc import Iterator

from shadowsh.proxy.scrub import Scrubber
from shadowsh.proxy.streams import MalformedError, Stream, Wait

_LARGEST_FRAME = 1 << 20  # a larger one is passed on in fragments
_FINAL, _RESERVED, _CONTROL, _OPCODE, _MASKED = 0x80, 0x70, 0x08, 0x0F, 0x80
_LONGER_SIZES = {126: 2, 127: 8}


def _frame(first: int, payload: bytes) -> bytes:
    if (size := len(payload)) < 126:
        return bytes([first, size]) + payload
    mark = 126 if size < 1 << 16 else 127
    return bytes([first, mark]) + size.to_bytes(_LONGER_SIZES[mark]) + payload


def scrubbed_frames(host: Stream, scrubber: Scrubber, wait: Wait) -> Iterator[bytes]:
    """The host's frames, until it closes. A value is found across a message's fragments."""
    while host.peek(wait):
        first, size = host.read_exactly(2, wait)
        if first & _RESERVED or size & _MASKED or (first & _CONTROL and size in _LONGER_SIZES):
            raise MalformedError("a WebSocket frame is compressed, masked or too long")
        if size in _LONGER_SIZES:
            size = int.from_bytes(host.read_exactly(_LONGER_SIZES[size], wait))
        if first & _CONTROL:
            yield _frame(first, scrubber.whole(host.read_exactly(size, wait)))
            continue
        while size > _LARGEST_FRAME:
            yield _frame(first & _OPCODE, scrubber.feed(host.read_exactly(_LARGEST_FRAME, wait)))
            first, size = first & _FINAL, size - _LARGEST_FRAME
        payload = scrubber.feed(host.read_exactly(size, wait))
        yield _frame(first, payload + scrubber.end() if first & _FINAL else payload)
