"""A patch from one session's view to another's.

Each supervisor says where its view differs from the project, and then hands over the files that
the patch needs. No supervisor waits for another, so two comparisons cannot block each other.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from shadowsh.changes import patchformat
from shadowsh.changes.patchformat import FileChange, Format, if_patchable
from shadowsh.client.control import Control
from shadowsh.client.locate import DEFAULT_NAME, locate
from shadowsh.errors import ShadowError
from shadowsh.gitrepo.refs import Move
from shadowsh.linux.seccomp import answers_probe
from shadowsh.linux.tree import all_above, closing, tree_order
from shadowsh.protocol import verbs
from shadowsh.store.entry import Entry, is_file
from shadowsh.store.location import Location
from shadowsh.text.quoting import name_some, quote


class _Side:
    """One session's answers. One that does not exist has the project as its view."""

    def __init__(self, stack: ExitStack, location: Location, request: verbs.ListView) -> None:
        self._stack = stack
        self._control = stack.enter_context(Control(location)) if location.exists() else None
        self.listing = self._control.call(request) if self._control else verbs.ViewListing()
        self.paths = {each.path: each for each in self.listing.paths}
        self.refs = {(each.repository, each.name): each for each in self.listing.refs}
        self._file = -1
        self._spans: dict[tuple[str, bool], tuple[int, int] | None] = {}

    def fetch(self, files: list[tuple[str, bool]]) -> None:
        """Get the bytes of some files. Each is a path, and whether it is the view's version."""
        if self._control and files:
            reply = self._control.call(verbs.ReadVersions(files))
            assert reply.descriptor is not None
            self._file = self._stack.enter_context(closing(reply.descriptor))
            self._spans = dict(zip(files, reply.spans, strict=True))

    def has(self, path: str, is_in_view: bool) -> bool:
        return self._spans[path, is_in_view] is not None

    def read(self, path: str, is_in_view: bool) -> bytes:
        offset, size = self._spans[path, is_in_view] or (0, 0)
        return os.pread(self._file, size, offset)


class _End(NamedTuple):
    """What one view has at a path, and which session can read it."""

    entry: Entry | None
    reader: _Side
    is_in_view: bool  # of the reader; if not, it is the project's


class _Change(NamedTuple):
    path: str
    old: _End
    new: _End
    listed: verbs.PathDifference

    @property
    def entries(self) -> tuple[Entry | None, Entry | None]:
        return self.old.entry, self.new.entry

    @property
    def files(self) -> list[_End]:
        return [end for end in (self.old, self.new) if is_file(end.entry)]


def _end(path: str, side: _Side, other: _Side) -> _End:
    """A view shows the project wherever it lists nothing, also in a root that it has not added."""
    is_own = path in side.paths
    version = side.paths[path].view if is_own else other.paths[path].project
    entry = Entry(version.mode, version.size, 0, 0, 0, version.content) if version else None
    return _End(entry, side if is_own else other, is_own)


def _is_same(old: Entry | None, new: Entry | None) -> bool:
    if old is None or new is None:
        return old is new
    is_known = bool(old.content) or not is_file(old)  # a file that is being written has no digest
    return is_known and (old.mode, old.content) == (new.mode, new.content)


def _changes(old: _Side, new: _Side) -> Iterator[_Change]:
    listed = old.paths | new.paths
    for path in sorted(listed, key=lambda each: tree_order(os.fsencode(each))):
        change = _Change(path, _end(path, old, new), _end(path, new, old), listed[path])
        if not _is_same(*change.entries):
            yield change


def _renames(changes: list[_Change]) -> dict[str, str]:
    """Map the new path of each file that has only moved to its old one."""
    gone = defaultdict(list)
    for change in reversed(changes):
        if (old := change.old.entry) and old.size and old.content and not change.new.entry:
            gone[old.mode, old.content].append(change.path)
    return {
        change.path: sources.pop()
        for change in changes
        if (new := change.new.entry) and not change.old.entry
        if (sources := gone.get((new.mode, new.content)))
    }


def _ref_notes(old: _Side, new: _Side) -> Iterator[str]:
    for key, listed in sorted((old.refs | new.refs).items()):
        values = [
            side.refs[key].view if key in side.refs else listed.project for side in (old, new)
        ]
        if values[0] != values[1]:
            move = Move(os.fsencode(listed.name), *values)
            yield f"{quote(listed.repository)}: {patchformat.note_on_ref(move)}"


