"""Credentials as people write them: `VARIABLE@HOST[:PORT]`, or a `[credentials.VARIABLE]` table."""

import re
from collections.abc import Iterable, Mapping

import msgspec

from shadowsh.config.hosts import PRESETS, Rule, parse_rules

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,127}")


class CredentialSetting(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """What the settings say of one credential. docs/credentials.md explains each key."""

    hosts: tuple[str, ...]
    command: tuple[str, ...] | None = None
    allow: tuple[str, ...] | None = None
    ask: tuple[str, ...] = ()


def host_rule(text: str) -> Rule:
    """Parse one of a credential's hosts. Raises ValueError."""
    if text.strip().lower() in PRESETS:
        example = PRESETS[text.strip().lower()][0]
        raise ValueError(f"{text.strip()} is a preset; name the host itself, as in {example}")
    (rule,) = parse_rules(text)
    if not isinstance(rule.host, str) and rule.host.num_addresses > 1:
        raise ValueError(f"{rule.host} is a range of addresses; name one host")
    return rule


def check_variable(name: str) -> None:
    if not _VARIABLE.fullmatch(name):  # it is not quoted, since it may be the key itself
        raise ValueError("name the variable that holds the key, as in GH_TOKEN, and not its value")


def check_entry(entry: str) -> None:
    """Check a VARIABLE@HOST[:PORT]. Raises ValueError."""
    variable, sign, host = entry.partition("@")
    if not sign:
        raise ValueError("write VARIABLE@HOST[:PORT], as in GH_TOKEN@api.github.com")
    check_variable(variable)
    host_rule(host)


def check_setting(setting: CredentialSetting) -> None:
    """Check the values of a table. Raises ValueError."""
    from shadowsh.proxy.rules import parse_rule  # most configurations have no such table

    if not setting.hosts:
        raise ValueError("hosts is empty")
    for host in setting.hosts:
        host_rule(host)
    command = setting.command
    if command is not None and (not command or not command[0] or "\0" in "".join(command)):
        raise ValueError('write command as a program and its arguments: ["gh", "auth", "token"]')
    for rule in (*(setting.allow or ()), *setting.ask):
        parse_rule(rule)


def combined(
    tables: Mapping[str, CredentialSetting], entries: Iterable[str]
) -> dict[str, CredentialSetting]:
    """Each credential by its variable. An entry for a variable that has a table adds a host."""
    settings = dict(tables)
    for entry in entries:
        variable, _, host = entry.partition("@")
        earlier = settings.get(variable, CredentialSetting(()))
        settings[variable] = msgspec.structs.replace(earlier, hosts=(*earlier.hosts, host))
    return settings
