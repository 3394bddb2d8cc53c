"""Where the host starts to run things by itself: in home, and in a git repository."""

import os
import re
import sys
from collections.abc import Iterable

from shadowsh import places
from shadowsh.guards import names
from shadowsh.guards.tracing import Findings, Tops, Tracer
from shadowsh.hostgit import ask_git
from shadowsh.linux.survey import Survey

IS_A_HOOK = names.IS_A_HOOK
IS_IN_HOME = "is a setting in your home"
_CONFIGURES_GIT = "is included in git's config"

# In the order in which shells read them, since one may set a variable that the next one uses.
_ZSH_FILES = (".zshenv", ".zprofile", ".zshrc", ".zlogin", ".zlogout")
_START_UP_FILES = (
    *(".profile", ".bash_profile", ".bash_login", ".bashrc", ".bash_aliases", ".bash_logout"),
    *(*_ZSH_FILES, ".xprofile", ".xinitrc", ".xsessionrc", ".ssh/rc"),
    *(".ssh/config", ".vimrc", ".tmux.conf"),
)
_START_UP_IN_CONFIG = ("fish/config.fish", "fish/conf.d", "fish/functions", "direnv/direnvrc")
_AGENTS = (".claude", ".codex", ".gemini", ".cursor")
# Directories of home that hold data and installs. A link there is no setting.
_NO_SETTINGS = re.compile(
    r"""(?xi) \.(local|cache|npm|nvm|pyenv|rustup|cargo|conda|m2|gradle|var|mozilla|venvs?|git
      |virtualenvs|vscode.*|trash) | .*cache | node_modules | projects | worktrees | logs"""
)
HOOK_NAMES = (
    "applypatch-msg", "pre-applypatch", "post-applypatch", "pre-commit", "pre-merge-commit",
    "prepare-commit-msg", "commit-msg", "post-commit", "pre-rebase", "post-checkout", "post-merge",
    "pre-push", "pre-receive", "update", "proc-receive", "post-receive", "post-update",
    "reference-transaction", "push-to-checkout", "pre-auto-gc", "post-rewrite", "p4-changelist",
    "sendemail-validate", "fsmonitor-watchman", "p4-prepare-changelist", "p4-post-changelist",
    "p4-pre-submit", "post-index-change",
)  # fmt: skip
_NAMES_A_COMMAND = re.compile(
    r"""(?x) core\.(fsmonitor|sshcommand|editor|pager) | credential\.(.*\.)?helper | diff\.external
    | filter\..*\.(clean|smudge|process) | diff\..*\.(textconv|command) | merge\..*\.driver
    | hook\..*\.command"""
)


def _config_home() -> str:
    return places.xdg_directory("XDG_CONFIG_HOME", ".config")


def _config_homes() -> list[str]:
    """Both ~/.config and where the variable points, since not every program is started with it."""
    return list(dict.fromkeys([_config_home(), f"{places.home()}/.config"]))


def _guard_start_up(tracer: Tracer, paths: Iterable[str]) -> None:
    for path in paths:
        if path.startswith("/"):
            tracer.guard(path, names.STARTS_A_SHELL, is_run=True)


def start_up_files(survey: Survey, tops: Tops) -> Findings:
    """Trace the start-up files of shells and agents, and shadowsh's own config and install."""
    home = places.home()
    tracer = Tracer(survey, tops, os.path.realpath(home))
    _guard_start_up(tracer, (f"{home}/{name}" for name in _START_UP_FILES))
    # Those files may have set the variables that say where the others are.
    configs = [*_config_homes(), *filter(None, tracer.reader.values("XDG_CONFIG_HOME"))]
    _guard_start_up(tracer, (f"{top}/{name}" for top in configs for name in _START_UP_IN_CONFIG))
    for directory in filter(
        None, [*tracer.reader.values("ZDOTDIR"), *(f"{c}/zsh" for c in configs)]
    ):
        tracer.reader.assume("ZDOTDIR", directory)
        _guard_start_up(tracer, (f"{directory}/{name}" for name in _ZSH_FILES))
    for name in ("BASH_ENV", "ENV", "PYTHONSTARTUP"):
        _guard_start_up(tracer, tracer.reader.values(name))
    for name in _AGENTS:
        tracer.guard_settings_in(f"{home}/{name}", name)
    for path in (places.config_file(), os.path.dirname(places.config_file())):
        tracer.guard(path, names.CONFIGURES_SHADOWSH)
    for path in (places.package_directory(), sys.prefix):
        tracer.found.trees[os.path.realpath(path)] = "is part of shadowsh's own install"
    return tracer.found


