"""Where the person's home, our state and our own programs are."""

import os
import sys
from collections.abc import Iterable

# In the jail.
INIT = "/run/shadowsh/init"
SHELLS = "/run/shadowsh/shells"
SHELLRC = "/run/shadowsh/shellrc"
EXCHANGE = "/run/shadowsh/exchange"
AGENT_DIRECTORY = "/run/shadowsh/agent"  # in an agent's cell; it holds the supervisor's socket
OWN_SESSION = "/run/shadowsh/session"  # in every cell; it holds the socket for the jail's verbs
OWN_SESSION_NAMES = "/run/shadowsh/session-name"  # the session's name, a newline, and its project


def home() -> str:
    """$HOME, or the account's home directory if that is unset or relative."""
    value = os.environ.get("HOME", "")
    return os.path.normpath(value) if value.startswith("/") else account_home()


def account_home() -> str:
    """The home directory in the password database, whatever $HOME says."""
    import pwd

    try:
        return os.path.normpath(pwd.getpwuid(os.getuid()).pw_dir)
    except KeyError:  # a uid with no entry, as in some containers
        return "/nonexistent"


def homes() -> set[str]:
    """The real paths of $HOME and of the account's home directory."""
    return {os.path.realpath(home()), os.path.realpath(account_home())}


def expand_home(path: str) -> str:
    """Expand a leading ~ or $HOME, in a path that no shell has expanded."""
    for spelling in ("$HOME", "${HOME}"):
        if is_within(path, spelling):
            return home() + path[len(spelling) :]
    return os.path.expanduser(path)


def xdg_directory(variable: str, default: str) -> str:
    """The directory that an XDG variable names, or else `default` under home."""
    value = os.environ.get(variable, "")
    return value if value.startswith("/") else os.path.join(home(), default)


def state_directory() -> str:
    return os.path.join(xdg_directory("XDG_STATE_HOME", ".local/state"), "shadowsh")


def shims_directory() -> str:
    return os.path.join(state_directory(), "shims")


def config_file() -> str:
    return os.path.join(xdg_directory("XDG_CONFIG_HOME", ".config"), "shadowsh", "config.toml")


def package_directory() -> str:
    return os.path.dirname(os.path.realpath(__file__))


def shellrc_directory() -> str:
    """Where the shell hooks are: in the package, or beside it in an editable install."""
    installed = os.path.join(package_directory(), "shellrc")
    return (
        installed if os.path.isdir(installed) else os.path.join(package_directory(), "../shellrc")
    )


def scripts_directory() -> str:
    """The directory that holds `shadow` and the launcher."""
    import site
    import sysconfig

    for_user = is_within(package_directory(), os.path.realpath(site.getusersitepackages()))
    scheme = "posix_user" if for_user else sysconfig.get_default_scheme()
    return os.path.realpath(sysconfig.get_path("scripts", scheme))


def python_command(module: str) -> list[str]:
    """The command that runs one of our modules, ignoring PYTHON* variables and the cwd."""
    return [sys.executable, "-E", "-P", "-m", module]


def is_within(path: str, directory: str) -> bool:
    """Whether `path` is `directory` or lies below it, by spelling alone."""
    return path == directory or path.startswith(directory.rstrip("/") + "/")


def within_any(path: str, directories: Iterable[str]) -> bool:
    return any(is_within(path, directory) for directory in directories)