def _notes(changes: list[_Change]) -> Iterator[str]:
    parents = set(map(os.fsdecode, all_above(os.fsencode(change.path) for change in changes)))
    for change in changes:
        if change.listed.is_gits:
            notes = [f"{patchformat.kind_of(*change.entries)}; git's own files are not shown"]
        else:
            notes = list(patchformat.inexpressible(*change.entries, change.path in parents))
        yield from (f"{quote(change.path)}: {note}" for note in notes)


class ViewDiff:
    """The differences between two views. `compare_views` makes one."""

    def __init__(self, old: _Side, new: _Side, ignored: verbs.Ignored, command: str) -> None:
        changes = list(_changes(old, new))
        left_out = [change.path for change in changes if change.listed.is_ignored]
        changes = [change for change in changes if not change.listed.is_ignored]
        is_folded = left_out and ignored == "fold"
        self._notes = [patchformat.note_on_ignored(left_out, command)] if is_folded else []
        self._notes += [*_notes(changes), *_ref_notes(old, new)]
        self._algorithm = new.listing.algorithm or old.listing.algorithm or "sha1"
        files = [
            c for c in changes if not c.listed.is_gits and patchformat.fits_a_patch(*c.entries)
        ]
        self._renames = _renames([change for change in files if not change.listed.is_masked])
        sources = set(self._renames.values())
        self._files = [change for change in files if change.path not in sources]
        self._fetch(old, new)

    def _fetch(self, *sides: _Side) -> None:
        """Get the files' bytes, and leave out the files that have gone since they were listed."""
        ends = [(c.path, e) for c in self._files if c.path not in self._renames for e in c.files]
        for side in sides:
            side.fetch([(path, end.is_in_view) for path, end in ends if end.reader is side])
        gone = {path for path, end in ends if not end.reader.has(path, end.is_in_view)}
        self._notes += [f"{quote(path)}: it changed while it was read" for path in sorted(gone)]
        self._files = [change for change in self._files if change.path not in gone]

    def _with_bytes(self, change: _Change) -> FileChange:
        def data(end: _End) -> bytes:
            if is_file(end.entry):
                return end.reader.read(change.path, end.is_in_view)
            return end.entry.content if end.entry else b""

        path, (old, new) = os.fsencode(change.path), map(if_patchable, change.entries)
        if source := self._renames.get(change.path):
            return FileChange(path, renamed_from=os.fsencode(source))
        return FileChange(path, old, data(change.old), new, data(change.new))

    def patch(self, *, decodes_text: bool = False) -> Iterator[bytes]:
        """The whole patch, in pieces: first the comments, then each file."""
        form = Format(self._algorithm, decodes_text)
        yield from patchformat.comments(self._notes)
        for change in (change for change in self._files if change.listed.is_masked):
            yield from patchformat.masked_patch(self._with_bytes(change), form, "it is masked")
        for change in (change for change in self._files if not change.listed.is_masked):
            yield from patchformat.file_patch(self._with_bytes(change), form)

    def statistics(self) -> verbs.Statistics:
        counts = [patchformat.count_lines(self._with_bytes(change)) for change in self._files]
        return verbs.Statistics(self._notes, counts)


@contextmanager
def compare_views(
    location: Location, against: str, paths: verbs.Paths, ignored: verbs.Ignored
) -> Iterator[ViewDiff]:
    """The differences from the view of the project's session `against` to this session's."""
    if answers_probe():
        hint = "do it in a terminal outside the jail"
        raise ShadowError("cannot compare with another session inside the jail", hint)
    other = locate(location.project, against)
    if not other.exists() and against != DEFAULT_NAME:
        raise ShadowError(f"the project has no session {quote(against)}", "shadow sessions")
    request = verbs.ListView(paths, finds_ignored=ignored != "show")
    with ExitStack() as stack:
        new = _Side(stack, location, request)
        old = new if against == location.name else _Side(stack, other, request)
        known = {*old.listing.known, *new.listing.known}
        unknown = [path for path in paths or () if path not in known]
        if unknown and (location.exists() or other.exists()):
            raise ShadowError(f"no such path: {name_some(unknown)}", "shadow status")
        yield ViewDiff(old, new, ignored, f"shadow diff --against {against}")
