"""When a registry's login is used, and for which requests."""

import re
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import ip_address

from shadowsh.config.hosts import PRESETS, Address, Rule
from shadowsh.policy.registries.logins import Login, endpoint

_PUBLIC = {host for hosts in PRESETS.values() for host in hosts}
_PUBLIC |= {"api.github.com", "upload.pypi.org", "registry.npmjs.com"}
_AUDITS = ("advisories/bulk", "audits/quick", "audits")  # npm asks these with POST
_GITLAB_OWNERS = ("", "projects/*/", "groups/*/-/")


def is_public(url: str) -> bool:
    """Whether a URL is of a public registry, whose tokens are never used unasked."""
    return bool((place := endpoint(url)) and place[0] in _PUBLIC)


def is_private(login: Login) -> bool:
    """Whether a login is one that is used once its host is named."""
    return login.host not in _PUBLIC


def names(allowed: Iterable[Rule], host: str | Address, port: int) -> bool:
    """Whether one of the rules names a host. A preset's wildcard does not."""
    return any(rule.covers(host, port) for rule in allowed if rule.host not in _PUBLIC)


def is_named(login: Login, allowed: Iterable[Rule]) -> bool:
    """Whether the person has allowed a login's host by name."""
    host: str | Address = login.host
    with suppress(ValueError):  # a name
        host = ip_address(login.host)
    return is_private(login) and names(allowed, host, login.port)


def reading_rules(login: Login) -> tuple[str, ...]:
    """The requests that may carry a login: those that an install makes.

    A token for GitLab's or Gitea's registry often opens the repositories too, so it is held to the
    paths of packages.
    """
    audits = tuple(f"POST /*-/npm/v1/security/{name}" for name in _AUDITS)
    if login.host == "gitlab.com" or re.search(r"/api/v4/(.+/)?packages/", f"{login.path}/"):
        paths = [f"/*api/v4/{owner}packages/*" for owner in _GITLAB_OWNERS]
    elif "/api/packages/" in login.path:
        paths = ["/*api/packages/*"]
    else:
        paths = ["*"]
    fetch = ("POST /*/git-upload-pack",) if paths == ["*"] else ()  # cargo's index may be in git
    return *(f"{method} {path}" for method in ("GET", "HEAD") for path in paths), *audits, *fetch
