"""The credentials in force for one cell, and handing its connections to the proxy."""

import dataclasses
import socket
from collections.abc import Callable, Iterable, Iterator

from shadowsh.config.credentials import CredentialSetting, host_rule
from shadowsh.config.hosts import host_name, spelled
from shadowsh.errors import ShadowError
from shadowsh.net.asking import Asker
from shadowsh.net.outbound import AllowedConnection
from shadowsh.policy.credentials import Credential
from shadowsh.policy.network import Rules
from shadowsh.policy.registries.use import names
from shadowsh.protocol.blocks import Block
from shadowsh.proxy import messages
from shadowsh.proxy.handle import Connection, CredentialProxy
from shadowsh.proxy.messages import Problem, Question, Target, Trust, Use


def _terms(credentials: Iterable[Credential]) -> set[object]:
    """What a connection may do with these. A renewed value is no change."""
    return {(each.name, each.allow, each.ask) for each in credentials}


class _Caller:
    """Answers the proxy about one connection."""

    def __init__(self, allowed: AllowedConnection, asker: Asker) -> None:
        self._allowed, self._asker = allowed, asker
        self._target = spelled(host_name(allowed.host), allowed.port)
        self._blocks: list[Block] = []  # those that the latest dial met

    def dial(self) -> socket.socket:
        self._blocks.clear()
        if outer := self._allowed.dial(self._blocks.append):
            return outer
        raise ShadowError(self._blocks[0].why if self._blocks else "the connection failed")

    def ask(self, question: Question) -> bool:
        inner, host, port, *_ = self._allowed
        return self._asker.admits_request(inner, host, port, question.method, question.path)

    def used(self, use: Use) -> None:
        self._allowed.record.note_use(
            use.variable, use.method, use.path, use.status, refused=use.refused
        )

    def counted(self, sent: int, received: int) -> None:
        self._allowed.record.sent += sent
        self._allowed.record.received += received

    def problem(self, problem: Problem) -> None:
        blocks, self._blocks = self._blocks, []  # they are the problem's cause, and say more
        for block in blocks or [Block("network", self._target, problem.message, problem.hint)]:
            self._allowed.report(block)


class CellCredentials:
    """The credentials that a cell's connections may use. It is the cell's interceptor.

    `rules` gives the cell's other network rules, `named` those of them that the person wrote, and
    `settings` its configured credentials, all as they are at each call.
    """

    def __init__(
        self,
        proxy: CredentialProxy,
        rules: Callable[[], Rules],
        named: Callable[[], Rules],
        settings: Callable[[], dict[str, CredentialSetting]],
    ) -> None:
        self._proxy, self._settings = proxy, settings
        self._other_rules, self._named = rules, named
        self.held: tuple[Credential, ...] = ()  # as the latest command found them
        self.trust = Trust()
        self.asker: Asker | None = None  # the cell's, which is given before any credential is
        self._open: dict[Connection, tuple[AllowedConnection, set[object]]] = {}

    def _in_force(self) -> Iterator[Credential]:
        """Those held, under the settings of now. A value goes to no host that was added since."""
        settings = self._settings()
        for credential in self.held:
            if not credential.is_configured:
                yield credential
            elif now := settings.get(credential.name):
                hosts = tuple(set(map(host_rule, now.hosts)).intersection(credential.hosts))
                yield dataclasses.replace(credential, hosts=hosts, allow=now.allow, ask=now.ask)

    def _for(self, allowed: AllowedConnection) -> list[Credential]:
        """A connection's credentials. A registry's login counts only while its host is named."""
        host, port = allowed.host, allowed.port
        found = [each for each in self._in_force() if each.covers(host, port)]
        if not found or any(each.is_configured for each in found):
            return found
        assert self.asker
        return found if names((*self._named().allowed, *self.asker.passes), host, port) else []

    def rules(self) -> Rules:
        """The cell's network rules, with the hosts that its credentials allow."""
        rules = self._other_rules()
        if not self.held:
            return rules
        configured = (each for each in self._in_force() if each.is_configured)
        return rules._replace(for_credentials=tuple(r for each in configured for r in each.hosts))

    def __call__(self, allowed: AllowedConnection) -> bool:
        """Have the proxy carry a connection to its end. False if no credential is for its host."""
        if not (credentials := self.held and self._for(allowed)):
            return False
        secrets = tuple(
            messages.Credential(
                each.name, each.stand_in, each.value, each.allow, each.ask, each.only_reads
            )
            for each in credentials
        )
        target = Target(host_name(allowed.host), allowed.port, secrets, self.trust)
        assert self.asker
        connection = self._proxy.connection(allowed.inner, target, _Caller(allowed, self.asker))
        self._open[connection] = allowed, _terms(credentials)
        try:
            connection.carry()
        finally:
            del self._open[connection]
        return True

    def cut_outdated(self) -> None:
        """End each connection that has a credential which has gone, or whose rules have changed."""
        for connection, (allowed, terms) in self._open.copy().items():
            if not terms <= _terms(self._for(allowed)):
                connection.cut()
