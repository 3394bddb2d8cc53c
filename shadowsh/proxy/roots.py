"""Reading the certificates that may vouch for a real host."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from shadowsh.proxy.messages import Trust

_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----")
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.\d+")  # OpenSSL trusts no other file in a directory
_LARGEST_FILE = 4 << 20


def _files(trust: Trust) -> Iterator[str]:
    yield from trust.files
    for directory in trust.directories:
        with suppress(OSError):  # a missing one vouches for nothing
            names = filter(_HASHED_NAME.fullmatch, os.listdir(directory))
            yield from (f"{directory}/{name}" for name in names)


def read_roots(trust: Trust) -> list[str]:
    """Each certificate in PEM, and nothing else that the files hold."""
    found: list[bytes] = []
    for path in filter(os.path.isfile, _files(trust)):
        with suppress(OSError), open(path, "rb") as file:  # nor does an unreadable one
            found += _CERTIFICATE.findall(file.read(_LARGEST_FILE))
    return [each.decode() for each in dict.fromkeys(found)]


def version_of(trust: Trust) -> tuple[int, ...]:
    """Something that changes when the files do."""
    times = []
    for path in (*trust.files, *trust.directories):
        with suppress(OSError):  # its absence shows too
            times.append(os.stat(path).st_ctime_ns)
    return tuple(times)
