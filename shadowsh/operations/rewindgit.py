"""Working out how the jail's repositories stood to the person's at an entry of the log."""

from contextlib import suppress

from shadowsh.gitrepo import refs
from shadowsh.gitrepo.landed import GitStep, Standing
from shadowsh.gitrepo.run import GitFailed
from shadowsh.linux.tree import all_above
from shadowsh.store.checkpoints import Rows
from shadowsh.store.entry import is_directory
from shadowsh.store.history import Operation
from shadowsh.store.ledger import Row
from shadowsh.view.repositories.record import Anchor, decode
from shadowsh.view.repositories.repository import Repository
from shadowsh.view.repositories.workfiles import WorkFiles
from shadowsh.view.staging import Staging


class EarlierRecords:
    """The repositories' records, from which entries are taken out, newest first."""

    def __init__(self, staging: Staging, present: bytes) -> None:
        self._repositories = staging.repositories
        self.records = decode(present)
        self._standings: dict[bytes, dict[bytes, Standing]] = {}

    def go_back(self, entry: Operation) -> None:
        if entry.kind in ("discard", "restore"):
            for directory, record in decode(entry.details.records).items():
                self.records[directory] = record
                self._standings.pop(directory, None)
        elif entry.kind == "command":
            for step in (step for step in entry.details.git if step.standings):
                with suppress(GitFailed):  # the listing says that the repository is damaged
                    self._take_out(step)

    def _take_out(self, step: GitStep) -> None:
        repository = self._repositories.at(step.repository)
        if not repository.is_on_host:
            return
        record = self.records.get(step.repository)
        if record is None:  # all of it has been applied since
            record = self.records[step.repository] = repository.record_from_here()
        for move in step.moves:
            record.bases.pop(move.name, None)
        record.bases |= step.bases
        self._standings[step.repository] = step.standings

    def settle(self, rows: Rows, earlier: Rows) -> None:
        """Give each checkout its earlier anchor, and `rows` the files that go with that.

        `earlier` also has the changes that `rows` lack since the project has made them too.
        """
        own = {path: row.staged for path, row in earlier.items() if row.changed}
        for directory, record in self.records.items():
            Repository(self._repositories.layers, directory, record).take_equal_host_files(own)
        for directory, standings in self._standings.items():
            repository, record = self._repositories.at(directory), self.records[directory]
            for name in standings.keys() & record.anchors.keys():
                then, seen = standings[name], record.anchors[name].seen
                has_own_line = then.is_parted or then.own != then.shared
                # Being parted makes the next refresh look for pins, should the two be together.
                is_parted = has_own_line and (then.is_parted or seen != then.seen)
                record.anchors[name] = Anchor(then.shared, then.seen, is_parted, then.own.commit)
                if seen != then.seen and (row := rows.get(index := repository.index_path(name))):
                    rows[index] = Row(None, row.staged, True, True)  # so its base is the commit
                if not has_own_line and (top := repository.top_of(name)) is not None:
                    repository.admit(refs.ids_of([then.own.commit, seen]))
                    _unpin(rows, WorkFiles(repository, top), then.own.commit, seen)


def _unpin(rows: Rows, files: WorkFiles, start: bytes | None, host: bytes | None) -> None:
    """Let in the person's commits, which were kept out only for the sake of the jail's later ones.

    Left as they are, those rows would be changes that take the commits back.
    """
    shifted = files.shifted(start, host, among=rows)
    for path, row in shifted.items():
        if row.changed:
            rows[path] = row
        else:
            del rows[path]
    filled = all_above(path for path, row in rows.items() if row.staged)
    refilled = all_above(path for path, row in shifted.items() if row.staged)
    for path in all_above(shifted).intersection(rows):
        row = rows[path]
        is_removed = is_directory(row.base) and row.staged is None
        is_left_empty = row.base is None and is_directory(row.staged) and path not in filled
        if is_left_empty or (is_removed and path in refilled):
            del rows[path]
