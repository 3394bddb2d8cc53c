"""The files from which tools take commands to run, by their names."""

import os
import re

RUNS_ON_ENTERING = "runs when you enter the directory"
STARTS_SERVERS = "starts MCP servers for an agent"
CONFIGURES_AN_AGENT = "can make an agent run commands"
CONFIGURES_AN_EDITOR = "can make an editor run commands"
CONFIGURES_SHADOWSH = "configures shadowsh"
STARTS_A_SHELL = "runs when a shell starts"
RUN_BY_HOOKS = "is run by git hooks"
IS_A_HOOK = "is a git hook"
RUNS_ON_OPENING = "runs when an editor opens the folder"

# The reason for what a sensitive file runs, where that file's own reason would be untrue of it.
WHEN_RUN_BY = {IS_A_HOOK: "is run by a git hook", STARTS_SERVERS: "is run as an MCP server"}

# Each pattern matches the end of a path, at any depth, and all that lies below a match.
_SENSITIVE = {
    RUNS_ON_ENTERING: r"""
        \.envrc(\.(local|private))? | \.direnv | \.rtx(\.local)?\.toml | \.?miserc\.toml
      | \.?mise(\.[^/]+)?\.toml | \.?mise/(conf\.d|(config|mise)(\.[^/]+)?\.toml)""",
    STARTS_SERVERS: r"""
        \.mcp\.json | \.(cursor|roo|vscode|github|kiro/settings|junie/mcp)/mcp\.json
      | \.continue/mcpServers""",
    CONFIGURES_AN_AGENT: r"""
        \.claude/(settings(\.local)?|launch)\.json | \.codex/(config\.toml|rules)
      | \.(gemini|qwen)/(settings\.json|\.env|policies) | \.(claude|codex|gemini|qwen|kiro)/agents
      | \.(claude|codex|gemini|cursor|cline|clinerules|kiro|github)/hooks
      | \.(codex|cursor|windsurf|openhands)/hooks\.json | \.cursor/(cli|environment|worktrees)\.json
      | opencode\.jsonc? | \.opencode/(plugins?|tools?|package\.json) | \.(cline|amp)/plugins
      | \.aider\.(conf|model\.settings)\.yml | \.roo/tools | \.openhands/(setup|pre-commit)\.sh
      | \.amp/settings\.jsonc? | \.github/copilot/settings(\.local)?\.json | \.roomodes""",
    CONFIGURES_AN_EDITOR: r"""
        \.vscode/(tasks|launch|settings)\.json | [^/]*\.code-workspace | \.devcontainer(\.json)?
      | \.zed/(tasks|settings|debug)\.json | \.helix/(config|languages)\.toml
      | \.idea/((workspace|watcherTasks|startup)\.xml|runConfigurations)
      | \.(exrc|vimrc|nvimrc|nvim\.lua|lazy\.lua) | \.dir-locals(-2)?\.el""",
    "runs when a debugger starts": r"\.(gdb|lldb)init",
    "can change what Mercurial or Jujutsu runs": r"""
        \.hg/hgrc(-not-shared)? | \.jj/(repo/|workspace-)config(\.toml|-id)""",
    CONFIGURES_SHADOWSH: r"\.shadowsh\.toml",
    STARTS_A_SHELL: r"""
        \.(bashrc|bash_(profile|login|logout|aliases)|profile|zshrc|zshenv|zprofile|zlogin|zlogout)""",
    RUN_BY_HOOKS: r"""
        \.pre-commit-config\.ya?ml | prek\.toml | \.husky | \.huskyrc(\.\w+)? | husky\.config\.c?js
      | \.?lefthook(-local)?\.(ya?ml|toml|jsonc?) | (\.|\.config/)lefthook(-local)?
      | \.?simple-git-hooks\.([cm]?js|json) | \.(local-)?overcommit\.yml | \.git-hooks
      | \.lintstagedrc(\.\w+)? | lint-staged\.config\.[cm]?[jt]s""",
}
_REASONS = {f"r{number}": reason for number, reason in enumerate(_SENSITIVE)}
_CHOICES = "|".join(f"(?P<{group}>{_SENSITIVE[reason]})" for group, reason in _REASONS.items())
_PATTERN = re.compile(os.fsencode(rf"(?x)(?:^|/)(?:{_CHOICES})(?:/|\Z)"))
# Every name above contains one of these, so this quickly rules out most paths.
_PREFILTER = re.compile(rb"/\.|mise|\.code-w|opencode|hook|husky|prek\.|lint-st")
_HOLDS_SETTINGS = re.compile(
    rb"""(?x) (?:^|/) (?: \.?mise | \.kiro/settings | \.junie/mcp | \.github/copilot | \.jj/repo
    | \.(?: claude|codex|gemini|qwen|cursor|roo|opencode|cline|clinerules|openhands|windsurf|kiro
          | amp|continue|junie|github|vscode|zed|idea|helix|config|hg|jj ) ) \Z"""
)


def reason_by_name(path: bytes) -> str:
    """Why a change to it is sensitive; nothing if its name does not say."""
    if not _PREFILTER.search(b"/" + path):
        return ""
    match = _PATTERN.search(path)
    return _REASONS[match.lastgroup or ""] if match else ""


def holds_settings(path: bytes) -> bool:
    """Whether the path names a directory, such as .claude, in which some files are sensitive."""
    return bool(_PREFILTER.search(b"/" + path) and _HOLDS_SETTINGS.search(path))
