"""The files that tools write without being asked. Naming them would bury the real work."""

import re

# Relative to home.
IN_HOME = re.compile(
    r"""(?x) (?:
        \.cache | \.npm | \.m2 | \.gradle | \.ivy2 | \.sbt | \.ccache | \.node-gyp | \.nuget
      | \.cargo/(?:registry|git|\.global-cache[^/]*|\.package-cache[^/]*)
      | \.rustup/(?:tmp|downloads)
      | \.conda/(?:pkgs|[^/]*\.txt|aau_token[^/]*) | [^/]*(?:conda|mamba|forge)3?/pkgs
      | go/pkg | \.config/go | \.bun/install/cache | \.yarn/berry | \.pnpm-(?:store|state)
      | \.nvm/\.cache | \.(?:py|rb|nod|go)env/(?:shims|cache) | \.bundle/cache | \.gem/specs
      | \.local/state | \.local/share/Trash
      | \.local/share/(?:fish|nvim|zoxide|virtualenv|pki|pnpm/store|pnpm/\.tools)
      | \.config/(?:fish/fish_variables[^/]*|configstore|matplotlib|chromium|google-chrome[^/]*)
      | \.config/(?:procps|htop|[^/]*-nodejs) | \.ipython | \.dotnet | \.java | \.pki
      | \.dbus | \.nv
      | \.ssh/known_hosts[^/]* | \.gnupg | \.zcompdump[^/]* | \.sudo_as_admin_successful | \.rnd
      | \.[^/]*(?:history|hst|viminfo|hsts)[^/]* | \.z | \.claude/shell-snapshots
    ) (?:/|\Z)"""
)
# A name in /tmp or /var/tmp itself.
IN_TEMPORARY = re.compile(
    r"""(?xs) (?:
        (?:\.|tmp|temp[-_.]|go-build|rustc|rustdoc|hsperfdata_|pymp-|org\.chromium\.).*
      | (?:pytest-of|pip|npm|yarn|uv|cargo|claude|codex|gemini|tmux|ssh|tsx|playwright)[-_].*
      | (?:sh-thd\.|zsh|fish\.|nvim\.|jest|cc\w{6}\.).* | .*[-_]cache(?:-\d+)?
      | .*\.(?:log|out|err|pid|lock|sock|tmp)
    ) \Z"""
)
ANYWHERE = re.compile(r"/(?:__pycache__|\.(?:pytest|mypy|ruff)_cache|node_modules/\.cache)(?:/|\Z)")
