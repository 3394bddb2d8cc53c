"""Giving the jail the certificate authorities that a package manager's settings name."""

import os
import zlib
from collections.abc import Callable

from shadowsh.policy.generated import certificates_in

# It is given a setting's value, and returns the path of that file in the jail, or nothing.
Placer = Callable[[str], str]

_DIRECTORY = "/run/shadowsh/authorities"


def nowhere(_: str) -> str:
    """For settings that are only read for their logins."""
    return ""


def place(path: str, files: dict[str, bytes]) -> str:
    """Add the certificates at `path` to the jail's `files`. Returns where, if there are any."""
    if not (certificates := path and "\0" not in path and certificates_in(path)):
        return ""
    files[in_jail := f"{_DIRECTORY}/{zlib.crc32(os.fsencode(path)):08x}.pem"] = certificates
    return in_jail
