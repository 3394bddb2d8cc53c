"""A program for the jail that speaks to its session's socket without the client's manners.

Its argument names the function to run.
"""

import contextlib
import json
import os
import random
import socket
import struct
import sys
import threading

import msgspec

from shadowsh.protocol import verbs
from shadowsh.protocol.request import versioned
from shadowsh.protocol.wire import Kind

ODD = [
    *(None, True, False, 0, 1, 2, -1, 2**31, 2**63, 10**30, 0.5, float("nan"), {}, {"a": {}}, []),
    *("", ".", "..", "/", "a", "d", "a/b", ".git", ".env", "../..", "/etc/passwd", "1", "2", "0"),
    *(
        "9" * 60,
        "-1",
        "²",
        "\0",
        "\0tmp/a",
        "\ud800",
        "\udce9",
        "\n\x1b[2J",
        "--output=x",
        ":(glob)*",
    ),
    *("x" * 300, "x/" * 2000, "x" * 5000, "show", "fold", "omit", "example.test", "HEAD"),
]


def frame(kind, payload):
    return struct.pack("II", len(payload), kind) + payload


def call(verb, **fields):
    return frame(Kind.CALL, json.dumps([verb, fields]).encode())


GREETING = frame(Kind.CALL, versioned(b""))


def connect():
    way = socket.socket(socket.AF_UNIX)
    way.connect("/run/shadowsh/session/socket")
    return way


def exchange(data, descriptors=()):
    """The frames that come back, as kinds and payloads. No descriptor may come with them."""
    received = b""
    with connect() as way:
        with contextlib.suppress(ConnectionError):
            way.sendall(data[socket.send_fds(way, [data[:8]], descriptors) :])
            way.shutdown(socket.SHUT_WR)
        with contextlib.suppress(ConnectionError):
            while (part := socket.recv_fds(way, 1 << 20, 8))[0]:
                assert part[1] == []
                received += part[0]
    assert b"internal error" not in received, data[:300]
    assert b".local/state" not in received and b"made-up-secret" not in received, received
    found = []
    while received:
        size, kind = struct.unpack("II", received[:8])
        found.append((kind, received[8 : 8 + size]))
        received = received[8 + size :]
    return found


def random_call(noise, verb):
    def value():
        return (
            noise.choices(ODD, k=noise.randint(0, 2)) if noise.random() < 0.3 else noise.choice(ODD)
        )

    for _ in range(200):  # until the fields have the right types, so that the handler is reached
        fields = {name: value() for name in verb.__struct_fields__ if noise.random() < 0.6}
        with contextlib.suppress(ValueError, OverflowError, msgspec.ValidationError):
            msgspec.convert(fields, verb)
            break
    return call(verb.__name__, **fields)


def fuzz():
    noise, table = random.Random(16), verbs.verb_table().values()
    allowed = [verb for verb in table if verbs.Caller.JAIL in verb.callers]
    for verb in table:
        if verb not in allowed:
            calls = [call(verb.__name__), *(random_call(noise, verb) for _ in range(4))]
            kinds = [kind for kind, _ in exchange(GREETING + b"".join(calls))]
            assert kinds == [Kind.ACCEPTED, *[Kind.FAILED] * 5], verb
    answered = set()
    for verb in allowed:
        for _ in range(20):
            if exchange(GREETING + random_call(noise, verb))[1][0] == Kind.REPLY:
                answered.add(verb)
    assert len(answered) >= len(allowed) - 2
    for _ in range(150):
        data = bytearray(GREETING + random_call(noise, noise.choice(allowed))[:200])
        for _ in range(noise.randint(1, 3)):
            at = noise.randrange(len(data))
            data[at : at + noise.choice([0, 1, 1, 50])] = noise.randbytes(noise.randint(0, 2))
        exchange(bytes(data) or b"\0", [0, 0])
    for kind in set(range(30)) - {Kind.CALL}:
        for start in (b"", GREETING):
            assert exchange(start + frame(kind, versioned(b"")))[-1][0] == Kind.FAILED
    for data, word in (
        (frame(Kind.CALL, b"[" * 200_000), b"malformed"),
        (frame(Kind.CALL, b'["Log", {"count": %b}]' % (b"9" * 200_000)), b"malformed"),
        (frame(Kind.CALL, ("[" * 100_000).encode("utf-16")), b"malformed"),
        (call("Diff", paths=["a"] * 5000), b"too large"),
        (struct.pack("II", 2**32 - 1, Kind.CALL), b"too large"),
    ):
        assert word in exchange(GREETING + data)[-1][1]
    assert b"another version" in exchange(frame(Kind.CALL, bytes(4)))[0][1]


def send_descriptors():
    """Reading a pipe ends only once every copy of its other end is closed."""
    for data in (GREETING + call("Diff"), GREETING[:3], frame(Kind.RUN, b"")):
        reader, writer = os.pipe()
        exchange(data, [writer] * 200)
        os.close(writer)
        assert os.read(reader, 1) == b""


def _keep_calling(data):
    while True:
        exchange(GREETING + data)


def _wait():
    print("ready", flush=True)
    sys.stdin.readline()


def loop():
    for data in [call("Status"), call("Diff"), call("Restore", target="start") * 20] * 10:
        threading.Thread(target=_keep_calling, args=(data,), daemon=True).start()
    _wait()


def _stalled(rounds):
    """Callers that say nothing, stop in a frame, or read no reply."""
    held = []
    for data in [
        b"",
        GREETING[:5],
        GREETING + call("Status")[:-1],
        GREETING + call("Diff") * 3,
    ] * rounds:
        held.append(connect())
        held[-1].sendall(data)
    return held


def stall():
    held = _stalled(15)
    _wait()
    assert held


def stall_and_call():
    held = _stalled(3)
    assert exchange(GREETING + call("Status"))[1][0] == Kind.REPLY and held


def leave_connections_behind():
    """Each is in a message of its own queue, so that no process need hold it."""
    one, other = socket.socketpair()
    held = _stalled(2)
    socket.send_fds(one, [b"x"], [each.fileno() for each in (*held, one, other)])


globals()[sys.argv[1]]()
