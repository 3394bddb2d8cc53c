"""The connections that cells have made, until a command's log entry takes them."""

from shadowsh.protocol.traffic import CredentialUse


class ConnectionRecord:
    """One connection's part of the log. Whoever carries it adds to `sent` and `received`."""

    def __init__(self, host: str, port: int) -> None:
        self.host, self.port = host, port
        self.sent = self.received = 0
        self._uses: list[CredentialUse] = []

    def note_use(self, variable: str, method: str, path: str, status: int) -> None:
        """Record a request that carried a credential. `status` is 0 if no reply came."""
        self._uses.append(CredentialUse(variable, self.host, self.port, method, path, status))
