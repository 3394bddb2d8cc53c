"""Staged changes that the project has come to hold by itself, and may lose again.

On a visit to a branch with the same change, there is nothing left to stage. The change is
remembered, and staged again when the project no longer has it.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from shadowsh.gitrepo.parts import Part
from shadowsh.linux.tree import above_in_root, all_above, tree_order
from shadowsh.store.checkpoints import Absorbed, Rows
from shadowsh.store.contents import Budget
from shadowsh.store.entry import Entry, is_directory, is_file, known_equal
from shadowsh.store.files import Files, equal
from shadowsh.store.ledger import Row
from shadowsh.text import merge
from shadowsh.view import write
from shadowsh.view.gitplaces import may_be_gits
from shadowsh.view.rebase import Unstored, merge_entries
from shadowsh.view.repositories.tracked import Repositories
from shadowsh.view.watcher import Events

_FACT = "absorbed"
_MOST_FOR_A_PATH = 8


class Change(msgspec.Struct, array_like=True):
    """What the jail did to one path, and when the project took that in."""

    base: Entry | None
    staged: Entry | None
    time: float


class Stored(msgspec.Struct):
    changes: dict[bytes, list[Change]] = {}  # oldest first
    version: int = 1


class AbsorbedChanges:
    def __init__(self, repositories: Repositories) -> None:
        self._repositories, self._layers = repositories, repositories.layers
        stored = self._layers.ledger.fact(_FACT)
        self._changes = msgspec.msgpack.decode(stored, type=Stored).changes if stored else {}
        self._is_first_refresh = True  # the project may have changed anywhere

    @property
    def paths(self) -> Iterable[bytes]:
        return self._changes.keys()

    def entries(self) -> Iterator[Entry | None]:
        """Those whose bytes must be kept."""
        for changes in self._changes.values():
            yield from (side for each in changes for side in (each.base, each.staged))

    def forget(self, tops: Iterable[bytes] | None = None, *, before: float = float("inf")) -> None:
        """Forget the changes at or below these paths that were taken in before that time."""
        named, count = set(self._changes if tops is None else tops), len(self._changes)
        self._changes = {
            path: changes
            for path, changes in self._changes.items()
            if changes[-1].time >= before or named.isdisjoint((path, *above_in_root(path)))
        }
        if len(self._changes) != count:
            self._save()

    def as_rows(self) -> Absorbed:
        return {p: [Row(c.base, c.staged, True) for c in each] for p, each in self._changes.items()}

    def resume(self, absorbed: Absorbed, rows: Rows) -> None:
        """Remember only these changes, and those among the restored `rows` that the project holds.

        The next refresh stages each that the project lacks.
        """
        has, now, budget = self._layers.contents.has, time.time(), Budget()
        self._changes = {
            path: kept
            for path, each in absorbed.items()
            if (kept := [Change(row.base, row.staged, now) for row in each if has(row.staged)])
        }
        self._layers.recorder.stale.update(self._changes)
        if not self._has_own_history():
            for path, row in rows.items():
                if not may_be_gits(path) and not known_equal(row.base, row.staged):
                    self._remember_if_taken_in(path, row, budget)
        self._is_first_refresh = self._is_first_refresh or bool(absorbed)
        self._save()

    def _save(self) -> None:
        self._layers.transaction.set_fact(_FACT, msgspec.msgpack.encode(Stored(self._changes)))

    def _has_own_history(self) -> bool:
        """Whether the jail has commits or a base, which then decide what it keeps."""
        return any(
            each.record.start or each.record.is_parted or each.changed_paths(Part.REFS)
            for each in self._repositories.followed.values()
        )

    @contextmanager
    def following(self, events: Events) -> Iterator[None]:
        """Wrap a refresh of the view, so that no staged change is lost in it."""
        ledger, is_all = self._layers.ledger, events.lost or self._is_first_refresh
        self._is_first_refresh = False
        above = all_above(events.paths)  # what is put in a deleted directory brings that back

        def concerned(paths: Iterable[bytes]) -> list[bytes]:
            there = (path for path in paths if path not in self._layers.recorder.hidden)
            return [path for path in there if is_all or path in above or events.concern(path)]

        staged = (
            ledger.changed if is_all or events.trees else ledger.changed & (events.paths | above)
        )
        before = {path: ledger.rows[path] for path in concerned(staged) if not may_be_gits(path)}
        remembered = sorted(concerned(self._changes), key=tree_order)
        if not (before or remembered) or self._has_own_history():
            yield
            return
        earlier = dict(self._changes)
        for path in before.keys() & remembered:
            self._drop_what_the_jail_took_back(path)
        yield
        budget = Budget()
        for path, row in before.items():
            self._remember_if_taken_in(path, row, budget)
        for path in reversed(remembered):  # removals from the bottom up
            with suppress(OSError):  # a job is at work there
                self._stage_again(path)
        if self._changes != earlier:
            self._save()

    def _keep(self, path: bytes, changes: list[Change]) -> None:
        self._changes[path] = changes[-_MOST_FOR_A_PATH:]
        if not changes:
            del self._changes[path]

    def _shown(self, path: bytes) -> tuple[Files, Entry | None]:
        layers = self._layers
        row = layers.ledger.rows.get(path)
        return (layers.upper, row.staged) if row else (layers.host, layers.host.entry(path))

    def _with(self, change: Change, path: bytes, texts: Unstored) -> tuple[Entry | None, bool]:
        """The view's entry with the change made to it, and whether it lacked the change."""
        files, shown = self._shown(path)
        if equal(path, (files, change.base), (files, shown)):
            return change.staged, True
        if shown and is_file(shown) and shown.size <= merge.LARGEST:
            texts.load(files, path, shown)
        merged = merge_entries(texts, change.base, shown, change.staged)
        return merged, merged is not None and not known_equal(merged, shown)

    def _drop_what_the_jail_took_back(self, path: bytes) -> None:
        texts = Unstored(self._layers.contents)
        self._keep(path, [c for c in self._changes[path] if not self._with(c, path, texts)[1]])

    def _remember_if_taken_in(self, path: bytes, then: Row, budget: Budget) -> None:
        layers, now = self._layers, self._layers.ledger.rows.get(path)
        if now is then or then.base_unknown or is_directory(then.staged):
            return
        if now and now.changed:  # after a merge, would the way back still give all of it?
            if known_equal(now.base, then.base) or not is_file(now.base):
                return
            back = merge_entries(Unstored(layers.contents), now.base, then.base, now.staged)
            if known_equal(back, then.staged):
                return
        else:
            layers.contents.capture_within(budget, layers.upper, path, then.staged)
        if layers.contents.has(then.staged) and not layers.host.mask_at(path):
            change = Change(then.base, then.staged, time.time())
            self._keep(path, [*self._changes.get(path, ()), change])

    def _stage_again(self, path: bytes) -> None:
        layers = self._layers
        for change in reversed(self._changes.get(path, ())):
            row, host = layers.ledger.rows.get(path), layers.host.entry(path)
            if (
                row
                and row.changed
                and not equal(path, (layers.host, row.base), (layers.host, host))
            ):
                return  # a conflict
            texts = Unstored(layers.contents)
            wanted, is_lacking = self._with(change, path, texts)
            if (row and row.base_unknown) or (is_lacking and layers.backend.view.names(path)):
                return
            if is_lacking:
                texts.store_all()
                (wanted,) = write.with_current_times([wanted])
                layers.write(path, wanted)
            if equal(path, (layers.host, change.base), (layers.host, host)):
                self._keep(path, [each for each in self._changes[path] if each is not change])
