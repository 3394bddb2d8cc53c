"""A file's bytes as a stream of blocks, which costs little memory and leaves holes as holes."""

import errno
import fcntl
import hashlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

BLOCK = 1 << 16

_CLONE = 0x40049409  # FICLONE
Block = tuple[int, bytes]  # at an offset


class Derived(NamedTuple):
    """Bytes that are put together from a base, and a difference."""

    blocks: Callable[[], Iterator[Block]]
    base: bytes | int


Data = bytes | int | Derived  # an int is an open file


def has_data(block: bytes) -> bool:
    """Whether any byte of the block is not zero."""
    return block[0] != 0 or block.count(0) != len(block)


def _read_blocks(descriptor: int, size: int) -> Iterator[Block]:
    """Read the blocks of a file's first `size` bytes, skipping those that are all zero.

    If the file has shrunk, zeros make up the rest, as they do in a copy. Otherwise the copy would
    not have the digest given for it.
    """
    offset = 0
    while offset < size:
        wanted = min(BLOCK, size - offset)
        block = os.pread(descriptor, wanted, offset)
        if not block:
            return
        if has_data(block):
            yield offset, block.ljust(wanted, b"\0")
            offset += BLOCK
            continue
        try:
            offset = os.lseek(descriptor, offset + BLOCK, os.SEEK_DATA) // BLOCK * BLOCK
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise


def blocks_of(data: Data, size: int) -> Iterable[Block]:
    """The blocks of `data` that are not all zero, each with its offset."""
    if isinstance(data, int):
        return _read_blocks(data, size)
    if isinstance(data, Derived):
        return data.blocks()
    if len(data) <= BLOCK:
        return [(0, data)] if data and has_data(data) else []
    blocks = ((offset, data[offset : offset + BLOCK]) for offset in range(0, len(data), BLOCK))
    return (block for block in blocks if has_data(block[1]))


def size_without_holes(descriptor: int) -> int:
    """How many of a file's bytes are data. Some file systems update `st_blocks` only later."""
    total = end = 0
    while True:
        try:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return total
            raise
        end = os.lseek(descriptor, start, os.SEEK_HOLE)
        total += end - start


def _write_at(file: int, offset: int, block: bytes) -> None:
    while block:
        count = os.pwrite(file, block, offset)
        offset, block = offset + count, block[count:]


def digest_blocks(blocks: Iterable[Block], size: int, copy_to: int | None = None) -> bytes:
    """SHA-256 of the size and of each block with its offset. It can write them on the way."""
    state = hashlib.sha256(b"%d:" % size)
    end = 0
    for offset, block in blocks:
        state.update(b"%d:" % offset)
        state.update(block)
        end = offset + len(block)
        if copy_to is not None:
            _write_at(copy_to, offset, block)
    if copy_to is not None and end != size:
        os.ftruncate(copy_to, size)
    return state.digest()


def digest(data: Data, size: int) -> bytes:
    """The digest by which the store knows these bytes."""
    return digest_blocks(blocks_of(data, size), size)


def overwrite(data: Data, size: int, target: int) -> bytes:
    """Give an open file these bytes, writing only the blocks that differ. Returns their digest.

    The size is set first.
    """
    os.ftruncate(target, size)
    stale = {offset for offset, _ in _read_blocks(target, size)}

    def written() -> Iterator[Block]:
        for offset, block in blocks_of(data, size):
            stale.discard(offset)
            if os.pread(target, len(block), offset) != block:
                _write_at(target, offset, block)
            yield offset, block

    found = digest_blocks(written(), size)
    for offset in stale:  # the new bytes have a hole here
        _write_at(target, offset, bytes(min(BLOCK, size - offset)))
    return found


def _clone(source: int, target: int) -> bool:
    """Make `target` share the blocks of `source`. False, with `target` empty, if that fails."""
    with suppress(OSError):  # only some file systems can share blocks, such as Btrfs and XFS
        fcntl.ioctl(target, _CLONE, source)
        return True
    if os.fstat(target).st_size:  # it failed half way
        os.ftruncate(target, 0)
    return False


def copy(data: Data, size: int, target: int) -> bytes:
    """Copy `data` into `target`, and return the digest of what was written.

    `target` must be an empty file, open for reading and writing.
    """
    source = data.base if isinstance(data, Derived) else data
    if size > BLOCK and isinstance(source, int) and _clone(source, target):
        if isinstance(data, Derived):
            return overwrite(data, size, target)
        os.ftruncate(target, size)
        return digest(target, size)
    return digest_blocks(blocks_of(data, size), size, copy_to=target)
