"""What left the machine, as a command's log entry keeps it."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

MOST_CONNECTIONS, MOST_USES = 100, 200
OTHERS = "(others)"  # stands for all that is beyond those limits


class Connection(msgspec.Struct, frozen=True):
    """A command's connections to one host and port, with the bytes that crossed in all."""

    host: str
    port: int
    sent: int
    received: int


class CredentialUse(msgspec.Struct, frozen=True):
    """Requests that carried a credential. Its texts are safe to print."""

    variable: str
    host: str
    port: int
    method: str
    path: str
    status: int  # 0 if no reply came
    count: int = 1
    refused: bool = False  # by a rule or by the person, so it never left the machine


class Traffic:
    """Sums of connections and of uses. What is beyond the limits is summed under `OTHERS`."""

    def __init__(self) -> None:
        self._connections: dict[tuple[str, int], Connection] = {}
        self._uses: dict[CredentialUse, int] = {}  # each with a count of 1, and its real count

    def __bool__(self) -> bool:
        return bool(self._connections or self._uses)

    def add(self, new: Connection) -> None:
        key = new.host, new.port
        if key not in self._connections and len(self._connections) >= MOST_CONNECTIONS:
            key = OTHERS, 0
        old = self._connections.get(key) or Connection(*key, 0, 0)
        self._connections[key] = Connection(*key, old.sent + new.sent, old.received + new.received)

    def add_use(self, new: CredentialUse) -> None:
        key = replace(new, count=1)
        if key not in self._uses and len(self._uses) >= MOST_USES:
            key = CredentialUse(new.variable, OTHERS, 0, "*", "*", 0, refused=new.refused)
        self._uses[key] = self._uses.get(key, 0) + new.count

    def add_all(self, connections: Iterable[Connection], uses: Iterable[CredentialUse]) -> None:
        for connection in connections:
            self.add(connection)
        for use in uses:
            self.add_use(use)

    @property
    def connections(self) -> list[Connection]:
        return sorted(self._connections.values(), key=lambda c: (not c.port, c.host, c.port))

    @property
    def uses(self) -> list[CredentialUse]:
        return [replace(use, count=count) for use, count in self._uses.items()]
