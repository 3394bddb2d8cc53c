"""The connections that cells have made, until a command's log entry takes them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from shadowsh.protocol.traffic import Connection, CredentialUse, Traffic
from shadowsh.text.quoting import printable

_LONGEST_METHOD, _LONGEST_PATH = 20, 200


def _shown(text: str, longest: int) -> str:
    return printable(text[:longest].encode(errors="backslashreplace"))


class ConnectionRecord:
    """One connection's part of the log. Whoever carries it adds to `sent` and `received`."""

    def __init__(self, host: str, port: int, account: "Account") -> None:
        self.host, self.port, self._account = host, port, account
        self.sent = self.received = 0
        self.is_made = False  # one that never reached its host is not listed
        self._counted: tuple[int, int] | None = None

    def note_use(
        self, variable: str, method: str, path: str, status: int, *, refused: bool = False
    ) -> None:
        """Record a request that carried a credential. `status` is 0 if no reply came.

        The query is left out, since it often holds a secret.
        """
        method, path = _shown(method, _LONGEST_METHOD), _shown(path.split("?")[0], _LONGEST_PATH)
        use = CredentialUse(variable, self.host, self.port, method, path, status, refused=refused)
        self._account.add_use(use)

    def count_into(self, traffic: Traffic) -> None:
        """Add what has crossed since the last call."""
        sent, received = now = self.sent, self.received
        if now != self._counted and self.is_made:
            (sent_before, received_before), self._counted = self._counted or (0, 0), now
            sent, received = sent - sent_before, received - received_before
            traffic.add(Connection(self.host, self.port, sent, received))


class Account:
    """What some connections of one command have carried, and no log entry has yet."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._open: set[ConnectionRecord] = set()
        self._traffic = Traffic()

    def open(self, host: str, port: int) -> ConnectionRecord:
        with self._lock:
            self._open.add(record := ConnectionRecord(host, port, self))
        return record

    def close(self, record: ConnectionRecord) -> None:
        with self._lock:
            record.count_into(self._traffic)
            self._open.remove(record)

    def add_use(self, use: CredentialUse) -> None:
        with self._lock:
            self._traffic.add_use(use)

    def drain(self) -> tuple[Traffic, bool]:
        """What is new since the last call, and whether more may come."""
        with self._lock:
            for record in self._open:
                record.count_into(self._traffic)
            traffic, self._traffic = self._traffic, Traffic()
            return traffic, bool(self._open)


class TrafficLog:
    """An account for each cell and keeper, until it is taken. It is thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[tuple[object, int], Account] = {}

    @contextmanager
    def recording(
        self, cell: object, keeper: int, host: str, port: int
    ) -> Iterator[ConnectionRecord]:
        """The record of a connection, while it lasts. `keeper` is 0 if it is not known."""
        with self._lock:
            if (account := self._waiting.get((cell, keeper))) is None:
                account = self._waiting[cell, keeper] = Account()
            record = account.open(host, port)
        try:
            yield record
        finally:
            account.close(record)

    def take(self, is_wanted: Callable[[object, int], bool]) -> dict[tuple[object, int], Account]:
        """Remove and return the accounts whose cell and keeper are wanted.

        Their open connections go on counting in them, and later ones get a new account.
        """
        if not self._waiting:
            return {}
        with self._lock:
            return {key: self._waiting.pop(key) for key in list(self._waiting) if is_wanted(*key)}
