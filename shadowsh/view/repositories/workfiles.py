"""The working files of a checkout whose two sides are on different commits.

The person's commits are *pinned* out of the view, and so the ledger has them as changes. To list
what the jail really did, those rows are *shifted* back onto the person's files.
"""

import re
import stat
from collections.abc import Iterable, Iterator

from shadowsh.gitrepo.mirror import SUBMODULE, Blob
from shadowsh.linux.tree import join
from shadowsh.store.entry import Entry, is_directory, is_file, known_equal
from shadowsh.store.ledger import Row
from shadowsh.view.rebase import merge_entries
from shadowsh.view.repositories.layers import is_same_to_git
from shadowsh.view.repositories.repository import LARGEST_FILE, Repository

_LFS_POINTER = re.compile(rb"version https://git-lfs.*\noid sha256:((\w\w)(\w\w)\w{60})\n")
_PROBE = 4096


class WorkFiles:
    """The files below `top`. Paths given and returned are the project's, unless named `inner`."""

    def __init__(self, repository: Repository, top: bytes) -> None:
        self._repository, self._layers, self._top = repository, repository.layers, top

    def _checked_out(self, path: bytes, blob: Blob, data: bytes) -> Entry:
        """A blob as a working file: with its large file, and with the line ends that it has now."""
        layers = self._layers
        if stat.S_ISLNK(blob.mode):
            return layers.entry_for(data, blob.mode | 0o777)
        if pointer := _LFS_POINTER.match(data):
            large = self._repository.path(b"lfs/objects/%b/%b/%b" % pointer.group(2, 3, 1))
            data = layers.read_view(large, LARGEST_FILE) or data
        elif b"\r" not in data and b"\0" not in data:
            start = layers.host.read(path, _PROBE) or layers.read_view(path, _PROBE) or b""
            if 0 < start.count(b"\r\n") == start.count(b"\n"):
                data = data.replace(b"\n", b"\r\n")
        host = layers.host.entry(path)
        is_alike = host and is_file(host) and not (host.mode ^ blob.mode) & stat.S_IXUSR
        return layers.entry_for(data, host.mode if host and is_alike else blob.mode)

    def checked_out(self, blobs: dict[bytes, Blob | None]) -> dict[bytes, Entry | None]:
        """The working file for the blob at each path."""
        paths: dict[bytes, list[tuple[bytes, Blob]]] = {}
        for path, blob in blobs.items():
            if blob and blob.mode != SUBMODULE:
                paths.setdefault(blob.id, []).append((path, blob))
        found: dict[bytes, Entry | None] = dict.fromkeys(blobs)
        for id_, data in self._repository.mirror.read(paths) if paths else ():
            found |= {path: self._checked_out(path, blob, data) for path, blob in paths[id_]}
        return found

    def blobs(
        self, commit: bytes | None, paths: Iterable[bytes] | None = None
    ) -> dict[bytes, Blob | None]:
        """What a commit has at these paths, or at all of its own."""
        listed = self._repository.mirror.differences(None, commit).items()
        every = {join(self._top, inner): blob for inner, (_, blob) in listed}
        return every if paths is None else {path: every.get(path) for path in paths}

    def _differences(
        self, old: bytes | None, new: bytes | None
    ) -> dict[bytes, tuple[Blob | None, Blob | None]]:
        listed = self._repository.mirror.differences(old, new).items()
        return {
            join(self._top, inner): sides
            for inner, sides in listed
            if not any(each and each.mode == SUBMODULE for each in sides)
        }

    def _merge(
        self, base: Entry | None, one: Entry | None, other: Entry | None
    ) -> tuple[Entry | None, bool]:
        """Both sides' changes, and whether they merge. If they do not, the result is `one`."""
        if is_same_to_git(base, one) or is_same_to_git(one, other):
            return other, True
        if is_same_to_git(base, other):
            return one, True
        merged = merge_entries(self._layers.contents, base, one, other)
        return merged or one, merged is not None

    def pins(
        self, old: bytes | None, new: bytes | None, jail: bytes | None, *, is_taken_in: bool
    ) -> Iterator[tuple[bytes, Entry | None]]:
        """What the view must have, so that the host's move between two commits does not reach it.

        Call it before the view is refreshed. The person's uncommitted edits still come through.
        `is_taken_in` says that the jail's own commit descends from the new one.
        """
        layers = self._layers
        moved = {p: s for p, s in self._differences(old, new).items() if not layers.host.mask_at(p)}
        own = self._differences(old, jail)
        before = self.checked_out({path: sides[0] for path, sides in moved.items()})
        after = self.checked_out({path: sides[1] for path, sides in moved.items()})
        committed = before | self.checked_out({path: own[path][1] for path in moved if path in own})
        for path in moved:
            wanted, row = committed[path], layers.ledger.rows.get(path)
            if row and row.changed:
                if is_directory(row.staged):
                    continue
                wanted = layers.stored(layers.upper, path, row.staged)
                has_it = is_taken_in or is_same_to_git(committed[path], after[path])
                is_edited = not is_same_to_git(wanted, committed[path])
                if is_edited and not has_it and layers.contents.has(row.base):
                    # The person's edit was merged in before they committed it.
                    wanted, _ = self._merge(row.base, wanted, before[path])
            yield path, self._merge(after[path], wanted, layers.host_file(path))[0]

    def reverted(
        self, host: bytes | None, jail: bytes | None, edited: set[bytes]
    ) -> list[tuple[bytes, Entry | None]]:
        """The jail's committed files, where the host's `edited` ones are back at its own commit."""
        layers, own = self._layers, self._differences(host, jail)
        paths = [
            p for p in edited & own.keys() - layers.ledger.changed if not layers.host.mask_at(p)
        ]
        clean = self.checked_out({path: own[path][0] for path in paths})
        paths = [path for path in paths if is_same_to_git(clean[path], layers.host_file(path))]
        return list(self.checked_out({path: own[path][1] for path in paths}).items())

    def shifted(
        self,
        start: bytes | None,
        host: bytes | None,
        paths: Iterable[bytes] | None = None,
        *,
        among: dict[bytes, Row] | None = None,
    ) -> dict[bytes, Row]:
        """The rows as changes since the commit `start`, merged with the person's files.

        Only paths at which their commit `host` differs need that, unless `paths` names others.
        `among` are changed rows to take in the place of the ledger's.
        """
        layers = self._layers
        rows = layers.ledger.rows if among is None else among
        if paths is None:
            moved = self._differences(start, host).items()
            changed = layers.ledger.changed if among is None else among
            blobs = {path: sides[0] for path, sides in moved if path in changed}
        else:
            blobs = self.blobs(start, paths)
        shifted = {}
        for path, base in self.checked_out(blobs).items():
            row, now = rows[path], layers.host.entry(path)
            if layers.host.mask_at(path) and paths is None:
                continue
            if is_directory(row.staged) and not base:
                continue
            ours = layers.stored(layers.upper, path, row.staged)
            if is_same_to_git(base, ours):
                shifted[path] = Row(now, now)
                continue
            theirs = layers.stored(layers.host, path, now)
            merged, is_clean = self._merge(base, ours, theirs)
            if is_clean and known_equal(merged, theirs):
                shifted[path] = Row(now, now)
            else:
                shifted[path] = Row(now if is_clean else base, merged, True, not (is_clean or base))
        return shifted

    def rejoin(self, shifted: dict[bytes, Row]) -> None:
        """Drop the pins, so that the view has the person's files with the jail's edits again."""
        layers = self._layers
        for path, row in shifted.items():
            if not row.changed:
                layers.unstage(path)
            elif row.base_unknown or not known_equal(row.base, layers.host.entry(path)):
                layers.transaction.mark_conflict(path)
            else:
                layers.check_out([(path, row.staged)])
