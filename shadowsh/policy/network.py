"""Which hosts a cell may reach."""

from typing import NamedTuple

from shadowsh.config.hosts import Address, Rule
from shadowsh.policy import addresses
from shadowsh.policy.credentials import is_for


class Rules(NamedTuple):
    """The hosts that a cell may reach. A denial wins over anything that allows."""

    allowed: tuple[Rule, ...] = ()
    denied: tuple[Rule, ...] = ()
    any_outside: bool = False
    for_credentials: tuple[Rule, ...] = ()  # allowed as the hosts of credentials

    @property
    def allowing(self) -> tuple[Rule, ...]:
        """Every rule that allows a host."""
        return *self.allowed, *self.for_credentials

    def denies(self, host: str | Address, port: int | None) -> bool:
        """Whether a deny rule covers the host. With no port, only rules for every port count."""
        return any(rule.covers(host, port) for rule in self.denied if port or not rule.port)

    def allows(self, host: str | Address, port: int | None) -> bool:
        """Whether the host may be reached on that port; with no port, on any."""
        if self.denies(host, port):
            return False
        if self.any_outside and (isinstance(host, str) or addresses.is_outside(host)):
            return True
        return any(rule.covers(host, port) for rule in self.allowed) or any(
            is_for(rule, host, port) for rule in self.for_credentials
        )

    def allows_resolved(self, name: str, address: Address, port: int | None) -> bool:
        """Whether an allowed name may be reached at the address that it resolved to.

        Whoever runs its DNS must not be able to point it at the person's own machine or network.
        """
        if self.denies(address, port):
            return False
        if addresses.is_public(address) or self.allows(address, port):
            return True
        is_plain = address.is_loopback or addresses.is_outside(address)
        return is_plain and any(rule.anywhere and rule.covers(name, port) for rule in self.allowed)

    @property
    def checks_names(self) -> bool:
        """Whether the host names inside TLS and HTTP need to be inspected."""
        return bool(self.denied) or not self.any_outside
