"""Mounting a stub over each program through which git pushes, so that a push can be staged.

Git has no setting that redirects only pushes: `pushInsteadOf` skips a remote with a `pushurl`, and
shows in `git remote -v`. A stub runs the real program, unless the scripts in scripts/ find a
push that the policy refuses.
"""

import glob
import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from shadowsh.jail.mounts import Access
from shadowsh.jail.mounttable import MountTable, Storage
from shadowsh.places import is_within, package_directory
from shadowsh.policy.credentials import Credential, names_of

_DIRECTORY = "/run/shadowsh/push"
ROOTS_FILE = f"{_DIRECTORY}/roots"  # where a push can be staged, with a NUL after each
_BASH = "/bin/bash"
_USUAL_PATH = ("/usr/bin", "/bin", "/usr/local/bin")
_EXEC_PATHS = ("lib/git-core", "libexec/git-core", "libexec/git")
# A relocatable program, such as conda's, finds these relative to its own file.
_BESIDE_PROGRAM = ("lib", "lib64", "etc", "share", "ssl")
# With -p, bash reads no BASH_ENV and imports no functions.
_STUB = """\
#!{bash} -p
# shadowsh covers this program in order to stage `git push`.
if [[ $* == {pattern} ]]; then
    . {directory}/transports.bash
    {handler} {real} "$@"
fi
exec -a "$0" {real} "$@"
"""


class _Transport(NamedTuple):
    handler: str  # a function of transports.bash
    pattern: str  # matches the arguments of any call that may belong to a push


_TRANSPORTS = {
    "ssh": _Transport("on_ssh", "*receive-pack*"),
    "git-lfs": _Transport("on_lfs", "pre-push*"),
    "git-remote-http": _Transport("on_http", "*"),
    "git-remote-https": _Transport("on_http", "*"),
}


def _candidates(path: str) -> Iterator[tuple[str, str]]:
    """Where a transport may be: its real path, and the prefix under which it is installed."""
    for directory in dict.fromkeys((*path.split(":"), *_USUAL_PATH)):
        for name in ("git", "ssh", "git-lfs") if directory.startswith("/") else ():
            if not os.path.isfile(f"{directory}/{name}"):
                continue
            program = os.path.realpath(f"{directory}/{name}")
            prefix = os.path.dirname(os.path.dirname(program))
            yield program, prefix
            for exec_path in _EXEC_PATHS if name == "git" else ():
                for helper in ("git-remote-http", "git-remote-https"):
                    yield os.path.realpath(f"{prefix}/{exec_path}/{helper}"), prefix


def _is_compiled(program: str) -> bool:
    """A script may depend on its own path, and ends by running a program that is covered."""
    with suppress(OSError), open(program, "rb") as file:  # most candidates do not exist
        return file.read(4) == b"\x7fELF"
    return False


def _is_shown(table: MountTable, program: str) -> bool:
    """Whether the jail sees the host's file at that path."""
    holders = [each for each in table.mounts if is_within(program, os.fsdecode(each.target))]
    if not holders:
        return False
    source, target = os.fsdecode(holders[-1].source), os.fsdecode(holders[-1].target)
    if source != target and target not in table.overlays:
        return False
    holes = (hole for hole in table.holes if hole != target and is_within(hole, target))
    # In an overlay, an earlier command may have removed the file, or put a link on the way.
    stored = source + program.removeprefix(target)
    is_there = os.path.isfile(stored) and os.path.realpath(stored) == stored
    return is_there and not any(is_within(program, hole) for hole in holes)


def _scripts() -> Iterator[tuple[str, bytes]]:
    """Each script's path in the jail, and its content."""
    directory = f"{package_directory()}/git/scripts"
    for pattern in ("*.bash", "hooks/*"):
        for name in glob.glob(pattern, root_dir=directory):
            with open(f"{directory}/{name}", "rb") as file:
                yield f"{_DIRECTORY}/{name}", file.read()


def login_helper(credentials: Iterable[Credential]) -> bytes:
    """The value of `credential.helper` that makes git send a stand-in to its credential's hosts."""
    words = [_BASH, "-p", f"{_DIRECTORY}/login.bash"]
    for credential in credentials:
        for rule in credential.hosts:
            for name in names_of(rule):
                words += credential.name, f"{name}:{rule.port or '*'}"
    return f"!{shlex.join(words)}".encode()


def with_staged_pushes(table: MountTable, storage: Storage, path: str) -> MountTable:
    """Add the stubs for the git, ssh and git-lfs programs on `path`, a value of PATH."""
    if not os.path.exists(_BASH):
        return table
    views = (os.fsencode(storage.view), os.fsencode(storage.linked_view))
    roots = b"".join(each.target + b"\0" for each in table.mounts if each.source in views)
    files = dict(_scripts()) | {ROOTS_FILE: roots}
    links, mounts = {}, []
    for number, (program, prefix) in enumerate(dict(_candidates(path)).items()):
        transport = _TRANSPORTS.get(os.path.basename(program))
        if not (transport and _is_compiled(program) and _is_shown(table, program)):
            continue
        moved_prefix, stub = f"{_DIRECTORY}/{number}", f"{_DIRECTORY}/{number}.stub"
        real = f"{moved_prefix}/{program.removeprefix(prefix).lstrip('/')}"
        for name in _BESIDE_PROGRAM:
            if not is_within(real, f"{moved_prefix}/{name}"):
                links[f"{moved_prefix}/{name}"] = os.path.join(prefix, name)
        text = _STUB.format(
            bash=_BASH, directory=_DIRECTORY, real=shlex.quote(real), **transport._asdict()
        )
        files[stub] = os.fsencode(text)
        mounts += [(program, real, Access.READ), (storage.root + stub, program, Access.READ)]
    table = table._replace(files={**table.files, **files}, links={**table.links, **links})
    return table.with_mounts(mounts)
