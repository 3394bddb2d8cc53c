"""Merging the person's edit of a file into the staged version of it."""

from shadowsh.changes import merge
from shadowsh.changes.entry import Entry, is_file
from shadowsh.changes.files import Files
from shadowsh.changes.gitmerge import merge_git_file
from shadowsh.changes.gitplaces import GitPlaces, inner_path
from shadowsh.changes.ledger import Row
from shadowsh.changes.store import Store
from shadowsh.linux.tree import split


class Rebaser:
    def __init__(self, store: Store, host: Files, upper: Files, git_places: GitPlaces) -> None:
        self._store, self._host, self._upper, self._git_places = store, host, upper, git_places

    def merged(self, path: bytes, row: Row, host: Entry | None) -> Entry | None:
        """What the view should show, with its bytes in the store. None for a conflict."""
        store, base, staged = self._store, row.base, row.staged
        if row.base_unknown or not (host and staged and is_file(host) and is_file(staged)):
            return None
        if max(host.size, staged.size) > merge.LARGEST:
            return None
        for files, entry in ((self._host, host), (self._upper, staged)):
            if store.capture(files, path, entry) is not entry:
                return None
        repositories = self._git_places.around(split(path)[0])
        if not repositories:
            return merge.merge_entries(store, base, host, staged)
        if base and not (is_file(base) and store.has(base)):
            return None
        texts = (store.read(each) if each else b"" for each in (base, host, staged))
        text = merge_git_file(inner_path(path, repositories[-1]), *texts)
        return (
            None if text is None else Entry(host.mode, len(text), host.mtime, 0, 0, store.put(text))
        )
