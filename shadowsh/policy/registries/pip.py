"""The index settings of a pip.conf."""

import re

from shadowsh.policy.registries.authorities import Placer, nowhere
from shadowsh.policy.registries.logins import Logins

KEPT = (
    "index-url", "extra-index-url", "pypi-url", "index", "find-links", "no-index", "trusted-host",
)  # fmt: skip
_CERTIFICATES = re.compile(r"(?im)^(?:--)?cert[ \t]*[=:][ \t]*(.*\S)")
_IN_REQUIREMENTS = re.compile(r"(?m)^[ \t]*(?:-i|--(?:extra-)?index-url)[ \t=]*(\S+)")


def copy(logins: Logins, source: str, text: str, authority: Placer = nowhere) -> str:
    """The jail's copy of a pip.conf. Raises ValueError if pip could not read it either."""
    if not re.search(r"(?i)index|pypi|links|trusted|cert", text):
        return ""
    import configparser  # most sessions start without it

    parser = configparser.RawConfigParser()
    try:
        parser.read_string(text)
    except configparser.Error:
        raise ValueError from None  # its message quotes the line
    lines = []
    for section in parser.sections():
        named = {key.replace("_", "-").removeprefix("--"): v for key, v in parser.items(section)}
        kept = [key for key in named if key in KEPT]
        certificates = authority(named.get("cert", ""))
        lines += [f"[{section}]"] if kept or certificates else []
        lines += [f"cert = {certificates}"] if certificates else []
        for key in kept:
            # pip takes a comment after a value as a part of it, but it may hold anything.
            words = (word for line in named[key].splitlines() for word in _uncommented(line))
            lines.append(f"{key} = {logins.in_urls(source, ' '.join(words))}")
    return "".join(f"{line}\n" for line in lines)


def authorities_in(text: str) -> list[str]:
    """The files of certificate authorities that a pip.conf names."""
    return _CERTIFICATES.findall(text)


def indexes_in_requirements(text: str) -> str:
    """The URLs of the indexes that a requirements file names, with spaces between them."""
    return " ".join(_IN_REQUIREMENTS.findall(text))


def _uncommented(line: str) -> list[str]:
    words = [word.strip("'\"") or word for word in line.split()]
    return words[: next((at for at, word in enumerate(words) if word[0] in "#;"), len(words))]
