"""Length-prefixed messages, with descriptors, over a Unix stream socket."""

import array
import os
import socket
import struct
import time
from collections.abc import Sequence

from shadowsh.linux.waiting import HUNG_UP, wait_for

MAX_SIZE = 8 << 20
MAX_DESCRIPTORS = 250
HEADER = struct.Struct("II")  # the payload's size, and the frame's kind

_CONTINUED = 0  # the kind of all but the last part of a long payload
_NUMBER = struct.Struct("i")
_RIGHTS_SPACE = socket.CMSG_SPACE(MAX_DESCRIPTORS * 4)
# Plain ints: arithmetic on the socket module's flag enums is slow enough to measure.
_RECEIVE_FLAGS = int(socket.MSG_WAITALL | socket.MSG_CMSG_CLOEXEC)
_TRUNCATED = int(socket.MSG_CTRUNC)


class Frame:
    """One received message. The receiver must close its descriptors."""

    __slots__ = ("descriptors", "kind", "payload")

    def __init__(self, kind: int, payload: bytes, descriptors: list[int]) -> None:
        self.kind = kind
        self.payload = payload
        self.descriptors = descriptors

    @property
    def number(self) -> int:
        """The payload of a frame that `send_number` sent."""
        return int.from_bytes(self.payload[:4], "little", signed=True)

    def close_descriptors(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())


def listen_in(directory: str, backlog: int) -> socket.socket:
    """Listen on the Unix socket named `socket` in a directory, replacing an old one.

    The path goes through a descriptor, since a socket address holds only 107 bytes.
    """
    opened = os.open(directory, os.O_PATH)
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            if os.path.lexists(path := f"/proc/self/fd/{opened}/socket"):
                os.unlink(path)
            listener.bind(path)
            listener.listen(backlog)
            return listener.dup()
    finally:
        os.close(opened)


def peer_of(channel: socket.socket) -> tuple[int, int]:
    """The pid and the uid at the other end."""
    pid, uid, _gid = struct.unpack(
        "iII", channel.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    )
    return pid, uid


def has_hung_up(channel: socket.socket) -> bool:
    """Whether either end is closed."""
    if (descriptor := channel.fileno()) < 0:
        return True
    return bool(wait_for({descriptor: HUNG_UP}, 0))


def send(
    channel: socket.socket, kind: int, payload: bytes = b"", descriptors: Sequence[int] = ()
) -> None:
    data = HEADER.pack(len(payload), kind) + payload
    rights = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", descriptors))]
    sent = channel.sendmsg([data], rights if descriptors else [], socket.MSG_NOSIGNAL)
    if sent < len(data):
        channel.sendall(memoryview(data)[sent:], socket.MSG_NOSIGNAL)


def send_number(channel: socket.socket, kind: int, number: int) -> None:
    send(channel, kind, _NUMBER.pack(number))


def receive(channel: socket.socket, limit: int = MAX_SIZE) -> Frame | None:
    """The next frame. None if the peer has gone, or sent one that is cut short or too large."""
    frame = Frame(0, b"", [])
    try:
        header, rights, flags, _ = channel.recvmsg(HEADER.size, _RIGHTS_SPACE, _RECEIVE_FLAGS)
        for level, kind, data in rights:
            if level == socket.SOL_SOCKET and kind == socket.SCM_RIGHTS:
                frame.descriptors += array.array("i", data)
        if len(header) == HEADER.size and not flags & _TRUNCATED:
            size, frame.kind = HEADER.unpack(header)
            while size <= limit and len(frame.payload) < size:
                more = channel.recv(size - len(frame.payload), socket.MSG_WAITALL)
                if not more:
                    break
                frame.payload += more
            if len(frame.payload) == size:
                return frame
    except ConnectionError:  # the peer has gone
        pass
    frame.close_descriptors()
    return None


def read_by(channel: socket.socket, size: int, deadline: float) -> bytes | None:
    """Exactly `size` bytes. None if the peer goes, or `time.monotonic` passes the deadline.

    The kernel drops any descriptors that come with them.
    """
    data = bytearray()
    while len(data) < size and (left := deadline - time.monotonic()) > 0:
        channel.settimeout(left)
        try:
            more = channel.recv(size - len(data))
        except (TimeoutError, ConnectionError):
            break
        if not more:
            break
        data += more
    return bytes(data) if len(data) == size else None


def send_long(
    channel: socket.socket, kind: int, payload: bytes, descriptors: Sequence[int] = ()
) -> None:
    """Send a payload of any size in several frames, between ends that trust each other."""
    parts = [payload[at : at + MAX_SIZE] for at in range(0, len(payload) or 1, MAX_SIZE)]
    for part in parts[:-1]:
        send(channel, _CONTINUED, part)
    send(channel, kind, parts[-1], descriptors)


def receive_long(channel: socket.socket) -> Frame | None:
    """Receive what `send_long` sent, as one frame. None as for `receive`."""
    parts = []
    while (frame := receive(channel)) and frame.kind == _CONTINUED:
        parts.append(frame.payload)
    if frame and parts:
        frame.payload = b"".join([*parts, frame.payload])
    return frame
