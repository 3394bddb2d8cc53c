"""Which changes are sensitive: they make the host run something later, or replace a secret."""

import os
import re
import stat
from functools import cached_property

from shadowsh import places
from shadowsh.changes.cautions import HOLDS_A_PLACEHOLDER
from shadowsh.git.risk import TRACKS_A_SECRET, GitRisks, Written
from shadowsh.guards.autorun import IS_IN_HOME
from shadowsh.guards.guarded import Reach
from shadowsh.guards.inhome import reason_in_home
from shadowsh.guards.names import holds_settings, reason_by_name
from shadowsh.linux.tree import GRAFT, has_graft_name, is_under, split
from shadowsh.places import is_within
from shadowsh.secrets.filenames import Kind
from shadowsh.secrets.files import LARGEST
from shadowsh.secrets.redaction import MARK
from shadowsh.store.entry import Entry, is_directory, is_file
from shadowsh.text.quoting import quote
from shadowsh.view.gitplaces import GitPlaces, inner_path
from shadowsh.view.repositories.repository import Repository
from shadowsh.view.staging import Staging

HOLDS_A_MASK = "holds the redacted values of a masked secret"

_SAMPLE_HOOK = re.compile(rb"hooks/[^/]+\.sample")


class RiskAssessor:
    """Decides which changes are sensitive. It caches, so make a new one for each listing."""

    def __init__(self, staging: Staging) -> None:
        self._staging = staging
        self._git_places = GitPlaces(staging.masked_project, staging.ledger)
        self._git = GitRisks(staging)

    def assess(
        self, path: bytes, host: Entry | None, staged: Entry | None
    ) -> tuple[bytes | None, str]:
        """The git directory that holds the path, if any; and why it is sensitive, if it is."""
        is_plain_directory = (not staged or is_directory(staged)) and (
            not host or is_directory(host)
        )
        around = self._git_places.around(path if is_plain_directory else split(path)[0])
        repository = around[0] if around else None
        if is_plain_directory:
            return repository, ""
        inner = inner_path(path, around[-1]) if around else None
        is_link = staged is not None and stat.S_ISLNK(staged.mode)
        is_sample = inner and _SAMPLE_HOOK.fullmatch(inner)
        reason = "" if is_sample else self._reason(path, is_link=is_link)
        reason = reason or self._secret_reason(path, staged)
        if inner is not None:
            reason = reason or self._git.reason(path, inner, host, staged)
        return repository, reason

    def repository_of(self, path: bytes) -> bytes | None:
        """The outermost git directory that holds a path."""
        return next(iter(self._git_places.around(split(path)[0])), None)

    def commits_reason(self, repository: Repository, written: Written) -> str:
        """Why commits or index entries that hold these files are sensitive, if they are."""
        if tracked := self._git.tracked_mask(repository.mirror, written):
            return f"{TRACKS_A_SECRET} {quote(tracked)}"
        if not repository.is_on_host:
            return ""
        for path, blob in dict.fromkeys(written):
            if (path, blob.id if blob else b"") in repository.record.rejected:
                return f"commits a change of {quote(path)} that you discarded"
            if reason := self._reason(path, is_link=bool(blob and stat.S_ISLNK(blob.mode))):
                return f"commits {quote(path)}, which {reason}"
        return ""

    def _reason(self, path: bytes, *, is_link: bool) -> str:
        """Why the host may run or load what is at this path. Empty if it will not."""
        if reason := reason_by_name(path) or self._reach.reason(path, is_link=is_link):
            return reason
        if path[-4:].lower() == b".git" and split(path)[1].lower() == b".git":
            return "tells git where its repository is"
        if is_link and holds_settings(path):
            return "is a link in the place of a directory of settings"
        roots = self._staging.roots
        if has_graft_name(path) and is_within(real := roots.real(path), self._home):
            return reason_in_home(real[len(self._home) + 1 :])
        if roots.project == self._home and path.startswith(b".") and not is_under(path, GRAFT):
            return IS_IN_HOME
        return ""

    def _secret_reason(self, path: bytes, staged: Entry | None) -> str:
        """Why the change may replace a secret with its mask. Empty if it cannot."""
        host = self._staging.masked_project
        if host.shows_a_mask(path):
            return "" if host.secret_kind(path) is Kind.GIT else "is a masked secret"
        if staged is None or not is_file(staged):
            return ""
        is_named = host.secrets.kind_by_path(path) not in (None, Kind.GIT)
        is_suspect = is_named or staged.size in self._mask_sizes
        if is_suspect and MARK in (self._staging.upper.read(path, LARGEST) or b""):
            return HOLDS_A_MASK if self._mask_sizes else HOLDS_A_PLACEHOLDER
        return ""

    @cached_property
    def _reach(self) -> Reach:
        return self._staging.guarded.reach(self._staging.ledger)

    @cached_property
    def _mask_sizes(self) -> set[int]:
        masks = self._staging.masked_project.masks.values()
        return {len(mask.redacted.text) for mask in masks if mask.kind is not Kind.GIT}

    @cached_property
    def _home(self) -> str:
        return os.path.realpath(places.home())
