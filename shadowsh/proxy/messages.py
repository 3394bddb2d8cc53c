"""The plain data that the supervisor and the proxy's process exchange."""

import enum
import ipaddress
import os
from collections.abc import Mapping
from typing import Literal

import msgspec

_TRUST_FILES = (
    *("SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT"),
    *("NODE_EXTRA_CA_CERTS", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE", "npm_config_cafile"),
    *("NPM_CONFIG_CAFILE", "CODEX_CA_CERTIFICATE"),
)


def is_loopback(host: str) -> bool:
    """Whether a name or an address means this machine's loopback."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Credential(msgspec.Struct, frozen=True):
    """A secret, and the text that the jail holds in its place.

    The rules are as `rules.parse_rule` takes them. They judge the requests that carry the
    stand-in. `allow` is None to allow every request.
    """

    variable: str
    stand_in: str
    value: str
    allow: tuple[str, ...] | None = None
    ask: tuple[str, ...] = ()
    only_reads: bool = False  # a registry's login, whose rules are ours and in no configuration

    def __repr__(self) -> str:
        return f"Credential({self.variable!r})"  # so that no log or traceback has the value


class Trust(msgspec.Struct, frozen=True):
    """The certificate authorities that may vouch for a host, besides the system's."""

    files: tuple[str, ...] = ()
    directories: tuple[str, ...] = ()

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Trust":
        """Those that SSL_CERT_FILE and its kin name. Pass the host's variables, never a jail's."""
        files = dict.fromkeys(environment.get(name, "") for name in _TRUST_FILES)
        directories = environment.get("SSL_CERT_DIR", "").split(":")
        return cls(tuple(filter(os.path.isabs, files)), tuple(filter(os.path.isabs, directories)))


class Target(msgspec.Struct, frozen=True):
    """Where a connection leads, and the credentials for that host and port.

    `host` is a lower-case name or an IP address. "localhost" or a loopback address means the
    host's own loopback, the only place to which a value is sent without TLS.
    """

    host: str
    port: int
    credentials: tuple[Credential, ...]
    trust: Trust = Trust()


class Use(msgspec.Struct, frozen=True):
    """A request that carried a stand-in. The path is as `rules.shown_path` gives it.

    `status` is the host's, or 0 if none came. If `refused`, the value was not sent, and it is 403.
    """

    variable: str
    method: str
    path: str
    status: int
    refused: bool = False


class Question(msgspec.Struct, frozen=True):
    """A request that waits under an `ask` rule. The path is as in `Use`."""

    variable: str
    method: str
    path: str


class Problem(msgspec.Struct, frozen=True):
    """Something that the person should be told. Both texts are printable, and hold no secret."""

    kind: Literal["untrusted", "http2", "upstream", "plain", "refused", "protocol", "stopped"]
    message: str
    hint: str


class Kind(enum.IntEnum):
    """The kinds of frame."""

    CERTIFICATES = 1  # hosts; answered with PEM
    CARRY = 2  # a Target, with the connection and a channel for the frames below
    DIAL = 3  # answered with a socket, or with why there is none
    ASK = 4  # a Question; answered with true or false
    USED = 5  # a Use
    COUNTED = 6  # more bytes sent and received
    PROBLEM = 7  # a Problem
    DONE = 8  # whether the connection ended in good order
    ROOTS = 9  # answered with the certificates that the target's Trust names
