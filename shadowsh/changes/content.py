"""A file's bytes as a stream of blocks, which costs little memory and leaves holes as holes."""

import errno
import hashlib
import os
from collections.abc import Iterable, Iterator

BLOCK = 1 << 16
BINARY_PROBE = 8000  # git looks this far for a NUL

Block = tuple[int, bytes]  # at an offset


def _has_data(block: bytes) -> bool:
    return block[0] != 0 or block.count(0) != len(block)


def read_blocks(descriptor: int, size: int) -> Iterator[Block]:
    """The blocks of the first `size` bytes that are not all zero."""
    offset = 0
    while offset < size:
        block = os.pread(descriptor, min(BLOCK, size - offset), offset)
        if not block:
            return
        if _has_data(block):
            yield offset, block
            offset += BLOCK
            continue
        try:
            offset = os.lseek(descriptor, offset + BLOCK, os.SEEK_DATA) // BLOCK * BLOCK
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise


def split_blocks(data: bytes) -> Iterator[Block]:
    blocks = ((offset, data[offset : offset + BLOCK]) for offset in range(0, len(data), BLOCK))
    return (block for block in blocks if _has_data(block[1]))


def digest(blocks: Iterable[Block], size: int, copy_to: int | None = None) -> bytes:
    """SHA-256 of the size and of each block with its offset. It can write them on the way."""
    state = hashlib.sha256(b"%d:" % size)
    end = 0
    for offset, block in blocks:
        state.update(b"%d:" % offset)
        state.update(block)
        end = offset + len(block)
        while copy_to is not None and block:
            block = block[os.pwrite(copy_to, block, end - len(block)) :]
    if copy_to is not None and end != size:
        os.ftruncate(copy_to, size)
    return state.digest()


def is_binary(data: bytes) -> bool:
    return data.find(0, 0, BINARY_PROBE) >= 0
