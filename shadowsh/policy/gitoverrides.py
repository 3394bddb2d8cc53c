"""The git settings that must hold in the jail, whatever a repository's own config says.

Only the command line outranks that config, so a variable adds one include to git's command line.
The settings reach the staged repositories alone, and not those that a test makes in /tmp.
"""

import os

from shadowsh.policy.gitkeys import Setting, as_config, as_pattern

_CONDITIONS = "/run/shadowsh/git/in-project"
_OVERRIDES = "/run/shadowsh/git/overrides"
# The variable of `git -c`. Scripts that set GIT_CONFIG_COUNT would replace a numbered setting.
_VARIABLE = b"GIT_CONFIG_PARAMETERS="

# The jail has no key to sign with, and none to check a signature against.
_UNSIGNED: list[Setting] = [
    (b"commit.gpgsign", b"false"),
    (b"tag.gpgsign", b"false"),
    (b"tag.forcesignannotated", b"false"),
    (b"push.gpgsign", b"false"),
    (b"merge.verifysignatures", b"false"),
    (b"log.showsignature", b"false"),
]
# A copied file has its size and modification time, but not the inode that the index recorded.
_IN_A_COPY: list[Setting] = [(b"core.checkstat", b"minimal"), (b"core.trustctime", b"false")]


def override_files(staged: list[str], *, is_copy: bool) -> dict[str, bytes]:
    """The config files that the variable leads to, by path."""
    roots = [as_pattern(os.fsencode(root)) for root in staged]
    conditions = [
        (b"includeif.gitdir:%b.path" % pattern, _OVERRIDES.encode())
        for root in roots
        for pattern in (root, root + b"/")
    ]
    return {
        _CONDITIONS: as_config(conditions),
        _OVERRIDES: as_config([*_UNSIGNED, *(_IN_A_COPY if is_copy else ())]),
    }


def with_setting(environment: bytes, key: bytes, value: bytes) -> bytes:
    """NUL-terminated variables with one more setting for git, after any of the caller's."""
    setting = b"'%b=%b'" % (key, value.replace(b"'", b"'\\''"))
    start = (b"\0" + environment).find(b"\0" + _VARIABLE)
    if start < 0:
        return environment + _VARIABLE + setting + b"\0"
    end = environment.index(b"\0", start)
    if setting in environment[start:end]:  # an agent has passed on its own environment
        return environment
    separator = b" " if end > start + len(_VARIABLE) else b""
    return environment[:end] + separator + setting + environment[end:]


def with_overrides(environment: bytes) -> bytes:
    """NUL-terminated variables with the include added."""
    return with_setting(environment, b"include.path", _CONDITIONS.encode())
