"""The registry settings of uv and cargo, which both keep them in TOML."""

import json
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from shadowsh.policy.registries.authorities import Placer, nowhere
from shadowsh.policy.registries.logins import Logins
from shadowsh.policy.registries.use import is_public

Table = dict[str, Any]
# The keys to keep. None keeps a value whole, and "*" is any key.
Shape = Mapping[str, "Shape | None"]

_UV_INDEX = dict.fromkeys(
    ("name", "url", "default", "explicit", "format", "authenticate", "ignore-error-codes")
)
_UV_SOURCES = dict.fromkeys(
    ("index-url", "extra-index-url", "find-links", "no-index", "index-strategy")
)
_UV: Shape = {
    **_UV_SOURCES,
    **dict.fromkeys(("allow-insecure-host", "native-tls", "system-certs")),
    "index": _UV_INDEX,
    "pip": {**_UV_SOURCES, "index": _UV_INDEX},
}
_TOKEN_PROVIDER = {"global-credential-providers": ["cargo:token"]}
_CARGO_SOURCE = ("replace-with", "registry", "local-registry", "directory", "git")
_CARGO: Shape = {
    "registries": {"*": dict.fromkeys(("index", "protocol"))},
    "registry": {"default": None},
    "source": {"*": dict.fromkeys((*_CARGO_SOURCE, "branch", "tag", "rev"))},
}


def parse(text: str) -> Table:
    """Raises ValueError. A text that cannot name a registry is not parsed, and is empty."""
    if not re.search(r"index|registr|source|links|cainfo", text):
        return {}
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise ValueError from None


def table_at(table: Table, *keys: str) -> Table:
    """The table below these keys. Empty if there is none."""
    for key in keys:
        table = below if isinstance(below := table.get(key), dict) else {}
    return table


def _kept(value: object, shape: Shape | None, rewrite: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_kept(each, shape, rewrite) for each in value]
    if not isinstance(value, dict):
        return value if isinstance(value, int) else rewrite(str(value))
    shape = shape or {}
    keys = (key for key in value if key in shape or "*" in shape)
    kept = {key: _kept(value[key], shape.get(key, shape.get("*")), rewrite) for key in keys}
    return {key: each for key, each in kept.items() if each != {}}


def _spelled(value: object) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_pairs(value))} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_spelled, value))}]"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else _spelled(key)


def _pairs(table: Table) -> Iterator[str]:
    return (f"{_key(key)} = {_spelled(value)}" for key, value in table.items())


def _as_toml(table: Table, name: str = "") -> str:
    below = {key: value for key, value in table.items() if isinstance(value, dict)}
    lines = [*_pairs({key: value for key, value in table.items() if key not in below})]
    text = "".join(f"{line}\n" for line in ([f"[{name[1:]}]"] if name and lines else []) + lines)
    return text + "".join(_as_toml(value, f"{name}.{_key(key)}") for key, value in below.items())


def variable_part(name: str) -> str:
    """The name of an index or a registry, as it is written in a variable's name."""
    return re.sub(r"[^A-Z0-9]", "_", name.upper())


def uv_copy(logins: Logins, source: str, settings: Table) -> str:
    """The jail's copy of a uv.toml. A key of its top level can go in front of it."""
    return _as_toml(_kept(settings, _UV, lambda text: logins.in_urls(source, text)))


def uv_indexes(settings: Table) -> dict[str, str]:
    """The URL of each index that has a name, by `variable_part`."""
    listed = settings.get("index")
    entries = [each for each in listed if isinstance(each, dict)] if type(listed) is list else []
    named = (each for each in reversed(entries) if "name" in each)
    return {variable_part(str(each["name"])): str(each.get("url")) for each in named}


def cargo_copy(
    logins: Logins,
    source: str,
    settings: Table,
    indexes: Mapping[str, str],
    authority: Placer = nowhere,
) -> str:
    """The jail's copy of cargo's config or credentials. `indexes` is from `cargo_indexes`."""
    kept = _kept(settings, _CARGO, lambda text: logins.in_urls(source, text))
    for name in table_at(settings, "registries"):
        token = table_at(settings, "registries", name).get("token")
        url = indexes.get(variable_part(name))
        if isinstance(token, str) and url and not is_public(url):
            entry = kept.setdefault("registries", {}).setdefault(name, {})
            entry["token"] = cargo_token(logins, source, url, token)
    if certificates := authority(str(table_at(settings, "http").get("cainfo", ""))):
        kept["http"] = {"cainfo": certificates}
    if cargo_indexes(kept):
        # A registry that wants a token for reading needs this. Other providers cannot run here.
        kept["registry"] = table_at(kept, "registry") | _TOKEN_PROVIDER
    return _as_toml(kept)


def cargo_token(logins: Logins, source: str, url: str, token: str) -> str:
    """What the jail gets for a token. It is the whole header, so it may start with a scheme."""
    scheme = match[0] if (match := re.match(r"(?i)Bearer +", token)) else ""
    return scheme + logins.add(source, url, token.removeprefix(scheme))


def cargo_indexes(settings: Table) -> dict[str, str]:
    """The URL of each registry, by `variable_part`."""
    names = table_at(settings, "registries")
    urls = {name: table_at(names, name).get("index") for name in names}
    return {variable_part(name): url for name, url in urls.items() if isinstance(url, str)}
