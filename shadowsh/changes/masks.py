"""The project as the jail may know it: each untracked secret file reads as a redacted copy.

Repairs, merges and diffs all read the project through this, so they work on the redacted text and
cannot carry a secret into the view. Only apply and rollback see the real files.
"""

import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from shadowsh.changes import content, redact
from shadowsh.changes.entry import Entry
from shadowsh.changes.files import Files
from shadowsh.changes.redact import Redacted
from shadowsh.hostgit import ask_git
from shadowsh.linux.tree import ROOT, Tree, ancestors, is_under, join
from shadowsh.places import is_within

LARGEST = 1 << 20  # a larger secret is masked whole, and can only be replaced whole

_SECRET_NAME = re.compile(
    rb"""(?x) (?:^|/) (?:
        (?P<dotenv> \.env ([._~-][^/]*)? | [^/]+\.env | \.dev\.vars )
      | (?P<whole> id_(rsa|dsa|ecdsa|ed25519)(_sk)? | [^/]+\.(p12|pfx|jks|keystore|ppk|tfstate)
          | \.(netrc|pypirc|git-credentials|pgpass) | (master|production)\.key | credentials\.json
          | service[-_]?account[^/]*\.json | client_secret[^/]*\.json )
      | (?P<key> [^/]+\.(pem|key) | id_[^/.]+ )
      | (?P<npmrc> \.npmrc )
      | (?P<git> \.(git|\.)/(modules/.+/|worktrees/[^/]+/)?config(\.worktree)? )
    ) \Z"""
)
# Quicker than the pattern, for the many paths that are none of these.
_ENDINGS = (
    b".pem", b".key", b".p12", b".pfx", b".jks", b".keystore", b".ppk", b".tfstate", b"rc",
    b"credentials", b".pgpass", b".json", b"config", b".worktree", b".vars",
)  # fmt: skip
_PUBLIC = re.compile(rb"\.(example|sample|template|dist)\Z|(^|/)(node_modules|site-packages)/")
_HOLDS_SECRET = {
    "key": re.compile(rb"PRIVATE KEY|\A(?!.*(-----BEGIN|ssh-\w+ AAAA))", re.DOTALL),
    "npmrc": re.compile(rb"_(authToken|auth|password)\s*=\s*[^\s$]|://[^\s/:]*:[^\s/]*@"),
}
_REDACTORS = {"dotenv": redact.redact_dotenv, "git": redact.redact_git_config}

Fingerprint = tuple[int, int, int]  # what a link or a rename keeps


class MaskRules(NamedTuple):
    patterns: tuple[str, ...] = ()  # further files to mask, as in a .gitignore
    exposed: tuple[bytes, ...] = ()


class Mask(NamedTuple):
    stamp: tuple[int, ...]  # of the real file
    kind: str
    redacted: Redacted
    digest: bytes


def _fingerprint(status: os.stat_result) -> Fingerprint:
    return status.st_ino, status.st_size, status.st_mtime_ns


