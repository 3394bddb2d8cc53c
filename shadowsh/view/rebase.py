"""Merging the person's edit of a file into the staged version of it."""

from typing import Protocol

from shadowsh.linux.tree import ROOT, split
from shadowsh.secrets.dotenv import with_newer_marks
from shadowsh.secrets.redaction import MARK
from shadowsh.store import content
from shadowsh.store.contents import Contents
from shadowsh.store.entry import Entry, is_file, known_equal
from shadowsh.store.files import Files
from shadowsh.store.ledger import Row
from shadowsh.text import merge
from shadowsh.text.gitmerge import is_mergeable, merge_git_file
from shadowsh.view.gitplaces import GitPlaces, inner_path


def _other_wins(base: object, one: object, other: object) -> bool | None:
    """Merge a value three ways: True to take `other`, False to take `one`, None for a conflict."""
    if one in (base, other):
        return True
    return False if other == base else None


class Source(Protocol):
    """Where a merge finds its three versions, and leaves its result."""

    def has(self, entry: Entry | None) -> bool: ...
    def read(self, entry: Entry) -> bytes: ...
    def put(self, data: bytes) -> bytes: ...


class Unstored:
    """The store, plus bytes that are only in memory. So a merge that fails takes no space."""

    def __init__(self, store: Contents) -> None:
        self._store = store
        self._texts: dict[bytes, bytes] = {}

    def has(self, entry: Entry | None) -> bool:
        return (entry is not None and entry.content in self._texts) or self._store.has(entry)

    def read(self, entry: Entry) -> bytes:
        text = self._texts.get(entry.content)
        return self._store.read(entry) if text is None else text

    def put(self, data: bytes) -> bytes:
        self._texts[digest := content.digest(data, len(data))] = data
        return digest

    def load(self, files: Files, path: bytes, entry: Entry) -> bool:
        """Read a file, and give `entry` its digest. False if it is no longer as `entry` says."""
        if self.has(entry):
            return True
        text, now = files.read(path, entry.size), files.entry(path)
        if text is None or now is None or now.stamp != entry.stamp:
            return False
        entry.content = self.put(text)
        return True

    def store_all(self) -> None:
        for text in self._texts.values():
            self._store.put(text)


def merge_entries(
    store: Source, base: Entry | None, one: Entry | None, other: Entry | None
) -> Entry | None:
    """Merge both sides' changes of a file, with the result in the store. None for a conflict."""
    if not (base and one and other and all(map(is_file, (base, one, other)))):
        return None
    takes_other_mode = _other_wins(base.mode, one.mode, other.mode)
    if takes_other_mode is None or not (base.content and store.has(one) and store.has(other)):
        return None
    mode, mtime = (other if takes_other_mode else one).mode, max(one.mtime, other.mtime)
    if (takes_other_bytes := _other_wins(base.content, one.content, other.content)) is not None:
        winner = other if takes_other_bytes else one
        return Entry(mode, winner.size, mtime, 0, 0, winner.content)
    if not store.has(base) or max(base.size, one.size, other.size) > merge.LARGEST:
        return None
    old, first, second = map(store.read, (base, one, other))
    if MARK in old:  # a new stand-in is no edit, and must not clash with one of the next line
        old, second = (with_newer_marks(text, old, first) for text in (old, second))
    merged = merge.merge_texts(old, first, second)
    if merged is None or not merged.is_clean:
        return None
    return Entry(mode, len(merged.text), mtime, 0, 0, store.put(merged.text))


def without_change(
    store: Source, before: Entry | None, after: Entry | None, now: Entry | None
) -> tuple[Entry | None, bool]:
    """`now` less the change from `before` to `after`. If that does not merge: `before`, False."""
    if known_equal(after, now):
        return before, True
    merged = merge_entries(store, after, now, before)
    return merged or before, merged is not None


class Rebaser:
    """Merges a staged file with the host's newer version, by git's formats in a git directory."""

    def __init__(self, store: Contents, host: Files, upper: Files, git_places: GitPlaces) -> None:
        self._contents, self._host, self._upper, self._git_places = store, host, upper, git_places

    def merged(self, path: bytes, row: Row, host: Entry | None) -> Entry | None:
        """What the view should show, with its bytes in the store. None for a conflict."""
        texts = Unstored(self._contents)
        if merged := self._merged(texts, path, row, host):
            texts.store_all()
        return merged

    def _merged(self, store: Unstored, path: bytes, row: Row, host: Entry | None) -> Entry | None:
        base, staged = row.base, row.staged
        if row.base_unknown or not (host and staged and is_file(host) and is_file(staged)):
            return None
        repository = self._git_places.common_around(split(path)[0])
        inner = inner_path(path, repository or ROOT)
        if max(host.size, staged.size) > merge.LARGEST or (repository and not is_mergeable(inner)):
            return None
        if not (store.load(self._host, path, host) and store.load(self._upper, path, staged)):
            return None
        if repository is None:
            return merge_entries(store, base, host, staged)
        if base and not (is_file(base) and store.has(base)):
            return None
        texts = (store.read(each) if each else b"" for each in (base, host, staged))
        text = merge_git_file(inner, *texts)
        if text is None:
            return None
        return Entry(host.mode, len(text), host.mtime, 0, 0, store.put(text))
