"""Which changes in a git directory can make git run something, or lose a secret."""

import hashlib
import re
from functools import cached_property

from shadowsh.gitrepo.mirror import Blob, Mirror
from shadowsh.guards.autorun import IS_A_HOOK
from shadowsh.linux.tree import join, split
from shadowsh.secrets.filenames import Kind
from shadowsh.secrets.redaction import MARK
from shadowsh.store.entry import Entry, is_file
from shadowsh.text import gitconfig
from shadowsh.text.quoting import quote
from shadowsh.view.staging import Staging

Written = list[tuple[bytes, Blob | None]]

TRACKS_A_SECRET = "makes git track the masked secret"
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


class GitRisks:
    """Remembers what it has looked up, so use one for one listing."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging

    @cached_property
    def _mask_blobs(self) -> dict[bytes, bytes]:
        """Each masked path, by the id that its redacted copy has as a git object."""
        return {
            hashlib.new(algorithm, b"blob %d\0%b" % (len(text), text)).hexdigest().encode(): path
            for path, mask in self._staging.masked_project.masks.items()
            for algorithm in ("sha1", "sha256")
            if mask.kind is not Kind.GIT and (text := mask.redacted.text)
        }

    def tracked_mask(self, mirror: Mirror, written: Written) -> bytes | None:
        """The masked file whose redacted copy some commits or index entries put into git.

        A checkout on the host would then write that copy over the real file.
        """
        project, suspects = self._staging.masked_project, {}
        for path, blob in written:
            mask = project.mask_at(path)
            if blob and mask and blob.id != mask.blob_id:
                return path
            if blob and blob.id in self._mask_blobs:
                return self._mask_blobs[blob.id]
            if blob and project.secrets.kind_by_path(path) not in (None, Kind.GIT):
                suspects[blob.id] = path
        found = mirror.read(suspects) if suspects else ()
        return next((suspects[id_] for id_, data in found if MARK in data), None)

    def reason(self, path: bytes, inner: bytes, host: Entry | None, new: Entry | None) -> str:
        """Why a change is sensitive, if it is. `inner` is its path in its git directory."""
        staging = self._staging
        if new is not None and not is_file(new):
            return "is not a plain file, in a git directory"
        if inner in (b"config", b"config.worktree"):
            if new is None and staging.view.entry(join(split(path)[0], b"HEAD")) is None:
                return ""  # the whole repository goes
            if max(each.size for each in (host, new) if each) > _LARGEST_GIT_FILE:
                return "is a git config that is too large to check"
            old = staging.masked_project.read(path, _LARGEST_GIT_FILE) or b""
            text = staging.staged_bytes(path, new) if new else b""
            key = b"" if text is None else gitconfig.dangerous_difference(old, text)
            return "" if key is None else f"changes git's {quote(key) if key else 'config'}"
        if new is None:
            return "removes a git hook" if re.fullmatch(rb"hooks/[^.]+", inner) else ""
        if inner.endswith((b"git-rebase-todo", b"sequencer/todo")):
            steps = staging.staged_bytes(path, new) if new.size <= _LARGEST_GIT_FILE else None
            if steps is None or _RUNS_A_COMMAND.search(steps):
                return "runs a command when the rebase goes on"
        if _PLAIN_GIT.fullmatch(inner):
            return ""
        return IS_A_HOOK if inner.startswith(b"hooks/") else "can change what git runs"
