"""Where a session's view differs from the project, for a comparison with another session.

That is not what is staged. A view that does not follow the person's commits, or another session's
apply, differs from the project at paths that the jail never wrote.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress

from shadowsh.changes.gitfiles import GitFiles
from shadowsh.changes.pathlog import is_among
from shadowsh.git.ignore import IgnoreRules
from shadowsh.gitrepo import refs
from shadowsh.gitrepo.run import GitFailed
from shadowsh.linux.tree import join, tree_order
from shadowsh.protocol.verbs import PathDifference, RefDifference, Version
from shadowsh.store.entry import Entry, is_file, is_untouched
from shadowsh.store.files import Files, equal
from shadowsh.view.gitplaces import may_be_gits
from shadowsh.view.masking.masks import MaskedFiles
from shadowsh.view.repositories.follow import OFFERED
from shadowsh.view.staging import Staging

_Sides = tuple[bytes, Entry | None, Entry | None]  # a path, the project's entry and the view's


class PresentProject(Files):
    """The masked project without a session's pins, which is the same for every session."""

    def __init__(self, staging: Staging) -> None:
        super().__init__(staging.project.tree)
        self._masked = staging.masked_project

    def entries(self, paths: Sequence[bytes]) -> list[Entry | None]:
        return MaskedFiles.entries(self._masked, paths)

    def stand_in(self, path: bytes) -> bytes | None:
        return MaskedFiles.stand_in(self._masked, path)


def differing_entries(staging: Staging, wanted: set[bytes] | None) -> Iterator[_Sides]:
    """Each path that differs, at or below the wanted ones. Call `Staging.sync` first."""
    rows, project = staging.ledger.rows, PresentProject(staging)
    own = rows.keys() | staging.masked_project.pins().keys()
    paths = [p for p in own if (wanted is None or is_among(p, wanted)) and p not in staging.hidden]
    paths.sort(key=tree_order)
    for path, host in zip(paths, project.entries(paths), strict=True):
        if (row := rows.get(path)) is None:
            if host and not staging.view.entry(path):  # a copy needs no row to lack a path
                yield path, host, None
        elif is_untouched(row.base, host):
            if row.changed:
                yield path, row.base, row.staged
        elif not equal(path, (project, host), (staging.upper, row.staged)):
            yield path, host, row.staged


def _version(files: Files, path: bytes, entry: Entry | None) -> Version | None:
    if entry and is_file(entry):
        files.identify(path, entry)
    return Version(entry.mode, entry.size, entry.content) if entry else None


def path_differences(
    staging: Staging, differing: list[_Sides], *, finds_ignored: bool
) -> Iterator[PathDifference]:
    """Describe the paths, less the files that hold git's objects, refs and index."""
    git_files, rules, project = GitFiles(staging), IgnoreRules(staging), PresentProject(staging)
    if finds_ignored:
        rules.learn((path, shown or host) for path, host, shown in differing)
    for path, host, shown in differing:
        is_gits = git_files.around(path, host, shown) is not None
        if is_gits and not git_files.is_worth_naming(path, host, shown):
            continue
        entry = shown or host
        is_ignored = finds_ignored and entry and rules.ignores(path, entry, is_new=host is None)
        yield PathDifference(
            staging.roots.spelled(path),
            _version(project, path, host),
            _version(staging.upper, path, shown),
            is_gits=is_gits,
            is_masked=path in staging.masked_project.masks,
            is_ignored=bool(is_ignored),
        )


def ref_differences(
    staging: Staging, differing: list[_Sides], wanted: set[bytes] | None
) -> Iterator[RefDifference]:
    repositories = staging.repositories
    found = repositories.holding(path for path, _, _ in differing if may_be_gits(path))
    for directory in {*found, *repositories.followed}:
        repository, moves = repositories.at(directory), []
        with suppress(GitFailed):  # a damaged repository has no refs to compare
            host = repository.unpinned_host_refs() if repository.is_on_host else {}
            moves = refs.differences(host, {} if repository.is_deleted else repository.jail_refs())
        for move in (move for move in moves if not move.name.startswith(OFFERED)):
            if wanted is None or is_among(join(directory, move.name), wanted):
                spelled = staging.roots.spelled(directory)
                yield RefDifference(spelled, os.fsdecode(move.name), move.old, move.new)
