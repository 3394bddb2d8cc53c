"""Telling one directory from every other, under any name and across a reboot."""

import ctypes
import os
import struct

from shadowsh.linux.libc import by_architecture, syscall

_CURRENT_DIRECTORY = -100
_BIRTH_TIME = 0x800
_STATX = struct.Struct("I28xQ40xqI")  # the mask, the inode number and the birth time
_STATX_SIZE = 256
_HANDLE_HEAD = struct.Struct("Ii")  # its size and its type
_LARGEST_HANDLE = 128


def _by_birth(path: bytes) -> str | None:
    status = ctypes.create_string_buffer(_STATX_SIZE)
    statx = by_architecture(x86_64=332, aarch64=291)
    syscall(statx, _CURRENT_DIRECTORY, path, 0, _BIRTH_TIME, status)
    mask, inode, seconds, nanoseconds = _STATX.unpack_from(status)
    return f"{inode}@{seconds}.{nanoseconds:09}" if mask & _BIRTH_TIME and seconds else None


def _by_handle(path: bytes) -> str:
    """A file handle has the inode's generation, which changes when its number is reused."""
    head = _HANDLE_HEAD.pack(_LARGEST_HANDLE, 0)
    handle = ctypes.create_string_buffer(head, len(head) + _LARGEST_HANDLE)
    name_to_handle = by_architecture(x86_64=303, aarch64=264)
    syscall(name_to_handle, _CURRENT_DIRECTORY, path, handle, ctypes.create_string_buffer(4), 0)
    size, kind = _HANDLE_HEAD.unpack_from(handle)
    return f"{kind}:{handle.raw[len(head) : len(head) + size].hex()}"


def lasting_identity(directory: str) -> str | None:
    """A value that a rename keeps, and that a copy or a later directory does not get.

    It has no device number, since a reboot may change that. None if the directory is missing, or
    if its file system offers only an inode number, which may be reused.
    """
    path = os.fsencode(directory)
    try:
        return _by_birth(path) or _by_handle(path)
    except OSError:
        return None