def settings_in_home(survey: Survey) -> list[str]:
    """Each file or directory of settings at the top of home, or of its .config."""
    home = os.path.realpath(places.home())
    hidden = [entry for entry in survey.entries(home) if entry.name.startswith(".")]
    entries = [entry for entry in hidden if entry.name != ".config"]
    for config in _config_homes():
        entries += survey.entries(os.path.realpath(config))
    return [entry.path for entry in entries if not _NO_SETTINGS.fullmatch(entry.name)]


def linked_settings(survey: Survey, tops: Tops, path: str) -> Findings:
    """What one of `settings_in_home` leads to, as a dotfile manager links it."""
    home = os.path.realpath(places.home())
    tracer = Tracer(survey, tops, home)
    not_home = [tops[0], *(top for top in tops[1:] if not places.is_within(home, top))]
    real = tracer.resolve(path, IS_IN_HOME)
    below = survey.walk(real, 2, 300, lambda name: bool(_NO_SETTINGS.fullmatch(name)))
    for each in (path, *(entry.path for entry in below if entry.is_symlink())):
        target = tracer.resolve(each, IS_IN_HOME)
        # A staged home's own files are judged by name, in inhome.py.
        if tracer.is_staged(target) and (target != each or places.within_any(target, not_home)):
            tracer.guard(each, IS_IN_HOME)
    return tracer.found


def guard_hooks(tracer: Tracer, directory: str, top: str) -> None:
    """Guard a git hooks directory, and what its hooks run.

    If it holds the whole work tree `top`, only the files named as hooks are guarded.
    """
    if places.is_within(top, tracer.resolve(directory, IS_A_HOOK)):
        for name in HOOK_NAMES:
            tracer.guard(f"{directory}/{name}", IS_A_HOOK, is_run=True)
    else:
        tracer.guard(directory, IS_A_HOOK, is_run=True)


def _git_settings(project: str, top: str) -> list[tuple[str, ...]]:
    """Git's settings at every level, each as its scope, its file, its key and its value."""
    said = ask_git(project, "-C", top, "config", "--list", "--show-scope", "--show-origin", "-z")
    fields = iter(os.fsdecode(said).split("\0"))
    return [
        (scope, os.path.join(top, origin.removeprefix("file:")), *setting.partition("\n")[::2])
        for scope, origin, setting in zip(fields, fields, fields, strict=False)
        if origin.startswith("file:")
    ]


def repository(survey: Survey, tops: Tops, directory: str) -> Findings:
    """The hooks and the config of the repository around a directory, if there is one."""
    options = ("--path-format=absolute", "--git-common-dir", "--show-toplevel")
    said = os.fsdecode(ask_git(tops[0], "-C", directory, "rev-parse", *options)).splitlines()
    common, top = said if len(said) == 2 else (f"{directory}/.git", directory)
    tracer = Tracer(survey, tops, top)
    usual = (f"{common}/config", f"{places.home()}/.gitconfig")
    files = {*usual, *(f"{config}/git/config" for config in _config_homes())}
    files.add(os.environ.get("GIT_CONFIG_GLOBAL") or usual[1])
    hooks = [f"{common}/hooks"]
    for scope, origin, key, value in _git_settings(tops[0], top):
        files.add(origin)
        path = os.path.expanduser(value)
        if key == "core.hookspath" and value:
            hooks.append(os.path.join(top, path))
            if scope in ("global", "system") and not path.startswith("/"):
                tracer.found.hook_directories.append(path)
        elif key == "init.templatedir" and path.startswith("/"):
            hooks.append(f"{path}/hooks")
        elif re.fullmatch(r"include(if\..*)?\.path", key):
            files.add(os.path.join(os.path.dirname(origin), path))
        elif _NAMES_A_COMMAND.fullmatch(key):
            tracer.guard_commands(os.fsencode(value.removeprefix("!")), [], "is run by git")
    for path in files:
        survey.note(real := os.path.realpath(path))
        # A repository's own config is judged key by key.
        if path != real or not re.search(r"(\.git|/modules/.*)/(.*/)?config(\.worktree)?\Z", real):
            tracer.guard(path, _CONFIGURES_GIT)
    for path in hooks:
        guard_hooks(tracer, path, top)
    return tracer.found
