"""Which files of a staged home directory are settings, and which are only installed there."""

import os
import re
import shutil

from shadowsh.guards.autorun import IS_IN_HOME

# What the desktop, a shell or Python loads, among the data of programs.
_LOADED = re.compile(
    r"""(?x) \.local/share/(?: applications | autostart | systemd | dbus-1 | containers/systemd
        | bash-completion | fish | zsh | zinit | nvim | direnv | gh | gnome-shell | cinnamon
        | plasma | kservices\d | kio | nautilus[^/]* | thumbnailers | flatpak
        | mise/(?:plugins|shims) ) /
    | \.local/lib/python[^/]*/site-packages/(?:[^/]*\.pth|(?:user|site)customize[^/]*) (?:/|\Z)"""
)
_INSTALLED = re.compile(
    r"""(?x) (?: \.local/(?:bin|lib|lib64|include|share|opt|pipx) | \.cargo/(?:bin|registry|git)
      | \.cargo/\.(?:crates|package-cache|global-cache)[^/]* | \.rustup | \.npm-global
      | \.(?:nvm|pyenv|rbenv)/versions | \.(?:bun|deno|volta)/(?:bin|install|tools) | \.virtualenvs
      | \.m2/(?:repository|wrapper) | \.gradle/(?:caches|wrapper) | \.[^/]+/worktrees ) (?:/|\Z)"""
)


def reason_in_home(relative: str) -> str:
    """Why a change at this path, relative to home, is sensitive. Empty if it is not."""
    if relative.startswith(".") and (_LOADED.match(relative) or not _INSTALLED.match(relative)):
        return IS_IN_HOME
    directory, name = os.path.split(relative)
    is_program = os.path.basename(directory) == "bin" and relative.count("/") <= 2
    if is_program and shutil.which(name):
        return "takes the place of a program on your PATH"
    return ""
