"""What a file's name says of the secrets in it."""

import enum
import re


class Kind(enum.StrEnum):
    """How a secret file is redacted. The values are stored in the ledger."""

    DOTENV = "dotenv"
    WHOLE = "whole"
    LISTED = "listed"  # whole, for as long as the `mask` setting names it
    KEY = "key"  # whole, unless its content shows that it is no key
    SETTINGS = "npmrc"  # only the secret values, in any syntax
    KEY_BLOCKS = "key blocks"  # only the private keys in a text
    SCRIPT = "script"
    GIT = "git"  # as SETTINGS, for a config or a reflog of git's
    OWN = "own"  # not at all: the jail wrote it


_NAMES = {
    Kind.DOTENV: rb"""\.env(?:[._~\ -].*)? | .+\.env(?:\.(?:local|dev|prod|production|staging))?
        | \.dev\.vars(?:\..*)? | \.flaskenv | \.rbenv-vars | \.secrets""",
    Kind.SCRIPT: rb"\.envrc(?:\..*)?",
    Kind.WHOLE: rb"""id_(?:rsa|dsa|ecdsa|ed25519)(?:_sk)? | (?:master|production)\.key
        | .+\.(?:p12|pfx|jks|keystore|ppk|kdbx|keytab|tfstate|tfvars|tfvars\.json)
        | [._]netrc | \.(?:pypirc|git-credentials|pgpass|s3cfg|boto|htpasswd|my\.cnf|vault-token)
        | \.?vault[._-]?pass(?:word)?(?:\.txt)? | \.?secrets?\.(?:toml|ya?ml|json) | kubeconfig
        | \.?credentials\.json | credentials\.tfrc\.json | application_default_credentials\.json
        | (?i:service[-_]?account|client_secret|.*firebase-adminsdk).*\.json""",
    Kind.KEY: rb".+\.(?:pem|key|p8)",
    Kind.SETTINGS: rb"""\.npmrc | \.yarnrc(?:\.yml)? | pip\.conf | \.condarc | \.sentryclirc
        | local\.settings\.json | local_settings\.py | credentials(?:\.toml)?""",
}
_KINDS = list(_NAMES)
_NAME = re.compile(b"|".join(b"(%b)" % each for each in _NAMES.values()), re.VERBOSE | re.DOTALL)
# In a .git, or in a root that is a git directory.
_IN_GIT = rb"(?:(?:^|/)\.(?:git|\.)|^\0[^/]*\.git)/(?:modules/.+/|worktrees/[^/]+/)?"
_GIT_CONFIG = re.compile(_IN_GIT + rb"(?:config|credentials)[^/]*\Z")
_REFLOG = re.compile(_IN_GIT + rb"logs/(?:HEAD\Z|refs/)")
_IN_SECRET_DIRECTORY = re.compile(rb"(?:^|/)\.envs/(?:[^/]+/\.)?[^/]+\Z")
# Searched for in the lower-cased name. It quickly rules out nearly every file.
_PREFILTER = re.compile(
    rb"""(?x) env|id_|key|p12|pfx|jks|ppk|kdbx|\.tf|rc\b|cred|pass|s3cfg|boto|my\.cnf|vault|secret
    |conf|account|adminsdk|\.pem|\.p8|vars|settings"""
)
_TEMPLATE = re.compile(
    rb"(?i)(?:^|[._-])(?:examples?|samples?|templates?|tmpl|tpl|dist|schema)(?:[._-]|\Z)"
)
_SOURCE_CODE = (b".ts", b".mts", b".js", b".mjs", b".cjs", b".py")
_ABOUT_SECRETS = (b".d.ts", b".d.mts", b".d.cts", b".md", b".pub")
_INSTALLED = re.compile(rb"(?:^|/)(?:node_modules|site-packages)/")
_COPY = re.compile(
    rb"""(?xsi) \#(.+)\# | \.(.+)\.(?:sw[a-p]|un~) | copy\ of\ (.+) | (.+?)(?:
        ~ | \.~\d+~ | ___jb_\w+___ | \ ?\(\d+\) | \ \d+ | [._-]\d[\d._T-]*
      | [._\ -]+(?:bak|bk|bkp|backup|old|orig|original|save|saved|copy|tmp|new|prev|sw[a-p]|rej)
        [\d._\ -]* )"""
)
_COPY_BEFORE_EXTENSION = re.compile(
    rb"(?si)(.+?)(?: ?\(\d+\)|[._ -]+(?:copy|bak|backup|old)[\d _-]*)(\.\w+)"
)
_MOST_COPIES = 4
_STORE = re.compile(r"(?i)secret|token|credential|passw|private|api.?key|\A\.?keys\Z")


def original_names(name: bytes) -> list[bytes]:
    """The name itself, and each that it may be a backup or an editor's copy of."""
    names = [name]
    while len(names) <= _MOST_COPIES:
        copy = _COPY.fullmatch(names[-1]) or _COPY_BEFORE_EXTENSION.fullmatch(names[-1])
        if copy is None:
            break
        names.append(b"".join(filter(None, copy.groups())))
    if names[1:] and name.startswith(b"." + names[1] + b"."):
        names.append(b"." + names[1])  # Vim's swap file for .netrc has no second dot in front
    return names


def is_template(path: bytes) -> bool:
    """Whether a file is named as an example, as .env.example is."""
    return bool(_TEMPLATE.search(path.rpartition(b"/")[2]))


def names_a_store(script: str) -> bool:
    """Whether a file that a shell sources is named as one that holds nothing but secrets."""
    return bool(_STORE.search(script.rpartition("/")[2]))


def is_installed(path: bytes) -> bool:
    """Whether a path lies in node_modules or site-packages."""
    return bool(_INSTALLED.search(path))


def is_reflog(path: bytes) -> bool:
    """Whether it is a log of git's, which quotes the URL of a `git pull URL` with its password."""
    return path.find(b"/logs/") >= 0 and bool(_REFLOG.search(path))


def may_name_a_secret(names: bytes) -> bool:
    """A quick test of one name, or of many joined together. Nearly all fail it."""
    return bool(_PREFILTER.search(names.lower()))


def kind_by_name(path: bytes) -> Kind | None:
    """How to redact a file, going by its path. None if that does not suggest a secret."""
    name = path.rpartition(b"/")[2]
    if is_reflog(path):
        return Kind.GIT
    if not may_name_a_secret(name) and path.find(b".envs/") < 0:
        return None
    if _GIT_CONFIG.search(path):
        return Kind.GIT
    is_public = is_template(name) or name.endswith(_ABOUT_SECRETS)
    if is_public or is_installed(path) or b"/.git/" in b"/" + path:
        return None
    if name.startswith(b".env.") and name.endswith(_SOURCE_CODE):
        return Kind.SETTINGS
    for original in original_names(name):
        if match := _NAME.fullmatch(original):
            return _KINDS[(match.lastindex or 1) - 1]
    return Kind.DOTENV if _IN_SECRET_DIRECTORY.search(path) else None
