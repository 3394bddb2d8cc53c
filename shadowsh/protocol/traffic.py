"""What left the machine, as a command's log entry keeps it."""

import msgspec


class Connection(msgspec.Struct, frozen=True):
    """A command's connections to one host and port, with the bytes that crossed in all."""

    host: str
    port: int
    sent: int
    received: int


class CredentialUse(msgspec.Struct, frozen=True):
    """Requests that carried a credential. `path` comes from the jail, and so is untrusted."""

    variable: str
    host: str
    port: int
    method: str
    path: str
    status: int  # 0 if no reply came
    count: int = 1
