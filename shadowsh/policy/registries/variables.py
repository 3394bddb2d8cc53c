"""The variables that name a registry or hold its login, as a command gets them."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from shadowsh.policy.registries import npm
from shadowsh.policy.registries.logins import MARK, Login, Logins, endpoint
from shadowsh.policy.registries.tomlfiles import cargo_token, variable_part
from shadowsh.policy.registries.use import is_public
from shadowsh.secrets.variables import is_secret

STARTS = rb"PIP_|UV_|(?i:p?npm_config_)|CARGO_REGISTRIES_|YARN_REGISTRY"

_OF_PYTHON = re.compile(
    r"PIP_(?i:(EXTRA_)?INDEX_URL|INDEX|PYPI_URL|FIND_LINKS)"
    r"|UV_((EXTRA_)?INDEX_URL|(DEFAULT_)?INDEX|FIND_LINKS)"
)
_OTHER_URLS = re.compile(r"(?i:p?npm_config_(@.+:)?registry)|YARN_REGISTRY")
_NPM = re.compile(r"(?i:p?npm_config_)(.+)")
_UV_LOGIN = re.compile(r"UV_INDEX_(\w+)_(USERNAME|PASSWORD)")
_CARGO = re.compile(r"CARGO_REGISTRIES_(\w+)_(INDEX|TOKEN)")


class Known(NamedTuple):
    """What the files say that variables depend on."""

    uv_indexes: Mapping[str, str]  # URLs by `variable_part`
    cargo_indexes: Mapping[str, str]
    token_variables: Iterable[tuple[str, str]]  # of the project's .npmrc, each with its URL
    logins: Iterable[Login]


def python_indexes(environment: Mapping[str, str]) -> str:
    """The values of the variables that name an index of Python packages."""
    return " ".join(value for name, value in environment.items() if _OF_PYTHON.fullmatch(name))


def _uv_indexes(environment: Mapping[str, str]) -> dict[str, str]:
    words = f"{environment.get('UV_DEFAULT_INDEX', '')} {environment.get('UV_INDEX', '')}".split()
    named = filter(None, (re.fullmatch(r"([\w.-]+)=(.+)", word) for word in words))
    return {variable_part(match[1]): match[2] for match in named}


def _rewritten(logins: Logins, name: str, environment: Mapping[str, str], known: Known) -> str:
    """A variable's value for the jail. Empty to leave it to the usual filter."""
    value, source = environment[name], f"${name}"
    cargo, uv, of_npm = _CARGO.fullmatch(name), _UV_LOGIN.fullmatch(name), _NPM.fullmatch(name)
    if _OF_PYTHON.fullmatch(name) or _OTHER_URLS.fullmatch(name) or (cargo and cargo[2] == "INDEX"):
        is_harmless = "@" not in value and not is_secret(os.fsencode(name), os.fsencode(value))
        return "" if is_harmless else logins.in_urls(source, value)
    if cargo:
        url = environment.get(f"CARGO_REGISTRIES_{cargo[1]}_INDEX")
        url = url or known.cargo_indexes.get(cargo[1])
        return cargo_token(logins, source, url, value) if url and not is_public(url) else ""
    if uv:
        url = _uv_indexes(environment).get(uv[1]) or known.uv_indexes.get(uv[1])
        if not url or is_public(url):
            return ""
        if uv[2] == "PASSWORD":
            return logins.add(source, url, value)
        has_password = environment.get(f"UV_INDEX_{uv[1]}_PASSWORD")
        return logins.add_user(source, url, value, MARK if has_password else "")[0]
    if of_npm and (login := npm.login_key(of_npm[1])) and not is_public(login[0]):
        return npm.login_value(logins, source, *login, value)
    return ""


def _of_the_project(environment: Mapping[str, str], known: Known) -> dict[str, str]:
    """The variables of the project's .npmrc whose values the same registry gets anyway."""
    return {
        name: login.stand_in
        for name, url in known.token_variables
        for login in known.logins
        if (endpoint(url) or ())[:2] == (login.host, login.port)
        and environment.get(name) in (login.secret, login.stand_in)
    }


def with_stand_ins(logins: Logins, environment: Mapping[str, str], known: Known) -> dict[str, str]:
    """The variables to set for a command, in the place of those that hold a registry's login."""
    names = (name for name, value in environment.items() if value)
    values = {name: _rewritten(logins, name, environment, known) for name in names}
    values |= _of_the_project(environment, known)
    return {name: value for name, value in values.items() if value}
