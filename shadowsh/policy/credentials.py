"""A credential with its value, and which connections it is for."""

from dataclasses import dataclass, field

from shadowsh.config.hosts import LOCALHOST, Address, Rule

_SSH_PORT = 22


def is_for(rule: Rule, host: str | Address, port: int | None) -> bool:
    """Whether one of a credential's hosts covers a connection.

    A host with no port does not cover ssh, which cannot use the key. A push that way stays staged.
    """
    return rule.covers(host, port) and (port != _SSH_PORT or rule.port == port)


@dataclass(frozen=True)
class Credential:
    """A secret that the proxy adds to requests, while the jail holds only a stand-in.

    One that `is_configured` was named by the person: it allows its hosts, and `name` is the
    variable that holds its stand-in. Any other was found in a tool's settings. It counts only for
    a host that the person has named, and whoever found it puts the stand-in where the tool looks.
    """

    name: str
    stand_in: str  # from secrets/standins.py
    value: str = field(repr=False)
    hosts: tuple[Rule, ...]
    allow: tuple[str, ...] | None = None  # None allows every request
    ask: tuple[str, ...] = ()
    is_configured: bool = False
    only_reads: bool = False  # its rules are ours, for a registry, and not the person's

    def covers(self, host: str | Address, port: int) -> bool:
        return any(is_for(rule, host, port) for rule in self.hosts)


def names_of(rule: Rule) -> tuple[str, ...]:
    """The names and addresses by which a client can ask for one of a credential's hosts."""
    if not isinstance(rule.host, str):
        return (str(rule.host.network_address),)
    return (LOCALHOST, "127.0.0.1", "::1") if rule.host == LOCALHOST else (rule.host,)
