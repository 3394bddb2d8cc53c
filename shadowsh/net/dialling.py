"""Connecting to whichever address of a host answers first, as RFC 8305 describes."""

import errno
import os
import select
import socket
import time
from collections.abc import Iterable
from itertools import zip_longest

from shadowsh.config.hosts import Address
from shadowsh.policy import addresses

CONNECT_SECONDS = 30

_HEAD_START_SECONDS = 0.2  # as curl's


def resolve(name: str) -> list[Address]:
    """A name's addresses, in the system's order of preference. Raises socket.gaierror."""
    answers = socket.getaddrinfo(name.encode(), None, type=socket.SOCK_STREAM)
    return [addresses.parse(str(answer[4][0])) for answer in answers]


def _families_in_turn(candidates: Iterable[Address]) -> list[Address]:
    families: dict[int, list[Address]] = {}
    for address in dict.fromkeys(candidates):
        families.setdefault(address.version, []).append(address)
    return [each for pair in zip_longest(*families.values()) for each in pair if each is not None]


def _begin(address: Address, port: int) -> socket.socket:
    family = socket.AF_INET if address.version == 4 else socket.AF_INET6
    attempt = socket.socket(family, socket.SOCK_STREAM | socket.SOCK_NONBLOCK)
    if (number := attempt.connect_ex((str(address), port))) not in (0, errno.EINPROGRESS):
        attempt.close()
        raise OSError(number, os.strerror(number))
    return attempt


def connect(
    candidates: Iterable[Address], port: int, seconds: float = CONNECT_SECONDS
) -> socket.socket:
    """A blocking socket to one of the addresses. Raises the OSError of the last that failed."""
    untried, deadline = _families_in_turn(candidates), time.monotonic() + seconds
    attempts: dict[int, socket.socket] = {}
    waiting, failure = select.poll(), errno.EHOSTUNREACH
    try:
        while untried or attempts:
            if untried:
                try:
                    attempt = _begin(untried.pop(0), port)
                except OSError as error:
                    failure = error.errno or failure
                    continue
                attempts[attempt.fileno()] = attempt
                waiting.register(attempt, select.POLLOUT)
            left = max(0, deadline - time.monotonic())
            ready = waiting.poll(1000 * (min(left, _HEAD_START_SECONDS) if untried else left))
            for descriptor, _events in ready:
                waiting.unregister(descriptor)
                attempt = attempts.pop(descriptor)
                if not (failure := attempt.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)):
                    attempt.setblocking(True)
                    return attempt
                attempt.close()
            if not (ready or untried):
                failure = errno.ETIMEDOUT
                break
        raise OSError(failure, os.strerror(failure))
    finally:
        for attempt in attempts.values():
            attempt.close()
