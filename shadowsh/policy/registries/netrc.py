"""The lines of ~/.netrc for the hosts of Python's package indexes."""

import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from shadowsh.linux.handles import memory_file
from shadowsh.policy.registries.logins import Logins
from shadowsh.policy.registries.use import is_public


def _machines(text: str) -> dict[str, tuple[str, str, str]]:
    import netrc  # most sessions start without it

    with open(memory_file(b"netrc"), "w", errors="replace") as file:  # the module wants a path
        file.write(text)
        file.flush()
        try:
            hosts = netrc.netrc(f"/proc/self/fd/{file.fileno()}").hosts
        except (netrc.NetrcParseError, ValueError):  # pip goes without it too
            return {}
    return {name.lower(): entry for name, entry in hosts.items()}


def _quoted(word: str) -> str:
    escaped = word.replace("\\", "\\\\").replace('"', '\\"')
    return word if re.fullmatch(r"[\w@.+=/-]+", word) else f'"{escaped}"'


def copy(logins: Logins, source: str, text: str, indexes: Iterable[str]) -> str:
    """The jail's copy, for the indexes at these URLs. The `default` entry is left out."""
    machines = _machines(text)
    lines: dict[str, tuple[str, str]] = {}
    for url in indexes:
        name = urlsplit(url).hostname
        if name and name != "default" and name in machines and not is_public(url):
            user, account, password = machines[name]
            shown = logins.add_user(source, url, user or account, password)
            # One entry serves each port of a host.
            first = lines.setdefault(name, shown)
            for stand_in, secret in zip(first, (user or account, password), strict=True):
                logins.note(source, url, secret, stand_in)
    return "".join(
        f"machine {name} login {_quoted(user)} password {_quoted(password)}\n"
        for name, (user, password) in lines.items()
    )
