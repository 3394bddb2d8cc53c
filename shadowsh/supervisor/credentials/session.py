"""A session's credentials: finding each command's, and putting them in force for its cell."""

import hashlib
import os
import threading
from collections.abc import Iterator, Mapping
from weakref import WeakKeyDictionary

from shadowsh.config.credentials import CredentialSetting, host_rule
from shadowsh.config.hosts import Rule
from shadowsh.config.schema import Table
from shadowsh.errors import ShadowError
from shadowsh.jail.cell import Cell
from shadowsh.jail.root import JailRoot
from shadowsh.net.outbound import Outbound
from shadowsh.policy.bundle import trusted_certificates
from shadowsh.policy.credentials import Credential, names_of
from shadowsh.policy.environment import as_mapping
from shadowsh.policy.network import Rules
from shadowsh.proxy.handle import CredentialProxy
from shadowsh.proxy.messages import Trust
from shadowsh.secrets.standins import stand_in_for
from shadowsh.supervisor.asking import Asking
from shadowsh.supervisor.credentials.incell import CellCredentials
from shadowsh.supervisor.credentials.provision import Missing, Provision
from shadowsh.supervisor.credentials.values import Values
from shadowsh.supervisor.livesettings import LiveSettings, RunSettings
from shadowsh.supervisor.registries import SessionRegistries
from shadowsh.supervisor.workspace import Workspace

_BUNDLES = "/run/shadowsh/certificates"


def _is_denied(rule: Rule, rules: Rules) -> bool:
    host = rule.host if isinstance(rule.host, str) else rule.host.network_address
    return rules.denies(host, rule.port)


def _credentials_of(cell: Cell) -> CellCredentials:
    credentials = cell.outbound.interceptor
    assert isinstance(credentials, CellCredentials)
    return credentials


class SessionCredentials:
    """Owns the session's proxy, whose process starts only when a command has a credential."""

    def __init__(
        self,
        live: LiveSettings,
        workspace: Workspace,
        registries: SessionRegistries,
        asking: Asking,
    ) -> None:
        self._asking = asking
        self._live, self._workspace, self._registries = live, workspace, registries
        self._proxy, self._values = CredentialProxy(), Values(workspace)
        self._lock = threading.Lock()
        self._written: WeakKeyDictionary[JailRoot, dict[str, bytes]] = WeakKeyDictionary()
        self._told: set[str] = set()

    def outbound(
        self, options: Table, environment: Mapping[str, str], extra: tuple[Rule, ...] = ()
    ) -> Outbound:
        """The way out of a new cell. It has no credentials until `put_in_force`."""
        rules, settings = self._live.rules(options, extra), self._live.credentials(options)
        credentials = CellCredentials(self._proxy, rules, self._live.rules(options), settings)
        return Outbound(credentials.rules, environment, credentials)

    def find(self, run: RunSettings, environment: bytes) -> Provision:
        """Find the credentials of a run. `environment` must be that of a caller on the host.

        One that an option names and that has no value raises ShadowError. One of the configuration
        is listed as missing, since a login that has run out must not stop every command.
        """
        credentials, missing = [], []
        self._workspace.show_stand_ins(run.credentials, self._live.config)
        asked_for = {entry.partition("@")[0] for entry in run.options.get("credential", ())}
        for variable, setting in run.credentials.items():
            try:
                credentials.append(self._configured(variable, setting, environment))
            except ShadowError as error:
                if variable in asked_for:
                    raise
                missing.append(Missing(variable, setting.hosts, error))
        credentials += self._found_elsewhere(run, environment, credentials)
        for each in credentials:
            self._workspace.commands.secret_values.add(os.fsencode(each.value))
        return Provision(tuple(credentials), tuple(missing))

    def _configured(
        self, variable: str, setting: CredentialSetting, environment: bytes
    ) -> Credential:
        value = self._values.find(variable, setting.command, environment)
        hosts = tuple(map(host_rule, setting.hosts))
        stand_in, allow, ask = stand_in_for(variable), setting.allow, setting.ask
        return Credential(variable, stand_in, value, hosts, allow, ask, is_configured=True)

    def _found_elsewhere(
        self, run: RunSettings, environment: bytes, configured: list[Credential]
    ) -> list[Credential]:
        hosts = tuple(rule for each in configured for rule in each.hosts)
        rules = self._live.rules(run.options, hosts)()
        is_asked = self._asking.is_asked(run.options)
        found = self._registries.credentials(
            environment, rules.allowed, configured, is_asked=is_asked
        )
        return [each for each in found if not any(_is_denied(rule, rules) for rule in each.hosts)]

    def notes(self, provision: Provision, *, only_new: bool) -> Iterator[str]:
        """A line for each credential that is missing."""
        for _variable, _hosts, error in provision.missing:
            if not (only_new and error.message in self._told):
                self._told.add(error.message)
                yield f"{error.message}; commands run without it; {error.hint}"

    def put_in_force(
        self, provision: Provision, cell: Cell, environment: bytes, *roots: JailRoot
    ) -> Provision:
        """Let a cell use the credentials, and write the certificates to trust into `roots`.

        Where this command lacks a value, the cell's running jobs keep the one that they had.
        """
        in_cell = _credentials_of(cell)
        in_cell.asker = cell.gateway.asker
        lacking = {each.variable for each in provision.missing}
        kept = tuple(each for each in in_cell.held if each.name in lacking)
        if provision.credentials:
            named = Trust.from_environment(as_mapping(environment))
            in_cell.trust = Trust(named.files + self._registries.authorities, named.directories)
            bundle = self._write_bundle(provision, in_cell.trust, roots)
            provision = provision._replace(bundle=bundle)
        in_cell.held = provision.credentials + kept
        return provision

    def _write_bundle(self, provision: Provision, trust: Trust, roots: tuple[JailRoot, ...]) -> str:
        """Returns its path in the jail, which stays the same so that open shells can follow."""
        hosts = (name for each in provision.credentials for r in each.hosts for name in names_of(r))
        digest = hashlib.sha256(os.fsencode("\0".join(trust.files))).hexdigest()
        path = f"{_BUNDLES}/{digest[:16]}.pem"
        with self._lock:
            bundle = self._proxy.certificates(set(hosts)) + trusted_certificates(trust.files)
            for root in roots:
                if (written := self._written.setdefault(root, {})).get(path) != bundle:
                    root.mount_points.put(path, bundle)
                    written[path] = bundle
        return path

    def cut_outdated(self, cell: Cell) -> None:
        _credentials_of(cell).cut_outdated()

    def close(self) -> None:
        self._proxy.close()
