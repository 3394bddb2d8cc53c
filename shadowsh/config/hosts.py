"""Hosts as people write them in allow_host and deny_host, and what each one covers."""

import ipaddress
import re
from contextlib import suppress
from typing import NamedTuple

from shadowsh.text.quoting import quote

PRESETS = {
    "pypi": ("pypi.org", "files.pythonhosted.org"),
    "npm": ("registry.npmjs.org", "registry.yarnpkg.com"),
    "crates": ("crates.io", "index.crates.io", "static.crates.io"),
    # The proxy redirects large modules, and toolchains, to Google's storage.
    "go": ("proxy.golang.org", "sum.golang.org", "storage.googleapis.com"),
    "github": ("github.com", "*.github.com", "*.githubusercontent.com"),
}
LOCALHOST = "localhost"

_NAME = re.compile(r"(\*\.)?([a-z0-9_][a-z0-9_-]{0,62}\.)*(?!\d+\Z)[a-z0-9_][a-z0-9_-]{0,62}")
_WITH_PORT = re.compile(r"(?:\[(.*)\]|([^:]*))(?::([0-9]{1,5}))?")
_URL = re.compile(
    r"""(?xi) (?: (?P<scheme>[a-z][a-z0-9+.-]*):// (?:.*@)?? | (?=[^/:]*\.[a-z]) )
    (?P<host> (?:\[[0-9a-f:]+]|[^/:@?\#\s]+) (?::[0-9]+)? ) (?:[/?\#].*)?"""
)
_GIT_ADDRESS = re.compile(r"[\w.-]+@(?P<host>[\w.-]+):(?![0-9]+\Z).*")
_USUAL_PORTS = {"http": 80, "https": 443, "postgres": 5432, "postgresql": 5432, "redis": 6379}
_LONGEST, _LONGEST_URL = 260, 2000

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Rule(NamedTuple):
    """A host or a range of addresses, on one port or on all."""

    host: str | Network  # a name, which may start with "*."; LOCALHOST is the host's loopback
    port: int | None = None
    anywhere: bool = False  # the name may resolve to a private or a loopback address

    def covers(self, host: str | Address, port: int | None) -> bool:
        """Whether the rule matches a host on that port; with no port, on any."""
        if port is not None and self.port not in (None, port):
            return False
        if not isinstance(host, str):
            if isinstance(self.host, str):
                return self.host == LOCALHOST and host.is_loopback
            return host in self.host and not host.is_loopback
        if isinstance(self.host, str) and self.host.startswith("*."):
            return host.endswith(self.host[1:])
        return host == self.host


def host_of(text: str) -> str:
    """NAME[:PORT] out of a URL, or out of an address as git takes it. Other text stays as it is."""
    if not (url := _URL.fullmatch(text.strip()) or _GIT_ADDRESS.fullmatch(text.strip())):
        return text.strip()
    host, scheme = url["host"], (url.groupdict().get("scheme") or "").lower()
    needs_port = re.fullmatch(r"(?i)localhost|127\.[\d.]+|\[::1]", host) and scheme in _USUAL_PORTS
    return f"{host}:{_USUAL_PORTS[scheme]}" if needs_port else host


def parse_rules(text: str) -> list[Rule]:
    """Parse NAME[:PORT], an address, a range, a URL or a preset. Raises ValueError."""
    text = host_of(text) if len(text) <= _LONGEST_URL else text
    if text.lower() in PRESETS:
        return [Rule(name) for name in PRESETS[text.lower()]]
    name, port = text.lower(), None
    if split := _WITH_PORT.fullmatch(name):
        name = (split[1] or split[2] or "").removesuffix(".")
        port = int(split[3]) if split[3] else None
    host: str | Network | None = name if _NAME.fullmatch(name) else None
    with suppress(ValueError):  # not an address or a range
        network = ipaddress.ip_network(name)
        host = LOCALHOST if network.is_loopback else network
    if host is None or len(text) > _LONGEST or not (port is None or 0 < int(port) < 65536):
        raise ValueError(
            f"{quote(text[:_LONGEST]) or 'an empty name'} is not a host; write NAME, NAME:PORT, "
            f"*.NAME, an address, or one of {', '.join(PRESETS)}"
        )
    if host == LOCALHOST and port is None:
        raise ValueError(f"{text} needs a port, as in localhost:5432")
    return [Rule(host, None if port is None else int(port))]


def is_local(host: str | Address) -> bool:
    """Whether a connection's host is an address of the loopback."""
    return not isinstance(host, str) and host.is_loopback


def host_name(host: str | Address) -> str:
    """A connection's host as a rule names it: any address of the loopback is localhost."""
    return LOCALHOST if is_local(host) else str(host)


def spelled(host: str | Address, port: int | None) -> str:
    """HOST or HOST:PORT, as a person writes it. An IPv6 address with a port gets brackets."""
    if port is None:
        return str(host)
    return f"[{host}]:{port}" if ":" in str(host) else f"{host}:{port}"


def preset_with(name: str) -> str | None:
    """The first preset that covers a host name, if any does."""
    fitting = (each for each in PRESETS if any(r.covers(name, None) for r in parse_rules(each)))
    return next(fitting, None)
