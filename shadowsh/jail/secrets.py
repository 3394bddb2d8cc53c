"""What counts as a secret: paths in home, variables, and assignments in start-up files."""

import re

# Relative to home. Hidden wherever they would otherwise show: in a toolchain, or in the project.
CREDENTIAL_PATHS = (
    ".ssh", ".gnupg", ".password-store", ".pki", ".local/share/keyrings", ".Xauthority",
    ".aws", ".azure", ".config/gcloud", ".oci", ".config/doctl", ".kube", ".docker",
    ".config/containers/auth.json", ".terraform.d", ".terraformrc", ".vault-token",
    ".config/sops", ".config/op", ".config/rclone", ".s3cfg", ".boto",
    ".netrc", ".git-credentials", ".config/git/credentials", ".config/gh", ".config/hub",
    ".config/glab-cli", ".pgpass", ".my.cnf",
    ".npmrc", ".yarnrc", ".yarnrc.yml", ".pypirc", ".config/pip", ".pip", ".condarc",
    ".config/pypoetry/auth.toml", ".local/share/uv/credentials",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".bundle/config",
    ".m2/settings.xml", ".m2/settings-security.xml", ".gradle/gradle.properties",
    ".config/composer/auth.json", ".cache/huggingface/token",
    ".claude", ".claude.json", ".codex", ".gemini", ".config/github-copilot",
    ".local/share/opencode", ".cline", ".openhands", ".config/goose", ".config/mini-swe-agent",
    ".aider", ".aider.conf.yml", ".cursor", ".conda/tokens", ".mamba/auth",
    ".mozilla", ".thunderbird", ".config/google-chrome", ".config/chromium",
    ".config/BraveSoftware", ".config/microsoft-edge",
    ".bash_history", ".zsh_history", ".local/share/fish/fish_history", ".python_history",
    ".psql_history", ".mysql_history",
)  # fmt: skip

# Relative to a toolchain, wherever it is installed.
TOOLCHAIN_CREDENTIALS = (
    "credentials", "credentials.toml", ".npmrc", "etc/npmrc", ".condarc", "pip.conf", ".netrc",
    "settings.xml", "conf/settings.xml", ".mambarc", ".env",
)  # fmt: skip

_SECRET_NAME = re.compile(
    rb"""
      (TOKEN|PASSWORD|PASSWD|PASSPHRASE|CREDENTIALS?|APIKEY)(_|$)
    | SECRET
    | (^|_)(AUTH|DSN|COOKIE)(_|$)
    | _(KEYS?|PASS|PWD|PAT)$
    | (API|ACCESS|PRIVATE)_KEY_
    | ^(AWS|AZURE|ARM|GOOGLE|GCP|GCLOUD|CLOUDSDK|CLOUDFLARE|DIGITALOCEAN|OCI|VAULT|OP_SESSION)_
    """,
    re.VERBOSE | re.IGNORECASE,
)
_SECRET_VALUE = re.compile(
    rb"""
      (?<=://)[^\s/:@'"]*:[^\s/@'"]+(?=@)
    | \b(sk-|sk_live_|gh[opsu]_|github_pat_|glpat-|xox[abp]-|pypi-|npm_|hf_)
      (?=[\w-]{0,99}[A-Z0-9])[\w-]{20,}
    | \bAKIA[A-Z0-9]{16}\b
    | (?<=[Aa]uthorization:\ )\w+\ [\w.+/=-]+
    | -----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY-----[^-]*
    """,
    re.VERBOSE,
)
_SIGNS = (b":", b"-", b"_", b"AKIA")  # each match holds one, and they are quicker to look for
_ASSIGNMENT = re.compile(
    rb"""
    (?P<start> \b(?P<name>[A-Za-z_]\w*)= | \bset(?:\ +-[\w-]+)*\ +(?P<fish>\w+)\ + )
    """,
    re.VERBOSE,
)
_SHELL_WORD = re.compile(
    rb"""(?: '[^']*' | "(?:\\.|\$\([^()]*\)|[^"\\])*" | \$?\([^()]*\) | `[^`]*`
           | \\. | [^\s;&|()'"`] )*""",
    re.VERBOSE | re.DOTALL,
)


def is_secret(name: bytes, value: bytes) -> bool:
    may_hold_one = any(value.find(sign) >= 0 for sign in _SIGNS)
    return bool(_SECRET_NAME.search(name) or (may_hold_one and _SECRET_VALUE.search(value)))


def redact_script(script: bytes) -> bytes:
    """A shell script that still parses, without the secrets that it assigns or spells out."""
    kept, at = [], 0
    for assignment in _ASSIGNMENT.finditer(script):
        name = assignment["name"] or assignment["fish"]
        value = _SHELL_WORD.match(script, assignment.end())
        if value and assignment.start() >= at and _SECRET_NAME.search(name):
            kept += [script[at : assignment.end()], b"redacted"]
            at = value.end()
    return _SECRET_VALUE.sub(b"redacted", b"".join([*kept, script[at:]]))
