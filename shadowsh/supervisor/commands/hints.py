"""What a command's line gives away of the blocks that it meets."""

import itertools
import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping

from shadowsh import places
from shadowsh.jail.cell import Cell
from shadowsh.net.interface import own_listening_ports
from shadowsh.net.outbound import blocked
from shadowsh.places import within_any
from shadowsh.policy import addresses
from shadowsh.policy.environment import lookup
from shadowsh.policy.hidden import credentials_outside, is_never_shown
from shadowsh.protocol.blocks import Block
from shadowsh.protocol.request import RunRequest
from shadowsh.secrets.filenames import Kind
from shadowsh.secrets.variables import is_secret
from shadowsh.supervisor.cellaccess import unpassed
from shadowsh.text.quoting import quote
from shadowsh.view.masking.masks import Mask

_WORD = re.compile(rb"""[^\s'"`;&|<>()=]+""")
# As the shell spells one, or in capitals as any program does; but not where it is being set.
_VARIABLE = re.compile(rb"(?:\$\{?|\b(?=[A-Z]))([A-Za-z_]\w*+)(?!=)")
_RETRYING = (
    (re.compile(rb"\b(p?np[mx]|make)\b"), "registry.npmjs.org", b"npm_config_fetch_retries"),
    (re.compile(rb"\b(pip[x3]?|tox|nox|make)\b"), "pypi.org", b"PIP_RETRIES"),
)
_SEARCH = re.compile(rb"""(?:^|&& *|-c ['"]|xargs .*?)(?:[ef]?grep|rg|ag|ack|diff) [^;&|\n]*\Z""")
_MOST_PATHS, LONGEST_PATH = 50, 1024
_OUTSIDE = "outside the project"
_LOOPBACK = addresses.parse("127.0.0.1")


def words_of(command: bytes) -> list[str]:
    return [os.fsdecode(word) for word in dict.fromkeys(_WORD.findall(command))]


def is_search(command: bytes) -> bool:
    """Whether a command ends in a search, which fails by finding nothing."""
    return bool(_SEARCH.search(command))


def abbreviated(path: str) -> str:
    """A path as a hint shows it."""
    home = os.path.realpath(places.home())
    return quote(f"~{path[len(home) :]}" if path.startswith(f"{home}/") else path)


def without_retries(command: bytes | None, cell: Cell, environment: bytes) -> bytes:
    """npm would try a denied registry again for 70 seconds, and pip for 8, before the block is
    explained. `command` is None for a shell, which may run either."""
    for pattern, registry, variable in _RETRYING:
        is_named = command is None or pattern.search(command)
        if is_named and not cell.outbound.rules().allows(registry, 443):
            environment += b"" if lookup(environment, variable) else variable + b"=0\0"
    return environment


def host_services(cell: Cell, since: float) -> Iterator[Block]:
    """Ports of localhost that were tried, and on which only the host listens."""
    tried = {port for port, when in cell.gateway.tried_ports.copy().items() if when >= since}
    unanswered = tried and tried - cell.listening_ports()
    for port in sorted(unanswered and unanswered & own_listening_ports()):
        yield blocked(cell.outbound.rules(), _LOOPBACK, port)


def dropped_variables(command: bytes, before: bytes, after: bytes) -> Iterator[Block]:
    for name in dict.fromkeys(_VARIABLE.findall(command)):
        value = os.fsencode(lookup(before, name))
        if value and is_secret(name, value) and not lookup(after, name):
            yield Block(
                "variable", f"${name.decode()}", "it looks secret", f"--env {name.decode()}"
            )


def _named_paths(words: Iterable[bytes], cwd: bytes, home: str) -> Iterator[str]:
    """Those that may lead out of the project. `home` is the real one."""
    starts = ("~/", "$HOME/", "${HOME}/", f"{places.home()}/")
    for word in map(os.fsdecode, words):
        if start := next(filter(word.startswith, starts), None):
            word = f"{home}/{word.removeprefix(start)}"
        if word.startswith(("/", "../")) and len(word) < LONGEST_PATH:
            yield "/" + os.path.normpath(os.path.join(os.fsdecode(cwd), word)).lstrip("/")


def _first_absent(cell: Cell, path: str) -> str | None:
    """The outermost part of it that the jail lacks. None also if a symlink is on the way."""
    reached = ""
    for name in path.split("/")[1:]:
        status = cell.status(os.fsencode(reached := f"{reached}/{name}"))
        if status is None:
            return reached
        if not stat.S_ISDIR(status.st_mode):
            break
    return None


def _why_hidden(cell: Cell, project: str, path: str) -> str | None:
    """Nothing inside a hidden directory is looked at, nor any credential, since that would tell."""
    if path == "/" or (absent := _first_absent(cell, path)) is None:
        return None
    if within_any(path, credentials_outside(project)):
        return "credentials are hidden"
    real = os.path.realpath(absent)
    if is_never_shown(os.path.realpath(path)) or within_any(real, (project, "/run")):
        return None
    return _OUTSIDE if os.access(absent, os.R_OK) else None


def is_outside(cell: Cell, project: str, path: str) -> bool:
    """Whether a path that the jail lacks can be exposed, and is no credential."""
    return _why_hidden(cell, project, path) == _OUTSIDE


def _masked(path: bytes, mask: Mask) -> Block:
    allow = f"--expose {quote(path)}"
    if mask.kind is Kind.DOTENV:
        allow += ' (or unmask = ["NAME"] in the config)'
    return Block("path", f"the values in {quote(path)}", "masked", allow)


def read_masks(command: bytes, read: list[bytes], masks: Mapping[bytes, Mask]) -> list[Block]:
    """For a command that failed after it read these."""
    if is_search(command):
        return []
    return [_masked(path, masks[path]) for path in read if path in masks]


def hidden_paths(
    command: bytes, request: RunRequest, cell: Cell, masks: Mapping[bytes, Mask]
) -> Iterator[Block]:
    words = dict.fromkeys(_WORD.findall(command))
    for path, mask in masks.items():
        if mask.kind is not Kind.GIT and (path in words or b"./" + path in words):
            yield _masked(path, mask)
    home = os.path.realpath(places.home())

    for named in itertools.islice(_named_paths(words, request.cwd, home), _MOST_PATHS):
        if block := unpassed(cell, named, abbreviated):
            yield block
        elif why := _why_hidden(cell, os.fsdecode(request.project), named):
            yield Block("path", abbreviated(named), why, f"--expose {abbreviated(named)}")
