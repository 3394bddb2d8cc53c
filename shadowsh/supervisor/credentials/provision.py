"""What one command gets in the place of its credentials."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from shadowsh.errors import ShadowError
from shadowsh.git.transports import login_helper
from shadowsh.policy.bundle import BUNDLE_VARIABLE, TRUSTING_VARIABLES
from shadowsh.policy.credentials import Credential
from shadowsh.policy.environment import as_mapping, from_mapping
from shadowsh.policy.gitoverrides import with_setting
from shadowsh.protocol.blocks import Block
from shadowsh.secrets.variables import SHORTEST_SECRET

_SHORTEST_FOUND = 12  # a registry's password may be an ordinary word, which a command may need


class Missing(NamedTuple):
    """A credential of the configuration that has no value."""

    variable: str
    hosts: tuple[str, ...]
    error: ShadowError


class Provision(NamedTuple):
    """The credentials that were found for one command."""

    credentials: tuple[Credential, ...] = ()
    missing: tuple[Missing, ...] = ()
    withheld: tuple[Credential, ...] = ()  # their values are hidden, but it cannot use them
    bundle: str = ""  # the path in the jail of the certificates that it must trust

    @property
    def variables(self) -> dict[str, str]:
        """The variables that hold stand-ins."""
        return {each.name: each.stand_in for each in self.credentials if each.is_configured}

    def withholding(self, names: Iterable[str]) -> "Provision":
        """A copy in which those credentials cannot be used."""
        taken = tuple(each for each in self.credentials if each.name in names)
        kept = tuple(each for each in self.credentials if each not in taken)
        return self._replace(credentials=kept, withheld=self.withheld + taken)

    def conceal(self, text: bytes) -> bytes:
        """Put a stand-in wherever a text has a real value."""
        known = (*self.credentials, *self.withheld)
        for each in sorted(known, key=lambda each: -len(each.value)):
            if len(each.value) >= (SHORTEST_SECRET if each.is_configured else _SHORTEST_FOUND):
                text = text.replace(os.fsencode(each.value), each.stand_in.encode())
        return text

    def _replaced(self, variables: Mapping[str, str]) -> dict[str, str]:
        absent = {each.variable for each in self.missing} | {each.name for each in self.withheld}
        return {name: variables[name] for name in variables if name not in absent} | self.variables

    def concealed_environment(self, environment: bytes) -> bytes:
        """An environment with stand-ins, and with no real value under any name."""
        if not (self.credentials or self.missing or self.withheld):
            return environment
        return from_mapping(self._replaced(as_mapping(self.conceal(environment))))

    def environment(self, environment: bytes) -> bytes:
        """A concealed environment, with what makes its tools trust the proxy and git log in."""
        environment = self.concealed_environment(environment)
        if not self.bundle:
            return environment
        trusting = dict.fromkeys((*TRUSTING_VARIABLES, BUNDLE_VARIABLE), self.bundle)
        environment = from_mapping(as_mapping(environment) | trusting)
        if logins := [each for each in self.credentials if each.is_configured]:
            environment = with_setting(environment, b"credential.helper", login_helper(logins))
        return environment

    def blocks(self, command: bytes, met: Iterable[Block]) -> Iterator[Block]:
        """For a command that failed: each missing credential whose variable or host it named."""
        refused = {block.host.partition(":")[0] for block in met}
        for variable, hosts, error in self.missing:
            if variable.encode() in command or refused & {h.partition(":")[0] for h in hosts}:
                yield Block("variable", f"${variable}", error.message, error.hint)
