"""Where tools keep a person's credentials, wherever variables and links have moved them."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from shadowsh.linux.survey import Survey
from shadowsh.places import is_within

# Relative to home. Hidden wherever they would otherwise show: in a toolchain, or in the project.
_STORES = (
    ".ssh", ".gnupg", ".password-store", ".pki", ".local/share/keyrings", ".Xauthority",
    ".local/share/python_keyring", ".local/share/kwalletd",
    ".aws", ".azure", ".config/gcloud", ".oci", ".config/doctl", ".kube", ".docker/config.json",
    ".config/containers/auth.json", ".config/helm/repositories.yaml", ".config/helm/registry",
    ".terraform.d/credentials.tfrc.json", ".terraformrc", ".pulumi/credentials.json",
    ".vault-token", ".config/sops", ".config/op", ".config/rclone", ".rclone.conf",
    ".s3cfg", ".boto",
    ".netrc", ".authinfo", ".git-credentials", ".config/git/credentials", ".config/gh",
    ".config/hub", ".config/glab-cli", ".pgpass", ".pg_service.conf", ".postgresql", ".my.cnf",
    ".mylogin.cnf", ".npmrc", ".config/pnpm/auth.ini", ".config/pnpm/rc", ".yarnrc", ".yarnrc.yml",
    ".bunfig.toml", ".pypirc", ".config/pip", ".pip", ".condarc", ".conda/tokens", ".mamba/auth",
    ".config/pypoetry/auth.toml", ".local/share/uv/credentials",
    ".cargo/credentials", ".cargo/credentials.toml", ".gem/credentials", ".bundle/config",
    ".local/share/gem/credentials", ".m2/settings.xml", ".m2/settings-security.xml",
    ".gradle/gradle.properties", ".nuget/NuGet/NuGet.Config", ".config/composer/auth.json",
    ".composer/auth.json", ".cache/huggingface/token", ".cache/huggingface/stored_tokens",
    ".kaggle", ".config/kaggle", ".config/netlify", ".local/share/com.vercel.cli",
    ".wrangler/config", ".config/.wrangler/config", ".fly/config.yml", ".config/stripe",
    ".config/firebase", ".config/configstore/firebase-tools.json", ".config/ngrok", ".ngrok2",
    ".claude/.credentials.json", ".claude.json", ".codex/auth.json", ".gemini/oauth_creds.json",
    ".gemini/.env", ".local/share/opencode/auth.json", ".config/github-copilot",
    ".config/cursor/auth.json", ".config/goose/secrets.yaml", ".aider.conf.yml",
    ".bash_history", ".zsh_history", ".local/share/fish/fish_history", ".python_history",
    ".psql_history", ".mysql_history",
)  # fmt: skip
# These are hidden too. They also hold plug-ins and notes, so what a link in one leads to is not.
_PROFILES = (
    ".docker", ".terraform.d", ".claude", ".codex", ".gemini", ".local/share/opencode", ".cline",
    ".openhands", ".config/goose", ".config/mini-swe-agent", ".aider", ".cursor",
    ".mozilla", ".config/mozilla", ".thunderbird", ".config/google-chrome", ".config/chromium",
    ".config/BraveSoftware", ".config/microsoft-edge", ".config/vivaldi",
    *(f"snap/{name}" for name in ("firefox", "thunderbird", "chromium", "brave")),
    *(f".var/app/org.mozilla.{name}" for name in ("firefox", "Thunderbird")),
    ".var/app/org.chromium.Chromium",
    *(f".var/app/com.{name}" for name in ("google.Chrome", "brave.Browser", "microsoft.Edge")),
)  # fmt: skip
# Where agents put projects inside their profiles. Each directory below these may be a project.
_WORKSPACES = (
    ".claude/worktrees", ".codex/worktrees", ".cursor/worktrees", ".cline/worktrees",
    ".gemini/worktrees", ".gemini/antigravity/scratch", ".local/share/opencode/worktree",
)  # fmt: skip
# Each variable, and the place in home that it stands for. X/.. is the directory around X.
_MOVED_BY = {
    "XDG_CONFIG_HOME": ".config", "XDG_DATA_HOME": ".local/share", "XDG_CACHE_HOME": ".cache",
    "GNUPGHOME": ".gnupg", "PASSWORD_STORE_DIR": ".password-store", "XAUTHORITY": ".Xauthority",
    "AZURE_CONFIG_DIR": ".azure", "CLOUDSDK_CONFIG": ".config/gcloud", "DOCKER_CONFIG": ".docker",
    "HELM_CONFIG_HOME": ".config/helm", "PULUMI_HOME": ".pulumi", "GH_CONFIG_DIR": ".config/gh",
    "GLAB_CONFIG_DIR": ".config/glab-cli", "CARGO_HOME": ".cargo", "GRADLE_USER_HOME": ".gradle",
    "POETRY_CONFIG_DIR": ".config/pypoetry", "UV_CREDENTIALS_DIR": ".local/share/uv/credentials",
    "BUNDLE_USER_HOME": ".bundle", "COMPOSER_HOME": ".composer", "HF_HOME": ".cache/huggingface",
    "KAGGLE_CONFIG_DIR": ".kaggle", "FLY_CONFIG_DIR": ".fly", "CLAUDE_CONFIG_DIR": ".claude",
    "CODEX_HOME": ".codex", "CLINE_DIR": ".cline", "GEMINI_CLI_HOME": ".gemini/..",
    "ZDOTDIR": ".zsh_history/..",
}  # fmt: skip
# Each names a file of credentials, or several with colons between them.
_NAMED_BY = (
    "AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE", "AWS_WEB_IDENTITY_TOKEN_FILE",
    "GOOGLE_APPLICATION_CREDENTIALS", "KUBECONFIG", "REGISTRY_AUTH_FILE", "HELM_REGISTRY_CONFIG",
    "HELM_REPOSITORY_CONFIG", "TF_CLI_CONFIG_FILE", "SOPS_AGE_KEY_FILE", "RCLONE_CONFIG", "NETRC",
    "NPM_CONFIG_USERCONFIG", "npm_config_userconfig", "PIP_CONFIG_FILE", "CONDARC",
    "BUNDLE_USER_CONFIG", "HF_TOKEN_PATH", "PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY",
    "MYSQL_TEST_LOGIN_FILE", "ANSIBLE_VAULT_PASSWORD_FILE", "HISTFILE",
)  # fmt: skip
_DEPTH, _MOST_ENTRIES = 2, 500  # of the search for links in one store
_BULKY = ("cache", "logs", "http-cache", "commands", "telemetry", "cliextensions", ".git")


def usual_places(homes: Iterable[str]) -> set[str]:
    """The default paths of credentials and profiles in each of the home directories."""
    return {f"{home}/{path}" for home in homes for path in (*_STORES, *_PROFILES)}


def workspaces(homes: Iterable[str], environment: Mapping[str, str]) -> set[str]:
    """The real paths of the directories in which agents put projects."""
    usual = (f"{home}/{path}" for home in homes for path in _WORKSPACES)
    # Not through a link of that name, which could lead to the rest of the profile.
    named = map(os.path.split, (*usual, *_moved(_WORKSPACES, environment)))
    return {os.path.join(os.path.realpath(above), name) for above, name in named}


def _moved(paths: Iterable[str], environment: Mapping[str, str]) -> Iterator[str]:
    for variable, place in _MOVED_BY.items():
        moved = os.path.expanduser(environment.get(variable, ""))
        for path in paths if moved.startswith("/") else ():
            if is_within(path, place.removesuffix("/..")):
                yield os.path.normpath(os.path.join(moved, os.path.relpath(path, place)))


def _named(environment: Mapping[str, str]) -> Iterator[str]:
    paths = (path for name in _NAMED_BY for path in environment.get(name, "").split(":"))
    expanded = (os.path.normpath(os.path.expanduser(path)) for path in paths if path)
    return (path for path in expanded if path.startswith("/") and not is_within(path, "/dev"))


class Credentials:
    """Where the person's credentials are on this host.

    `paths` has each as spelled and as resolved, and they need not exist. `inodes` has the device
    and inode of each file with a second hard link.
    """

    def __init__(self, survey: Survey, homes: set[str], environment: Mapping[str, str]) -> None:
        self._survey, self._homes = survey, homes
        self.paths: set[str] = set()
        self.inodes: set[tuple[int, int]] = set()
        profiles = [f"{home}/{path}" for home in homes for path in _PROFILES]
        stores = [f"{home}/{path}" for home in homes for path in _STORES]
        for path in (*profiles, *_moved(_PROFILES, environment)):
            self._add(path)
        for path in (*stores, *_moved(_STORES, environment), *_named(environment)):
            if real := self._add(path):
                self._search(real)

    def _resolve(self, path: str) -> str:
        home = next((home for home in self._homes if is_within(path, home)), os.path.dirname(path))
        return self._survey.resolve(path, below=home)[0]

    def _add(self, path: str) -> str | None:
        """Add a path, and return its real path.

        None for one such as home or /tmp, which a variable may name but which is no store.
        """
        real = self._resolve(path)
        is_shared = real.count("/") == 1 or any(is_within(home, real) for home in self._homes)
        if is_shared or is_within(real, "/dev"):
            return None
        self.paths |= {path, real}
        return real

    def _search(self, store: str) -> None:
        """Add what the links in a store lead to.

        Dotfile managers link single files into a store, from a folder of their own.
        """
        self._note_other_names(store)
        for entry in self._survey.walk(store, _DEPTH, _MOST_ENTRIES, _BULKY.__contains__):
            if entry.name.endswith((".pub", ".sh")) or entry.name in _BULKY:
                continue
            if entry.is_symlink():
                real = self._resolve(entry.path)
                if not is_within(real, "/usr") and not is_within(real, "/run"):
                    self._add(real)
            else:
                self._note_other_names(entry.path)

    def _note_other_names(self, real: str) -> None:
        with suppress(OSError):  # most stores do not exist
            status = os.lstat(real)
            if stat.S_ISREG(status.st_mode) and status.st_nlink > 1:
                self.inodes.add((status.st_dev, status.st_ino))
