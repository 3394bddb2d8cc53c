"""Files that are made for the jail: stand-ins in /etc, and the start of its home."""

import glob
import os
import re

from shadowsh import places
from shadowsh.hostgit import ask_git
from shadowsh.jail.mounts import SHELLRC
from shadowsh.jail.secrets import is_secret, redact_script
from shadowsh.net.addresses import RESOLVER

STARTUP_FILES = (
    ".profile", ".bash_profile", ".bash_login", ".bash_logout", ".bashrc", ".bash_aliases",
    ".bashrc.d/*", ".inputrc", ".dircolors", ".zshenv", ".zprofile", ".zshrc", ".zlogin",
    ".p10k.zsh", ".oh-my-zsh/custom/*.zsh", ".config/zsh/.z*rc", ".config/zsh/.zshenv",
    ".config/fish/config.fish", ".config/fish/conf.d/*.fish", ".config/fish/functions/*.fish",
    ".config/starship.toml",
)  # fmt: skip
_LARGEST_STARTUP_FILE = 1 << 20

_GIT_KEYS = re.compile(
    rb"""
      (user|author|committer)\.(name|email|useconfigonly)
    | core\.(autocrlf|eol|safecrlf|editor|pager|quotepath|whitespace|abbrev)
    | init\.defaultbranch | safe\.directory | protocol\.file\.allow | filter\.lfs\..*
    | (advice|alias|branch|color|column|diff|fetch|gc|log|merge|pull|push|rebase|rerere|status)\..*
    """,
    re.VERBOSE,
)

_HOST_PROFILE = "/run/shadowsh/profile"
_PROFILE = f"""\
# The host's profile may reset PATH. Keep the caller's, which holds the toolchains.
_caller_path=$PATH
. {_HOST_PROFILE}
case ":$PATH:" in *":$_caller_path:"*) ;; *) PATH=$_caller_path:$PATH ;; esac
unset _caller_path
"""


def _read(path: str) -> bytes | None:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > _LARGEST_STARTUP_FILE:
            return None
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return None


def system_files() -> dict[str, bytes]:
    files = {"/etc/resolv.conf": f"nameserver {RESOLVER}\n".encode()}
    if (profile := _read("/etc/profile")) is not None:
        files |= {_HOST_PROFILE: profile, "/etc/profile": _PROFILE.encode()}
    shellrc = places.shellrc_directory()
    for name in glob.glob("**", root_dir=shellrc, recursive=True, include_hidden=True):
        if (script := _read(f"{shellrc}/{name}")) is not None:
            files[f"{SHELLRC}/{name}"] = script
    return files


def home_files(home: str, project: str) -> dict[str, bytes]:
    files = {}
    for pattern in STARTUP_FILES:
        for name in glob.glob(pattern, root_dir=home):
            if (script := _read(os.path.join(home, name))) is not None:
                files[os.path.join(home, name)] = redact_script(script)
    return files | _git_files(home, project)


def _global_git_settings(project: str) -> list[tuple[bytes, bytes]]:
    """Asked from the project, so that an identity chosen by `includeIf` is the right one."""
    listed = ask_git(project, "config", "--global", "--includes", "--list", "--null")
    entries = (entry.partition(b"\n") for entry in listed.split(b"\0") if entry)
    return [(key, value if has_value else b"true") for key, has_value, value in entries]


def _git_string(text: bytes) -> bytes:
    return b'"%b"' % re.sub(rb'["\\]', rb"\\\g<0>", text).replace(b"\n", b"\\n")


def _git_files(home: str, project: str) -> dict[str, bytes]:
    files = {}
    config = b""
    ignores = os.path.join(places.xdg_directory("XDG_CONFIG_HOME", ".config"), "git/ignore")
    for key, value in _global_git_settings(project):
        if key == b"core.excludesfile":
            ignores = os.path.expanduser(os.fsdecode(value))
        elif _GIT_KEYS.fullmatch(key) and not is_secret(b"", value):
            section, _, rest = key.partition(b".")
            subsection, dot, name = rest.rpartition(b".")
            heading = section + b" " + _git_string(subsection) if dot else section
            config += b"[%b]\n\t%b = %b\n" % (heading, name, _git_string(value))
    if (patterns := _read(ignores)) is not None:
        files[os.path.join(home, ".config/git/ignore")] = patterns
        config += b"[core]\n\texcludesfile = ~/.config/git/ignore\n"
    if config:
        files[os.path.join(home, ".gitconfig")] = config
    return files
