"""Which changes are sensitive: they make the host run something later, or replace a secret."""

import os
import re
import stat
import sys
from functools import cached_property

from shadowsh import places
from shadowsh.changes import gitconfig, gitindex, masks, redact
from shadowsh.changes.entry import Entry, is_directory, is_file
from shadowsh.changes.gitplaces import GitPlaces, inner_path
from shadowsh.changes.staging import Staging
from shadowsh.linux.tree import GRAFT, ROOT, ancestors, is_under, join, split
from shadowsh.quoting import quote

# Each pattern matches the end of a path, at any depth, and all that lies below a match.
SENSITIVE = {
    r"\.envrc|\.?mise(\.local)?\.toml|\.direnv": "runs when you enter the directory",
    r"\.mcp\.json|\.(cursor|roo|vscode)/mcp\.json": "starts MCP servers for an agent",
    r"\.claude/(settings(\.local)?\.json|hooks)|\.codex/(config\.toml|hooks\.json|rules)"
    r"|\.gemini/(settings\.json|\.env)|\.cursor/(hooks\.json|cli\.json|environment\.json)"
    r"|opencode\.jsonc?|\.opencode/(plugins?|tools?)|\.aider\.conf\.yml|\.clinerules/hooks"
    r"|\.(codex|gemini|cursor|cline)/hooks|\.(claude|gemini)/agents|\.gemini/policies|\.cline/plugins"
    r"|\.opencode/package\.json|\.roo/tools|\.aider\.model\.settings\.yml"
    r"|\.openhands/(setup\.sh|pre-commit\.sh|hooks\.json)": "can make an agent run commands",
    r"\.vscode/(tasks|launch|settings)\.json|[^/]*\.code-workspace|\.zed/(tasks|settings)\.json"
    r"|\.idea/(workspace\.xml|runConfigurations|watcherTasks\.xml)|\.devcontainer(\.json)?"
    r"|\.exrc|\.nvim\.lua|\.nvimrc|\.dir-locals\.el": "can make an editor run commands",
    r"\.shadowsh\.toml": "configures shadowsh",
    r"\.(bashrc|bash_profile|bash_login|bash_logout|profile|zshrc|zshenv|zprofile|zlogin)": (
        "runs when a shell starts"
    ),
    r"\.pre-commit-config\.yaml|\.?lefthook(-local)?\.yml|\.husky": "is run by git hooks",
}
TRACKS_A_SECRET = "makes git track the masked secret"
_HOLDS_SETTINGS = re.compile(
    rb"\.(claude|codex|gemini|cursor|roo|opencode|cline|clinerules|openhands|vscode|zed|idea)"
)
_PATTERN = re.compile(
    os.fsencode(
        f"(?:^|/)(?:{'|'.join(f'(?P<r{n}>{p})' for n, p in enumerate(SENSITIVE))})(?:/|\\Z)"
    )
)
# Of the names above that do not start with a dot. Most paths are told by this, and quickly.
_ENDINGS = (b".toml", b".json", b".jsonc", b".yml", b".code-workspace")
_REASONS = {f"r{number}": reason for number, reason in enumerate(SENSITIVE.values())}

# What git keeps in its directory that cannot make it run a program. A rebase's list of steps is
# among them only while it holds no `exec`.
_PLAIN_GIT = re.compile(
    rb"""
      objects/(?!info/(http-)?alternates\Z).+ | (refs|logs|reftable|rr-cache|lfs/objects)/.+
    | (HEAD|[A-Z_]+_HEAD|AUTO_MERGE|index|sharedindex\.\w+|packed-refs|shallow)(\.lock)?
    | (COMMIT|TAG|NOTES)_EDITMSG | (MERGE|SQUASH)_MSG | MERGE_(MODE|RR|AUTOSTASH) | BISECT_[A-Z_]+
    | (rebase-merge|rebase-apply|sequencer)/(?!strategy\Z|opts\Z)[^/]+
    | description | info/(exclude|refs|sparse-checkout) | hooks/[^/]+\.sample | gc\.(log|pid)
    | opencode
    """,
    re.VERBOSE | re.DOTALL,
)
_RUNS_A_COMMAND = re.compile(rb"^\s*(x|exec)\b", re.MULTILINE)
_LARGEST_GIT_FILE = 1 << 20


