"""What a command's line gives away of the blocks that it meets."""

import os
import re
from collections.abc import Iterable, Iterator

from shadowsh import places
from shadowsh.blocks import Block
from shadowsh.jail.cell import Cell
from shadowsh.jail.environment import lookup
from shadowsh.jail.secrets import CREDENTIAL_PATHS, is_secret
from shadowsh.net import addresses
from shadowsh.net.interface import listening_ports
from shadowsh.net.outbound import blocked
from shadowsh.quoting import quote

_WORD = re.compile(rb"""[^\s'"`;&|<>()=]+""")
_VARIABLE = re.compile(rb"\$\{?([A-Za-z_]\w*)")
_RETRYING = (
    (re.compile(rb"\b(p?np[mx]|make)\b"), "registry.npmjs.org", b"npm_config_fetch_retries"),
    (re.compile(rb"\b(pip[x3]?|tox|nox|make)\b"), "pypi.org", b"PIP_RETRIES"),
)
_LOOPBACK = addresses.parse("127.0.0.1")


def without_retries(command: bytes | None, cell: Cell, environment: bytes) -> bytes:
    """npm would try a denied registry again for 70 seconds, and pip for 8, before the block is
    explained. `command` is None for a shell, which may run either."""
    for pattern, registry, variable in _RETRYING:
        is_named = command is None or pattern.search(command)
        if is_named and not cell.outbound.rules().allows(registry, 443):
            environment += b"" if lookup(environment, variable) else variable + b"=0\0"
    return environment


def _host_ports() -> set[int]:
    ports: set[int] = set()
    for table in filter(os.path.exists, ("/proc/self/net/tcp", "/proc/self/net/tcp6")):
        with open(table, "rb") as file:
            ports |= listening_ports(file.read())
    return ports


def host_services(cell: Cell, since: float) -> Iterator[Block]:
    """Ports of localhost that were tried, and on which only the host listens."""
    tried = {port for port, when in cell.gateway.tried_ports.copy().items() if when >= since}
    unanswered = tried and tried - cell.listening_ports()
    for port in sorted(unanswered and unanswered & _host_ports()):
        yield blocked(cell.outbound.rules(), _LOOPBACK, port)


def dropped_variables(command: bytes, before: bytes, after: bytes) -> Iterator[Block]:
    for name in dict.fromkeys(_VARIABLE.findall(command)):
        value = os.fsencode(lookup(before, name))
        if value and is_secret(name, value) and not lookup(after, name):
            yield Block(
                "variable", f"${name.decode()}", "it looks secret", f"--env {name.decode()}"
            )


def hidden_paths(command: bytes, cell: Cell, masked: Iterable[bytes]) -> Iterator[Block]:
    """Whether the host has a hidden path is not looked at, since that would tell."""
    words = dict.fromkeys(_WORD.findall(command))
    for path in masked:
        if path in words or b"./" + path in words:
            yield Block("path", f"the values in {quote(path)}", "masked", f"--expose {quote(path)}")
    home = places.home()
    for word in map(os.fsdecode, words):
        start = next((s for s in ("~/", "$HOME/", f"{home}/") if word.startswith(s)), None)
        inner = word.removeprefix(start) if start else ""
        is_listed = inner and any(places.is_within(inner, each) for each in CREDENTIAL_PATHS)
        if is_listed and not cell.status(os.fsencode(os.path.normpath(f"{home}/{inner}"))):
            shown = quote(f"~/{inner}")
            yield Block("path", shown, "credentials are hidden", f"--expose {shown}")
