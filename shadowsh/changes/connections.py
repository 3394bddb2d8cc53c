"""Giving each log entry the connections that its command made, also after it has ended."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec.structs import replace

from shadowsh.protocol.traffic import Traffic
from shadowsh.protocol.trafficlog import Account, TrafficLog
from shadowsh.store.history import Details
from shadowsh.view.staging import Staging

_MOST_ENDED = 4096
_AMEND_SECONDS = 5


class Connections:
    """Moves traffic into the history. Call it in the session's turn.

    `redact` takes the secrets out of a request's path.
    """

    def __init__(
        self, staging: Staging, traffic: TrafficLog, redact: Callable[[bytes], bytes]
    ) -> None:
        self._staging, self._traffic, self._redact = staging, traffic, redact
        # The entry of each ended command, by its cell and keeper. None is every keeper.
        self._ended: dict[tuple[object, int | None], int] = {}
        self._unfinished: dict[int, list[Account]] = {}  # by entry
        self._amended_at = 0.0

    def _entry_of(self, cell: object, keeper: int) -> int | None:
        return self._ended.get((cell, keeper)) or self._ended.get((cell, None))

    def set_aside_late(self, is_running: Callable[[object, int], bool]) -> None:
        """Keep what the jobs of ended commands have done for those commands' entries."""

        def is_late(cell: object, keeper: int) -> bool:
            return bool(self._entry_of(cell, keeper)) and not is_running(cell, keeper)

        for key, account in self._traffic.take(is_late).items():
            self._unfinished.setdefault(self._entry_of(*key) or 0, []).append(account)

    def fill(self, details: Details, accounts: Iterable[Account]) -> list[Account]:
        """Add what the accounts hold to an entry. Returns those in which more may come."""
        news = [(account, *account.drain()) for account in accounts]
        if any(new for _, new, _ in news):
            total = Traffic()
            total.add_all(details.connections, details.credentials)
            for _, new, _ in news:
                uses = (replace(use, path=self._redacted(use.path)) for use in new.uses)
                total.add_all(new.connections, uses)
            details.connections, details.credentials = total.connections, total.uses
        return [account for account, _, is_open in news if is_open]

    def _redacted(self, path: str) -> str:
        return os.fsdecode(self._redact(os.fsencode(path)))

    def follow(self, id_: int, accounts: list[Account]) -> None:
        """Go on counting connections that have outlived their entry."""
        if accounts:
            self._unfinished.setdefault(id_, []).extend(accounts)

    def note_ended(self, id_: int, cell: object, keeper: int | None) -> None:
        """Later connections from this cell and keeper belong to that entry."""
        self._ended.pop((cell, keeper), None)
        self._ended[cell, keeper] = id_
        if len(self._ended) > _MOST_ENDED:
            del self._ended[next(iter(self._ended))]

    def amend(self, *, only_if_due: bool) -> None:
        """Bring the entries of ended commands up to date."""
        if not self._unfinished:
            return
        if only_if_due and time.monotonic() - self._amended_at < _AMEND_SECONDS:
            return
        unfinished, self._unfinished, self._amended_at = self._unfinished, {}, time.monotonic()
        for id_, accounts in unfinished.items():
            if (details := self._staging.history.details(id_)) is None:
                continue  # the entry has been forgotten
            before = details.connections, details.credentials
            self.follow(id_, self.fill(details, accounts))
            if before != (details.connections, details.credentials):
                with suppress(sqlite3.OperationalError):  # a full disk must not stop commands
                    self._staging.transaction.set_details(id_, details)
                self._staging.save()