class RiskAssessor:
    """Remembers what it has looked up, so use one for one listing."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._git_places = GitPlaces(staging.host, staging.ledger)

    def assess(
        self, path: bytes, host: Entry | None, staged: Entry | None
    ) -> tuple[bytes | None, str]:
        """The git directory that holds the path, if any; and why it is sensitive, if it is."""
        is_plain_directory = (not staged or is_directory(staged)) and (
            not host or is_directory(host)
        )
        around = self._git_places.around(path if is_plain_directory else split(path)[0])
        reason = "" if is_plain_directory else self._reason(path, staged)
        if not reason and not is_plain_directory and self._staging.host.masks:
            reason = self._secret_reason(path, staged)
        if around and not reason and not is_plain_directory:
            reason = self._git_reason(path, inner_path(path, around[-1]), host, staged)
        return around[0] if around else None, reason

    def _reason(self, path: bytes, staged: Entry | None) -> str:
        may_match = path[:1] == b"." or path.find(b"/.") >= 0 or path.endswith(_ENDINGS)
        if may_match and (match := _PATTERN.search(path)):
            return _REASONS[match.lastgroup or ""]
        if may_match and split(path)[1].lower() == b".git":
            return "tells git where its repository is"
        is_link = staged is not None and stat.S_ISLNK(staged.mode)
        for place, reason in self._places:
            if is_under(path, place) or (is_link and is_under(place, path)):
                return reason
        if is_link and _HOLDS_SETTINGS.fullmatch(split(path)[1]):
            return "is a link in the place of a directory of settings"
        if self._home_is_project and path.startswith(b".") and not is_under(path, GRAFT):
            return "is a setting in your home"
        return ""

    def _secret_reason(self, path: bytes, staged: Entry | None) -> str:
        host = self._staging.host
        if mask := host.mask_at(path):
            return "" if mask.kind == "git" else "is a masked secret"
        if staged is None or not is_file(staged) or not self._mask_sizes:
            return ""
        if path.endswith(b"/index") and (tracked := self._tracked_mask(path, staged)):
            return f"{TRACKS_A_SECRET} {quote(tracked)}"
        is_suspect = staged.size in self._mask_sizes or host.kind_by_name(path) not in (None, "git")
        if is_suspect and redact.MARK in (self._staging.upper.read(path, masks.LARGEST) or b""):
            return "holds the redacted values of a masked secret"
        return ""

    @cached_property
    def _mask_sizes(self) -> set[int]:
        return {len(m.redacted.text) for m in self._staging.host.masks.values() if m.kind != "git"}

    def _tracked_mask(self, index: bytes, staged: Entry) -> bytes | None:
        """That would lift the mask, and a checkout would put the redacted copy in its place."""
        around = self._git_places.around(split(index)[0])
        data = around and self._staging.upper.read(index, min(staged.size, gitindex.LARGEST))
        if not data:
            return None
        entries = gitindex.parse(data)
        listed = {entry.path for entry in entries or ()}
        for path in sorted(self._staging.host.masks):
            inner = [path if top == ROOT else path[len(top) + 1 :] for top in ancestors(path)]
            is_own = around[-1].rpartition(b"/")[2] == b".git"
            if is_own:
                top = split(around[-1])[0]
                inner = [inner_path(path, top)] if is_under(path, top) else []
            if any(each in listed or (entries is None and each + b"\0" in data) for each in inner):
                return path
        return None

    def _git_reason(self, path: bytes, inner: bytes, host: Entry | None, new: Entry | None) -> str:
        staging = self._staging
        if new is not None and not is_file(new):
            return "is not a plain file, in a git directory"
        if inner in (b"config", b"config.worktree"):
            if new is None and staging.view.entry(join(split(path)[0], b"HEAD")) is None:
                return ""  # the whole repository goes
            if max(each.size for each in (host, new) if each) > _LARGEST_GIT_FILE:
                return "is a git config that is too large to check"
            old = staging.host.read(path, _LARGEST_GIT_FILE) or b""
            text = staging.staged_bytes(path, new) if new else b""
            key = b"" if text is None else gitconfig.dangerous_difference(old, text)
            return "" if key is None else f"changes git's {quote(key) if key else 'config'}"
        if new is None and inner == b"gitdir":
            return "unlinks a worktree, which the jail cannot see"
        if new is None:
            return "removes a git hook" if re.fullmatch(rb"hooks/[^.]+", inner) else ""
        if inner.endswith((b"git-rebase-todo", b"sequencer/todo")):
            steps = staging.staged_bytes(path, new) if new.size <= _LARGEST_GIT_FILE else None
            if steps is None or _RUNS_A_COMMAND.search(steps):
                return "runs a command when the rebase goes on"
        if _PLAIN_GIT.fullmatch(inner):
            return ""
        return "is a git hook" if inner.startswith(b"hooks/") else "can change what git runs"

    @cached_property
    def _home_is_project(self) -> bool:
        return self._staging.project == os.path.realpath(places.home())

    @cached_property
    def _places(self) -> list[tuple[bytes, str]]:
        """Directories in this project whose contents the host runs."""
        project = self._staging.project
        found = {
            places.package_directory(): "is part of shadowsh's own install",
            sys.prefix: "is part of shadowsh's own install",
            os.path.dirname(places.config_file()): "configures shadowsh",
        }
        config_path = join(GRAFT if self._staging.linked else b".git", b"config")
        config = self._staging.host.tree.read(config_path, _LARGEST_GIT_FILE) or b""
        for key, value in re.findall(
            rb"(?im)^\s*(hookspath|path)\s*=\s*\"?([^\"\n]*?)\"?\s*$", config
        ):
            named = os.path.expanduser(os.fsdecode(value))
            if key.lower() == b"hookspath":
                found[os.path.join(project, named)] = "is a git hook"
            else:
                found[os.path.join(project, ".git", named)] = "is included in git's config"
        real = {os.path.realpath(path): reason for path, reason in found.items()}
        return [
            (os.fsencode(os.path.relpath(path, project)), reason)
            for path, reason in real.items()
            if places.is_within(path, project)
        ]