class MaskedFiles(Files):
    def __init__(self, tree: Tree, project: str, rules: MaskRules) -> None:
        super().__init__(tree)
        self._project, self._exposed = project, rules.exposed
        self._is_listed: Callable[[str], bool] | None = None
        if rules.patterns:
            from pathspec import GitIgnoreSpec

            self._is_listed = GitIgnoreSpec.from_lines(rules.patterns).match_file
        self.masks: dict[bytes, Mask] = {}
        self.known: dict[Fingerprint, str] = {}  # the kind of each secret, under whatever name
        self._tracked: dict[bytes, bool] = {}
        self._listings: dict[bytes, bytes] = {}

    def kind_by_name(self, path: bytes) -> str | None:
        if path.endswith(_ENDINGS) or path.find(b".env") >= 0 or path.find(b"id_") >= 0:
            match = _SECRET_NAME.search(path)
            if match and not _PUBLIC.search(path):
                return next(kind for kind, text in match.groupdict().items() if text)
        return "whole" if self._is_listed and self._is_listed(os.fsdecode(path)) else None

    def _entry(self, path: bytes, status: os.stat_result) -> Entry | None:
        entry = super()._entry(path, status)
        kind = self.kind_by_name(path) or (self.known and self.known.get(_fingerprint(status)))
        if entry and kind and stat.S_ISREG(entry.mode) and (mask := self._mask(path, entry, kind)):
            self.known[_fingerprint(status)] = kind
            self.masks[path] = mask
            # With another stamp than the real file's, so that neither passes for the other.
            size, ctime = len(mask.redacted.text), entry.ctime - 1
            return Entry(entry.mode, size, entry.mtime, ctime, entry.inode, mask.digest, False)
        if self.masks:
            self.masks.pop(path, None)
        return entry

    def _mask(self, path: bytes, entry: Entry, kind: str) -> Mask | None:
        if not entry.size or any(is_under(path, each) for each in self._exposed):
            return None
        mask = self.masks.get(path)
        if mask is None or mask.stamp != entry.stamp:
            data = self.tree.read(path, LARGEST + 1)
            if data is None or (kind in _HOLDS_SECRET and not _HOLDS_SECRET[kind].search(data)):
                return None
            redacted = _REDACTORS.get(kind, redact.redact_whole)(path, data)
            if len(data) > LARGEST and kind != "git":
                redacted = redact.redact_whole(path, b"")._replace(hidden=[])
            if redacted.text == data:
                return None
            digest = content.digest(redacted.text, len(redacted.text))
            mask = Mask(entry.stamp, kind, redacted, digest)
        return mask if kind == "git" or not self.is_tracked(path) else None

    def is_tracked(self, path: bytes) -> bool:
        if path not in self._tracked:
            top = next((a for a in ancestors(path) if self.tree.status(join(a, b".git"))), ROOT)
            if top not in self._listings:
                self._listings[top] = b"\0" + ask_git(self._project, "-C", top, "ls-files", "-z")
            inner = path if top == ROOT else path[len(top) + 1 :]
            self._tracked[path] = b"\0%b\0" % inner in self._listings[top]
        return self._tracked[path]

    def mask_at(self, path: bytes) -> Mask | None:
        """As the project is now."""
        if path in self.masks and self.entry(path) is None:
            self.masks.pop(path, None)
        return self.masks.get(path)

    def stand_in(self, path: bytes) -> bytes | None:
        mask = self.masks.get(path)
        return mask.redacted.text if mask else None

    def affected_by(self, changed: Iterable[bytes], *, is_everything: bool = False) -> set[bytes]:
        """The paths that may need a mask, or lose one, after the project changed at these."""
        self._listings.clear()
        changed = list(changed)
        found = set(filter(self.kind_by_name, changed))
        named = sorted(found)
        if is_everything or any(path.endswith((b"/index", b".git")) for path in changed):
            found.update(self._tracked)
            self._tracked.clear()
        unmatched, has_links = set(self.known if is_everything else ()), False
        for path, status in zip(named, self.tree.statuses(named), strict=True):
            if status and stat.S_ISLNK(status.st_mode):
                found.update(self._follow(path))
            elif status and self._entry(path, status) and path in self.masks:
                unmatched.discard(_fingerprint(status))
                has_links |= status.st_nlink > 1
        if has_links or unmatched:
            everything = list(self.tree.descendants(ROOT))
            for path, status in zip(everything, self.tree.statuses(everything), strict=True):
                if status and _fingerprint(status) in self.known:
                    unmatched.discard(_fingerprint(status))
                    found.add(path)
        for fingerprint in unmatched:
            del self.known[fingerprint]
        return found

    def _follow(self, link: bytes) -> Iterator[bytes]:
        """What a link with a secret's name points at is the secret."""
        real = os.path.realpath(os.path.join(self._project, os.fsdecode(link)))
        kind = self.kind_by_name(link)
        with suppress(OSError):
            if kind and is_within(real, self._project) and os.path.isfile(real):
                self.known[_fingerprint(os.stat(real))] = kind
                yield os.fsencode(os.path.relpath(real, self._project))
