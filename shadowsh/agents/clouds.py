"""Models that a cloud serves: the hosts of the person's region, and their login to that cloud."""

import configparser
import hashlib
import io
import os
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from shadowsh import places
from shadowsh.agents.home import read_host
from shadowsh.agents.setup import parse_document
from shadowsh.config.profile import Profile

Values = Mapping[str, str]  # the person's variables, and their settings by dotted key

_REGION = r"[a-z]{2,20}(-[a-z]{1,20}){1,2}-?[0-9]{1,2}"
_GOOGLE_LOGINS = ("authorized_user", "service_account", "impersonated_service_account")
_NO_DEFAULTS = "\n"  # no section has this name, so none passes its keys to the others


class Access(NamedTuple):
    """What an agent needs to use a cloud."""

    hosts: list[str]
    env: tuple[str, ...]  # patterns
    files: dict[str, bytes]  # what to show it at each absolute path
    helpers: tuple[str, ...] = ()  # shell lines that print a key
    urls: tuple[str, ...] = ()  # that the person has set, such as a private endpoint


def _matching(values: Values, *patterns: str) -> list[str]:
    return [
        value
        for pattern in patterns
        for name, value in values.items()
        if value and fnmatchcase(name, pattern)
    ]


def _regions(named: list[str], usual: str) -> list[str]:
    """Only what looks like a region, since any other word could make a stranger's host name."""
    return [each for each in dict.fromkeys([*named, usual]) if re.fullmatch(_REGION, each)]


def _path(values: Values, variable: str, usual: str) -> str:
    named = places.expand_home(values.get(variable, ""))
    return os.path.normpath(named) if named.startswith("/") else f"{places.home()}/{usual}"


def _ini(sections: Mapping[str, Mapping[str, str]]) -> configparser.RawConfigParser:
    parser = configparser.RawConfigParser(strict=False, default_section=_NO_DEFAULTS)
    parser.read_dict(sections)
    return parser


def _read_sections(path: str) -> dict[str, dict[str, str]]:
    parser, found = _ini({}), read_host(path)
    try:
        parser.read_string(found[1].decode("utf-8", "replace") if found else "")
    except configparser.ParsingError:  # the SDKs also skip a line that they cannot parse
        pass
    except configparser.Error:
        return {}
    return {" ".join(name.split()): dict(parser[name]) for name in parser.sections()}


def _plain(value: str) -> str:
    """An INI value without its comment."""
    return re.split(r"\s[#;]", value)[0].strip()


def _aws_login(values: Values) -> tuple[dict[str, bytes], list[dict[str, str]]]:
    """The AWS files, cut down to the chosen profile and those it builds on; and its sections."""
    paths = (
        _path(values, "AWS_CONFIG_FILE", ".aws/config"),
        _path(values, "AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"),
    )
    stored = {path: _read_sections(path) for path in paths}
    chosen = _matching(values, "model_providers.*.aws.profile", "provider.*bedrock.options.profile")
    chosen += _matching(values, "AWS_PROFILE", "AWS_DEFAULT_PROFILE")
    name = chosen[0] if chosen else "default"
    pending = [name, f"profile {name}"]
    kept: dict[str, dict[str, dict[str, str]]] = {}
    sections, files = [], {}
    while pending:
        title = pending.pop()
        for path in paths:
            if (section := stored[path].pop(title, None)) is None:
                continue
            kept.setdefault(path, {})[title] = section
            sections.append(plain := {key: _plain(value) for key, value in section.items()})
            if source := plain.get("source_profile"):
                pending += [source, f"profile {source}"]
            if session := plain.get("sso_session"):
                pending.append(f"sso-session {session}")
            if sso := session or plain.get("sso_start_url"):
                digest = hashlib.sha1(sso.encode(), usedforsecurity=False).hexdigest()
                token = f"{places.home()}/.aws/sso/cache/{digest}.json"
                if found := read_host(token):
                    files[token] = found[1]
    for path, own in kept.items():
        _ini(own).write(text := io.StringIO())
        files[path] = text.getvalue().encode()
    return files, sections


def _bedrock(values: Values) -> Access:
    has_token = bool(values.get("AWS_BEARER_TOKEN_BEDROCK"))
    files, sections = ({}, []) if has_token else _aws_login(values)
    named = _matching(values, "AWS_REGION*", "*AWS*_REGION", "*.aws.region", "*bedrock.*.region")
    regions = _regions([*named, *(each.get("region", "") for each in sections)], "us-east-1")
    services = ["bedrock-runtime.%s.amazonaws.com", "bedrock.%s.amazonaws.com"]
    services += ["bedrock-mantle.%s.api.aws", "sts.%s.amazonaws.com"]
    hosts = [service % region for region in regions for service in services]
    for region in _regions([each.get("sso_region", "") for each in sections], ""):
        hosts += [f"portal.sso.{region}.amazonaws.com", f"oidc.{region}.amazonaws.com"]
    helpers = tuple(filter(None, (each.get("credential_process") for each in sections)))
    env = ("AWS_BEARER_TOKEN_BEDROCK", "AWS_REGION*") if has_token else ("AWS_*",)
    urls = tuple(_matching(values, "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_BEDROCK*"))
    return Access(hosts, (*env, "AWS_DEFAULT_REGION"), files, helpers, urls)


def _vertex(values: Values) -> Access:
    locations = ("CLOUD_ML_REGION", "VERTEX_REGION_*", "*VERTEX*_LOCATION", "GOOGLE_CLOUD_LOCATION")
    named = _matching(values, *locations, "provider.*vertex*.options.location")
    # The defaults of Claude Code, and of the others.
    regions = _regions([*named, "us-east5"], "us-central1")
    hosts = [f"{region}-aiplatform.googleapis.com" for region in regions]
    services = ("aiplatform", "aiplatform.us.rep", "aiplatform.eu.rep")
    hosts += [f"{name}.googleapis.com" for name in (*services, "oauth2", "www", "iamcredentials")]
    variable = "GOOGLE_APPLICATION_CREDENTIALS"
    path = _path(values, variable, ".config/gcloud/application_default_credentials.json")
    files = {}
    if found := read_host(path):
        login = parse_document(found[1])
        if isinstance(login, dict) and login.get("type") in _GOOGLE_LOGINS:
            files[path] = found[1]
    projects = ("GOOGLE_CLOUD_*PROJECT*", "GCLOUD_PROJECT", "*VERTEX*_PROJECT")
    return Access(hosts, (variable, *locations, *projects), files)


def _foundry(values: Values) -> Access:
    resource = values.get("ANTHROPIC_FOUNDRY_RESOURCE", "").lower()
    is_name = re.fullmatch(r"[a-z0-9][a-z0-9-]{0,62}", resource)
    return Access([f"{resource}.services.ai.azure.com"] if is_name else [], (), {})


_CLOUDS: dict[str, Callable[[Values], Access]] = {
    "bedrock": _bedrock,
    "vertex": _vertex,
    "foundry": _foundry,
}


def clouds_in_use(profile: Profile, values: Values) -> list[Access]:
    """What the agent needs for each cloud that the person has switched it to."""
    return [
        _CLOUDS[cloud](values)
        for cloud, switches in profile.clouds.items()
        if any(
            re.fullmatch(pattern, values[name], re.IGNORECASE)
            for name, pattern in switches.items()
            if name in values
        )
    ]
